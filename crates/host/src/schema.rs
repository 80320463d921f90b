//! The host's store.

use smolpaws_store::{Result, Store};

use crate::Home;

const MIGRATIONS: &[&str] = &["
    CREATE TABLE scopes (
        key TEXT PRIMARY KEY,
        -- Some file systems ignore case, so two names that differ only in it are one folder.
        folder TEXT NOT NULL UNIQUE COLLATE NOCASE,
        -- The chat that it was made for.
        chat TEXT
    ) WITHOUT ROWID;
    INSERT INTO scopes VALUES ('main', 'main', NULL);

    -- Tool calls and commands that have acted, with what they answered.
    CREATE TABLE done (key TEXT PRIMARY KEY, said TEXT) WITHOUT ROWID;

    -- Work for the relays. `errand` is null once its relay has settled it.
    CREATE TABLE errands (id INTEGER PRIMARY KEY, key TEXT NOT NULL UNIQUE, platform TEXT NOT NULL, errand TEXT);
    CREATE INDEX errands_open ON errands (platform) WHERE errand IS NOT NULL;

    CREATE TABLE contexts (hash TEXT PRIMARY KEY, snapshot TEXT NOT NULL);
    CREATE TABLE snapshots (
        conversation BLOB PRIMARY KEY,
        -- How often the conversation had been condensed when this was taken.
        condensations INTEGER NOT NULL,
        hash TEXT NOT NULL
    ) WITHOUT ROWID;
    CREATE INDEX snapshots_by_hash ON snapshots (hash);

    -- Times are in milliseconds. `due` is null unless the task is active and has a next run.
    CREATE TABLE tasks (
        id TEXT PRIMARY KEY,
        scope TEXT NOT NULL,
        due INTEGER,
        planned_at INTEGER NOT NULL,
        listed INTEGER NOT NULL,
        -- One of its runs is open.
        busy INTEGER NOT NULL DEFAULT FALSE,
        task TEXT NOT NULL
    );
    CREATE INDEX tasks_due ON tasks (due) WHERE due IS NOT NULL AND NOT busy;
    CREATE INDEX tasks_planned ON tasks (planned_at) WHERE due IS NOT NULL;

    CREATE TABLE runs (
        id INTEGER PRIMARY KEY,
        key TEXT NOT NULL UNIQUE,
        task TEXT NOT NULL,
        due TEXT NOT NULL,
        opened_at INTEGER NOT NULL DEFAULT (unixepoch()),
        feed_cursor TEXT NOT NULL,
        -- Its prompt has been handed on.
        launched INTEGER NOT NULL DEFAULT FALSE,
        conversation BLOB,
        ending TEXT,
        result TEXT
    );
    CREATE INDEX runs_of_task ON runs (task);
    CREATE INDEX runs_open ON runs (id) WHERE ending IS NULL;

    CREATE TABLE approvals (
        code TEXT PRIMARY KEY,
        action TEXT NOT NULL UNIQUE,
        state TEXT NOT NULL DEFAULT 'pending' CHECK (state IN ('pending', 'approved', 'used', 'denied', 'expired')),
        expires INTEGER NOT NULL,
        request TEXT NOT NULL
    );
"];

pub fn open(home: &Home) -> Result<Store> {
    Store::open(&home.database("host"), MIGRATIONS)
}
