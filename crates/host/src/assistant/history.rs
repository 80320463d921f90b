//! `search_history`: a full-text index of what was said in chats. It can be rebuilt from the log.
//!
//! Each word is indexed with its scope's number in front. So a search reads only that scope's
//! entries, and another scope's words can neither match nor sway the ranking.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use regex::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smolpaws_agent::{Call, Effect, Observation, Tool};
use smolpaws_protocol::{Body, Event, FeedQuery};
use smolpaws_server::Server;
use smolpaws_store::{Cached, Connection, Result, Store};
use tokio::sync::{MappedMutexGuard, Mutex, MutexGuard};
use uuid::Uuid;

use super::{Assistant, Caller, observe, words};
use crate::Home;

const MIGRATIONS: &[&str] = &[r#"
    CREATE TABLE indexed (feed_cursor TEXT);
    INSERT INTO indexed VALUES (NULL);
    CREATE TABLE scopes (number INTEGER PRIMARY KEY, key TEXT NOT NULL UNIQUE);
    CREATE TABLE lines (id INTEGER PRIMARY KEY, conversation BLOB NOT NULL, event TEXT NOT NULL);
    CREATE INDEX lines_by_conversation ON lines (conversation);
    CREATE VIRTUAL TABLE words USING fts5 (text, content = '', contentless_delete = 1,
        tokenize = "porter unicode61 remove_diacritics 2 categories 'L* N* M*'");
"#];

const SPOKEN: &str = "MessageEvent,ObservationEvent:finish,ObservationEvent:send_message";
/// Lets the index take many turns in one commit, away from the moment when someone waits for a reply.
const INDEX_AFTER: Duration = Duration::from_secs(2);
/// How many of the newest matches are ranked. It bounds the cost of a common word.
const CANDIDATES: usize = 200;
const RESULTS: usize = 10;
const SNIPPET_BYTES: usize = 500;
const MOST_TERMS: usize = 16;

pub struct History {
    path: PathBuf,
    /// Opened on first use. Whoever holds it may index.
    store: Mutex<Option<Store>>,
}

impl History {
    pub fn new(home: &Home) -> Self {
        Self { path: home.database("history"), store: Mutex::default() }
    }

    async fn hold(&self) -> Result<MappedMutexGuard<'_, Store>> {
        let mut held = self.store.lock().await;
        let store = held.take().map_or_else(|| Store::open(&self.path, MIGRATIONS), Ok)?;
        Ok(MutexGuard::map(held, |held| held.insert(store)))
    }

    pub async fn forget(&self, conversation: Uuid) -> Result<()> {
        let forget = move |db: &Connection| {
            db.run(
                "DELETE FROM words WHERE rowid IN (SELECT id FROM lines WHERE conversation = ?)",
                [conversation],
            )?;
            db.run("DELETE FROM lines WHERE conversation = ?", [conversation]).map(drop)
        };
        self.hold().await?.write_unsynced(forget).await
    }
}

impl Assistant {
    pub(super) async fn keep_indexing(self: Arc<Self>, server: Arc<Server>) {
        loop {
            tokio::time::sleep(INDEX_AFTER).await;
            let indexed = server.cursor();
            if let Err(error) = self.index(&server).await {
                tracing::error!("Could not index the history: {error}");
            }
            server.news_after(&indexed).await;
        }
    }

    /// Brings the index up to date.
    async fn index(
        &self,
        server: &Arc<Server>,
    ) -> std::result::Result<Store, smolpaws_server::Error> {
        let store = self.history.hold().await?;
        // Through the writer, behind any commit of an indexer that was interrupted.
        let after = store
            .write_unsynced(|db| {
                db.query_row("SELECT feed_cursor FROM indexed", (), |row| row.get(0))
            })
            .await?;
        let (mut query, mut scopes) = (
            FeedQuery { after, kinds: Some(SPOKEN.into()), ..FeedQuery::default() },
            HashMap::new(),
        );
        loop {
            let feed = server.changes(&query).await?;
            if query.after.replace(feed.cursor.clone()).as_ref() == Some(&feed.cursor) {
                return Ok(store.clone());
            }
            let mut lines = Vec::new();
            for change in feed.changes {
                let scope = scopes.entry(change.conversation_id).or_insert_with(|| {
                    let scope = self
                        .scopes
                        .scope_of(&server.get(change.conversation_id).ok()?.record())
                        .ok()?;
                    scope.platform.is_some().then(|| scope.family().to_owned())
                });
                if let Some((scope, text)) = scope.clone().zip(spoken(&change.event)) {
                    lines.push((scope, change.conversation_id, change.event.id, text));
                }
            }
            let add = move |db: &Connection| {
                for (scope, conversation, event, text) in &lines {
                    db.run("INSERT OR IGNORE INTO scopes (key) VALUES (?)", [scope])?;
                    let tokens = tokens(text, scope_number(db, scope)?);
                    db.run(
                        "INSERT INTO lines (conversation, event) VALUES (?, ?)",
                        (conversation, event),
                    )?;
                    db.run(
                        "INSERT INTO words (rowid, text) VALUES (?, ?)",
                        (db.last_insert_rowid(), tokens),
                    )?;
                }
                db.run("UPDATE indexed SET feed_cursor = ?", [&feed.cursor])
            };
            store.write_unsynced(add).await?;
        }
    }
}

fn scope_number(db: &Connection, scope: &str) -> smolpaws_store::rusqlite::Result<i64> {
    Ok(db.first("SELECT number FROM scopes WHERE key = ?", [scope], |row| row.get(0))?.unwrap_or(0))
}

/// What an event said in its chat, with the speaker's name in place of a message's tags.
fn spoken(event: &Event) -> Option<String> {
    static TAGS: LazyLock<Option<Regex>> = LazyLock::new(|| {
        Regex::new(
            r#"<message sender=("[^"]*")[^>]*>|</?(?:message|earlier|quote|note)(?: [^>]*)?>"#,
        )
        .ok()
    });
    match &event.body {
        Body::Message(said) if event.is_user_message() => {
            Some(TAGS.as_ref()?.replace_all(&said.llm_message.text(), "$1 ").into_owned())
        }
        _ => event
            .final_reply()
            .or_else(|| event.sent_text().map(str::to_owned))
            .map(|text| format!("(you) {text}")),
    }
}

/// The words of `text` as the index holds them. Scripts that do not space their words count each
/// letter as one, and a word of the query is then a phrase.
fn tokens(text: &str, scope: i64) -> String {
    let is_unspaced = |c| matches!(c, '\u{e00}'..='\u{109f}' | '\u{1780}'..='\u{17ff}' | '\u{2e80}'..='\u{d7af}' | '\u{f900}'..='\u{faff}' | '\u{ff66}'..='\u{ffdc}' | '\u{20000}'..='\u{3ffff}');
    let is_accent = |c| matches!(c, '\u{300}'..='\u{36f}');
    let (prefix, mut tokens, mut in_word) = (format!(" {scope}x"), String::new(), false);
    for c in text.chars() {
        let counts = c.is_alphanumeric() || in_word && is_accent(c);
        if counts && (!in_word || is_unspaced(c)) {
            tokens += &prefix;
        }
        tokens.extend(counts.then_some(c));
        in_word = counts && !is_unspaced(c);
    }
    tokens
}

pub struct SearchHistory(pub(super) Caller);

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SearchHistoryAction {
    /// A few words, all of which must occur.
    query: String,
}

impl Tool for SearchHistory {
    const NAME: &str = "search_history";
    const DESCRIPTION: &str =
        "Search past messages of this chat's scope, including those you no longer see.";
    const EFFECT: Effect = Effect::Reads;
    type Action = SearchHistoryAction;

    async fn run(&self, action: SearchHistoryAction, _: Call<'_>) -> Observation {
        observe(self.search(&action.query).await.map_err(words))
    }
}

impl SearchHistory {
    async fn search(&self, query: &str) -> std::result::Result<String, smolpaws_server::Error> {
        let Caller { assistant, conversation, scope, .. } = &self.0;
        let terms: Vec<_> =
            query.split_whitespace().take(MOST_TERMS).map(str::to_lowercase).collect();
        let (store, scope, asked) = (
            assistant.index(conversation.server()).await?,
            scope.family().to_owned(),
            terms.clone(),
        );
        let newest = move |db: &Connection| {
            let number = scope_number(db, &scope)?;
            let phrases =
                asked.iter().map(|term| tokens(term, number)).filter(|phrase| !phrase.is_empty());
            let all: Vec<_> = phrases.map(|phrase| format!("\"{phrase}\"")).collect();
            let sql = "SELECT conversation, event FROM (SELECT rowid FROM words WHERE words MATCH ? ORDER BY rowid DESC LIMIT ?) found
                CROSS JOIN lines ON id = found.rowid";
            if all.is_empty() {
                Ok(Vec::new())
            } else {
                db.all(sql, (all.join(" "), CANDIDATES as i64), |row| row.try_into())
            }
        };
        let newest: Vec<(Uuid, String)> = store.scan(newest).await?;

        let mut found = Vec::new();
        for (id, event) in newest {
            let event = conversation.server().event(id, &event)?;
            found.extend(event.and_then(|event| Some((spoken(&event)?, event.timestamp))));
        }
        // The sort is stable, so of two equal matches the newer comes first.
        found.sort_by_cached_key(|(text, _)| std::cmp::Reverse(relevance(text, &terms)));
        let line = |(text, time): &(String, String)| {
            format!("[{}] {}", time.get(..16).unwrap_or(time), snippet(text, &terms))
        };
        let lines: Vec<_> = found.iter().take(RESULTS).map(line).collect();
        Ok(if lines.is_empty() {
            "Nothing matches. Try fewer or other words.".to_owned()
        } else {
            lines.join("\n")
        })
    }
}

/// BM25's weight for frequency and length, in thousandths. Every match has every term, so their
/// rarity hardly matters.
fn relevance(text: &str, terms: &[String]) -> usize {
    let (text, length) = (text.to_lowercase(), 300 + 3 * text.len());
    let weight = |term: &String| {
        let times = 1000 * text.matches(term.as_str()).count().max(1);
        1000 * times / (times + length)
    };
    terms.iter().map(weight).sum()
}

fn snippet(text: &str, terms: &[String]) -> String {
    let lower = text.to_lowercase();
    let first = terms.iter().filter_map(|term| lower.find(term.as_str())).min().unwrap_or(0);
    let start = text.floor_char_boundary(first.saturating_sub(SNIPPET_BYTES / 3));
    format!("{}{}", if start > 0 { "…" } else { "" }, super::excerpt(&text[start..], SNIPPET_BYTES))
}
