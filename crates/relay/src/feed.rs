//! From the server's change feed to the outbox.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use smolpaws_protocol::{Body, Event, Failure, Feed, FeedQuery, LaneRegistration, Status};
use smolpaws_store::{Cached, Connection, Json};
use tokio_util::task::AbortOnDropHandle;
use uuid::Uuid;

use crate::lanes::{LaneId, Purpose};
use crate::outbox::Delivery;
use crate::replies::KINDS;
use crate::workers::Job;
use crate::{Error, Outage, Outgoing, Relay, Turn, WAIT_SECONDS};

/// A reply that is quicker than this needs no indicator, which might even arrive after it.
const TYPING_AFTER: Duration = Duration::from_millis(200);
const TASK_FAILED: &str = "A scheduled task failed. /tasks says more.";

type Typing = HashMap<Uuid, AbortOnDropHandle<()>>;

/// What the feed has shown of a conversation.
#[derive(Clone)]
struct Seen {
    lane: LaneId,
    purpose: Purpose,
    running: bool,
    turn: Turn,
}

impl Relay {
    /// Follows the feed until the host cannot be reached.
    pub(crate) async fn follow_feed(
        self: &Arc<Self>,
        outage: &mut Outage,
    ) -> Result<Infallible, Error> {
        let (mut typing, mut query) =
            (Typing::new(), FeedQuery { wait: Some(WAIT_SECONDS), ..self.unseen()? });
        for id in self
            .store
            .read(|db| db.all("SELECT id FROM conversations WHERE running", (), |row| row.get(0)))?
        {
            self.seen(id)?.iter().for_each(|seen| self.set_typing(&mut typing, id, seen));
        }
        loop {
            let feed = self.server.changes(&query).await?;
            *outage = Outage::new();
            if query.after.replace(feed.cursor.clone()).as_ref() == Some(&feed.cursor) {
                continue;
            }
            for (id, seen) in self.project(feed).await? {
                self.set_typing(&mut typing, id, &seen);
                if self.awaiting_rest.lock().contains(&seen.lane) {
                    self.wake(Job::Intake, [seen.lane]);
                }
            }
        }
    }

    /// Asks for what has not been projected yet.
    fn unseen(&self) -> Result<FeedQuery, Error> {
        let after = self
            .store
            .read(|db| db.query_row("SELECT feed_cursor FROM relay", (), |row| row.get(0)))?;
        let tag = Some(format!("{}:{}", LaneRegistration::OWNER_TAG, self.owner));
        Ok(FeedQuery { after, wait: None, tag, kinds: Some(KINDS.to_owned()) })
    }

    /// Whether `conversation` has events that have not been projected yet.
    pub(crate) async fn feed_has_more_of(&self, conversation: Uuid) -> Result<bool, Error> {
        let mut query = self.unseen()?;
        loop {
            let Feed { changes, cursor } = self.server.changes(&query).await?;
            if changes.is_empty()
                || changes.iter().any(|change| change.conversation_id == conversation)
            {
                return Ok(!changes.is_empty());
            }
            query.after = Some(cursor);
        }
    }

    fn seen(&self, conversation: Uuid) -> Result<Option<Seen>, Error> {
        let sql = "SELECT lane, purpose, running, turn FROM conversations WHERE id = ?";
        let found = self.store.read(|db| db.first(sql, [conversation], |row| row.try_into()))?;
        Ok(found.map(|(lane, Json(purpose), running, Json(turn))| Seen {
            lane,
            purpose,
            running,
            turn,
        }))
    }

    /// Queues what the chats get of `feed`, in one commit with its cursor.
    async fn project(self: &Arc<Self>, feed: Feed) -> Result<HashMap<Uuid, Seen>, Error> {
        let (mut conversations, mut deliveries) = (HashMap::new(), Vec::new());
        for change in &feed.changes {
            let seen = match conversations.entry(change.conversation_id) {
                Entry::Occupied(seen) => seen.into_mut(),
                Entry::Vacant(slot) => match self.seen(change.conversation_id)? {
                    Some(seen) => slot.insert(seen),
                    None => continue,
                },
            };
            seen.running =
                change.event.status().map_or(seen.running, |status| status == Status::Running);
            deliveries.extend(self.deliveries(seen, &change.event)?);
        }
        let (to_save, to_wake): (_, Vec<_>) =
            (conversations.clone(), deliveries.iter().map(|it| it.lane).collect());
        // No send goes out before a sync of its own, which covers this. Until then it can be redone.
        let commit = move |db: &Connection| {
            for (id, Seen { running, turn, .. }) in &to_save {
                db.run(
                    "UPDATE conversations SET running = ?1, held = held AND ?1, turn = ?2 WHERE id = ?3",
                    (running, Json(turn), id),
                )?;
            }
            deliveries.iter().try_for_each(|delivery| delivery.queue(db))?;
            db.run("UPDATE relay SET feed_cursor = ?", [&feed.cursor])
        };
        self.store.write_unsynced(commit).await?;
        self.wake(Job::Outbox, to_wake);
        Ok(conversations)
    }

    fn deliveries(&self, seen: &mut Seen, event: &Event) -> Result<Vec<Delivery>, Error> {
        let Some(words) = seen.turn.hear(event) else { return Ok(Vec::new()) };
        let words = match (seen.purpose, &event.body) {
            (_, Body::ConversationError(failure)) if failure.code == Failure::OVER_BUDGET => {
                return Ok(vec![self.over_budget(seen.lane, &words, &failure.detail)?]);
            }
            (Purpose::SilentTask, _) if event.sent_text().is_none() => return Ok(Vec::new()),
            // No message from the chat would continue it.
            (Purpose::Task, Body::ConversationError(_)) => Outgoing::Notice(TASK_FAILED.to_owned()),
            // Nobody is waiting to hear that there is nothing to say.
            (Purpose::Task, _) if matches!(words, Outgoing::Notice(_)) => return Ok(Vec::new()),
            _ => words,
        };
        Ok(vec![self.delivery(seen.lane, &event.id, &words)])
    }

    fn set_typing(self: &Arc<Self>, typing: &mut Typing, conversation: Uuid, seen: &Seen) {
        if seen.running && seen.purpose == Purpose::Chat {
            let start = || {
                AbortOnDropHandle::new(tokio::spawn(
                    self.clone().keep_typing(seen.lane, conversation),
                ))
            };
            typing.entry(conversation).or_insert_with(start);
        } else {
            typing.remove(&conversation);
        }
    }

    async fn keep_typing(self: Arc<Self>, lane: LaneId, conversation: Uuid) {
        tokio::time::sleep(TYPING_AFTER).await;
        let (Some(bridge), Ok(lane)) = (self.outlet.bridge(), self.lane(lane)) else { return };
        let sql = "SELECT 1 FROM conversations WHERE id = ? AND held";
        loop {
            let changed = self.hold_changed.notified();
            if let Ok(Some(())) = self.store.read(|db| db.first(sql, [conversation], |_| Ok(()))) {
                changed.await;
                continue;
            }
            let Some(again) = bridge.show_typing(&lane.address).await else { return };
            tokio::time::sleep(again).await;
        }
    }
}
