//! The host decides who may do what: it gives each conversation a scope, and builds its agent there.

mod agents;
mod assistant;
mod configuration;
mod confinement;
mod grants;
mod home;
mod models;
mod reach;
mod repositories;
mod routes;
mod schema;
mod scopes;
mod selection;
mod settings;
mod skills;
mod subscription;
mod terminal;
mod usage;

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use axum::serve::ListenerExt;
use smolpaws_client::Client;
use smolpaws_llm::{ExposeSecret, SecretStore};
use smolpaws_protocol::Failure;
use smolpaws_relay::Relay;
use smolpaws_server::api::{Access, Api};
use smolpaws_server::{Server, Vault};
use tokio::net::TcpListener;

use agents::Agents;
pub use assistant::tasks::{Control, Heartbeat, Tasks};
pub use grants::Grant;
pub use home::{Claim, Home};
pub use reach::{FetchSettings, McpServers, ReachSettings, SearchSettings, unknown_server};
pub use settings::*;
pub use terminal::{MailRequest, TerminalMessage};
pub use usage::{Account, Budget, Gauge, Ledger, Report, Totals, dollars};

/// Why the host could not start.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    File(#[from] smolpaws_files::Error),
    #[error(transparent)]
    Store(#[from] smolpaws_store::Error),
    #[error(transparent)]
    Server(#[from] smolpaws_server::Error),
    #[error(transparent)]
    Relay(#[from] smolpaws_relay::Error),
    #[error(transparent)]
    Client(#[from] smolpaws_client::Error),
    #[error(
        "cannot listen on {address}: {cause}. Stop what uses it, or choose another with --port or with `port` under [server] in config.toml."
    )]
    Listen { address: SocketAddr, cause: std::io::Error },
}

/// A running host.
pub struct Host {
    /// Where it listens.
    pub address: SocketAddr,
    /// Reaches it, as any relay does.
    pub client: Client,
    server: Arc<Server>,
    agents: Arc<Agents>,
    _claim: Claim,
}

/// What the host's own routes reach.
struct Shared {
    agents: Arc<Agents>,
    terminal: Arc<Relay>,
    stay: Stay,
}

/// How long a host means to run.
#[derive(Clone, Copy, PartialEq)]
pub enum Stay {
    ForGood,
    /// As long as one terminal is open. It leaves other chats' runs to a host that can see them out.
    ForATerminal,
}

impl Stay {
    fn covers(self, record: &smolpaws_server::Record) -> bool {
        self == Self::ForGood || record.binding.as_deref() == Some(terminal::SCOPE)
    }
}

impl Host {
    /// Opens the home's stores, resumes what was cut off, and serves the API in the background.
    /// `settings` is asked before each run, so that edits apply at once.
    pub async fn start(
        home: &Home,
        claim: Claim,
        listen: &ServerSettings,
        stay: Stay,
        commit: &'static str,
        settings: impl Fn() -> Settings + Send + Sync + 'static,
    ) -> Result<Self, Error> {
        let address = SocketAddr::new(listen.address, listen.port);
        let unable = |cause| Error::Listen { address, cause };
        let listener = TcpListener::bind(address).await.map_err(unable)?;
        let address = listener.local_addr().map_err(unable)?;

        // Our own processes use a key that dies with this one, so a stale file gives nothing away.
        let own_key = home::random_key();
        let reachable =
            if address.ip().is_unspecified() { Ipv4Addr::LOCALHOST.into() } else { address.ip() };
        let url = format!("http://{}", SocketAddr::new(reachable, address.port()));
        let client = Client::new(&url, &own_key)?;
        let keys = vec![own_key.clone(), home.api_key()?];

        let agents = Arc::new(Agents::open(home.clone(), Arc::new(settings))?);
        let server = Server::open(&home.database("events"), vault(home)?, agents.clone())?;
        let shared = Arc::new(Shared {
            agents: agents.clone(),
            terminal: terminal::relay(home, client.clone())?,
            stay,
        });
        server.resume(|record| stay.covers(record))?;
        shared.answer_kept_messages(&server)?;

        let shared_terminal = shared.terminal.clone();
        let access = Arc::new(Access { keys, origins: listen.allow_origins.clone() });
        let api = Api { server: server.clone(), access, commit };
        let router = smolpaws_server::api::router(api, routes::routes(shared));
        let listener = listener.tap_io(|stream| _ = stream.set_nodelay(true));
        tokio::spawn(axum::serve(listener, router.into_make_service()).into_future());
        tokio::spawn(shared_terminal.serve());
        agents.assistant.start_scheduler(&server, &agents)?;
        agents.assistant.start_indexing(&server);
        home.advertise(&url, &own_key)?;
        Ok(Self { address, client, server, agents, _claim: claim })
    }

    /// Tells the home chat of each bad edit to a settings file, from now on.
    pub fn report_bad_edits(&self) {
        let (assistant, runtime) =
            (self.agents.assistant.clone(), tokio::runtime::Handle::current());
        smolpaws_files::report_bad_edits(move |problem| {
            let assistant = assistant.clone();
            runtime.spawn(async move { assistant.alert(problem).await });
        });
    }

    /// Waits until all that has happened is on disk. Runs under way resume at the next start.
    pub async fn flush(&self) -> Result<(), Error> {
        Ok(self.server.flush().await?)
    }
}

impl Shared {
    /// Runs the conversations that were left waiting for a model, if there is one now.
    fn answer_kept_messages(&self, server: &Arc<Server>) -> Result<(), smolpaws_server::Error> {
        match self.agents.profiles.default() {
            Ok(Some(_)) => server.retry_failed(Failure::NO_MODEL, |it| self.stay.covers(it)),
            Ok(None) | Err(_) => Ok(()),
        }
    }
}

fn vault(home: &Home) -> Result<Vault, Error> {
    let secret =
        SecretStore::new(home.root()).get_or_create("storage-key", || home::random_key().into())?;
    Ok(Vault::new(secret.expose_secret()))
}
