//! The host's part of `config.toml`.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv4Addr};
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::sync::Arc;

use serde::Deserialize;
use smolpaws_llm::Price;
use smolpaws_protocol::LaneRegistration;

use crate::Budget;

/// What is read again before each run.
#[derive(Clone, Default)]
pub struct Settings {
    pub sandbox: Sandbox,
    pub agent: AgentSettings,
    pub reach: crate::ReachSettings,
    pub scopes: Arc<Scopes>,
    pub heartbeat: crate::Heartbeat,
    /// The platform whose private chat with the owner gets heartbeats, approvals and alerts.
    pub home_chat: String,
    /// The chat platforms that are configured.
    pub platforms: Vec<String>,
    pub budget: Budget,
    pub prices: Arc<Prices>,
}

/// `[prices]`: the owner's prices.
pub type Prices = HashMap<ModelKey, Price>;

/// `provider/model`, as `smolpaws usage` shows it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(try_from = "String")]
pub struct ModelKey(pub(crate) String);

impl TryFrom<String> for ModelKey {
    type Error = &'static str;

    fn try_from(key: String) -> Result<Self, Self::Error> {
        let fix = r#"write "provider/model", as `smolpaws profile list` shows it"#;
        key.contains('/').then_some(Self(key)).ok_or(fix)
    }
}

/// `sandbox`: whether tools are confined.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Sandbox {
    #[default]
    On,
    Off,
}

/// `[server]`. It is read at the start.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ServerSettings {
    pub address: IpAddr,
    pub port: u16,
    /// Web pages from elsewhere that may call the API.
    pub allow_origins: Vec<String>,
}

impl Default for ServerSettings {
    fn default() -> Self {
        Self { address: Ipv4Addr::LOCALHOST.into(), port: 8790, allow_origins: Vec::new() }
    }
}

/// `[agent]`: the agent that answers chats.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AgentSettings {
    pub max_steps: Option<NonZeroU32>,
}

/// `[scopes.KEY]`: what the owner grants each scope.
pub type Scopes = HashMap<ScopeKey, Grants>;

/// `main`, `agent-server`, or a scope's key.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(try_from = "String")]
pub struct ScopeKey(String);

impl ScopeKey {
    /// The control scope, on every platform.
    pub fn main() -> Self {
        Self(LaneRegistration::MAIN.to_owned())
    }

    /// Whether it is a chat's, and not the owner's.
    pub(crate) fn is_guest(&self) -> bool {
        self.0.contains(':') && Self::covering(&self.0).len() == 1
    }

    /// The keys whose grants apply to `scope`: its own, and its family's.
    pub(crate) fn covering(scope: &str) -> Vec<Self> {
        let family = match scope.split_once(':') {
            Some((API_PLATFORM, _)) => Some(Self(API_PLATFORM.to_owned())),
            Some((_, LaneRegistration::MAIN)) => Some(Self::main()),
            _ => None,
        };
        family.into_iter().chain([Self(scope.to_owned())]).collect()
    }
}

impl std::fmt::Display for ScopeKey {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
    }
}

/// The platform of conversations made through the API.
pub(crate) const API_PLATFORM: &str = "agent-server";

impl TryFrom<String> for ScopeKey {
    type Error = &'static str;

    fn try_from(key: String) -> Result<Self, Self::Error> {
        let valid =
            key.contains(':') || [LaneRegistration::MAIN, API_PLATFORM].contains(&key.as_str());
        valid.then_some(Self(key)).ok_or(
            r#"a scope is `main`, `agent-server`, "PLATFORM:FOLDER" for a registered chat, or "PLATFORM:chat:ID""#,
        )
    }
}

/// What a scope may use beyond its workspace.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Grants {
    /// To read and write.
    pub folders: Vec<Folder>,
    pub read_only: Vec<Folder>,
    /// The default is true for `main` and the API, and false elsewhere.
    pub network: Option<bool>,
    /// Another agent-server, on which its tools run.
    pub remote: Option<RemoteSettings>,
    /// Which of its actions wait for the owner's approval.
    pub confirm: Option<Confirm>,
    /// Tools that otherwise only `main` has.
    pub tools: Vec<GrantedTool>,
    /// Servers, each by the name of its `[mcp.NAME]` table.
    pub mcp: Vec<String>,
    /// The model profiles that its agent may switch to or ask. `main`'s may use all.
    pub profiles: Vec<String>,
    pub budget: Budget,
}

/// Which actions wait for the owner's approval. Those that only read never do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Confirm {
    Never,
    /// Those that the model rates as high, or does not rate.
    Risky,
    Always,
}

/// A tool that a scope has only if it is granted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GrantedTool {
    WebFetch,
    WebSearch,
}

/// `[scopes.KEY.remote]`: where a scope works, if not on this machine.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RemoteSettings {
    pub url: String,
    /// The variable, in the environment or in `.env`, that holds that server's API key.
    pub key_variable: String,
    /// An absolute path there.
    pub working_dir: PathBuf,
}

/// An absolute path, which may be written with `~`.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "PathBuf")]
pub struct Folder(pub PathBuf);

impl TryFrom<PathBuf> for Folder {
    type Error = &'static str;

    fn try_from(written: PathBuf) -> Result<Self, Self::Error> {
        let path = expand_home(written);
        path.is_absolute()
            .then_some(Self(path))
            .ok_or("write the whole path, starting with / or ~/")
    }
}

/// `~` at the start of a path is the user's home folder.
pub(crate) fn expand_home(written: PathBuf) -> PathBuf {
    let in_home =
        written.strip_prefix("~").ok().and_then(|rest| Some(std::env::home_dir()?.join(rest)));
    in_home.unwrap_or(written)
}
