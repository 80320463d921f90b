//! Admission, intake and outbox between a bridge and the server.
//!
//! ```text
//! bridge → admission → intake → server
//! bridge ← outbox ← replies ← server's change feed
//! ```
//!
//! Each lane has its own intake worker and outbox worker, started when there is work, so a lane
//! keeps its order and never waits for another. One process owns a relay's store, and its claims
//! are in memory: they die with it.

mod admission;
mod bridge;
mod commands;
mod errands;
mod feed;
mod inbox;
mod intake;
mod lanes;
mod mailbox;
mod outbox;
mod prompt;
mod replies;
mod schema;
mod workers;

use std::collections::HashSet;
use std::convert::Infallible;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use smolpaws_client::Client;
use smolpaws_http::Backoff;
use smolpaws_store::{Cached, Store};
use tokio::sync::{Notify, RwLock, watch};
use uuid::Uuid;

pub use admission::{Group, Groups, Rules};
pub use bridge::*;
pub use intake::event_id;
pub use mailbox::{Mail, Taken};
pub use prompt::inert;
pub use replies::{Outgoing, Turn};
pub use smolpaws_protocol::Address;
use workers::{Job, Workers};

/// Why the relay could not do something.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Store(#[from] smolpaws_store::Error),
    #[error(transparent)]
    Server(#[from] smolpaws_client::Error),
    #[error("{0}")]
    NotTaken(String),
}

/// How long a request to the host waits for news.
const WAIT_SECONDS: u32 = 300;

/// Where a relay's messages come from and go to.
pub enum Outlet {
    Platform(Arc<dyn Bridge>),
    /// No platform, under this name: see [`Relay::submit`] and [`Relay::collect`].
    Mailbox(&'static str),
}

impl Outlet {
    fn bridge(&self) -> Option<&dyn Bridge> {
        match self {
            Self::Platform(bridge) => Some(bridge.as_ref()),
            Self::Mailbox(_) => None,
        }
    }

    fn account(&self) -> String {
        self.bridge().map(Bridge::account).unwrap_or_default()
    }

    fn private_chat(&self, user: &str) -> String {
        self.bridge().map_or_else(|| user.to_owned(), |bridge| bridge.private_chat(user))
    }
}

/// The outside work of one platform.
pub struct Relay {
    store: Store,
    outlet: Outlet,
    platform: &'static str,
    server: Client,
    rules: Box<dyn Fn() -> Rules + Send + Sync>,
    /// Tags this store's conversations, so that it never adopts another store's.
    owner: Uuid,
    workers: Workers,
    /// Rings when the platform is back, for sends that are backing off.
    reconnected: Notify,
    /// Rings when a group has written for the first time, or a scheduled prompt is set aside.
    news_for_host: Notify,
    /// Rings when a run begins or ceases to wait for the owner.
    hold_changed: Notify,
    /// Lanes whose `/new` waits for a run to end.
    awaiting_rest: parking_lot::Mutex<HashSet<lanes::LaneId>>,
    /// Rings when an intake row is settled, or a mailbox has mail.
    settled: watch::Sender<()>,
    /// Each send holds this shared, so that a shutdown can wait for them.
    sending: RwLock<()>,
}

impl Relay {
    /// Opens the store at `database` and goes on with the work in it. The caller makes sure that
    /// no other process has it open. `rules` is asked for each batch, so that edits apply at once.
    pub fn open(
        database: &Path,
        outlet: Outlet,
        server: Client,
        rules: impl Fn() -> Rules + Send + Sync + 'static,
    ) -> Result<Arc<Self>, Error> {
        let store = Store::open(database, schema::MIGRATIONS)?;
        let (owner, intake, outbox) = store.read(|db| {
            let owner = db.query_row("SELECT owner FROM relay", (), |row| row.get(0))?;
            let lanes = |sql| db.all(sql, (), |row| row.get(0));
            Ok((owner, lanes(intake::WAITING_LANES)?, lanes(outbox::WAITING_LANES)?))
        })?;
        let relay = Arc::new(Self {
            store,
            platform: match &outlet {
                Outlet::Platform(bridge) => bridge.platform(),
                Outlet::Mailbox(name) => name,
            },
            outlet,
            server,
            rules: Box::new(rules),
            owner,
            workers: Workers::default(),
            reconnected: Notify::new(),
            news_for_host: Notify::new(),
            hold_changed: Notify::new(),
            awaiting_rest: Default::default(),
            settled: watch::Sender::new(()),
            sending: RwLock::new(()),
        });
        relay.wake(Job::Intake, intake);
        relay.wake(Job::Outbox, outbox);
        Ok(relay)
    }

    /// Listens to the platform and delivers replies. What is stored is still answered after the
    /// platform has stopped it from listening.
    pub async fn serve(self: Arc<Self>) -> Infallible {
        let listen = async {
            let fatal = self.listen().await;
            tracing::error!("{} is stopped: {fatal}", self.platform);
            std::future::pending().await
        };
        tokio::select! {
            never = listen => never,
            never = self.persist(Self::follow_feed) => match never {},
            never = self.persist(Self::run_errands) => match never {},
        }
    }

    /// Waits for the sends under way, and starts no more. A send that a shutdown cut off would be unknown.
    pub async fn drain(&self) {
        std::mem::forget(self.sending.write().await);
    }

    /// Ends when its store is held up by the disk, with a message for the owner.
    pub async fn trouble(&self) -> String {
        self.store.trouble().await
    }

    /// Keeps `work` going through the host's outages.
    async fn persist(
        self: &Arc<Self>,
        work: impl AsyncFn(&Arc<Self>, &mut Outage) -> Result<Infallible, Error>,
    ) -> Infallible {
        let mut outage = Outage::new();
        loop {
            let Err(error) = work(self, &mut outage).await;
            tokio::time::sleep(outage.next_wait(&format!("{}: {error}", self.platform))).await;
        }
    }
}

/// Waits out something that is down, and says so once.
struct Outage {
    backoff: Backoff,
    reported: bool,
}

impl Outage {
    fn new() -> Self {
        Self {
            backoff: Backoff::new(Duration::from_millis(250), Duration::from_secs(30)),
            reported: false,
        }
    }

    fn next_wait(&mut self, what: &str) -> Duration {
        if !std::mem::replace(&mut self.reported, true) {
            tracing::warn!("{}. Trying again until it works.", what.trim_end_matches('.'));
        }
        self.backoff.step()
    }
}
