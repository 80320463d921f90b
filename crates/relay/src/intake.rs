//! From the intake table to the server's log, one lane in order.

use std::sync::Arc;

use jiff::tz::TimeZone;
use smolpaws_protocol::{LaneRegistration, Prompt, SendMessageRequest};
use smolpaws_store::{Cached, Connection, Json, Work, rusqlite};
use uuid::Uuid;

use crate::commands::{Command, Urgency};
use crate::lanes::{Lane, LaneId, Purpose};
use crate::outbox::Delivery;
use crate::workers::Job;
use crate::{Error, Inbound, Outage, Relay, prompt};

pub const WAITING_LANES: &str = "SELECT DISTINCT lane FROM intake WHERE state = 'ready'";

/// How many unaddressed messages go along with an addressed one.
const EARLIER_MESSAGES: i64 = 200;
/// Their size, which must leave a model room for the message that it is to answer.
const EARLIER_BYTES: usize = 100_000;
/// How often the server may fail on one message before the lane moves on without it.
const MOST_FAILURES: u32 = 5;
const NOT_TAKEN: &str =
    "I could not take that message in, so it will get no answer. Please try again.";

pub struct Row {
    pub id: i64,
    pub key: String,
    /// A `/stop` has overtaken it.
    stopped: bool,
    item: Item,
}

enum Item {
    Message(Box<Inbound>),
    Prompt(Prompt),
}

/// What came of working on a row.
#[derive(PartialEq)]
pub enum Step {
    Settled,
    /// It waits for a run to end. The feed wakes the lane then.
    Waiting,
}

/// The event that the message or the errand `key` becomes, however often it is appended.
pub fn event_id(key: &str) -> Uuid {
    const NAMESPACE: Uuid = uuid::uuid!("b1f0d6a4-53c7-4e0b-9a51-7c2e8d40f3a9");
    Uuid::new_v5(&NAMESPACE, key.as_bytes())
}

impl Relay {
    pub(crate) async fn empty_intake(self: &Arc<Self>, lane: LaneId) -> Result<(), Error> {
        let (mut least, mut outage, mut failures) = (Urgency::InOrder, Outage::new(), 0);
        while let Some(row) = self.next_row(lane, least)? {
            let mut lane = self.lane(lane)?;
            let step = match self.take(&row, &mut lane).await {
                Err(Error::Server(error)) => {
                    failures += match error.status() {
                        Some(400 | 409 | 413 | 422 | 424) => MOST_FAILURES,
                        Some(500) => 1,
                        // The host is down, or its disk is full. That is not this message's fault.
                        _ => 0,
                    };
                    if failures < MOST_FAILURES {
                        tokio::time::sleep(
                            outage.next_wait(&format!("{}: {error}", self.platform)),
                        )
                        .await;
                        continue;
                    }
                    self.set_aside(&row, &lane, &error.to_string()).await?
                }
                step => step?,
            };
            if step == Step::Waiting {
                least = Urgency::WhileBusy;
            }
            (outage, failures) = (Outage::new(), 0);
            self.settled.send_replace(());
        }
        Ok(())
    }

    fn next_row(&self, lane: LaneId, least: Urgency) -> Result<Option<Row>, Error> {
        let sql = "SELECT id, key, stopped, is_prompt, message FROM intake
            WHERE lane = ? AND state = 'ready' AND urgency >= ? ORDER BY urgency < 2, id LIMIT 1";
        let read = |row: &rusqlite::Row<'_>| {
            let item = match row.get(3)? {
                true => Item::Prompt(row.get::<_, Json<_>>(4)?.0),
                false => Item::Message(row.get::<_, Json<_>>(4)?.0),
            };
            Ok(Row { id: row.get(0)?, key: row.get(1)?, stopped: row.get(2)?, item })
        };
        Ok(self.store.read(|db| db.first(sql, (lane, least as i64), read))?)
    }

    async fn take(self: &Arc<Self>, row: &Row, lane: &mut Lane) -> Result<Step, Error> {
        const KEPT: &str = "lane = ?1 AND state = 'kept' AND id < ?2";
        // The unaddressed messages before this place go along.
        let mut place = (lane.id, row.id);
        match &row.item {
            Item::Message(message) => {
                if let Some(command) = Command::of(message) {
                    return self.obey(command, &message.sender.id, row, lane).await;
                }
                let sql = format!(
                    "SELECT message, count(*) OVER () FROM intake WHERE {KEPT} ORDER BY id DESC LIMIT {EARLIER_MESSAGES}"
                );
                let earlier: Vec<(Json<Inbound>, i64)> =
                    self.store.read(|db| db.all(&sql, place, |row| row.try_into()))?;
                let (all, mut bytes) = (earlier.first().map_or(0, |(_, all)| *all), 0);
                let fits = |message: &Inbound| {
                    bytes += message.text.len();
                    bytes <= EARLIER_BYTES
                };
                let mut earlier: Vec<_> =
                    earlier.into_iter().map(|(Json(it), _)| it).take_while(fits).collect();
                earlier.reverse();
                let left_out = all - earlier.len() as i64;
                self.append(
                    row,
                    prompt::render(&earlier, left_out, message, &TimeZone::system()),
                    lane,
                )
                .await?;
            }
            Item::Prompt(prompt) => {
                place.1 = 0;
                match &prompt.apart {
                    Some(name) => self.append_apart(row, prompt, name, lane).await?,
                    None => self.append(row, prompt.text.clone(), lane).await?,
                }
            }
        }
        // If this is lost, the append is repeated, which does nothing.
        let id = row.id;
        let settle = move |db: &Connection| {
            db.run(&format!("UPDATE intake SET state = 'done' WHERE {KEPT}"), place)?;
            db.run("UPDATE intake SET state = 'done' WHERE id = ?", [id])
        };
        Ok(self.store.write_unsynced(settle).await.map(|_| Step::Settled)?)
    }

    /// Appends to the lane's own conversation.
    async fn append(&self, row: &Row, text: String, lane: &mut Lane) -> Result<(), Error> {
        let request = self.request(row, text);
        match self.send(lane.conversation, &request).await {
            // The conversation is not there yet, or no longer, or it is another store's.
            Err(error) if matches!(error.status(), Some(404 | 412)) => {
                self.register_own(lane).await?;
                Ok(self.send(lane.conversation, &request).await?)
            }
            sent => Ok(sent?),
        }
    }

    async fn append_apart(
        &self,
        row: &Row,
        prompt: &Prompt,
        name: &str,
        lane: &Lane,
    ) -> Result<(), Error> {
        let conversation = Uuid::new_v5(&self.owner, format!("{}:{name}", lane.id).as_bytes());
        let (id, purpose) =
            (lane.id, if prompt.silent { Purpose::SilentTask } else { Purpose::Task });
        self.store.write(move |db| crate::lanes::attach(db, id, conversation, purpose)).await?;
        let registration = LaneRegistration {
            conversation_id: conversation,
            title: name.to_owned(),
            profile: prompt.profile.clone(),
            ..self.registration(lane)
        };
        self.server.register_lane(&registration).await?;
        Ok(self.send(conversation, &self.request(row, prompt.text.clone())).await?)
    }

    fn request(&self, row: &Row, text: String) -> SendMessageRequest {
        SendMessageRequest {
            event_id: Some(event_id(&row.key)),
            if_tags: [(LaneRegistration::OWNER_TAG.to_owned(), self.owner.to_string())].into(),
            run: !row.stopped,
            ..SendMessageRequest::text(text)
        }
    }

    async fn send(
        &self,
        conversation: Uuid,
        request: &SendMessageRequest,
    ) -> smolpaws_client::Result<()> {
        match self.server.conversation(conversation).send(request).await {
            // This very message, worded differently before a restart.
            Err(error) if error.status() == Some(409) => Ok(()),
            sent => sent.map(drop),
        }
    }

    async fn set_aside(
        self: &Arc<Self>,
        row: &Row,
        lane: &Lane,
        problem: &str,
    ) -> Result<Step, Error> {
        tracing::error!("{}: {} is set aside: {problem}", self.platform, row.key);
        self.alert(
            &row.key,
            &format!(
                "A message in {lane} could not be taken in. It is set aside; the log says more."
            ),
        )
        .await?;
        // Nobody in the chat wrote it. The host ends its run, and tells whom that concerns.
        if let Item::Prompt(_) = row.item {
            let (sql, values) = (
                "UPDATE intake SET state = 'failed', outcome = ? WHERE id = ?",
                (problem.to_owned(), row.id),
            );
            self.store.write(move |db| db.run(sql, values.clone())).await?;
            self.news_for_host.notify_one();
            return Ok(Step::Settled);
        }
        self.settle(
            row,
            "failed",
            problem,
            self.notice(lane.id, &row.key, NOT_TAKEN),
            |_: &Connection| Ok(()),
        )
        .await
    }

    /// Ends a row, in one commit with what the chat is told of it and with its `effect`.
    pub(crate) async fn settle(
        self: &Arc<Self>,
        row: &Row,
        state: &'static str,
        outcome: &str,
        reply: Delivery,
        mut effect: impl Work<()>,
    ) -> Result<Step, Error> {
        let (id, lane, outcome) = (row.id, reply.lane, outcome.to_owned());
        let settle = move |db: &Connection| {
            db.run("UPDATE intake SET state = ?, outcome = ? WHERE id = ?", (state, &outcome, id))?;
            effect(db)?;
            reply.queue(db)
        };
        self.store.write(settle).await?;
        self.wake(Job::Outbox, [lane]);
        Ok(Step::Settled)
    }
}
