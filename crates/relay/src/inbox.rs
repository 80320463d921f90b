//! From the platform to the intake table: store, and only then acknowledge.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use smolpaws_store::rusqlite;
use smolpaws_store::{Cached, Connection, Json};
use tokio::time::Instant;

use crate::admission::Place;
use crate::commands::{Command, Urgency};
use crate::lanes::{self, LaneId};
use crate::workers::Job;
use crate::{ChatKind, Committed, Disconnect, Error, Inbound, Inbox, Outage, Received, Relay};

/// A connection that lasted this long was good, and the next failure is news.
const STABLE: Duration = Duration::from_secs(120);

struct Listener<'a> {
    relay: &'a Arc<Relay>,
    announced: AtomicBool,
}

#[async_trait]
impl Inbox for Listener<'_> {
    async fn accept(&self, batch: Vec<Received>) -> Result<Committed, Disconnect> {
        let down = |error: Error| Disconnect::Down { reason: error.to_string(), retry_after: None };
        self.relay.accept(batch).await.map(|()| Committed).map_err(down)
    }

    fn connected(&self, name: &str) {
        if !self.announced.swap(true, Ordering::Relaxed) {
            tracing::info!("{}: connected as {name}.", self.relay.platform);
        }
        self.relay.reconnected.notify_waiters();
    }
}

/// What a batch left to do.
#[derive(Default)]
struct Stored {
    ready: Vec<LaneId>,
    new_group: bool,
    /// For the log.
    first_knocks: Vec<String>,
    /// Keys and problems.
    unreadable: Vec<(String, String)>,
}

impl Relay {
    /// Keeps the bridge listening. It ends only with what the owner must put right.
    pub(crate) async fn listen(self: &Arc<Self>) -> String {
        let Some(bridge) = self.outlet.bridge() else { return std::future::pending().await };
        let listener = Listener { relay: self, announced: AtomicBool::new(false) };
        let mut outage = Outage::new();
        loop {
            let began = Instant::now();
            let (reason, asked) = match bridge.listen(&listener).await {
                Err(Disconnect::Down { reason, retry_after }) => (reason, retry_after),
                Err(Disconnect::Fatal(reason)) => return reason,
            };
            if began.elapsed() > STABLE {
                outage = Outage::new();
                listener.announced.store(false, Ordering::Relaxed);
            }
            let wait = outage.next_wait(&format!("{}: {reason}", self.platform));
            tokio::time::sleep(wait.max(asked.unwrap_or_default())).await;
        }
    }

    pub(crate) async fn accept(self: &Arc<Self>, batch: Vec<Received>) -> Result<(), Error> {
        let (rules, platform) = ((self.rules)(), self.platform);
        let work = move |db: &Connection| {
            let mut stored = Stored::default();
            for received in &batch {
                match received {
                    Received::Message(message) => {
                        stored.new_group |= note_group(db, message)?;
                        match rules.admit(platform, message) {
                            Some(admitted) => {
                                stored.ready.extend(admit(db, platform, message, admitted)?)
                            }
                            None => stored.first_knocks.extend(knock(db, message)?),
                        }
                    }
                    Received::Unreadable { id, raw, problem } => {
                        let key = format!("{platform}:unreadable:{id}");
                        let sql = "INSERT OR IGNORE INTO intake (key, state, outcome, message) VALUES (?, 'failed', ?, ?)";
                        db.run(sql, (&key, problem, raw))?;
                        stored.unreadable.push((key, problem.clone()));
                    }
                }
            }
            Ok(stored)
        };
        let stored = self.store.write(work).await?;
        self.wake(Job::Intake, stored.ready);
        if stored.new_group {
            self.news_for_host.notify_one();
        }
        for stranger in stored.first_knocks {
            tracing::info!(
                "{platform}: ignored {stranger}. To let them in, set `owner` or `allow` in config.toml."
            );
        }
        for (key, problem) in stored.unreadable {
            tracing::warn!("{platform}: {key} is set aside: {problem}");
            self.alert(
                &key,
                "Something arrived that I could not read. It is set aside; the log says more.",
            )
            .await?;
        }
        Ok(())
    }
}

pub fn key_of(platform: &str, message: &Inbound) -> String {
    format!("{platform}:{}:{}:{}", message.address.account, message.address.chat, message.id)
}

/// Stores an admitted message, and answers its lane if that has new work.
fn admit(
    db: &Connection,
    platform: &str,
    message: &Inbound,
    (place, addressed): (Place, bool),
) -> rusqlite::Result<Option<LaneId>> {
    let lane = lanes::ensure(db, &message.address, &place)?;
    if addressed && place.peer.is_none() {
        let speaker = (&message.address.chat, &message.sender.id);
        db.run("INSERT OR IGNORE INTO speakers VALUES (?, ?)", speaker)?;
    }
    let state = if addressed { "ready" } else { "kept" };
    let urgency = Command::of(message).map_or(Urgency::InOrder, Command::urgency) as i64;
    // A platform may report one message twice, and mark only the second as a mention.
    let sql = "INSERT INTO intake (key, lane, state, urgency, message) VALUES (?1, ?2, ?3, ?4, ?5)
        ON CONFLICT DO UPDATE SET state = ?3 WHERE state = 'kept' AND ?3 = 'ready'";
    let changed = db.run(sql, (key_of(platform, message), lane, state, urgency, Json(message)))?;
    Ok((changed > 0 && addressed).then_some(lane))
}

/// Keeps a group's title, so that the owner can register it. Answers whether that is news.
fn note_group(db: &Connection, message: &Inbound) -> rusqlite::Result<bool> {
    let ChatKind::Group { title } = &message.chat else { return Ok(false) };
    let sql =
        "INSERT INTO groups VALUES (?1, ?2) ON CONFLICT DO UPDATE SET title = ?2 WHERE title <> ?2";
    Ok(db.run(sql, (&message.address.chat, title))? > 0)
}

/// Notes a stranger, and describes them if it is their first time.
fn knock(db: &Connection, message: &Inbound) -> rusqlite::Result<Option<String>> {
    let (sender, chat) = (&message.sender, &message.address.chat);
    let sql = "INSERT INTO knocks (sender, chat, name) VALUES (?1, ?2, ?3)
        ON CONFLICT DO UPDATE SET name = ?3, times = times + 1, last_at = unixepoch() RETURNING times";
    let times = db.first(sql, (&sender.id, chat, &sender.name), |row| row.get(0))?;
    Ok((times == Some(1)).then(|| format!("{:?} (id {}) in chat {chat}", sender.name, sender.id)))
}
