//! The OpenHands agent-server: its API, the event log and the runs.
//!
//! It knows nothing of chats or scopes. A [`Host`] builds the agent for each run.

pub mod api;
mod commands;
mod confinement;
mod conversation;
mod error;
mod history;
mod log;
mod record;
mod registry;
mod run;
mod secrets;
mod switch;
mod vault;

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use smolpaws_agent::Agent;
use smolpaws_protocol::{
    AgentSpec, Event, Failure, Feed, FeedQuery, StartConversationRequest, Stats,
};
use uuid::Uuid;

pub use confinement::{Confinement, Purpose};
pub use conversation::Conversation;
pub use error::Error;
pub use record::{Record, Worktree};
pub use switch::Switch;
pub use vault::Vault;

/// Decides what a conversation's agent is and what it may touch.
#[async_trait::async_trait]
pub trait Host: Confinement + Send + Sync + 'static {
    /// The names of the tools that an agent can ask for.
    fn tools(&self) -> Vec<&'static str>;

    /// Gives a request its `agent`, if it names settings or an agent profile instead.
    fn complete(&self, request: &mut StartConversationRequest) -> Result<(), Error>;

    /// The value of a secret that the owner has stored for conversations.
    fn secret(&self, name: &str) -> Result<String, Error>;

    /// Says what is wrong with an agent that could never run here.
    fn check(&self, spec: &AgentSpec) -> Result<(), String>;

    /// Builds the agent. It is called for each message and each run, so it must be quick.
    fn agent(&self, conversation: &Arc<Conversation>, spec: AgentSpec) -> Result<Agent, Failure>;

    /// What a conversation's model calls have used. It must be quick, and leave conversations alone.
    fn stats(&self, conversation: Uuid) -> Stats;

    /// Starts a fork's stats at those of its source.
    async fn copy_stats(&self, source: Uuid, fork: Uuid) -> Result<(), Error>;

    /// Takes from a `fork` what was its source's alone.
    fn forked(&self, source: &Record, fork: &mut Record);

    /// A conversation was deleted: end what its tools keep alive.
    fn deleted(&self, record: &Record);
}

/// Conversations, their log and their runs.
pub struct Server {
    log: log::Log,
    host: Arc<dyn Host>,
    vault: Vault,
    commands: Arc<commands::Commands>,
    /// Those that a run, a socket, a request or an unfinished write holds. The rest are on disk only.
    in_use: Mutex<HashMap<Uuid, Weak<Conversation>>>,
}

impl Server {
    /// Opens the log at `database`.
    pub fn open(database: &Path, vault: Vault, host: Arc<dyn Host>) -> Result<Arc<Self>, Error> {
        let log = log::Log::open(database)?;
        Ok(Arc::new(Self { log, host, vault, commands: Arc::default(), in_use: Mutex::default() }))
    }

    /// Resumes the `wanted` runs among those that the last process left unfinished.
    pub fn resume(self: &Arc<Self>, wanted: impl Fn(&Record) -> bool) -> Result<(), Error> {
        self.for_each_unfinished(log::RUNNING, wanted, Conversation::resume)
    }

    /// Runs again each conversation whose last run failed with `code`, now that the cause is gone.
    pub fn retry_failed(
        self: &Arc<Self>,
        code: &str,
        wanted: impl Fn(&Record) -> bool,
    ) -> Result<(), Error> {
        self.for_each_unfinished(code, wanted, Conversation::run)
    }

    fn for_each_unfinished(
        self: &Arc<Self>,
        reason: &str,
        wanted: impl Fn(&Record) -> bool,
        go_on: fn(&Arc<Conversation>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        for id in self.log.unfinished(reason)? {
            // One conversation that cannot be read must not hold up the others.
            if let Err(error) =
                self.get(id).and_then(|it| if wanted(&it.record()) { go_on(&it) } else { Ok(()) })
            {
                tracing::error!("Could not go on with conversation {id}: {error}");
            }
        }
        Ok(())
    }

    /// The change feed, for the host's own use.
    pub async fn changes(&self, query: &FeedQuery) -> Result<Feed, Error> {
        Ok(self.log.feed(query).await?)
    }

    /// The feed's cursor after the newest event.
    pub fn cursor(&self) -> String {
        self.log.cursor(*self.log.newest.borrow())
    }

    /// Ends once there is an event after `cursor`.
    pub async fn news_after(&self, cursor: &str) {
        let _ =
            self.log.newest.subscribe().wait_for(|newest| self.log.cursor(*newest) != cursor).await;
    }

    /// One stored event.
    pub fn event(&self, conversation: Uuid, id: &str) -> Result<Option<Event>, Error> {
        Ok(self.log.event(conversation, id)?.and_then(|json| serde_json::from_str(&json).ok()))
    }

    /// Ends once all that has happened so far is on disk.
    pub async fn flush(&self) -> Result<(), Error> {
        Ok(self.log.store.write(|_| Ok(())).await?)
    }
}
