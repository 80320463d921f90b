//! From the server's change feed to the outbox.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use smolpaws_protocol::{Body, Failure, Feed, FeedQuery, LaneRegistration, Status};
use smolpaws_store::{Cached, Connection, Json};
use tokio_util::task::AbortOnDropHandle;

use crate::lanes::LaneId;
use crate::replies::KINDS;
use crate::workers::Job;
use crate::{Error, Outage, Relay, Turn};

const WAIT_SECONDS: u32 = 300;
/// A reply that is quicker than this needs no indicator, which might even arrive after it.
const TYPING_AFTER: Duration = Duration::from_millis(200);

type Typing = HashMap<LaneId, AbortOnDropHandle<()>>;

/// What the feed has shown of a lane.
#[derive(Clone)]
struct Seen {
    lane: LaneId,
    running: bool,
    turn: Turn,
}

impl Relay {
    pub(crate) async fn follow_feed(self: &Arc<Self>) -> Infallible {
        let (mut outage, mut typing) = (Outage::new(), Typing::new());
        loop {
            let Err(error) = self.follow(&mut typing, &mut outage).await;
            typing.clear();
            tokio::time::sleep(outage.next_wait(&format!("{}: {error}", self.platform()))).await;
        }
    }

    async fn follow(
        self: &Arc<Self>,
        typing: &mut Typing,
        outage: &mut Outage,
    ) -> Result<Infallible, Error> {
        let (after, running) = self.store.read(|db| {
            let cursor = db.query_row("SELECT feed_cursor FROM relay", (), |row| row.get(0))?;
            Ok((cursor, db.all("SELECT id FROM lanes WHERE running", (), |row| row.get(0))?))
        })?;
        running.into_iter().for_each(|lane| self.set_typing(typing, lane, true));
        let tag = Some(format!("{}:{}", LaneRegistration::OWNER_TAG, self.owner));
        let mut query =
            FeedQuery { after, wait: Some(WAIT_SECONDS), tag, kinds: Some(KINDS.to_owned()) };
        loop {
            let feed = self.server.changes(&query).await?;
            *outage = Outage::new();
            if query.after.replace(feed.cursor.clone()).as_ref() == Some(&feed.cursor) {
                continue;
            }
            for seen in self.project(feed).await? {
                self.set_typing(typing, seen.lane, seen.running);
            }
        }
    }

    /// Queues what the chats get of `feed`, in one commit with its cursor.
    async fn project(self: &Arc<Self>, feed: Feed) -> Result<Vec<Seen>, Error> {
        let (mut lanes, mut deliveries) = (HashMap::new(), Vec::new());
        for change in &feed.changes {
            let seen = match lanes.entry(change.conversation_id) {
                Entry::Occupied(seen) => seen.into_mut(),
                Entry::Vacant(slot) => {
                    let sql = "SELECT id, running, turn FROM lanes WHERE conversation = ?";
                    let found =
                        self.store.read(|db| db.first(sql, [slot.key()], |row| row.try_into()))?;
                    let Some((lane, running, Json(turn))) = found else { continue };
                    slot.insert(Seen { lane, running, turn })
                }
            };
            seen.running =
                change.event.status().map_or(seen.running, |status| status == Status::Running);
            let Some(words) = seen.turn.hear(&change.event) else { continue };
            match &change.event.body {
                Body::ConversationError(failure) if failure.code == Failure::OVER_BUDGET => {
                    deliveries.extend(self.over_budget(seen.lane, &words, &failure.detail)?);
                }
                _ => deliveries.push(self.delivery(seen.lane, &change.event.id, &words)),
            }
        }
        let seen: Vec<_> = lanes.into_values().collect();
        let (lanes, to_wake): (_, Vec<_>) =
            (seen.clone(), deliveries.iter().map(|it| it.lane).collect());
        // No send goes out before a sync of its own, which covers this. Until then it can be redone.
        let commit = move |db: &Connection| {
            for Seen { lane, running, turn } in &lanes {
                db.run(
                    "UPDATE lanes SET running = ?, turn = ? WHERE id = ?",
                    (running, Json(turn), lane),
                )?;
            }
            deliveries.iter().try_for_each(|delivery| delivery.queue(db))?;
            db.run("UPDATE relay SET feed_cursor = ?", [&feed.cursor])
        };
        self.store.write_unsynced(commit).await?;
        self.wake(Job::Outbox, to_wake);
        Ok(seen)
    }

    fn set_typing(self: &Arc<Self>, typing: &mut Typing, lane: LaneId, on: bool) {
        if on {
            typing.entry(lane).or_insert_with(|| {
                AbortOnDropHandle::new(tokio::spawn(self.clone().keep_typing(lane)))
            });
        } else {
            typing.remove(&lane);
        }
    }

    async fn keep_typing(self: Arc<Self>, lane: LaneId) {
        tokio::time::sleep(TYPING_AFTER).await;
        let Ok(lane) = self.lane(lane) else { return };
        while let Some(again) = self.bridge.show_typing(&lane.address).await {
            tokio::time::sleep(again).await;
        }
    }
}
