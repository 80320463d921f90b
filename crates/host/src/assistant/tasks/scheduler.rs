//! Sleeps until a task falls due, and opens its run.

use std::sync::Arc;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use smolpaws_server::Server;
use smolpaws_store::{Cached, Connection, Json, Result, rusqlite};

use super::super::{Assistant, Chat};
use super::runs::{self, Ending};
use super::{Task, TaskStatus};

/// Timers stand still while a machine sleeps and ignore a change of its clock, so the clock is
/// read again at least this often.
const LONGEST_NAP: Duration = Duration::from_secs(30);
/// A plan that was made this far in the future was made under a wrong clock.
const WRONG_CLOCK: SignedDuration = SignedDuration::from_hours(1);
/// A run whose end was never seen must not hold its task up for good.
const LONGEST_RUN: i64 = 24 * 60 * 60;

const DUE: &str = "SELECT task FROM tasks WHERE due <= ? AND NOT busy ORDER BY due LIMIT 500";
const MISPLANNED: &str =
    "SELECT task FROM tasks WHERE planned_at > ? AND due IS NOT NULL LIMIT 500";
const OVERDUE: &str = "SELECT key FROM runs WHERE ending IS NULL AND opened_at < unixepoch() - ?";

impl Assistant {
    /// Runs the schedule in the background.
    pub fn start_scheduler(
        self: &Arc<Self>,
        server: &Arc<Server>,
        agents: &Arc<crate::agents::Agents>,
    ) -> Result<()> {
        let launcher = super::launch::Launcher::new(agents.clone(), server.clone());
        let sql = "SELECT tasks.task, runs.due FROM runs JOIN tasks ON tasks.id = runs.task WHERE ending IS NULL AND NOT launched";
        for (Json(task), Json(due)) in
            self.store.read(|db| db.all(sql, (), |row| row.try_into()))?
        {
            launcher.launch(task, due);
        }
        tokio::spawn(self.clone().follow_runs(server.clone()));
        let (assistant, server) = (self.clone(), server.clone());
        tokio::spawn(async move {
            loop {
                let nap = match assistant.tick(&server).await {
                    Ok((opened, nap)) => {
                        opened.into_iter().for_each(|(task, due)| launcher.launch(task, due));
                        nap
                    }
                    Err(error) => {
                        tracing::error!("The scheduler cannot use its store: {error}");
                        LONGEST_NAP
                    }
                };
                let _ = tokio::time::timeout(nap, assistant.replan.notified()).await;
            }
        });
        Ok(())
    }

    /// Opens the runs that are due. Answers them, and how long nothing else will be.
    async fn tick(self: &Arc<Self>, server: &Server) -> Result<(Vec<(Task, Timestamp)>, Duration)> {
        self.configure_heartbeat().await?;
        let now = Timestamp::now();
        let has_work = self.store.read(|db| {
            let any = |sql, value: i64| db.first(sql, [value], |_| Ok(())).map(|row| row.is_some());
            Ok(any(DUE, now.as_millisecond())?
                || any(MISPLANNED, (now + WRONG_CLOCK).as_millisecond())?
                || any(OVERDUE, LONGEST_RUN)?)
        })?;
        let mut opened = Vec::new();
        if has_work {
            let (cursor, home) = (server.cursor(), self.home_chat());
            opened = self.commit(move |db| open_due(db, now, &cursor, &home)).await?;
            self.run_opened.notify_one();
        }
        let next = self.store.read(|db| {
            db.first(
                "SELECT due FROM tasks WHERE due IS NOT NULL AND NOT busy ORDER BY due LIMIT 1",
                (),
                |row| row.get(0),
            )
        })?;
        let until = |due: i64| {
            Duration::from_millis(
                (due + 1 - Timestamp::now().as_millisecond()).try_into().unwrap_or(0),
            )
        };
        Ok((opened, next.map_or(LONGEST_NAP, until).min(LONGEST_NAP)))
    }
}

fn open_due(
    db: &Connection,
    now: Timestamp,
    cursor: &str,
    home: &Chat,
) -> rusqlite::Result<Vec<(Task, Timestamp)>> {
    let tasks = |sql, time: Timestamp| {
        db.all(sql, [time.as_millisecond()], |row| row.get::<_, Json<Task>>(0))
    };
    for key in db.all(OVERDUE, [LONGEST_RUN], |row| row.get::<_, String>(0))? {
        runs::end(db, &key, Ending::Failed, "It did not end within a day.", home)?;
    }
    for Json(mut task) in tasks(MISPLANNED, now + WRONG_CLOCK)? {
        (task.next_run, task.planned_at) = (task.schedule.first(now, &task.zone()), now);
        task.save(db)?;
    }

    let mut opened = Vec::new();
    for Json(mut task) in tasks(DUE, now)? {
        // Times that were missed merge into the latest.
        let due = task.schedule.last_by(now, &task.zone()).max(task.next_run).unwrap_or(now);
        task.plan_after(now.max(due));
        let is_new = runs::open(db, &task, due, cursor)?;
        if !is_new && task.next_run.is_none() {
            task.status = TaskStatus::Completed;
        }
        task.save(db)?;
        if is_new && now.duration_since(due) > task.lateness() {
            runs::end(
                db,
                &runs::key(&task, due),
                Ending::Missed,
                "It was past its lateness limit.",
                home,
            )?;
        } else if is_new {
            opened.push((task, due));
        }
    }
    Ok(opened)
}
