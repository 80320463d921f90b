//! A conversation's to-do list.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use smolpaws_agent::{Call, Effect, Observation, Tool};
use uuid::Uuid;

use crate::{Problem, Workspace};

/// `task_tracker`: keeps a list in the scope's private folder.
pub struct TaskTracker(pub Workspace);

/// The arguments of [`TaskTracker`].
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[allow(missing_docs)]
pub struct TaskTrackerAction {
    #[serde(default)]
    pub command: TaskCommand,
    /// For `plan`: the whole list.
    pub task_list: Option<Vec<Task>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum TaskCommand {
    #[default]
    View,
    Plan,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[allow(missing_docs)]
pub struct Task {
    pub title: String,
    #[serde(default)]
    pub notes: String,
    #[serde(default)]
    pub status: TaskStatus,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum TaskStatus {
    #[default]
    Todo,
    InProgress,
    Done,
}

impl Tool for TaskTracker {
    const NAME: &str = "task_tracker";
    const DESCRIPTION: &str =
        "Your to-do list for work of many steps. `view` shows it; `plan` replaces it.";
    const EFFECT: Effect = Effect::Idempotent;
    type Action = TaskTrackerAction;

    fn effect(action: &TaskTrackerAction) -> Effect {
        if action.command == TaskCommand::View { Effect::Reads } else { Self::EFFECT }
    }

    async fn run(&self, action: TaskTrackerAction, _: Call<'_>) -> Observation {
        let command = json!(action.command);
        let observation = match self.apply(action).await {
            Ok(tasks) => Observation::ok(show(&tasks)).with("task_list", json!(tasks)),
            Err(problem) => Observation::error(problem.to_string()),
        };
        observation.with("command", command)
    }
}

impl TaskTracker {
    async fn apply(&self, action: TaskTrackerAction) -> Result<Vec<Task>, Problem> {
        let file = self.file()?;
        match (action.command, action.task_list) {
            (TaskCommand::Plan, None) => Err("`plan` needs `task_list`.".into()),
            (TaskCommand::Plan, Some(tasks)) => {
                self.0.write(&file, serde_json::to_string(&tasks)?).await?;
                Ok(tasks)
            }
            (TaskCommand::View, _) => match self.0.read(&file).await {
                Err(error) if error.is_not_found() => Ok(Vec::new()),
                read => serde_json::from_slice(&read?)
                    .map_err(|_| "The saved list is damaged. Replace it with `plan`.".into()),
            },
        }
    }

    /// A key may be any text, so it is not used as a name.
    fn file(&self) -> std::io::Result<PathBuf> {
        let name = Uuid::new_v5(&Uuid::NAMESPACE_OID, self.0.key.as_bytes());
        self.0.private(&format!("tasks/{name}.json"))
    }
}

fn show(tasks: &[Task]) -> String {
    if tasks.is_empty() {
        return "The list is empty.".to_owned();
    }
    let line = |(number, task): (usize, &Task)| {
        let status = match task.status {
            TaskStatus::Todo => "todo",
            TaskStatus::InProgress => "in progress",
            TaskStatus::Done => "done",
        };
        let separator = if task.notes.is_empty() { "" } else { ": " };
        format!("{number}. [{status}] {}{separator}{}\n", task.title, task.notes)
    };
    (1..).zip(tasks).map(line).collect()
}
