//! The record of every model call, and the budgets that it feeds.
//!
//! A call is written down before it is sent, so one that is abandoned or killed needs no further
//! step to stay on record. The sums that are asked for often commit with the records that they
//! derive from, so nothing here reads more as history grows.

mod budget;
mod meter;
mod report;

use std::sync::Arc;

use jiff::civil::Date;
use jiff::{Timestamp, ZonedDateTime};
use smolpaws_agent::add_to_stats;
use smolpaws_llm::Response;
use smolpaws_protocol::Stats;
use smolpaws_store::rusqlite::{self, params};
use smolpaws_store::{Cached, Connection, Json, Store};
use uuid::Uuid;

use crate::{Home, Settings};
use budget::Charge;
pub use budget::{Budget, Gauge};
pub use report::{Report, Totals, dollars};

const MIGRATIONS: &[&str] = &["
    -- A row for each attempt. A null figure is unknown.
    CREATE TABLE calls (
        id INTEGER PRIMARY KEY,
        sent_at TEXT NOT NULL,
        -- In this machine's time zone.
        day TEXT NOT NULL,
        scope TEXT NOT NULL,
        conversation TEXT,
        usage_id TEXT NOT NULL,
        profile TEXT,
        provider TEXT NOT NULL,
        model TEXT NOT NULL,
        outcome TEXT NOT NULL DEFAULT 'unanswered'
            CHECK (outcome IN ('unanswered', 'answered', 'failed', 'refused')),
        response_id TEXT,
        seconds REAL,
        input_tokens INTEGER,
        output_tokens INTEGER,
        cache_read_tokens INTEGER,
        cache_write_tokens INTEGER,
        cache_miss_tokens INTEGER AS (input_tokens - cache_read_tokens - coalesce(cache_write_tokens, 0)),
        reasoning_tokens INTEGER,
        cost REAL,
        cost_unit TEXT,
        -- 'provider', or where the price of an estimate came from.
        cost_source TEXT
    );
    CREATE INDEX calls_by_day ON calls (day);

    -- What each budget has been charged in a day or a month.
    CREATE TABLE spent (
        period TEXT NOT NULL,
        budget TEXT NOT NULL,
        nanodollars INTEGER NOT NULL,
        tokens INTEGER NOT NULL,
        PRIMARY KEY (period, budget)
    ) WITHOUT ROWID;

    CREATE TABLE stats (conversation BLOB PRIMARY KEY, stats TEXT NOT NULL) WITHOUT ROWID;
"];

/// A home's usage records. Several processes may have them open.
#[derive(Clone)]
pub struct Ledger {
    /// A store of its own, in which no write waits for the disk, nor behind one that does.
    store: Store,
    settings: Arc<dyn Fn() -> Settings + Send + Sync>,
}

/// Whose calls they are.
#[derive(Clone)]
pub struct Account {
    /// The scope's key.
    pub scope: String,
    /// The conversation whose stats they count in.
    pub conversation: Option<Uuid>,
    /// Their key in those stats.
    pub usage_id: String,
}

/// Who makes a call, and who serves it.
struct Parties {
    account: Account,
    /// The profile's name. A model that an API client brought has none.
    profile: Option<String>,
    provider: String,
    model: String,
}

/// A call that is on record and has not ended.
#[derive(Clone, Copy)]
struct Opened {
    id: i64,
    day: Date,
    /// What budgets were charged for it until it says what it used.
    reserved: Charge,
}

/// How a call ended.
struct Ending {
    outcome: &'static str,
    seconds: f64,
    /// Its id, model, usage and cost, unless it was refused.
    billed: Option<Response>,
    cost_unit: Option<&'static str>,
    cost_source: Option<&'static str>,
    charge: Charge,
}

impl Ledger {
    /// Opens the records. `settings` is asked before each call, so that a new cap applies at once.
    pub fn open(
        home: &Home,
        settings: Arc<dyn Fn() -> Settings + Send + Sync>,
    ) -> smolpaws_store::Result<Self> {
        Ok(Self { store: Store::open(&home.database("usage"), MIGRATIONS)?, settings })
    }

    /// Puts a call on record, or answers with the cap that forbids it. The check and the charge
    /// are one write, so calls that start together see each other.
    async fn open_call(
        &self,
        parties: Arc<Parties>,
        settings: Settings,
        reserved: Charge,
    ) -> smolpaws_store::Result<Result<Opened, Gauge>> {
        let (sent_at, day) = (Timestamp::now().to_string(), ZonedDateTime::now().date());
        let write = move |db: &Connection| {
            let Parties { account, profile, provider, model } = &*parties;
            if let Some(cap) = budget::used_up(db, &settings, &account.scope, day)? {
                return Ok(Err(cap));
            }
            let conversation = account.conversation.map(String::from);
            db.run(
                "INSERT INTO calls (sent_at, day, scope, conversation, usage_id, profile, provider, model)
                VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                params![
                    sent_at, day.to_string(), account.scope, conversation, account.usage_id,
                    profile, provider, model
                ],
            )?;
            let id = db.last_insert_rowid();
            budget::charge(db, &account.scope, day, reserved)?;
            let unknown = Response { model: model.clone(), ..Response::default() };
            change_stats(db, account, |stats| add_to_stats(stats, &account.usage_id, &unknown))?;
            Ok(Ok(Opened { id, day, reserved }))
        };
        self.store.write_unsynced(write).await
    }

    async fn close_call(
        &self,
        parties: Arc<Parties>,
        opened: Opened,
        ending: Ending,
    ) -> smolpaws_store::Result<()> {
        let write = move |db: &Connection| {
            let (account, billed) = (&parties.account, ending.billed.as_ref());
            let usage = billed.map(|it| it.usage).unwrap_or_default();
            let count = |tokens: Option<u64>| tokens.map(u64::cast_signed);
            db.run(
                "UPDATE calls SET outcome = ?, response_id = nullif(?, ''), seconds = ?,
                    input_tokens = ?, output_tokens = ?, cache_read_tokens = ?,
                    cache_write_tokens = ?, reasoning_tokens = ?,
                    cost = ?, cost_unit = ?, cost_source = ? WHERE id = ?",
                params![
                    ending.outcome,
                    billed.map(|it| &it.id),
                    ending.seconds,
                    count(usage.prompt_tokens),
                    count(usage.completion_tokens),
                    count(usage.cache_read_tokens),
                    count(usage.cache_write_tokens),
                    count(usage.reasoning_tokens),
                    billed.and_then(|it| it.cost),
                    ending.cost_unit,
                    ending.cost_source,
                    opened.id
                ],
            )?;
            budget::charge(db, &account.scope, opened.day, ending.charge.less(opened.reserved))?;
            change_stats(db, account, |stats| replace_unknown(stats, &account.usage_id, billed))
        };
        self.store.write_unsynced(write).await
    }

    /// What a conversation's calls have used.
    pub(crate) fn stats(&self, conversation: Uuid) -> smolpaws_store::Result<Stats> {
        self.store.read(|db| stored_stats(db, conversation))
    }

    /// Starts a fork's stats at its source's. The calls stay the source's, and so count once.
    pub(crate) async fn copy_stats(&self, source: Uuid, fork: Uuid) -> smolpaws_store::Result<()> {
        let sql = "INSERT OR REPLACE INTO stats SELECT ?, stats FROM stats WHERE conversation = ?";
        self.store.write(move |db| db.run(sql, (fork, source)).map(drop)).await
    }

    /// Drops a deleted conversation's stats, since its id may be used again. Its records stay.
    pub(crate) fn forget_stats(&self, conversation: Uuid) {
        let sql = "DELETE FROM stats WHERE conversation = ?";
        drop(self.store.write_unsynced(move |db| db.run(sql, [conversation])));
    }
}

/// Takes back the unknown call that opening counted, and counts what it turned out to be.
fn replace_unknown(stats: &mut Stats, usage_id: &str, billed: Option<&Response>) {
    let Some(metrics) = stats.usage_to_metrics.get_mut(usage_id) else { return };
    metrics.coverage.calls = metrics.coverage.calls.saturating_sub(1);
    match billed {
        Some(billed) => add_to_stats(stats, usage_id, billed),
        None if metrics.coverage.calls == 0 => _ = stats.usage_to_metrics.remove(usage_id),
        None => {}
    }
}

fn stored_stats(db: &Connection, conversation: Uuid) -> rusqlite::Result<Stats> {
    let sql = "SELECT stats FROM stats WHERE conversation = ?";
    let found = db.first(sql, [conversation], |row| row.get(0))?;
    Ok(found.map(|Json(stats)| stats).unwrap_or_default())
}

fn change_stats(
    db: &Connection,
    account: &Account,
    change: impl FnOnce(&mut Stats),
) -> rusqlite::Result<()> {
    let Some(conversation) = account.conversation else { return Ok(()) };
    let mut stats = stored_stats(db, conversation)?;
    change(&mut stats);
    let sql = "INSERT INTO stats VALUES (?1, ?2) ON CONFLICT DO UPDATE SET stats = ?2";
    db.run(sql, (conversation, Json(stats))).map(drop)
}
