//! From the intake table to the server's log, one lane in order.

use std::sync::Arc;

use jiff::tz::TimeZone;
use smolpaws_protocol::{LaneRegistration, SendMessageRequest};
use smolpaws_store::{Cached, Json};
use uuid::Uuid;

use crate::commands::Command;
use crate::lanes::{Lane, LaneId};
use crate::outbox::Delivery;
use crate::workers::Job;
use crate::{Error, Inbound, Outage, Relay, prompt};

pub const WAITING_LANES: &str = "SELECT DISTINCT lane FROM intake WHERE state = 'ready'";

/// How many unaddressed messages go along with an addressed one.
const EARLIER_MESSAGES: i64 = 200;
/// How often the server may fail on one message before the lane moves on without it.
const MOST_FAILURES: u32 = 5;
const NOT_TAKEN: &str =
    "I could not take that message in, so it will get no answer. Please try again.";

pub struct Row {
    pub id: i64,
    pub key: String,
    message: Inbound,
}

/// The same message is the same event, however often it is appended.
pub fn event_id(key: &str) -> Uuid {
    const NAMESPACE: Uuid = uuid::uuid!("b1f0d6a4-53c7-4e0b-9a51-7c2e8d40f3a9");
    Uuid::new_v5(&NAMESPACE, key.as_bytes())
}

impl Relay {
    pub(crate) async fn empty_intake(self: &Arc<Self>, lane: LaneId) -> Result<(), Error> {
        let next = "SELECT id, key, message FROM intake WHERE lane = ? AND state = 'ready' ORDER BY id LIMIT 1";
        while let Some((id, key, Json(message))) =
            self.store.read(|db| db.first(next, [lane], |row| row.try_into()))?
        {
            self.take(Row { id, key, message }, self.lane(lane)?).await?;
            self.settled.send_replace(());
        }
        Ok(())
    }

    async fn take(self: &Arc<Self>, row: Row, mut lane: Lane) -> Result<(), Error> {
        let (mut outage, mut failures) = (Outage::new(), 0);
        loop {
            let outcome = match Command::of(&row.message) {
                Some(command) => self.obey(command, &row, &lane).await,
                None => self.append(&row, &mut lane).await,
            };
            let Err(Error::Server(error)) = outcome else { return outcome };
            failures += match error.status() {
                Some(400 | 413 | 422) => MOST_FAILURES,
                Some(500) => 1,
                // The host is down, or its disk is full. That is not this message's fault.
                _ => 0,
            };
            if failures >= MOST_FAILURES {
                return self.set_aside(&row, &lane, error.to_string()).await;
            }
            tokio::time::sleep(outage.next_wait(&format!("{}: {error}", self.platform()))).await;
        }
    }

    async fn append(&self, row: &Row, lane: &mut Lane) -> Result<(), Error> {
        const KEPT: &str = "lane = ?1 AND state = 'kept' AND id < ?2";
        let place = (lane.id, row.id);
        let newest = format!(
            "SELECT message, count(*) OVER () FROM intake WHERE {KEPT} ORDER BY id DESC LIMIT {EARLIER_MESSAGES}"
        );
        let earlier: Vec<(Json<Inbound>, i64)> =
            self.store.read(|db| db.all(&newest, place, |row| row.try_into()))?;
        let left_out = earlier.first().map_or(0, |(_, all)| all - EARLIER_MESSAGES).max(0);
        let earlier: Vec<_> = earlier.into_iter().rev().map(|(Json(message), _)| message).collect();
        let text = prompt::render(&earlier, left_out, &row.message, &TimeZone::system());
        let request = SendMessageRequest {
            event_id: Some(event_id(&row.key)),
            if_tags: [(LaneRegistration::OWNER_TAG.to_owned(), self.owner.to_string())].into(),
            ..SendMessageRequest::text(text)
        };

        let mut sent = self.server.conversation(lane.conversation).send(&request).await;
        // The conversation is not there yet, or no longer, or it is another store's.
        if sent.as_ref().is_err_and(|error| matches!(error.status(), Some(404 | 412))) {
            self.register(lane).await?;
            sent = self.server.conversation(lane.conversation).send(&request).await;
        }
        // A 409 is this very message, worded differently before a restart.
        if let Some(error) = sent.err().filter(|error| error.status() != Some(409)) {
            return Err(error.into());
        }
        // If this is lost, the append is repeated, which does nothing.
        let settle = move |db: &smolpaws_store::Connection| {
            db.run(&format!("UPDATE intake SET state = 'done' WHERE {KEPT}"), place)?;
            db.run("UPDATE intake SET state = 'done' WHERE id = ?", [place.1])
        };
        Ok(self.store.write_unsynced(settle).await.map(drop)?)
    }

    async fn set_aside(
        self: &Arc<Self>,
        row: &Row,
        lane: &Lane,
        problem: String,
    ) -> Result<(), Error> {
        tracing::error!("{}: {} is set aside: {problem}", self.platform(), row.key);
        self.alert(
            &row.key,
            &format!(
                "A message in {lane} could not be taken in. It is set aside; the log says more."
            ),
        )
        .await?;
        self.settle(row, "failed", problem, self.notice(lane.id, &row.key, NOT_TAKEN)).await
    }

    /// Ends a row, together with what the chat is told of it.
    pub(crate) async fn settle(
        self: &Arc<Self>,
        row: &Row,
        state: &'static str,
        outcome: String,
        reply: Delivery,
    ) -> Result<(), Error> {
        let (id, lane) = (row.id, reply.lane);
        let settle = move |db: &smolpaws_store::Connection| {
            db.run("UPDATE intake SET state = ?, outcome = ? WHERE id = ?", (state, &outcome, id))?;
            reply.queue(db)
        };
        self.store.write(settle).await?;
        self.wake(Job::Outbox, [lane]);
        Ok(())
    }
}
