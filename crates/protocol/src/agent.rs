//! The parts of an OpenHands `Agent` that mean something here.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::{Object, SecretSource, or_default};

/// A model, its tools and its instructions.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct AgentSpec {
    pub llm: LlmSpec,
    #[serde(default, deserialize_with = "or_default")]
    pub tools: Vec<ToolRef>,
    /// The default is `FinishTool` and `ThinkTool`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub include_default_tools: Option<Vec<String>>,
    /// Only those of `tools` whose name starts with a match are offered.
    pub filter_tools_regex: Option<String>,
    /// Replaces the built-in instructions.
    pub system_prompt: Option<String>,
    /// Who the agent is. It goes before the instructions.
    pub persona: Option<String>,
    pub agent_context: Option<AgentContext>,
    pub condenser: Option<CondenserSpec>,
    /// MCP servers, by name.
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "Object::is_empty")]
    #[schema(value_type = BTreeMap<String, Value>)]
    pub mcp_config: Object,
}

/// A tool, by name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ToolRef {
    pub name: String,
}

/// A model, named `provider/model`.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct LlmSpec {
    pub model: String,
    pub api_key: Option<String>,
    pub base_url: Option<String>,
    /// `subscription` calls ChatGPT with the server's login, in place of the key and the address.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub auth_type: Option<String>,
    /// The name under which its calls are counted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usage_id: Option<String>,
    /// Whether the socket shows replies as they are written.
    #[serde(default, deserialize_with = "or_default")]
    pub stream: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub num_retries: Option<u32>,
    /// In seconds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout: Option<u32>,
    pub temperature: Option<f64>,
    pub top_p: Option<f64>,
    pub max_input_tokens: Option<u64>,
    pub max_output_tokens: Option<u64>,
    pub input_cost_per_token: Option<f64>,
    pub output_cost_per_token: Option<f64>,
    pub extra_headers: Option<BTreeMap<String, String>>,
    #[serde(default, deserialize_with = "or_default")]
    pub litellm_extra_body: BTreeMap<String, Value>,
}

impl std::fmt::Debug for LlmSpec {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("LlmSpec").field("model", &self.model).finish_non_exhaustive()
    }
}

/// How a long history is shortened.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(tag = "kind")]
pub enum CondenserSpec {
    #[serde(rename = "NoOpCondenser")]
    None,
    #[serde(rename = "LLMSummarizingCondenser")]
    Summarizing {
        /// The default is the agent's own.
        llm: Option<Box<LlmSpec>>,
        #[serde(skip_serializing_if = "Option::is_none")]
        max_size: Option<usize>,
        max_tokens: Option<u64>,
        #[serde(skip_serializing_if = "Option::is_none")]
        keep_first: Option<usize>,
    },
}

/// What an agent knows beyond its instructions.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct AgentContext {
    pub skills: Vec<Skill>,
    pub disabled_skills: Vec<String>,
    pub system_message_suffix: Option<String>,
    pub user_message_suffix: Option<String>,
    pub load_user_skills: bool,
    pub load_project_skills: bool,
    pub load_memory: bool,
    pub current_datetime: Option<String>,
    pub secrets: Option<BTreeMap<String, SecretSource>>,
}

/// Knowledge that is always shown, shown on a keyword, or listed for the model to load.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Skill {
    pub name: String,
    pub content: String,
    pub trigger: Option<Trigger>,
    /// The file that it came from.
    pub source: Option<String>,
    pub description: Option<String>,
    /// A `SKILL.md` folder: listed by its description, and loaded on demand.
    #[serde(default)]
    pub is_agentskills_format: bool,
    #[serde(default)]
    pub disable_model_invocation: bool,
}

impl Skill {
    /// Whether its whole body is in the system text.
    pub fn is_always_on(&self) -> bool {
        self.trigger.is_none() && !self.is_agentskills_format
    }
}

/// What brings a skill in.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum Trigger {
    Keyword { keywords: Vec<String> },
    Task { triggers: Vec<String> },
    Path { paths: Vec<String> },
}

impl Trigger {
    /// The words that bring the skill in when a message has them.
    pub fn words(&self) -> &[String] {
        match self {
            Self::Keyword { keywords: words } | Self::Task { triggers: words } => words,
            Self::Path { .. } => &[],
        }
    }
}
