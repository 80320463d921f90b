//! Reads from the log how each open run ends.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use smolpaws_protocol::{Body, Change, FeedQuery, Status};
use smolpaws_relay::event_id;
use smolpaws_server::{Error, Server};
use smolpaws_store::{Cached, Connection};
use uuid::Uuid;

use super::super::Assistant;
use super::runs::{self, Ending};

const KINDS: &str = "MessageEvent,ObservationEvent:finish,ConversationErrorEvent,ConversationStateUpdateEvent:execution_status";

/// The runs whose prompts a conversation is answering, and its last word so far.
#[derive(Default)]
struct Answering {
    keys: Vec<String>,
    result: String,
}

impl Assistant {
    pub(super) async fn follow_runs(self: Arc<Self>, server: Arc<Server>) {
        loop {
            match self.follow_open_runs(&server).await {
                Ok(()) => self.run_opened.notified().await,
                Err(error) => {
                    tracing::error!("Cannot follow the tasks' runs: {error}");
                    tokio::time::sleep(Duration::from_secs(30)).await;
                }
            }
        }
    }

    /// Reads the feed from where the oldest open run began, until none is open.
    async fn follow_open_runs(self: &Arc<Self>, server: &Server) -> Result<(), Error> {
        let open = |column| {
            let sql = format!("SELECT {column} FROM runs WHERE ending IS NULL ORDER BY id");
            self.store.read(|db| db.all(&sql, (), |row| row.get::<_, String>(0)))
        };
        let Some(oldest) = open("feed_cursor")?.into_iter().next() else { return Ok(()) };
        let mut query = FeedQuery {
            after: Some(oldest),
            wait: Some(600),
            kinds: Some(KINDS.into()),
            tag: None,
        };
        let mut answering: HashMap<Uuid, Answering> = HashMap::new();
        loop {
            let feed = server.changes(&query).await?;
            let prompts: HashMap<_, _> =
                open("key")?.into_iter().map(|key| (event_id(&key).to_string(), key)).collect();
            if prompts.is_empty() {
                return Ok(());
            }
            let (mut begun, mut ended) = (Vec::new(), Vec::new());
            for Change { conversation_id, event } in feed.changes {
                if let Some(key) = prompts.get(&event.id) {
                    answering.entry(conversation_id).or_default().keys.push(key.clone());
                    begun.push((conversation_id, key.clone()));
                }
                let Some(run) = answering.get_mut(&conversation_id) else { continue };
                if let Body::ConversationError(failure) = &event.body {
                    // Its scope's agent will read this, and the detail is the owner's.
                    run.result.clone_from(&failure.code);
                } else if let Some(reply) = event.final_reply() {
                    run.result = reply;
                }
                let ending = match event.status() {
                    Some(Status::Finished) => Ending::Done,
                    Some(Status::Error | Status::Stuck) => Ending::Failed,
                    Some(Status::Paused) => Ending::Stopped,
                    _ => continue,
                };
                ended.extend(answering.remove(&conversation_id).map(|run| (run, ending)));
            }
            query.after = Some(feed.cursor);
            if begun.is_empty() && ended.is_empty() {
                continue;
            }
            let home = self.home_chat();
            let record = move |db: &Connection| {
                begun.iter().try_for_each(|(id, key)| {
                    db.run("UPDATE runs SET conversation = ? WHERE key = ?", (id, key)).map(drop)
                })?;
                let each = ended.iter().flat_map(|(run, ending)| {
                    run.keys.iter().map(move |key| (key, *ending, &run.result))
                });
                each.into_iter()
                    .try_for_each(|(key, ending, result)| runs::end(db, key, ending, result, &home))
            };
            self.commit(record).await?;
        }
    }

    /// A conversation that is deleted will never say how its runs ended.
    pub(in crate::assistant) async fn end_runs_in(
        self: &Arc<Self>,
        conversation: Uuid,
    ) -> smolpaws_store::Result<()> {
        let (sql, home) =
            ("SELECT key FROM runs WHERE ending IS NULL AND conversation = ?", self.home_chat());
        let end = move |db: &Connection| {
            let keys: Vec<String> = db.all(sql, [conversation], |row| row.get(0))?;
            keys.iter().try_for_each(|key| {
                runs::end(db, key, Ending::Stopped, "Its conversation was deleted.", &home)
            })
        };
        self.commit(end).await
    }
}
