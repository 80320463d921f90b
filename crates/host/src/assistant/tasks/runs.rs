//! A task's runs: at most one is open, and the newest are kept as its history.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use smolpaws_protocol::{Declined, Work};
use smolpaws_store::rusqlite::{Result, Row};
use smolpaws_store::{Cached, Connection, Json};

use super::super::{Chat, errands, excerpt, verbatim};
use super::{Target, Task, TaskStatus};

pub const KEPT: i64 = 50;
const MOST_FAILURES: u32 = 3;

/// How a run ended.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    Done,
    /// Its check found nothing to do.
    Skipped,
    /// It was later than its task allows.
    Missed,
    /// Someone interrupted it.
    Stopped,
    Failed,
}

/// One run of a task.
#[derive(Serialize)]
pub struct Run {
    due: Timestamp,
    #[serde(skip)]
    due_locally: String,
    /// `None` while it is open.
    ending: Option<Ending>,
    result: Option<String>,
}

impl fmt::Display for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ending = self
            .ending
            .map_or("under way".to_owned(), |ending| format!("{ending:?}").to_lowercase());
        write!(f, "{}, {ending}", self.due_locally)?;
        self.result
            .iter()
            .filter(|result| !result.is_empty())
            .try_for_each(|result| write!(f, ": {result}"))
    }
}

/// The same occurrence has the same key, whenever it is found due.
pub fn key(task: &Task, due: Timestamp) -> String {
    format!("{}:{due}", task.id)
}

/// Opens a run, unless that occurrence has had one. Its prompt will follow `feed_cursor`.
pub fn open(db: &Connection, task: &Task, due: Timestamp, feed_cursor: &str) -> Result<bool> {
    let sql = "INSERT OR IGNORE INTO runs (key, task, due, feed_cursor) VALUES (?, ?, ?, ?)";
    let opened = db.run(sql, (key(task, due), &task.id, Json(due), feed_cursor))? > 0;
    db.run("UPDATE tasks SET busy = ? WHERE id = ?", (opened, &task.id))?;
    Ok(opened)
}

/// Ends a run if it is open, and tells its chat what would otherwise go unnoticed. `home` hears
/// for a task that has no chat to tell.
pub fn end(db: &Connection, key: &str, ending: Ending, result: &str, home: &Chat) -> Result<()> {
    let sql = "UPDATE runs SET ending = ?, result = ? WHERE key = ? AND ending IS NULL RETURNING task, conversation IS NOT NULL";
    let ended = db.first(sql, (Json(ending), excerpt(result, 200), key), |row| row.try_into())?;
    let Some((id, reached_a_model)): Option<(String, bool)> = ended else { return Ok(()) };
    let Some(mut task) = Task::load(db, &id)? else { return Ok(()) };
    db.run("UPDATE tasks SET busy = FALSE WHERE id = ?", [&id])?;
    db.run("DELETE FROM runs WHERE id IN (SELECT id FROM runs WHERE task = ? ORDER BY id DESC LIMIT -1 OFFSET ?)", (&id, KEPT))?;

    match ending {
        Ending::Failed => task.failures += 1,
        Ending::Done | Ending::Skipped => task.failures = 0,
        Ending::Missed | Ending::Stopped => {}
    }
    let (what, mut news) = (format!("the task {id}"), None);
    if task.next_run.is_none() && task.status != TaskStatus::Cancelled {
        task.status = TaskStatus::Completed;
        news = match ending {
            Ending::Missed => {
                Some(format!("I was not running in time for {what}, so it did not happen."))
            }
            Ending::Failed if task.silent || !reached_a_model => {
                Some(format!("I could not carry out {what}."))
            }
            _ => None,
        };
    } else if task.failures >= MOST_FAILURES && task.status == TaskStatus::Active {
        task.status = TaskStatus::Paused;
        news = Some(format!(
            "I paused {what}: it failed {MOST_FAILURES} times in a row. Ask me to resume it."
        ));
    }
    if let Some(news) = news {
        let chat = match &task.target {
            Target::Chat(chat) if result != GONE => chat,
            _ => home,
        };
        let news = format!("{news}\n{}", verbatim(&excerpt(&task.prompt, 80)));
        errands::post(db, &format!("{key}:news"), chat, Work::Notice(news))?;
    }
    task.save(db)
}

/// Takes back a cancelled task's run, unless its prompt has been taken in.
pub fn withdraw(db: &Connection, task: &Task) -> Result<()> {
    let sql = "UPDATE runs SET ending = ?, result = 'Its task was cancelled.' WHERE task = ? AND ending IS NULL
        AND (NOT launched OR key IN (SELECT key FROM errands WHERE errand IS NOT NULL)) RETURNING key";
    let key: Option<String> = db.first(sql, (Json(Ending::Stopped), &task.id), |row| row.get(0))?;
    db.run("UPDATE errands SET errand = NULL WHERE key = ?", [key]).map(drop)
}

const GONE: &str = "Its chat is no longer in its scope.";

/// A relay would not take the errand `key`.
pub(in crate::assistant) fn declined(
    db: &Connection,
    key: &str,
    why: Declined,
    home: &Chat,
) -> Result<()> {
    match why {
        Declined::TooLate => end(db, key, Ending::Missed, "Its channel was not running.", home),
        Declined::NoSuchChat => end(db, key, Ending::Failed, GONE, home),
        Declined::SetAside => {
            end(db, key, Ending::Failed, "It could not be started. The log says why.", home)
        }
    }
}

/// The newest runs of `task`, newest first.
pub fn history(db: &Connection, task: &Task, most: i64) -> Result<Vec<Run>> {
    let read = |row: &Row<'_>| {
        let (Json(due), ending, result): (_, Option<Json<Ending>>, _) = row.try_into()?;
        Ok(Run {
            due,
            due_locally: task.local(due),
            ending: ending.map(|Json(ending)| ending),
            result,
        })
    };
    db.all(
        "SELECT due, ending, result FROM runs WHERE task = ? ORDER BY id DESC LIMIT ?",
        (&task.id, most),
        read,
    )
}
