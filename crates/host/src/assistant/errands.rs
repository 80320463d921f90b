//! Work for the relays. Each errand is offered until its relay has committed it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use smolpaws_protocol::{Errand, ErrandPoll, SeenGroup, Work};
use smolpaws_store::{Cached, Connection, Json, Result, rusqlite};
use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

use super::{Assistant, Chat};

const LONGEST_WAIT: u32 = 600;

#[derive(Default)]
pub struct Board {
    /// Rings after a commit that may have posted an errand.
    posted: watch::Sender<()>,
    /// The groups that each platform's relay has seen.
    pub groups: Mutex<HashMap<String, Vec<SeenGroup>>>,
}

/// Posts an errand, unless its key was posted before. Commit it with [`Assistant::commit`].
pub fn post(db: &Connection, key: &str, chat: &Chat, work: Work) -> rusqlite::Result<()> {
    let errand = Errand { key: key.to_owned(), to: chat.to.clone(), work };
    let sql = "INSERT OR IGNORE INTO errands (key, platform, errand) VALUES (?, ?, ?)";
    db.run(sql, (key, &chat.platform, Json(errand))).map(drop)
}

impl Assistant {
    /// Writes and syncs, and then wakes whatever the write may concern. It does so even if the
    /// caller has gone, as an interrupted tool has.
    pub(super) fn commit<T: Send + 'static, W: smolpaws_store::Work<T>>(
        self: &Arc<Self>,
        work: W,
    ) -> impl Future<Output = Result<T>> + use<T, W> {
        let (assistant, (done, outcome)) = (self.clone(), tokio::sync::oneshot::channel());
        self.store.write_then(work, move |result| {
            assistant.errands.posted.send_replace(());
            assistant.replan.notify_one();
            let _ = done.send(result);
        });
        async { outcome.await.unwrap_or(Err(smolpaws_store::Error::Closed)) }
    }

    /// Tells `chat` something of ours, once for each `key`.
    pub(super) async fn notify(
        self: &Arc<Self>,
        key: String,
        chat: Chat,
        text: String,
    ) -> Result<()> {
        self.commit(move |db| post(db, &key, &chat, Work::Notice(text.clone()))).await
    }

    /// Shows the owner `text` as it is, in the home chat.
    pub async fn alert(self: &Arc<Self>, text: String) -> Result<()> {
        self.notify(
            format!("alert:{}", uuid::Uuid::new_v4()),
            self.home_chat(),
            super::verbatim(&text),
        )
        .await
    }

    /// Tells the owner that a cap is reached, once. Its words are the key, here as in a relay that
    /// says them to the owner itself, so the home chat does not hear them from both.
    pub async fn alert_of_cap(self: &Arc<Self>, cap: &str) -> Result<()> {
        self.notify(cap.to_owned(), self.home_chat(), cap.to_owned()).await
    }

    /// Takes note of what a relay has settled, and waits until there is more for it.
    pub(super) async fn offer(self: &Arc<Self>, poll: ErrandPoll) -> Result<Vec<Errand>> {
        let ErrandPoll { platform, settled, groups, wait } = poll;
        let (deadline, mut posted) = (
            Instant::now() + Duration::from_secs(wait.min(LONGEST_WAIT).into()),
            self.errands.posted.subscribe(),
        );
        if let Some(groups) = groups {
            self.errands.groups.lock().insert(platform.clone(), groups);
        }
        if !settled.is_empty() {
            let home = self.home_chat();
            let settle = move |db: &Connection| {
                for settled in &settled {
                    db.run("UPDATE errands SET errand = NULL WHERE key = ?", [&settled.key])?;
                    if let Some(declined) = settled.declined {
                        super::tasks::declined(db, &settled.key, declined, &home)?;
                    }
                }
                Ok(())
            };
            self.commit(settle).await?;
        }
        let sql = "SELECT errand FROM errands WHERE platform = ? AND errand IS NOT NULL ORDER BY id LIMIT 200";
        loop {
            let open = self
                .store
                .read(|db| db.all(sql, [&platform], |row| row.get(0).map(|Json(errand)| errand)))?;
            if !open.is_empty() || timeout_at(deadline, posted.changed()).await.is_err() {
                return Ok(open);
            }
        }
    }
}
