//! `config.toml`. Each table's type belongs to the crate that it configures.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use serde::Deserialize;
use smolpaws_files::{self as files, Watched};
use smolpaws_host::{
    AgentSettings, Budget, Claim, FetchSettings, Heartbeat, Home, Host, Ledger, McpServers, Prices,
    ReachSettings, Sandbox, Scopes, SearchSettings, ServerSettings, Settings, Stay,
};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    sandbox: Sandbox,
    pub server: ServerSettings,
    agent: AgentSettings,
    fetch: Arc<FetchSettings>,
    search: Option<Arc<SearchSettings>>,
    mcp: Arc<McpServers>,
    pub scopes: Arc<Scopes>,
    heartbeat: Heartbeat,
    home_chat: Option<Platform>,
    budget: Budget,
    prices: Arc<Prices>,
    pub telegram: Option<smolpaws_telegram::Config>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Platform {
    Terminal,
    Telegram,
}

impl Platform {
    fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

impl Config {
    /// The owner's choice, or else the first platform that knows its owner.
    fn home_chat(&self) -> Platform {
        let has_owner = self.telegram.as_ref().is_some_and(|telegram| telegram.owner.is_some());
        self.home_chat.unwrap_or(if has_owner { Platform::Telegram } else { Platform::Terminal })
    }
}

/// The configuration as it is now.
pub type Live = Arc<Watched<Config>>;

pub fn open(home: &Home) -> Result<Live> {
    Ok(Arc::new(Watched::open(home.config(), read)?))
}

/// Reads the file, and checks what spans its tables.
fn read(path: &Path) -> Result<Option<Config>, files::Error> {
    let config: Config = files::read_toml(path)?.unwrap_or_default();
    let Some((scope, name)) = smolpaws_host::unknown_server(&config.scopes, &config.mcp) else {
        return Ok(Some(config));
    };
    let text = files::read_text(path)?.unwrap_or_default();
    let names_it = |line: &str| line.split(['"', '\'']).skip(1).any(|quoted| quoted == name);
    Err(files::Error::Invalid {
        path: path.to_owned(),
        line: text.lines().position(names_it).unwrap_or_default() + 1,
        key: format!("scopes.{scope}.mcp"),
        problem: format!("there is no [mcp.{name}] table"),
    })
}

/// Starts the host, on `port` if that is given.
pub async fn start_host(
    home: &Home,
    claim: Claim,
    config: &Live,
    port: Option<u16>,
    stay: Stay,
) -> Result<Host> {
    let mut listen = config.get().server.clone();
    listen.port = port.unwrap_or(listen.port);
    let host =
        Host::start(home, claim, &listen, stay, env!("SMOLPAWS_COMMIT"), settings(config.clone()))
            .await?;
    host.report_bad_edits();
    Ok(host)
}

/// The usage records, whether or not a host runs.
pub fn open_ledger(home: &Home) -> Result<Ledger> {
    Ok(Ledger::open(home, Arc::new(settings(open(home)?)))?)
}

fn settings(config: Live) -> impl Fn() -> Settings {
    move || {
        let config = config.get();
        Settings {
            sandbox: config.sandbox,
            agent: config.agent,
            reach: ReachSettings {
                fetch: config.fetch.clone(),
                search: config.search.clone(),
                mcp: config.mcp.clone(),
            },
            scopes: config.scopes.clone(),
            heartbeat: config.heartbeat.clone(),
            home_chat: config.home_chat().name(),
            platforms: config.telegram.iter().map(|_| Platform::Telegram.name()).collect(),
            budget: config.budget,
            prices: config.prices.clone(),
        }
    }
}
