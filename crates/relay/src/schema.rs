//! The relay's store.

pub const MIGRATIONS: &[&str] = &["
    CREATE TABLE relay (owner BLOB NOT NULL, feed_cursor TEXT);
    INSERT INTO relay VALUES (randomblob(16), NULL);

    -- A chat that moves to another scope gets a new lane, so that no history crosses scopes.
    CREATE TABLE lanes (
        id INTEGER PRIMARY KEY,
        address TEXT NOT NULL,
        scope_id TEXT NOT NULL,
        folder TEXT NOT NULL,
        title TEXT NOT NULL,
        -- The person, if this is a private chat.
        peer TEXT,
        conversation BLOB NOT NULL,
        UNIQUE (address, scope_id)
    );
    CREATE INDEX lanes_by_peer ON lanes (peer) WHERE peer IS NOT NULL;

    -- Every conversation that a lane hears: its own, those before a /new, and its tasks'.
    CREATE TABLE conversations (
        id BLOB PRIMARY KEY,
        lane INTEGER NOT NULL REFERENCES lanes,
        purpose TEXT NOT NULL,
        running INTEGER NOT NULL DEFAULT FALSE,
        -- Its run waits for the owner's approval.
        held INTEGER NOT NULL DEFAULT FALSE,
        -- What the current turn has sent so far.
        turn TEXT NOT NULL DEFAULT '[]'
    ) WITHOUT ROWID;
    CREATE INDEX conversations_running ON conversations (lane) WHERE running;

    CREATE TABLE groups (chat TEXT NOT NULL UNIQUE, title TEXT NOT NULL);

    -- Who has addressed us in a group. One that is not registered is admitted only through them.
    CREATE TABLE speakers (chat TEXT NOT NULL, person TEXT NOT NULL, PRIMARY KEY (chat, person)) WITHOUT ROWID;

    -- A row for each message that was admitted or could not be read, and each scheduled prompt.
    CREATE TABLE intake (
        id INTEGER PRIMARY KEY,
        key TEXT NOT NULL UNIQUE,
        lane INTEGER REFERENCES lanes,
        -- 'kept' is an unaddressed message that waits for the next addressed one.
        state TEXT NOT NULL CHECK (state IN ('ready', 'kept', 'done', 'failed')),
        is_prompt INTEGER NOT NULL DEFAULT FALSE,
        urgency INTEGER NOT NULL DEFAULT 0,
        -- A /stop has overtaken it, so it starts no run.
        stopped INTEGER NOT NULL DEFAULT FALSE,
        received_at INTEGER NOT NULL DEFAULT (unixepoch()),
        -- A command's reply, or why the row failed.
        outcome TEXT,
        message TEXT NOT NULL
    );
    CREATE INDEX intake_ready ON intake (lane, urgency < 2) WHERE state = 'ready';
    CREATE INDEX intake_kept ON intake (lane) WHERE state = 'kept';
    CREATE INDEX prompts_failed ON intake (id) WHERE state = 'failed' AND is_prompt;

    -- A row for each platform message to send.
    CREATE TABLE outbox (
        id INTEGER PRIMARY KEY,
        -- The event or the message that caused it.
        cause TEXT NOT NULL,
        part INTEGER NOT NULL,
        lane INTEGER NOT NULL REFERENCES lanes,
        is_notice INTEGER NOT NULL,
        state TEXT NOT NULL DEFAULT 'ready' CHECK (
            state IN ('ready', 'sending', 'delivered', 'refused', 'delivery_unknown', 'resent')),
        queued_at INTEGER NOT NULL DEFAULT (unixepoch()),
        -- The platform's id for it, or why it was not delivered.
        outcome TEXT,
        payload TEXT NOT NULL,
        UNIQUE (cause, part)
    );
    CREATE INDEX outbox_open ON outbox (lane) WHERE state IN ('ready', 'sending');
    CREATE INDEX outbox_unknown ON outbox (lane) WHERE state = 'delivery_unknown';

    -- Strangers who wrote. Their words are not kept.
    CREATE TABLE knocks (
        sender TEXT NOT NULL,
        chat TEXT NOT NULL,
        name TEXT NOT NULL,
        times INTEGER NOT NULL DEFAULT 1,
        last_at INTEGER NOT NULL DEFAULT (unixepoch()),
        PRIMARY KEY (sender, chat)
    ) WITHOUT ROWID;
"];
