//! What an agent reaches beyond its workspace: the web, and MCP servers.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use smolpaws_agent::Agent;
pub use smolpaws_browse::{FetchSettings, SearchSettings};
use smolpaws_browse::{WebFetch, WebSearch};
pub use smolpaws_mcp::Configs as McpServers;
use smolpaws_mcp::{Pool, Server, Surroundings, Tools};
use smolpaws_protocol::{AgentSpec, Failure};
use uuid::Uuid;

use crate::agents::tool_filter;
use crate::scopes::Scope;
use crate::settings::API_PLATFORM;
use crate::{GrantedTool, Home, ScopeKey, Scopes, Settings};

/// Few API conversations are ever deleted, so their servers stop after this long without a call.
const IDLE: Duration = Duration::from_secs(30 * 60);

/// `[fetch]`, `[search]` and `[mcp.NAME]`.
#[derive(Clone, Default)]
pub struct ReachSettings {
    pub fetch: Arc<FetchSettings>,
    pub search: Option<Arc<SearchSettings>>,
    pub mcp: Arc<McpServers>,
}

/// A scope that is granted a server which is not among `servers`, and that name.
pub fn unknown_server<'a>(
    scopes: &'a Scopes,
    servers: &McpServers,
) -> Option<(&'a ScopeKey, &'a String)> {
    scopes.iter().find_map(|(key, grants)| {
        Some((key, grants.mcp.iter().find(|name| !servers.contains_key(*name))?))
    })
}

/// The MCP servers in use.
pub struct Reach {
    home: Home,
    owners: Pool,
    /// Those from each API conversation's `mcp_config`.
    brought: Mutex<HashMap<Uuid, Pool>>,
}

impl Reach {
    pub fn new(home: Home) -> Self {
        Self { home, owners: Pool::default(), brought: Mutex::default() }
    }

    /// Gives `agent` what its scope is granted, and the servers that its `spec` brings.
    pub fn equip(
        &self,
        agent: &mut Agent,
        conversation: Uuid,
        spec: &AgentSpec,
        scope: &Scope,
        settings: &Settings,
    ) -> Result<(), Failure> {
        let keys = ScopeKey::covering(&scope.key);
        let grants = || keys.iter().filter_map(|key| settings.scopes.get(key));
        let has = |tool| scope.is_main || grants().any(|grants| grants.tools.contains(&tool));
        let ReachSettings { fetch, search, mcp } = &settings.reach;
        if has(GrantedTool::WebFetch) {
            agent.add_tool(Arc::new(WebFetch(fetch.clone())));
        }
        if let Some(settings) = search.clone().filter(|_| has(GrantedTool::WebSearch)) {
            let key = settings.provider.key_variable().and_then(|name| self.home.var(name));
            agent.add_tool(Arc::new(WebSearch { settings, key: key.map(Into::into) }));
        }

        let mut servers = self.brought_by(conversation, spec)?;
        let (folder, variable) = (&self.home.root().join("mcp"), &|name: &str| self.home.var(name));
        let owners = self.owners.follow(mcp, &Surroundings { folder, variable, idle: None });
        servers.extend(owners.into_iter().filter(|server| {
            scope.is_main || grants().flat_map(|it| &it.mcp).any(|name| name == server.name())
        }));
        if !servers.is_empty() {
            let filter = tool_filter(spec).map_err(unusable)?;
            agent.tool_sources.push(Arc::new(Tools { servers, filter }));
        }
        Ok(())
    }

    fn brought_by(
        &self,
        conversation: Uuid,
        spec: &AgentSpec,
    ) -> Result<Vec<Arc<Server>>, Failure> {
        if spec.mcp_config.is_empty() {
            return Ok(Vec::new());
        }
        let configs = smolpaws_mcp::from_openhands(&spec.mcp_config).map_err(unusable)?;
        let folder = &self.home.root().join("mcp").join(API_PLATFORM);
        let surroundings = Surroundings { folder, variable: &|_| None, idle: Some(IDLE) };
        Ok(self.brought.lock().entry(conversation).or_default().follow(&configs, &surroundings))
    }

    /// Ends the servers that a conversation brought.
    pub fn forget(&self, conversation: Uuid) {
        self.brought.lock().remove(&conversation);
    }
}

fn unusable(problem: String) -> Failure {
    Failure::new(Failure::SETUP, problem)
}
