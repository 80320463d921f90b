//! From the platform to the intake table: store, and only then acknowledge.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use smolpaws_store::rusqlite;
use smolpaws_store::{Cached, Connection, Json};
use tokio::time::Instant;
use uuid::Uuid;

use crate::admission::Admitted;
use crate::intake::event_id;
use crate::lanes::{self, LaneId};
use crate::workers::Job;
use crate::{Committed, Disconnect, Error, Inbound, Inbox, Outage, Received, Relay};

/// A connection that lasted this long was good, and the next failure is news.
const STABLE: Duration = Duration::from_secs(120);

/// What became of a message given to [`Relay::submit`].
#[derive(Debug, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Taken {
    /// It is in this conversation's log, as this event.
    Appended { conversation_id: Uuid, event_id: Uuid },
    /// It was a command, with this reply.
    Answered(String),
}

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
            tracing::info!("{}: connected as {name}.", self.relay.platform());
        }
        self.relay.reconnected.notify_waiters();
    }
}

/// What a batch left to do.
#[derive(Default)]
struct Stored {
    ready: Vec<LaneId>,
    /// For the log.
    first_knocks: Vec<String>,
    /// Keys and problems.
    unreadable: Vec<(String, String)>,
}

impl Relay {
    /// Keeps the bridge listening. It ends only with what the owner must put right.
    pub(crate) async fn listen(self: &Arc<Self>) -> String {
        let listener = Listener { relay: self, announced: AtomicBool::new(false) };
        let mut outage = Outage::new();
        loop {
            let began = Instant::now();
            let (reason, asked) = match self.bridge.listen(&listener).await {
                Err(Disconnect::Down { reason, retry_after }) => (reason, retry_after),
                Err(Disconnect::Fatal(reason)) => return reason,
            };
            if began.elapsed() > STABLE {
                outage = Outage::new();
                listener.announced.store(false, Ordering::Relaxed);
            }
            let wait = outage.next_wait(&format!("{}: {reason}", self.platform()));
            tokio::time::sleep(wait.max(asked.unwrap_or_default())).await;
        }
    }

    async fn accept(self: &Arc<Self>, batch: Vec<Received>) -> Result<(), Error> {
        let (rules, platform) = ((self.rules)(), self.platform());
        let work = move |db: &Connection| {
            let mut stored = Stored::default();
            for received in &batch {
                match received {
                    Received::Message(message) => match rules.admit(platform, message) {
                        Some(admitted) => {
                            stored.ready.extend(admit(db, platform, message, &admitted)?)
                        }
                        None => stored.first_knocks.extend(knock(db, message)?),
                    },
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

    /// The conversation that `message` would go to, made if need be. For lanes without a platform.
    pub async fn conversation_of(self: &Arc<Self>, message: &Inbound) -> Result<Uuid, Error> {
        let (address, admitted) =
            (message.address.clone(), (self.rules)().admit(self.platform(), message));
        let admitted =
            admitted.ok_or_else(|| Error::NotTaken("The sender is not admitted.".to_owned()))?;
        let mut lane =
            self.lane(self.store.write(move |db| lanes::ensure(db, &address, &admitted)).await?)?;
        self.register(&mut lane).await?;
        Ok(lane.conversation)
    }

    /// Takes one message and waits until intake has dealt with it. For lanes without a platform.
    pub async fn submit(self: &Arc<Self>, message: Inbound) -> Result<Taken, Error> {
        let (key, mut settled, relay) =
            (key_of(self.platform(), &message), self.settled.subscribe(), self.clone());
        // A task of its own, so that the lane is woken even if the caller goes away.
        let accepted =
            tokio::spawn(
                async move { relay.accept(vec![Received::Message(message.into())]).await },
            );
        accepted.await.map_err(|error| Error::NotTaken(error.to_string()))??;
        let sql = "SELECT state, outcome, conversation FROM intake JOIN lanes ON lanes.id = lane WHERE key = ?";
        loop {
            let row = self.store.read(|db| db.first(sql, [&key], |row| row.try_into()))?;
            let (state, outcome, conversation_id): (String, Option<String>, Uuid) =
                row.ok_or_else(|| Error::NotTaken("The sender is not admitted.".to_owned()))?;
            match (state.as_str(), outcome) {
                ("ready", _) => drop(settled.changed().await),
                ("done", Some(reply)) => return Ok(Taken::Answered(reply)),
                ("done", None) => {
                    return Ok(Taken::Appended { conversation_id, event_id: event_id(&key) });
                }
                (_, problem) => return Err(Error::NotTaken(problem.unwrap_or(state))),
            }
        }
    }
}

fn key_of(platform: &str, message: &Inbound) -> String {
    format!("{platform}:{}:{}:{}", message.address.account, message.address.chat, message.id)
}

/// Stores an admitted message, and answers its lane if that has new work.
fn admit(
    db: &Connection,
    platform: &str,
    message: &Inbound,
    admitted: &Admitted,
) -> rusqlite::Result<Option<LaneId>> {
    let lane = lanes::ensure(db, &message.address, admitted)?;
    let state = if admitted.addressed { "ready" } else { "kept" };
    // A platform may report one message twice, and mark only the second as a mention.
    let sql = "INSERT INTO intake (key, lane, state, message) VALUES (?1, ?2, ?3, ?4)
        ON CONFLICT DO UPDATE SET state = ?3 WHERE state = 'kept' AND ?3 = 'ready'";
    let changed = db.run(sql, (key_of(platform, message), lane, state, Json(message)))?;
    Ok((changed > 0 && admitted.addressed).then_some(lane))
}

/// Notes a stranger, and describes them if it is their first time.
fn knock(db: &Connection, message: &Inbound) -> rusqlite::Result<Option<String>> {
    let (sender, chat) = (&message.sender, &message.address.chat);
    let sql = "INSERT INTO knocks (sender, chat, name) VALUES (?1, ?2, ?3)
        ON CONFLICT DO UPDATE SET name = ?3, times = times + 1, last_at = unixepoch() RETURNING times";
    let times = db.first(sql, (&sender.id, chat, &sender.name), |row| row.get(0))?;
    Ok((times == Some(1)).then(|| format!("{:?} (id {}) in chat {chat}", sender.name, sender.id)))
}
