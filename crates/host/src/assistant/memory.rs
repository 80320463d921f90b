//! The files that an agent keeps for itself, in a workspace here or on another server.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use smolpaws_agent::{DynTool, ToolSource};
use smolpaws_protocol::Skill;

use super::context::{always_on, text};
use super::{Assistant, Caller, words};
use crate::RemoteSettings;
use crate::scopes::Scope;

pub const KEEP: &str = "\n\nMEMORY.md in your workspace is your long-term memory, shown to you \
whenever it exists. Keep it: when you learn something that will matter later, write it there, and \
prune what no longer holds.";

const FILE: &str = "MEMORY.md";
/// The agent writes this file, and must not be able to fill its own window for good.
const SHOWN_BYTES: usize = 100_000;
const REMOTE_BYTES: usize = 10 << 20;
/// A server that is silent must not hold up a reply for long.
const REMOTE_PATIENCE: Duration = Duration::from_secs(10);

/// A file's text or why it cannot be read. `None` if it is missing or blank.
type Found = Option<Result<String, String>>;

impl Assistant {
    /// Where `scope` works, if not on this machine.
    pub(super) fn remote_of(&self, scope: &Scope) -> Option<RemoteSettings> {
        scope.remote(&(self.settings)()).cloned()
    }

    pub(super) async fn workspace_file(&self, scope: &Scope, name: &str) -> Found {
        let Some(settings) = self.remote_of(scope) else { return self.local_file(scope, name) };
        let read = async {
            let remote = settings.connect(&self.home).map_err(|failure| failure.detail)?;
            let read = remote.read(Path::new(name), REMOTE_BYTES);
            match tokio::time::timeout(REMOTE_PATIENCE, read).await {
                Ok(Err(error)) if error.is_not_found() => Ok(String::new()),
                Ok(bytes) => text(bytes.map_err(words)?),
                Err(_) => Err("the remote workspace does not answer".to_owned()),
            }
        };
        unless_blank(read.await)
    }

    fn local_file(&self, scope: &Scope, name: &str) -> Found {
        let path = scope.workspace.join(name);
        path.symlink_metadata().ok()?;
        unless_blank(self.read_beneath(&scope.workspace, &path))
    }

    /// Read for each run, so that what one chat of a scope notes, its other chats know at once.
    pub(super) fn local_memory(&self, scope: &Scope) -> Option<Skill> {
        scope.platform.as_ref().filter(|_| self.remote_of(scope).is_none())?;
        Some(always_on(FILE.into(), shown(self.local_file(scope, FILE)?)))
    }
}

/// Fetches a remote workspace's memory as each run starts.
pub struct RemoteMemory(pub(super) Caller);

#[async_trait]
impl ToolSource for RemoteMemory {
    async fn tools(&self) -> Vec<Arc<dyn DynTool>> {
        Vec::new()
    }

    async fn context(&self) -> String {
        let memory = self.0.assistant.workspace_file(&self.0.scope, FILE).await;
        memory.map(|memory| format!("\n\n{FILE} now holds:\n{}", shown(memory))).unwrap_or_default()
    }
}

fn unless_blank(text: Result<String, String>) -> Found {
    Some(text).filter(|text| !text.as_ref().is_ok_and(|it| it.trim().is_empty()))
}

fn shown(memory: Result<String, String>) -> String {
    let mut memory = memory.unwrap_or_else(|cause| format!("(It cannot be read: {cause})"));
    if memory.len() > SHOWN_BYTES {
        memory.truncate(memory.floor_char_boundary(SHOWN_BYTES));
        memory += "\n(The rest is cut off. Shorten the file.)";
    }
    memory
}
