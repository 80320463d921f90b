//! Tools that take time to find.

use std::sync::Arc;

use async_trait::async_trait;

use crate::{Agent, DynTool};

/// Tools that are known only after a wait, such as an MCP server's. A run asks once, at its start.
#[async_trait]
pub trait ToolSource: Send + Sync {
    /// Those that can be had now. A source that fails answers none.
    async fn tools(&self) -> Vec<Arc<dyn DynTool>>;

    /// What it adds to the end of the run's system text.
    async fn context(&self) -> String {
        String::new()
    }
}

impl Agent {
    /// The agent with its sources' tools in place of the sources. They never displace a tool that
    /// it has. [`Agent::run`] does this by itself; do it before [`Agent::recover`].
    pub async fn with_sourced_tools(mut self) -> Self {
        for source in std::mem::take(&mut self.tool_sources) {
            self.context += &source.context().await;
            for tool in source.tools().await {
                let spec = tool.spec();
                if self.tools.iter().all(|other| other.spec().name() != spec.name()) {
                    self.tools.push(tool);
                }
            }
        }
        self
    }
}
