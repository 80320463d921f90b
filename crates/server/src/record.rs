//! What is stored about a conversation besides its events.

use std::collections::BTreeMap;
use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use smolpaws_protocol::{
    ClientTool, ConfirmationPolicy, ConversationInfo, DEFAULT_STEPS, Object, SecurityAnalyzer,
    StartConversationRequest, Stats, Status, StuckThresholds, Tags, WorkspaceSpec,
};
use uuid::Uuid;

/// A conversation's settings. They change rarely.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    pub id: Uuid,
    /// The host's own note of what the conversation belongs to. No request can set it, and a fork
    /// does not inherit it.
    pub binding: Option<String>,
    /// More of the host's own, under the same rules.
    pub notes: Value,
    pub workspace: WorkspaceSpec,
    pub worktree: Option<Worktree>,
    pub title: Option<String>,
    pub tags: Tags,
    pub client_tools: Vec<ClientTool>,
    pub max_iterations: u32,
    pub(crate) created_at: Timestamp,
    /// `{"agent": …, "secrets": …, "switch": …}`, as the client sent them, with each secret sealed.
    pub(crate) sealed: Value,
    pub(crate) stuck: Option<StuckThresholds>,
    pub(crate) autotitle: bool,
    pub(crate) confirmation_policy: ConfirmationPolicy,
    pub(crate) security_analyzer: Option<SecurityAnalyzer>,
    pub(crate) tool_module_qualnames: BTreeMap<String, String>,
    pub(crate) parent_conversation_id: Option<Uuid>,
    pub(crate) launched_agent_profile: Option<Value>,
    pub(crate) forked_from: Option<(Uuid, Option<String>)>,
}

/// The git worktree that was made for a conversation, and that holds its workspace.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Worktree {
    pub root: PathBuf,
    /// The `.git` folder that it shares with its repository.
    pub git_folder: PathBuf,
    pub branch: String,
}

/// Where a conversation stands. It commits with the events that change it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Progress {
    pub status: Status,
    pub updated_at: Timestamp,
    pub leaf_event_id: Option<String>,
    pub last_user_message_id: Option<String>,
    pub newest_timestamp: String,
    pub activated_skills: Vec<String>,
    /// How often it has been condensed.
    pub condensations: u32,
    /// The user has asked the run to stop.
    pub pausing: bool,
    /// How often the process has died since this run last got anywhere.
    pub crashes: u32,
    /// The code of the failure that ended the last run.
    pub failure: Option<String>,
}

impl Record {
    /// The record that `request` asks for. Its secrets are sealed when it is stored.
    pub fn new(request: StartConversationRequest, binding: Option<String>) -> Self {
        let watch_for_loops = request.stuck_detection.unwrap_or(true);
        Self {
            id: request.conversation_id.unwrap_or_else(Uuid::new_v4),
            binding,
            notes: Value::Null,
            workspace: request.workspace,
            worktree: None,
            title: None,
            tags: request.tags,
            client_tools: request.client_tools,
            max_iterations: request.max_iterations.map_or(DEFAULT_STEPS, Into::into),
            created_at: now(),
            sealed: json!({"agent": request.agent, "secrets": request.secrets}),
            stuck: watch_for_loops.then(|| request.stuck_detection_thresholds.unwrap_or_default()),
            autotitle: request.autotitle.unwrap_or(true),
            confirmation_policy: request.confirmation_policy,
            security_analyzer: request.security_analyzer,
            tool_module_qualnames: request.tool_module_qualnames,
            parent_conversation_id: request.parent_conversation_id,
            launched_agent_profile: request.launched_agent_profile,
            forked_from: None,
        }
    }

    /// The record of an empty conversation with this one's agent, which works on its behalf.
    pub fn offspring(&self, id: Uuid, binding: String) -> Self {
        let (binding, parent_conversation_id) = (Some(binding), Some(self.id));
        Self {
            id,
            binding,
            parent_conversation_id,
            title: None,
            autotitle: false,
            created_at: now(),
            ..self.clone()
        }
    }

    /// The conversation on whose behalf this one works, or else itself.
    pub fn origin(&self) -> Uuid {
        self.parent_conversation_id.filter(|_| self.binding.is_some()).unwrap_or(self.id)
    }

    pub(crate) fn info(&self, progress: &Progress, stats: Stats) -> ConversationInfo {
        let (forked_from, forked_at) = self.forked_from.clone().unzip();
        let rest = json!({
            // The log is in SQLite, but Python's client insists on a folder's name.
            "persistence_dir": format!("conversations/{}", self.id.simple()),
            "stuck_detection": self.stuck.is_some(),
            "security_analyzer": self.security_analyzer,
            "activated_knowledge_skills": progress.activated_skills,
            "last_user_message_id": progress.last_user_message_id,
            "forked_from_conversation_id": forked_from,
            "forked_from_event_id": forked_at.flatten(),
            "parent_conversation_id": self.parent_conversation_id,
            "launched_agent_profile": self.launched_agent_profile,
            "client_tools": self.client_tools,
            "tool_module_qualnames": self.tool_module_qualnames,
            "runtime_info": runtime_info(),
        });
        ConversationInfo {
            id: self.id,
            workspace: self.workspace.clone(),
            execution_status: progress.status,
            title: self.title.clone(),
            tags: self.tags.clone(),
            max_iterations: self.max_iterations,
            confirmation_policy: self.confirmation_policy,
            leaf_event_id: progress.leaf_event_id.clone(),
            stats,
            created_at: self.created_at,
            updated_at: progress.updated_at,
            agent: self.shown_agent(),
            rest: if let Value::Object(rest) = rest { rest } else { Object::new() },
        }
    }
}

/// Tools run in this process, so a conversation's runtime is there whenever the server is.
pub fn runtime_info() -> Value {
    json!({"runtime_status": "available", "can_resume": true, "runtime_error": null})
}

/// The time to the microsecond, which is as much as Python reads.
pub fn now() -> Timestamp {
    let now = Timestamp::now();
    now.round(jiff::Unit::Microsecond).unwrap_or(now)
}
