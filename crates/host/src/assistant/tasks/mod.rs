//! Scheduled work: one store for every channel and for API conversations.
//!
//! A task falls due (`scheduler`), which opens a run (`runs`); the run becomes an errand for its
//! chat's relay (`launch`), and ends when the log shows that its prompt is answered (`follow`).

mod follow;
mod heartbeat;
mod launch;
mod runs;
mod schedule;
mod scheduler;
mod tools;

use std::fmt;

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use smolpaws_store::rusqlite::{self, params};
use smolpaws_store::{Cached, Connection, Json, Store};
use uuid::Uuid;

use super::{Chat, Said, quoted};
use crate::Home;
pub use heartbeat::Heartbeat;
pub use runs::Run;
pub(super) use runs::declined;
use schedule::Schedule;
pub use tools::NAMES;
pub(super) use tools::tools;

/// How many tasks a scope other than `main` may have waiting.
const MOST_TASKS: i64 = 200;

/// A prompt and its times.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Task {
    id: String,
    scope: String,
    target: Target,
    prompt: String,
    schedule: Schedule,
    /// An IANA name.
    timezone: String,
    /// Whether each run has a conversation of its own.
    isolated: bool,
    silent: bool,
    profile: Option<String>,
    check_command: Option<String>,
    lateness_minutes: Option<u32>,
    status: TaskStatus,
    /// `None` once the schedule has no more times.
    next_run: Option<Timestamp>,
    /// What the clock said when `next_run` was worked out.
    planned_at: Timestamp,
    /// How many runs in a row have failed.
    failures: u32,
}

/// Who gets a task's prompt.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Target {
    Chat(Chat),
    /// A conversation made through the API.
    Conversation(Uuid),
    /// The heartbeat, which goes to whichever chat is the home chat at the time.
    Heartbeat,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum TaskStatus {
    Active,
    Paused,
    Completed,
    Cancelled,
}

/// What can be done to a task without changing what it is.
#[derive(Clone, Copy)]
pub enum Control {
    Pause,
    Resume,
    Cancel,
}

impl Task {
    fn load(db: &Connection, id: &str) -> rusqlite::Result<Option<Self>> {
        db.first("SELECT task FROM tasks WHERE id = ?", [id], |row| {
            row.get(0).map(|Json(task)| task)
        })
    }

    /// Tasks that are not cancelled, soonest first: all, or those of one scope.
    fn list(db: &Connection, scope: Option<&str>, most: i64) -> rusqlite::Result<Vec<Self>> {
        let sql = "SELECT task FROM tasks WHERE (?1 IS NULL OR scope = ?1) AND listed ORDER BY due IS NULL, due, rowid DESC LIMIT ?2";
        db.all(sql, (scope, most), |row| row.get(0).map(|Json(task)| task))
    }

    /// Its next run, if it is waiting for one.
    fn due(&self) -> Option<Timestamp> {
        self.next_run.filter(|_| self.status == TaskStatus::Active)
    }

    fn save(&self, db: &Connection) -> rusqlite::Result<()> {
        let due = self.due().map(Timestamp::as_millisecond);
        // The heartbeat is the owner's to configure, and shows only when it needs them.
        let listed = match self.target {
            Target::Heartbeat => self.status == TaskStatus::Paused,
            _ => self.status != TaskStatus::Cancelled,
        };
        let sql = "INSERT INTO tasks (id, scope, due, planned_at, listed, task) VALUES (?1, ?2, ?3, ?4, ?5, ?6)
            ON CONFLICT DO UPDATE SET due = ?3, planned_at = ?4, listed = ?5, task = ?6";
        db.run(
            sql,
            params![self.id, self.scope, due, self.planned_at.as_millisecond(), listed, Json(self)],
        )
        .map(drop)
    }

    fn zone(&self) -> TimeZone {
        TimeZone::get(&self.timezone).unwrap_or(TimeZone::UTC)
    }

    fn plan_after(&mut self, now: Timestamp) {
        (self.next_run, self.planned_at) = (self.schedule.next_after(now, &self.zone()), now);
    }

    /// How late a run may still start. A late reminder is worth more than a late routine.
    fn lateness(&self) -> SignedDuration {
        let default = if self.schedule.is_once() { 24 * 60 } else { 60 };
        // Even a punctual run takes a moment to reach its chat.
        SignedDuration::from_mins(self.lateness_minutes.unwrap_or(default).max(1).into())
    }

    fn control(&mut self, control: Control, now: Timestamp) -> Said {
        self.status = match (control, self.status) {
            (Control::Cancel, _) if self.target == Target::Heartbeat => {
                return Err("The heartbeat can only be paused.".to_owned());
            }
            (Control::Cancel, _) => TaskStatus::Cancelled,
            (_, TaskStatus::Completed | TaskStatus::Cancelled) => {
                return Err(format!("{} has ended.", self.id));
            }
            (Control::Pause, _) => TaskStatus::Paused,
            (Control::Resume, was) => {
                // What fell due during a pause is not caught up on. A one-off has no other time.
                if was == TaskStatus::Paused && !self.schedule.is_once() {
                    self.plan_after(now);
                }
                self.failures = 0;
                TaskStatus::Active
            }
        };
        Ok(self.to_string())
    }

    fn local(&self, time: Timestamp) -> String {
        time.to_zoned_datetime(self.zone()).strftime("%a %Y-%m-%d %H:%M %Z").to_string()
    }
}

impl fmt::Display for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let status = format!("{:?}", self.status).to_lowercase();
        write!(
            f,
            "{} ({status}, {}, {} in {}): {}",
            self.id,
            self.scope,
            self.schedule,
            self.timezone,
            quoted(&self.prompt, 200)
        )?;
        let (zone, first) = (self.zone(), self.due());
        let times = std::iter::successors(first, |last| self.schedule.next_after(*last, &zone));
        let times: Vec<_> = times.take(3).map(|time| self.local(time)).collect();
        if times.is_empty() { Ok(()) } else { write!(f, "\n  next: {}", times.join("; ")) }
    }
}

/// The tasks of a home, for the owner's command line. It works whether or not a host runs.
pub struct Tasks(Store);

impl Tasks {
    pub fn open(home: &Home) -> smolpaws_store::Result<Self> {
        crate::schema::open(home).map(Self)
    }

    /// Every task that is not cancelled, soonest first.
    pub fn list(&self) -> smolpaws_store::Result<Vec<Task>> {
        self.0.read(|db| Task::list(db, None, i64::MAX))
    }

    /// A task's runs, newest first, or `None` if there is no such task.
    pub fn runs(&self, id: &str) -> smolpaws_store::Result<Option<Vec<Run>>> {
        self.0.read(|db| {
            Task::load(db, id)?.map(|task| runs::history(db, &task, runs::KEPT)).transpose()
        })
    }

    /// Pauses, resumes or cancels a task. Answers how it then stands, or why not.
    pub async fn control(&self, id: String, control: Control) -> smolpaws_store::Result<Said> {
        self.0
            .write(move |db| change(db, &id, None, |task| task.control(control, Timestamp::now())))
            .await
    }
}

/// Changes a task. To a `scope`, another scope's tasks look as if they did not exist.
fn change(
    db: &Connection,
    id: &str,
    scope: Option<&str>,
    change: impl FnOnce(&mut Task) -> Said,
) -> rusqlite::Result<Said> {
    let Some(mut task) =
        Task::load(db, id)?.filter(|task| scope.is_none_or(|scope| task.scope == scope))
    else {
        return Ok(Err(format!("There is no task {id}.")));
    };
    let (was_waiting, said) = (task.due().is_some(), change(&mut task));
    if said.is_err() {
        return Ok(said);
    }
    if !was_waiting
        && task.due().is_some()
        && let Err(full) = room_in(db, scope)?
    {
        return Ok(Err(full));
    }
    if task.status == TaskStatus::Cancelled {
        runs::withdraw(db, &task)?;
    }
    task.save(db).map(|()| said)
}

/// Whether `scope` may have one more task waiting. `None`, which is the owner, always may.
fn room_in(db: &Connection, scope: Option<&str>) -> rusqlite::Result<Result<(), String>> {
    let has_room = scope.is_none() || count(db, scope)? < MOST_TASKS;
    let full = || format!("This chat has {MOST_TASKS} tasks waiting. Cancel one first.");
    Ok(has_room.then_some(()).ok_or_else(full))
}

fn count(db: &Connection, scope: Option<&str>) -> rusqlite::Result<i64> {
    let sql = "SELECT count(*) FROM tasks WHERE (?1 IS NULL OR scope = ?1) AND listed AND due IS NOT NULL";
    db.prepare_cached(sql)?.query_row([scope], |row| row.get(0))
}
