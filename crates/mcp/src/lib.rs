//! Tools from Model Context Protocol servers, over stdio and streamable HTTP.
//!
//! A [`Pool`] keeps a [`Server`] for each [`Config`], and [`Tools`] offers theirs to an agent.
//! Nothing starts until a run needs it, and no fault of a server fails a run.
#![warn(missing_docs)]

mod config;
mod offer;
mod openhands;
mod result;
mod server;
mod session;

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
pub use config::{Config, Configs, Surroundings};
use futures_util::future::join_all;
pub use openhands::from_openhands;
use parking_lot::Mutex;
use regex::Regex;
pub use server::Server;
use smolpaws_agent::{Call, DynTool, Effect, Observation, ToolSource, ToolSpec};
use smolpaws_protocol::Object;

use crate::offer::Offer;

/// OpenAI refuses a request with more than 128 tools, and an agent has some of its own.
const MOST_TOOLS: usize = 96;

/// Servers that last from run to run.
#[derive(Default)]
pub struct Pool(Mutex<BTreeMap<String, Arc<Server>>>);

impl Pool {
    /// The servers of `configs`, in the order of their names. One that was changed or removed ends
    /// when the last run that uses it does.
    pub fn follow(&self, configs: &Configs, surroundings: &Surroundings) -> Vec<Arc<Server>> {
        let mut servers = self.0.lock();
        let mut before = std::mem::take(&mut *servers);
        for (name, config) in configs {
            let launch = config.launch(name, surroundings);
            let unchanged = before.remove(name).filter(|server| server.launch == launch);
            servers.insert(name.clone(), unchanged.unwrap_or_else(|| Server::new(name, launch)));
        }
        servers.values().cloned().collect()
    }
}

/// The tools of some servers.
pub struct Tools {
    /// Their tools are offered in this order.
    pub servers: Vec<Arc<Server>>,
    /// If set, a tool's name must match it, with or without the server's name in front.
    pub filter: Option<Regex>,
}

#[async_trait]
impl ToolSource for Tools {
    async fn tools(&self) -> Vec<Arc<dyn DynTool>> {
        let offers = join_all(self.servers.iter().map(|server| server.offers())).await;
        let mut tools = Vec::<Arc<dyn DynTool>>::new();
        for (server, mut offers) in self.servers.iter().zip(offers) {
            if let Some(filter) = &self.filter {
                offers.retain(|it| filter.is_match(&it.name) || filter.is_match(it.spec.name()));
            }
            let room = MOST_TOOLS - tools.len();
            if offers.len() > room {
                tracing::warn!(
                    "An agent can have {MOST_TOOLS} MCP tools, so some of `{}` are left out. Choose with `tools` in each server's table.",
                    server.name()
                );
            }
            for offer in offers.into_iter().take(room) {
                tools.push(Arc::new(Tool { server: server.clone(), offer }));
            }
        }
        tools
    }
}

struct Tool {
    server: Arc<Server>,
    offer: Arc<Offer>,
}

#[async_trait]
impl DynTool for Tool {
    fn spec(&self) -> Arc<ToolSpec> {
        self.offer.spec.clone()
    }

    /// The server checks the arguments. An `MCPToolAction` keeps them under `data`.
    fn check(&self, mut arguments: Object) -> Result<(Object, Effect), String> {
        // Models write null for an argument that they mean to leave out.
        arguments.retain(|name, value| !value.is_null() || self.offer.takes_null(name));
        Ok((Object::from_iter([("data".to_owned(), arguments.into())]), self.offer.effect))
    }

    async fn call(&self, mut action: Object, call: Call<'_>) -> Observation {
        let arguments = action.remove("data").and_then(|data| serde_json::from_value(data).ok());
        let outcome = self.server.call(&self.offer.name, arguments.unwrap_or_default()).await;
        result::observation(outcome, &self.server.secrets(), call.secrets)
            .with("tool_name", self.offer.spec.name())
    }
}
