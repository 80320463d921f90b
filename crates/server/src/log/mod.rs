//! The log in SQLite: how conversations are saved and loaded.

mod feed;
mod search;

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use axum::extract::ws::Utf8Bytes;
use smolpaws_agent::View;
use smolpaws_protocol::{Event, Status};
use smolpaws_store::rusqlite::{self, params};
use smolpaws_store::{Cached, Connection, Json, Result, Store};
use tokio::sync::watch;
use uuid::Uuid;

use crate::record::{Progress, Record};
pub use search::{ConversationQuery, EventOrder, EventQuery, Limit, LocalTime};

const MIGRATIONS: &[&str] = &["
    CREATE TABLE log (epoch TEXT NOT NULL);
    INSERT INTO log VALUES (lower(hex(randomblob(8))));

    CREATE TABLE conversations (
        id BLOB PRIMARY KEY,
        tags TEXT NOT NULL,
        -- The model's view as of event `view_seq`, so that a run folds only what came after.
        view_seq INTEGER NOT NULL DEFAULT 0,
        view_ids TEXT NOT NULL DEFAULT '[]',
        record TEXT NOT NULL
    );

    -- Apart from `conversations`, whose rows are large, because each commit rewrites it.
    CREATE TABLE progress (
        id BLOB PRIMARY KEY,
        created_at INTEGER NOT NULL,
        updated_at INTEGER NOT NULL,
        -- 'running', or the code of the failure that ended the last run.
        unfinished TEXT,
        progress TEXT NOT NULL
    ) WITHOUT ROWID;
    CREATE INDEX unfinished ON progress (unfinished) WHERE unfinished IS NOT NULL;

    CREATE TABLE events (
        -- Feed cursors are these numbers, so none may be used twice.
        seq INTEGER PRIMARY KEY AUTOINCREMENT,
        conversation BLOB NOT NULL,
        id TEXT NOT NULL,
        kind TEXT NOT NULL,
        subject TEXT,
        source TEXT NOT NULL,
        timestamp TEXT NOT NULL,
        changes_view INTEGER NOT NULL,
        -- History taken over from another conversation, which the feed leaves out.
        copied INTEGER NOT NULL DEFAULT 0,
        json TEXT NOT NULL,
        UNIQUE (conversation, id)
    );
    CREATE INDEX events_in_order ON events (conversation);
"];

/// What `unfinished` holds while a run is under way.
pub const RUNNING: &str = "running";

pub struct Log {
    pub store: Store,
    /// Tells this log's cursors from another's.
    epoch: String,
    /// The newest event on disk.
    pub newest: watch::Sender<i64>,
}

/// An event with its JSON, which is written once for the disk and the sockets.
#[derive(Clone)]
pub struct Entry {
    pub event: Arc<Event>,
    pub json: Utf8Bytes,
}

/// Changes to one conversation that commit together.
#[derive(Default)]
pub struct Changes {
    pub record: Option<Arc<Record>>,
    /// Events of another conversation that go before `events`.
    pub copied: Vec<i64>,
    pub events: Vec<Entry>,
    /// The view after `events`, when it has been cut or moved.
    pub view: Option<View>,
}

impl Log {
    pub fn open(path: &Path) -> Result<Self> {
        let store = Store::open(path, MIGRATIONS)?;
        let (epoch, newest) = store.read(|db| {
            let sql = "SELECT epoch, (SELECT coalesce(max(seq), 0) FROM sqlite_sequence) FROM log";
            db.query_row(sql, (), |row| row.try_into())
        })?;
        Ok(Self { store, epoch, newest: watch::Sender::new(newest) })
    }

    pub fn load(&self, id: Uuid) -> Result<Option<(Record, Progress)>> {
        let sql =
            "SELECT record, progress FROM conversations JOIN progress USING (id) WHERE id = ?";
        let found = self.store.read(|db| db.first(sql, [id], |row| row.try_into()))?;
        Ok(found.map(|(Json(record), Json(progress))| (record, progress)))
    }

    pub fn unfinished(&self, reason: &str) -> Result<Vec<Uuid>> {
        let sql = "SELECT id FROM progress WHERE unfinished = ?";
        self.store.read(|db| db.all(sql, [reason], |row| row.get(0)))
    }

    /// An event's JSON.
    pub fn event(&self, conversation: Uuid, id: &str) -> Result<Option<String>> {
        let sql = "SELECT json FROM events WHERE conversation = ? AND id = ?";
        self.store.read(|db| db.first(sql, (conversation, id), |row| row.get(0)))
    }

    /// The model's view, with the events that are still on their way to the disk.
    pub fn view<'a>(
        &self,
        id: Uuid,
        unsaved: impl Iterator<Item = &'a Arc<Event>>,
    ) -> Result<View> {
        let (kept, newer) = self.store.read(|db| {
            let db = db.unchecked_transaction()?;
            let kept = "SELECT e.json FROM conversations c CROSS JOIN json_each(c.view_ids) v
                CROSS JOIN events e ON e.conversation = c.id AND e.id = v.value
                WHERE c.id = ? ORDER BY v.key";
            let newer = "SELECT json FROM events WHERE conversation = ?1 AND changes_view
                AND seq > (SELECT view_seq FROM conversations WHERE id = ?1) ORDER BY seq";
            Ok((db.all(kept, [id], event)?, db.all(newer, [id], event)?))
        })?;
        // A commit may have landed that its conversation has not heard of yet.
        let mut unsaved: Vec<_> = unsaved.cloned().collect();
        if !unsaved.is_empty() {
            let saved: HashSet<_> = kept.iter().chain(&newer).map(|event| &event.id).collect();
            unsaved.retain(|event| !saved.contains(&event.id));
        }
        let mut view = View::resume(kept);
        newer.into_iter().chain(unsaved).for_each(|event| view.apply(event));
        Ok(view)
    }

    /// Every event, with its number.
    pub async fn everything(&self, id: Uuid) -> Result<Vec<(i64, Arc<Event>)>> {
        let sql = "SELECT json, seq FROM events WHERE conversation = ? ORDER BY seq";
        self.store.scan(move |db| db.all(sql, [id], |row| Ok((row.get(1)?, event(row)?)))).await
    }
}

fn event(row: &rusqlite::Row<'_>) -> rusqlite::Result<Arc<Event>> {
    row.get(0).map(|Json(event)| Arc::new(event))
}

/// Writes `changes`, and answers the numbers that its events got.
pub fn save(
    db: &Connection,
    record: &Record,
    progress: &Progress,
    changes: &Changes,
) -> rusqlite::Result<Vec<i64>> {
    let id = record.id;
    if let Some(record) = &changes.record {
        let sql = "INSERT INTO conversations (id, tags, record) VALUES (?1, ?2, ?3)
            ON CONFLICT DO UPDATE SET tags = ?2, record = ?3";
        db.run(sql, (id, Json(&record.tags), Json(record)))?;
    }
    let running = (progress.status == Status::Running).then_some(RUNNING);
    let (created, updated) =
        (record.created_at.as_microsecond(), progress.updated_at.as_microsecond());
    let sql = "INSERT INTO progress VALUES (?1, ?2, ?3, ?4, ?5)
        ON CONFLICT DO UPDATE SET updated_at = ?3, unfinished = ?4, progress = ?5";
    db.run(sql, (id, created, updated, running.or(progress.failure.as_deref()), Json(progress)))?;

    for seq in &changes.copied {
        let sql = "INSERT INTO events SELECT NULL, ?, id, kind, subject, source, timestamp,
            changes_view, TRUE, json FROM events WHERE seq = ?";
        db.run(sql, (id, seq))?;
    }
    let insert = |Entry { event, json }: &Entry| {
        let sql = "INSERT INTO events VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, FALSE, ?)";
        let (kind, subject, source) = (event.kind(), event.subject(), Json(event.source));
        let changes_view = View::is_changed_by(event);
        let row = params![
            id,
            event.id,
            kind,
            subject,
            source,
            event.timestamp,
            changes_view,
            json.as_str()
        ];
        db.run(sql, row).map(|_| db.last_insert_rowid())
    };
    let numbers = changes.events.iter().map(insert).collect();

    if let Some(view) = &changes.view {
        let ids: Vec<_> = view.events().iter().map(|event| &event.id).collect();
        let sql = "UPDATE conversations SET view_ids = ?2, view_seq =
            (SELECT coalesce(max(seq), 0) FROM events WHERE conversation = ?1) WHERE id = ?1";
        db.run(sql, (id, Json(ids)))?;
    }
    numbers
}

pub fn delete(db: &Connection, id: Uuid) -> rusqlite::Result<()> {
    db.run("DELETE FROM events WHERE conversation = ?", [id])?;
    db.run("DELETE FROM progress WHERE id = ?", [id])?;
    db.run("DELETE FROM conversations WHERE id = ?", [id]).map(drop)
}
