//! Requests and answers about conversations.

use std::collections::BTreeMap;
use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;
use uuid::Uuid;

use crate::{Content, Event, Role, SecurityRisk, Skill, Status, or_default};

/// The header that carries the API key.
pub const KEY_HEADER: &str = "x-session-api-key";

/// A secret whose `url` starts so is one of the server's own, and the rest is its name.
pub const STORED_SECRETS: &str = "/api/settings/secrets/";

/// How many model calls a run may make, unless its conversation says otherwise.
pub const DEFAULT_STEPS: u32 = 500;

/// Labels on a conversation. They grant nothing.
pub type Tags = BTreeMap<String, String>;

/// What a conversation starts from.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct StartConversationRequest {
    pub workspace: WorkspaceSpec,
    /// An OpenHands `Agent`. Give this, `agent_settings` or `agent_profile_id`.
    #[schema(value_type = Option<crate::AgentSpec>)]
    pub agent: Option<Value>,
    #[schema(value_type = Option<Object>)]
    pub agent_settings: Option<Value>,
    pub agent_profile_id: Option<Uuid>,
    /// If a conversation has this id already, it is returned unchanged.
    pub conversation_id: Option<Uuid>,
    pub parent_conversation_id: Option<Uuid>,
    /// Sent, and run, at once.
    pub initial_message: Option<SendMessageRequest>,
    /// Model calls per run. The default is 500.
    #[schema(minimum = 1, value_type = Option<u32>)]
    pub max_iterations: Option<std::num::NonZeroU32>,
    /// On by default.
    pub stuck_detection: Option<bool>,
    pub stuck_detection_thresholds: Option<StuckThresholds>,
    /// On by default: one more model call names the conversation.
    pub autotitle: Option<bool>,
    #[serde(default, deserialize_with = "or_default")]
    pub confirmation_policy: ConfirmationPolicy,
    pub security_analyzer: Option<SecurityAnalyzer>,
    #[serde(default, deserialize_with = "or_default")]
    pub secrets: BTreeMap<String, SecretSource>,
    #[serde(default, deserialize_with = "or_default")]
    pub tags: Tags,
    #[serde(default, deserialize_with = "or_default")]
    pub tool_module_qualnames: BTreeMap<String, String>,
    #[serde(default, deserialize_with = "or_default")]
    pub client_tools: Vec<ClientTool>,
    #[serde(default, deserialize_with = "or_default")]
    pub agent_launch_additions: LaunchAdditions,
    /// Work in a git worktree of the workspace, if that is a repository.
    #[serde(default, deserialize_with = "or_default")]
    pub worktree: bool,
    #[serde(default, deserialize_with = "or_default")]
    pub worktree_options: WorktreeOptions,
    /// Not served: a request that has hooks is refused.
    #[schema(value_type = Option<Object>)]
    pub hook_config: Option<Value>,
    /// Not served: a request that has plugins is refused.
    #[serde(default, deserialize_with = "or_default")]
    pub plugins: Vec<Value>,
    /// Not served: a request that has sub-agents is refused.
    #[serde(default, deserialize_with = "or_default")]
    pub agent_definitions: Vec<Value>,
    /// Not served: a request that has a budget is refused.
    pub max_budget_per_run: Option<f64>,
    /// Only `local` is served.
    pub conversation_runtime: Option<String>,
    /// The agent's key is as `X-Expose-Secrets: encrypted` gave it.
    #[serde(default, deserialize_with = "or_default")]
    pub secrets_encrypted: bool,
    /// The server's own note of the agent profile that it used. No client can set it.
    #[serde(skip)]
    pub launched_agent_profile: Option<Value>,
}

/// The folder that an agent works in.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "kind", rename = "LocalWorkspace")]
pub struct WorkspaceSpec {
    #[schema(value_type = String)]
    pub working_dir: PathBuf,
}

/// How a conversation's git worktree is made.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct WorktreeOptions {
    #[serde(default)]
    pub base: WorktreeBase,
    /// The branch, tag or commit for the base `ref`.
    #[serde(rename = "ref")]
    pub reference: Option<String>,
    /// What comes before the conversation's id in the branch's name. The default is `openhands/`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub branch_prefix: Option<String>,
}

/// What a worktree branches from.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum WorktreeBase {
    #[default]
    DefaultBranch,
    Head,
    Ref,
}

/// What one conversation adds to its agent.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct LaunchAdditions {
    #[schema(max_length = 32768)]
    pub system_message_suffix_append: Option<String>,
    #[serde(default, deserialize_with = "or_default")]
    pub skills: Vec<Skill>,
    /// A model profile to use in place of the agent profile's own.
    pub llm_profile_ref: Option<String>,
}

/// A tool that the client carries out when it sees the call on the socket.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ClientTool {
    pub name: String,
    pub description: String,
    #[serde(default)]
    #[schema(value_type = Object)]
    pub parameters: crate::Object,
    pub annotations: Option<crate::ToolAnnotations>,
}

/// Which actions wait for the user's word.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "kind")]
pub enum ConfirmationPolicy {
    #[default]
    NeverConfirm,
    AlwaysConfirm,
    ConfirmRisky {
        #[serde(default = "high")]
        threshold: SecurityRisk,
        #[serde(default = "crate::yes")]
        confirm_unknown: bool,
    },
}

fn high() -> SecurityRisk {
    SecurityRisk::High
}

impl ConfirmationPolicy {
    /// Whether an action of this risk must wait.
    pub fn holds(self, risk: SecurityRisk) -> bool {
        match self {
            Self::NeverConfirm => false,
            Self::AlwaysConfirm => true,
            Self::ConfirmRisky { confirm_unknown, .. } if risk == SecurityRisk::Unknown => {
                confirm_unknown
            }
            Self::ConfirmRisky { threshold, .. } => risk >= threshold,
        }
    }
}

/// Who rates the risk of actions.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "kind")]
pub enum SecurityAnalyzer {
    /// The model rates its own calls.
    #[serde(rename = "LLMSecurityAnalyzer")]
    Llm,
}

/// How many repeats of each pattern mean that an agent is stuck.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct StuckThresholds {
    pub action_observation: u16,
    /// This many earn a nudge; one more ends the run.
    pub action_error: u16,
    pub monologue: u16,
    pub alternating_pattern: u16,
}

impl Default for StuckThresholds {
    fn default() -> Self {
        Self { action_observation: 4, action_error: 3, monologue: 3, alternating_pattern: 6 }
    }
}

/// A secret, or where to fetch it.
#[derive(Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(untagged, expecting = "expected a string, a StaticSecret or a LookupSecret")]
pub enum SecretSource {
    Plain(String),
    Lookup {
        url: String,
        #[serde(default)]
        headers: BTreeMap<String, String>,
        description: Option<String>,
    },
    Static {
        value: Option<String>,
        description: Option<String>,
    },
}

impl std::fmt::Debug for SecretSource {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("SecretSource(..)")
    }
}

/// A message from the user.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct SendMessageRequest {
    /// Only `user` is accepted.
    pub role: Role,
    pub content: Vec<Content>,
    /// Whether to start a run, unless one is under way.
    pub run: bool,
    pub sender: Option<String>,
    /// An extension: makes the append idempotent. Other content under the same id is a 409.
    pub event_id: Option<Uuid>,
    /// An extension: append only if the conversation has these tags, and else answer 412.
    #[serde(skip_serializing_if = "Tags::is_empty")]
    pub if_tags: Tags,
}

impl SendMessageRequest {
    /// A text message that starts a run.
    pub fn text(text: impl Into<String>) -> Self {
        Self { content: vec![Content::text(text)], run: true, ..Self::default() }
    }
}

/// The message is on disk.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Appended {
    pub success: bool,
    /// An extension. Upstream's server leaves it out.
    pub event_id: Option<String>,
    /// An extension: false if the event was there already.
    #[serde(default = "crate::yes")]
    pub created: bool,
}

/// A conversation and its state.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ConversationInfo {
    pub id: Uuid,
    pub workspace: WorkspaceSpec,
    pub execution_status: Status,
    pub title: Option<String>,
    #[serde(default)]
    pub tags: Tags,
    pub max_iterations: u32,
    pub confirmation_policy: ConfirmationPolicy,
    pub leaf_event_id: Option<String>,
    #[serde(default)]
    pub stats: Stats,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
    #[schema(value_type = String, format = DateTime)]
    pub updated_at: Timestamp,
    /// Without its keys.
    #[schema(value_type = crate::AgentSpec)]
    pub agent: Value,
    /// The other fields of OpenHands' `ConversationInfo`.
    #[serde(flatten)]
    #[schema(value_type = std::collections::HashMap<String, Value>)]
    pub rest: crate::Object,
}

/// What a conversation's model calls have used, by `usage_id`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Stats {
    #[serde(default)]
    pub usage_to_metrics: BTreeMap<String, Metrics>,
}

/// Totals over the model calls that gave each figure. One that no call gave is left out.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Metrics {
    pub model_name: String,
    /// In US dollars.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub accumulated_cost: Option<f64>,
    #[serde(deserialize_with = "or_default")]
    pub accumulated_token_usage: TokenUsage,
    pub coverage: Coverage,
}

/// An extension: which calls the totals cover. The others used an unknown amount more.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Coverage {
    /// The calls that may have been billed, those under way included.
    pub calls: u64,
    /// Those whose input and output are known.
    pub calls_with_usage: u64,
    /// Those whose cost is known.
    pub calls_with_cost: u64,
}

/// Token totals.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct TokenUsage {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prompt_tokens: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub completion_tokens: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cache_read_tokens: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cache_write_tokens: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reasoning_tokens: Option<u64>,
    /// Input and output of the newest call.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub per_turn_token: Option<u64>,
}

/// One page of a search.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Page<T> {
    pub items: Vec<T>,
    /// The id of the next page's first item.
    pub next_page_id: Option<String>,
}

/// An extension: what to read from the change feed.
#[derive(Clone, Debug, Default, Serialize, Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
pub struct FeedQuery {
    /// The `cursor` of the last answer. Without one, or with another log's, it starts at the beginning.
    pub after: Option<String>,
    /// How many seconds to wait for news, at most 600.
    pub wait: Option<u32>,
    /// `key:value`: only conversations with this tag.
    pub tag: Option<String>,
    /// Only these kinds, separated by commas. `Kind:name` narrows one to a tool or a state key.
    pub kinds: Option<String>,
}

/// An extension: events of all conversations, in the order in which they reached the disk.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Feed<E = Event> {
    pub changes: Vec<Change<E>>,
    pub cursor: String,
}

/// One event of the change feed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Change<E = Event> {
    pub conversation_id: Uuid,
    pub event: E,
}
