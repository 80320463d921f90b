//! One feed over all conversations. It shows only what is synced.

use std::time::Duration;

use serde::de::DeserializeOwned;
use smolpaws_protocol::{Change, Feed, FeedQuery};
use smolpaws_store::rusqlite::params;
use smolpaws_store::{Json, Result};
use tokio::time::{Instant, timeout_at};

use super::Log;

const LONGEST_WAIT: u32 = 600;
const PAGE_EVENTS: usize = 500;
const PAGE_BYTES: usize = 1 << 20;
/// How many events one query looks through, so that catching up never holds a thread for long.
const STRIDE: i64 = 2000;

impl Log {
    /// What came after the query's cursor, waiting for it if there is nothing yet.
    pub async fn feed<E: DeserializeOwned>(&self, query: &FeedQuery) -> Result<Feed<E>> {
        let wait = Duration::from_secs(query.wait.unwrap_or(0).min(LONGEST_WAIT).into());
        let (deadline, mut news) = (Instant::now() + wait, self.newest.subscribe());
        let ours = |cursor: &str| cursor.strip_prefix(&self.epoch)?.strip_prefix('.')?.parse().ok();
        let newest = *news.borrow();
        let mut seen = query
            .after
            .as_deref()
            .and_then(ours)
            .filter(|seq| (0..=newest).contains(seq))
            .unwrap_or(0);
        let mut changes = Vec::new();
        while changes.is_empty() {
            let more = timeout_at(deadline, news.wait_for(|newest| *newest > seen));
            let Ok(Ok(newest)) = more.await.map(|newest| newest.map(|newest| *newest)) else {
                break;
            };
            (changes, seen) = self.changes(query, seen, newest.min(seen + STRIDE))?;
        }
        Ok(Feed { changes, cursor: self.cursor(seen) })
    }

    pub fn cursor(&self, seq: i64) -> String {
        format!("{}.{seq}", self.epoch)
    }

    /// The matching events after `seen`, and how far it has looked.
    fn changes<E: DeserializeOwned>(
        &self,
        query: &FeedQuery,
        seen: i64,
        until: i64,
    ) -> Result<(Vec<Change<E>>, i64)> {
        let sql = "SELECT seq, conversation, json FROM events
            WHERE seq > ?1 AND seq <= ?2 AND NOT copied
            AND (?3 IS NULL OR instr(?3, ',' || kind || ',') OR instr(?3, ',' || kind || ':' || subject || ','))
            AND (?4 IS NULL OR (SELECT tags ->> ('$.' || ?4) FROM conversations WHERE id = conversation) = ?5)
            ORDER BY seq";
        let kinds = query.kinds.as_ref().map(|kinds| format!(",{kinds},"));
        let tag = query.tag.as_deref().map(|tag| tag.split_once(':').unwrap_or((tag, "")));
        let (key, value) = tag.map(|(key, value)| (Json(key), value)).unzip();
        self.store.read(|db| {
            let mut statement = db.prepare_cached(sql)?;
            let mut rows = statement.query(params![seen, until, kinds, key, value])?;
            let (mut changes, mut bytes) = (Vec::new(), 0);
            while let Some(row) = rows.next()? {
                let (seq, conversation_id, Json(event)) = row.try_into()?;
                bytes += row.get_ref(2)?.as_bytes()?.len();
                changes.push(Change { conversation_id, event });
                if changes.len() >= PAGE_EVENTS || bytes >= PAGE_BYTES {
                    return Ok((changes, seq));
                }
            }
            Ok((changes, until))
        })
    }
}
