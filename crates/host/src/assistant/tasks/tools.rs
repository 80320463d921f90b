//! The tools through which an agent keeps its schedule. Each acts once for its call's id.

use std::sync::Arc;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smolpaws_agent::{Call, DynTool, Effect, Observation, Tool};
use smolpaws_store::{Connection, rusqlite};
use uuid::Uuid;

use super::super::{Caller, Said, chat_of, observe, once, words};
use super::heartbeat::Zone;
use super::schedule::{Kind, Schedule};
use super::{Control, Target, Task, TaskStatus, change, count, room_in, runs};

pub const NAMES: [&str; 6] = [
    ScheduleTask::NAME,
    ListTasks::NAME,
    UpdateTask::NAME,
    Pause::NAME,
    Resume::NAME,
    Cancel::NAME,
];

const LISTED: i64 = 50;

pub(in crate::assistant) fn tools(caller: &Caller) -> [Arc<dyn DynTool>; 6] {
    [
        Arc::new(ScheduleTask(caller.clone())),
        Arc::new(ListTasks(caller.clone())),
        Arc::new(UpdateTask(caller.clone())),
        Arc::new(Pause(caller.clone())),
        Arc::new(Resume(caller.clone())),
        Arc::new(Cancel(caller.clone())),
    ]
}

impl Caller {
    /// The only scope whose tasks it may see. `None` is all.
    fn sees(&self) -> Option<String> {
        (!self.scope.is_main).then(|| self.scope.key.clone())
    }

    async fn act(
        &self,
        call: Call<'_>,
        work: impl Fn(&Connection) -> rusqlite::Result<Said> + Send + 'static,
    ) -> Said {
        let key = format!("action:{}", call.action_id);
        self.assistant.commit(move |db| once(db, &key, || work(db))).await.map_err(words)?
    }

    async fn control(&self, id: String, control: Control, call: Call<'_>) -> Observation {
        let sees = self.sees();
        observe(
            self.act(call, move |db| {
                change(db, &id, sees.as_deref(), |task| task.control(control, Timestamp::now()))
            })
            .await,
        )
    }

    pub(in crate::assistant) fn count_tasks(&self) -> smolpaws_store::Result<i64> {
        self.assistant.store.read(|db| count(db, self.sees().as_deref()))
    }

    pub(in crate::assistant) fn list_tasks(&self) -> smolpaws_store::Result<String> {
        self.assistant.store.read(|db| {
            let (tasks, mut lines) =
                (Task::list(db, self.sees().as_deref(), LISTED + 1)?, Vec::new());
            for task in tasks.iter().take(LISTED as usize) {
                lines.push(task.to_string());
                lines
                    .extend(runs::history(db, task, 1)?.iter().map(|run| format!("  last: {run}")));
            }
            lines.extend(
                (tasks.len() > LISTED as usize)
                    .then(|| format!("Only the first {LISTED} are shown.")),
            );
            Ok(if lines.is_empty() { "There are no tasks.".to_owned() } else { lines.join("\n") })
        })
    }
}

struct ScheduleTask(Caller);

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum ContextMode {
    Group,
    Isolated,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ScheduleTaskAction {
    /// What you will be told to do. Make it stand alone.
    prompt: String,
    schedule_type: Kind,
    /// cron: `0 9 * * 1-5`. interval: milliseconds, at least 60000. once: `2027-01-31T09:00`.
    #[serde(deserialize_with = "text_or_number")]
    schedule_value: String,
    /// IANA name. The default is this machine's, as in message times.
    timezone: Option<String>,
    /// isolated (default): a fresh conversation. group: this one.
    context_mode: Option<ContextMode>,
    /// A registered chat to run it in. Only your owner's chat may name one.
    target_group: Option<String>,
    /// Send no final reply; speak only through send_message.
    silent: Option<bool>,
    /// Shell command run first: exit 0 starts the task with its output, exit 1 skips it at no cost.
    check_command: Option<String>,
    /// A model profile for it.
    profile: Option<String>,
    /// How late it may still run. The default is 60, or a day for once.
    lateness_minutes: Option<u32>,
}

/// Models write an interval as a number, whatever the schema says.
fn text_or_number<'de, D: serde::Deserializer<'de>, T: From<String>>(
    field: D,
) -> Result<T, D::Error> {
    Ok(match serde_json::Value::deserialize(field)? {
        serde_json::Value::String(text) => text.into(),
        other => other.to_string().into(),
    })
}

fn given(text: Option<String>) -> Option<String> {
    text.filter(|text| !text.trim().is_empty())
}

impl Tool for ScheduleTask {
    const NAME: &str = "schedule_task";
    const DESCRIPTION: &str =
        "Schedule a reminder or recurring work. Check the next runs in the answer.";
    const EFFECT: Effect = Effect::Idempotent;
    type Action = ScheduleTaskAction;

    async fn run(&self, action: ScheduleTaskAction, call: Call<'_>) -> Observation {
        let (task, sees) = (self.draft(action, call.action_id), self.0.sees());
        let add = move |db: &Connection| match room_in(db, sees.as_deref())?.and(task.clone()) {
            Ok(task) => task.save(db).map(|()| Ok(task.to_string())),
            Err(problem) => Ok(Err(problem)),
        };
        observe(self.0.act(call, add).await)
    }
}

impl ScheduleTask {
    fn draft(&self, action: ScheduleTaskAction, action_id: &str) -> Result<Task, String> {
        let Caller { assistant, conversation, scope, selector } = &self.0;
        let (scope, target) = match given(action.target_group) {
            Some(asked) if scope.is_main => {
                let registered = assistant.find_registered(&asked)?;
                (registered.scope(), Target::Chat(registered.chat()))
            }
            Some(_) => {
                return Err(
                    "This chat can schedule only for itself. Leave out `target_group`.".to_owned()
                );
            }
            None => {
                let origin = || Target::Conversation(conversation.record().origin());
                (
                    scope.key.clone(),
                    chat_of(&conversation.record()).map_or_else(origin, Target::Chat),
                )
            }
        };
        let (isolated, silent) =
            (action.context_mode != Some(ContextMode::Group), action.silent == Some(true));
        let profile = given(action.profile);
        if !isolated && (silent || profile.is_some()) {
            return Err(
                "Only an isolated task can be silent or have a profile of its own.".to_owned()
            );
        }
        profile.iter().try_for_each(|profile| selector.models().may_use(&scope, profile))?;

        let (zone, now) = (
            given(action.timezone).map(Zone::try_from).transpose()?.unwrap_or_default(),
            Timestamp::now(),
        );
        let mut task = Task {
            id: format!(
                "task-{}",
                &Uuid::new_v5(&Uuid::NAMESPACE_OID, action_id.as_bytes()).simple().to_string()
                    [..12]
            ),
            scope,
            target,
            prompt: given(Some(action.prompt)).ok_or("The prompt is empty.")?,
            schedule: Schedule::Once(now),
            timezone: zone.name(),
            isolated,
            silent,
            profile,
            check_command: given(action.check_command),
            lateness_minutes: action.lateness_minutes,
            status: TaskStatus::Active,
            next_run: None,
            planned_at: now,
            failures: 0,
        };
        task.reschedule(action.schedule_type, &action.schedule_value, now).map(|()| task)
    }
}

impl Task {
    fn reschedule(&mut self, kind: Kind, value: &str, now: Timestamp) -> Result<(), String> {
        self.schedule = Schedule::parse(kind, value, &self.zone(), now)?;
        (self.next_run, self.planned_at) = (self.schedule.first(now, &self.zone()), now);
        if self.status == TaskStatus::Completed {
            self.status = TaskStatus::Active;
        }
        Ok(())
    }

    /// A new prompt alone leaves the times as they are.
    fn update(&mut self, action: &UpdateTaskAction, now: Timestamp) -> Said {
        if self.target == Target::Heartbeat || self.status == TaskStatus::Cancelled {
            return Err(format!("{} cannot be changed.", self.id));
        }
        if let Some(zone) = given(action.timezone.clone()) {
            self.timezone = Zone::try_from(zone)?.name();
            if !self.schedule.is_once() {
                self.plan_after(now);
            }
        }
        match (action.schedule_type, given(action.schedule_value.clone())) {
            (kind, Some(value)) => {
                self.reschedule(kind.unwrap_or(self.schedule.kind()), &value, now)?
            }
            (Some(_), None) => {
                return Err("A `schedule_type` needs its `schedule_value`.".to_owned());
            }
            (None, None) => {}
        }
        self.prompt = given(action.prompt.clone()).unwrap_or(std::mem::take(&mut self.prompt));
        Ok(self.to_string())
    }
}

struct UpdateTask(Caller);

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct UpdateTaskAction {
    task_id: String,
    prompt: Option<String>,
    schedule_type: Option<Kind>,
    #[serde(default, deserialize_with = "text_or_number")]
    schedule_value: Option<String>,
    timezone: Option<String>,
}

impl Tool for UpdateTask {
    const NAME: &str = "update_task";
    const DESCRIPTION: &str = "Change a task's prompt or schedule.";
    const EFFECT: Effect = Effect::Idempotent;
    type Action = UpdateTaskAction;

    async fn run(&self, action: UpdateTaskAction, call: Call<'_>) -> Observation {
        let sees = self.0.sees();
        let update = move |db: &Connection| {
            change(db, &action.task_id, sees.as_deref(), |task| {
                task.update(&action, Timestamp::now())
            })
        };
        observe(self.0.act(call, update).await)
    }
}

struct ListTasks(Caller);

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ListTasksAction {}

impl Tool for ListTasks {
    const NAME: &str = "list_tasks";
    const DESCRIPTION: &str = "List the scheduled tasks, with their next and last runs.";
    const EFFECT: Effect = Effect::Reads;
    type Action = ListTasksAction;

    async fn run(&self, _: ListTasksAction, _: Call<'_>) -> Observation {
        observe(self.0.list_tasks().map_err(words))
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct TaskAction {
    task_id: String,
}

macro_rules! control_tool {
    ($control:ident, $name:literal, $description:literal) => {
        struct $control(Caller);

        impl Tool for $control {
            const NAME: &str = $name;
            const DESCRIPTION: &str = $description;
            const EFFECT: Effect = Effect::Idempotent;
            type Action = TaskAction;

            async fn run(&self, action: TaskAction, call: Call<'_>) -> Observation {
                self.0.control(action.task_id, Control::$control, call).await
            }
        }
    };
}

control_tool!(Pause, "pause_task", "Pause a task.");
control_tool!(Resume, "resume_task", "Resume a paused task.");
control_tool!(Cancel, "cancel_task", "Cancel a task for good.");
