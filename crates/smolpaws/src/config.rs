//! `config.toml`. Each table's type belongs to the crate that it configures.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use serde::Deserialize;
use smolpaws_files::{self as files, Watched};
use smolpaws_host::{
    AgentSettings, Budget, Claim, FetchSettings, Home, Host, Ledger, McpServers, Prices,
    ReachSettings, Sandbox, Scopes, SearchSettings, ServerSettings, Settings,
};
use toml_edit::{Array, DocumentMut, Item, Table};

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
    budget: Budget,
    prices: Arc<Prices>,
    pub telegram: Option<smolpaws_telegram::Config>,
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
) -> Result<Host> {
    let mut listen = config.get().server.clone();
    listen.port = port.unwrap_or(listen.port);
    Ok(Host::start(home, claim, &listen, env!("SMOLPAWS_COMMIT"), settings(config.clone())).await?)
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
            budget: config.budget,
            prices: config.prices.clone(),
        }
    }
}

/// Adds `folder` to those of `main`. The rest of the file stays as it is.
pub fn grant_to_main(home: &Home, folder: &Path) -> Result<()> {
    let path = home.config();
    let mut document: DocumentMut = files::read_text(&path)?.unwrap_or_default().parse()?;
    let mut item = document.as_item_mut();
    for name in ["scopes", "main"] {
        let mut table = Table::new();
        table.set_implicit(true);
        item = item[name].or_insert(Item::Table(table));
    }
    let folders = item["folders"].or_insert(toml_edit::value(Array::new())).as_array_mut();
    let folder = folder.to_str().context("the folder's name is not UTF-8")?;
    folders.context("`scopes.main.folders` is not a list")?.push(folder);
    Ok(files::replace(&path, document.to_string().as_bytes())?)
}
