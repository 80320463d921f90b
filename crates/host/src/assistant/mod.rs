//! What makes a chat's agent an assistant: context, memory, a schedule, approvals and commands.

mod approvals;
mod commands;
mod context;
mod delegate;
mod errands;
mod groups;
mod history;
mod memory;
pub mod routes;
pub mod tasks;

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use smolpaws_agent::{Agent, Observation};
use smolpaws_protocol::{Address, Destination, Failure, Skill};
use smolpaws_server::{Conversation, Record, Server};
use smolpaws_store::{Cached, Connection, Json, Store, rusqlite};
use tokio::sync::{Notify, watch};
use uuid::Uuid;

use crate::scopes::{Registry, Scope};
use crate::selection::Selector;
use crate::{Error, Home, Settings};

/// What the assistant's parts share.
pub struct Assistant {
    home: Home,
    settings: Arc<dyn Fn() -> Settings + Send + Sync>,
    scopes: Registry,
    store: Store,
    contexts: context::Contexts,
    history: history::History,
    errands: errands::Board,
    /// Rings when a task may have fallen due sooner than the scheduler thinks.
    replan: Notify,
    /// Rings when a task's run is opened.
    run_opened: Notify,
    /// Rings when the owner has decided on an approval.
    decided: watch::Sender<()>,
}

/// One conversation's hold on the assistant. Its tools act for this scope and no other.
#[derive(Clone)]
struct Caller {
    assistant: Arc<Assistant>,
    conversation: Arc<Conversation>,
    scope: Scope,
    selector: Arc<Selector>,
}

/// Where words for a chat go.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Chat {
    platform: String,
    to: Destination,
}

/// The answer to a tool call or a command: words for success, or for a refusal.
type Said = Result<String, String>;

impl Assistant {
    pub fn open(
        home: &Home,
        settings: Arc<dyn Fn() -> Settings + Send + Sync>,
        scopes: Registry,
    ) -> Result<Arc<Self>, Error> {
        Ok(Arc::new(Self {
            home: home.clone(),
            settings,
            store: scopes.store.clone(),
            scopes,
            contexts: context::Contexts::open(home)?,
            history: history::History::new(home),
            errands: errands::Board::default(),
            replan: Notify::new(),
            run_opened: Notify::new(),
            decided: watch::Sender::new(()),
        }))
    }

    /// What a conversation knows from the start: its context files and its scope's memory.
    pub fn knowledge(
        &self,
        conversation: &Conversation,
        scope: &Scope,
    ) -> Result<Vec<Skill>, Failure> {
        let mut skills = self.context_of(conversation, scope)?;
        skills.extend(self.local_memory(scope));
        Ok(skills)
    }

    /// Adds the assistant's tools: in a chat all that its scope may use, elsewhere those `asked` for.
    /// It comes last, since `delegate` hands on what the agent has by then.
    pub fn equip(
        self: &Arc<Self>,
        agent: &mut Agent,
        conversation: &Arc<Conversation>,
        scope: Scope,
        selector: Arc<Selector>,
        asked: &[&str],
    ) {
        let caller =
            Caller { assistant: self.clone(), conversation: conversation.clone(), scope, selector };
        agent.gate = approvals::gate(&caller);
        if caller.scope.platform.is_none() {
            let wanted = tasks::tools(&caller)
                .into_iter()
                .filter(|tool| asked.contains(&tool.spec().name()));
            return wanted.for_each(|tool| agent.add_tool(tool));
        }
        let is_remote = self.remote_of(&caller.scope).is_some();
        agent.context += memory::KEEP;
        if is_remote {
            agent.tool_sources.push(Arc::new(memory::RemoteMemory(caller.clone())));
        }
        agent.logs_context = false;
        agent.add_tool(Arc::new(history::SearchHistory(caller.clone())));
        agent.add_tool(Arc::new(delegate::Delegate::of(agent)));
        // Grants hold on this machine only.
        if !is_remote {
            agent.add_tool(Arc::new(approvals::RequestAccess(caller.clone())));
        }
        tasks::tools(&caller).into_iter().for_each(|tool| agent.add_tool(tool));
        if caller.scope.is_main {
            groups::tools(&caller).into_iter().for_each(|tool| agent.add_tool(tool));
        }
    }

    /// Drops what is kept for a conversation that was deleted.
    pub fn forget(self: &Arc<Self>, conversation: Uuid) {
        let assistant = self.clone();
        tokio::spawn(async move {
            let forgotten = async {
                assistant.store.write(move |db| context::forget(db, conversation)).await?;
                assistant.end_runs_in(conversation).await?;
                assistant.history.forget(conversation).await
            };
            if let Err(error) = forgotten.await {
                tracing::error!("Could not clear up after conversation {conversation}: {error}");
            }
        });
    }

    /// Keeps the index of past conversations up to date, in the background.
    pub fn start_indexing(self: &Arc<Self>, server: &Arc<Server>) {
        tokio::spawn(self.clone().keep_indexing(server.clone()));
    }

    /// Where the owner hears of approvals, alerts and heartbeats.
    fn home_chat(&self) -> Chat {
        Chat { platform: (self.settings)().home_chat, to: Destination::Owner }
    }
}

/// The lane that a conversation was registered for.
fn chat_of(record: &Record) -> Option<Chat> {
    let (platform, scope_id) = record.binding.as_ref()?.split_once(':')?;
    let address = Address::deserialize(&record.notes).ok()?;
    Some(Chat {
        platform: platform.to_owned(),
        to: Destination::Lane { address, scope_id: scope_id.to_owned() },
    })
}

/// Does `work` unless it was done under `key` before, and answers as it did the first time.
fn once(
    db: &Connection,
    key: &str,
    work: impl FnOnce() -> rusqlite::Result<Said>,
) -> rusqlite::Result<Said> {
    if let Some(Json(said)) =
        db.first("SELECT said FROM done WHERE key = ?", [key], |row| row.get(0))?
    {
        return Ok(said);
    }
    let said = work()?;
    db.run("INSERT INTO done (key, said) VALUES (?, ?)", (key, Json(&said)))?;
    Ok(said)
}

fn observe(said: Said) -> Observation {
    said.map_or_else(Observation::error, Observation::ok)
}

fn words(error: impl ToString) -> String {
    error.to_string()
}

/// The first `most` characters of `text`, on one line.
fn excerpt(text: &str, most: usize) -> String {
    let line = text.split_whitespace().collect::<Vec<_>>().join(" ");
    match line.char_indices().nth(most) {
        Some((cut, _)) => format!("{}…", &line[..cut]),
        None => line,
    }
}

/// An excerpt in quotes. Not `{:?}`, which would spell out the vowel signs of Hindi or Thai.
fn quoted(text: &str, most: usize) -> String {
    serde_json::Value::from(excerpt(text, most)).to_string()
}

/// `text` as a Markdown code block that it cannot break out of.
fn verbatim(text: &str) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}\n{text}\n{fence}")
}
