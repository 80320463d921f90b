//! A relay without a platform. Its person hands in messages, and collects what is in the outbox.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use smolpaws_store::{Cached, Connection};
use uuid::Uuid;

use crate::inbox::key_of;
use crate::{Error, Inbound, Received, Relay, event_id, lanes};

/// What became of a message given to [`Relay::submit`].
#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Taken {
    /// It is in this conversation's log, as this event.
    Appended { conversation_id: Uuid, event_id: Uuid },
    /// It was a command, with this reply.
    Answered(String),
}

/// Something in the outbox.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mail {
    /// It rises from one to the next.
    pub number: i64,
    /// The id of the event that caused it, or the key of the errand.
    pub cause: String,
    pub text: String,
}

fn not_admitted() -> Error {
    Error::NotTaken("The sender is not admitted.".to_owned())
}

impl Relay {
    /// The conversation that `message` would go to, made if need be.
    pub async fn conversation_of(self: &Arc<Self>, message: &Inbound) -> Result<Uuid, Error> {
        let (address, (place, _)) = (
            message.address.clone(),
            (self.rules)().admit(self.platform, message).ok_or_else(not_admitted)?,
        );
        let mut lane =
            self.lane(self.store.write(move |db| lanes::ensure(db, &address, &place)).await?)?;
        self.register_own(&mut lane).await?;
        Ok(lane.conversation)
    }

    /// Takes one message, and waits until intake has dealt with it.
    pub async fn submit(self: &Arc<Self>, message: Inbound) -> Result<Taken, Error> {
        let (key, mut settled, relay) =
            (key_of(self.platform, &message), self.settled.subscribe(), self.clone());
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
                row.ok_or_else(not_admitted)?;
            match (state.as_str(), outcome) {
                ("ready", _) => drop(settled.changed().await),
                ("done", None) => {
                    return Ok(Taken::Appended { conversation_id, event_id: event_id(&key) });
                }
                ("done", Some(reply)) => {
                    return self.mark_read(vec![key]).await.map(|()| Taken::Answered(reply));
                }
                (_, problem) => {
                    return self
                        .mark_read(vec![key])
                        .await
                        .and(Err(Error::NotTaken(problem.unwrap_or(state))));
                }
            }
        }
    }

    /// Waits until there is unread mail after the number `after`.
    pub async fn collect(&self, after: i64) -> Result<Vec<Mail>, Error> {
        // A command's reply goes to whoever submitted it.
        let sql =
            "SELECT id, cause, payload FROM outbox WHERE state IN ('ready', 'sending') AND id > ?
            AND NOT EXISTS (SELECT 1 FROM intake WHERE key = cause) ORDER BY id LIMIT 100";
        let mut queued = self.settled.subscribe();
        loop {
            let read = |row: &smolpaws_store::rusqlite::Row<'_>| {
                row.try_into().map(|(number, cause, text)| Mail { number, cause, text })
            };
            let mail = self.store.read(|db| db.all(sql, [after], read))?;
            if !mail.is_empty() {
                return Ok(mail);
            }
            let _ = queued.changed().await;
        }
    }

    /// Notes what has been shown. A reply that was read from the log may not be in the outbox yet.
    pub async fn mark_read(&self, causes: Vec<String>) -> Result<(), Error> {
        let sql = "INSERT INTO outbox (cause, part, lane, is_notice, state, payload)
            SELECT ?, 0, id, FALSE, 'delivered', '' FROM lanes WHERE TRUE LIMIT 1
            ON CONFLICT DO UPDATE SET state = 'delivered'";
        let mark = move |db: &Connection| {
            causes.iter().try_for_each(|cause| db.run(sql, [cause]).map(drop))
        };
        Ok(self.store.write_unsynced(mark).await?)
    }
}
