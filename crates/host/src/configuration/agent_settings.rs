//! From OpenHands' `agent_settings` to the `Agent` that they describe.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use smolpaws_agent::Condenser;
use smolpaws_protocol::{Object, or_default};
use smolpaws_server::Error;
use smolpaws_server::api::parse;
use smolpaws_server::api::unserved::refuse;

/// The tools of an agent whose settings name none.
pub const DEFAULT_TOOLS: [&str; 3] = ["terminal", "file_editor", "task_tracker"];

/// The stock agent and stock settings ask for the browser, which is left out rather than refused.
pub fn leave_out_browser(tools: &mut Vec<Value>) {
    tools.retain(|tool| tool["name"] != "browser_tool_set");
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct AgentSettings {
    agent_kind: Option<String>,
    #[serde(skip_serializing)]
    llm: Object,
    tools: Option<Vec<Object>>,
    persona: Option<String>,
    #[serde(deserialize_with = "or_default")]
    agent_context: Object,
    #[serde(deserialize_with = "or_default")]
    condenser: CondenserSettings,
    #[serde(deserialize_with = "or_default")]
    verification: Verification,
    #[serde(deserialize_with = "or_default")]
    mcp_config: Object,
    #[serde(skip_serializing)]
    enable_sub_agents: Option<bool>,
    #[serde(skip_serializing)]
    enable_classify_and_switch_llm_tool: Option<bool>,
}

#[derive(Serialize, Deserialize)]
#[serde(default)]
struct CondenserSettings {
    enabled: bool,
    condenser_kind: CondenserKind,
    max_size: usize,
    max_tokens: Option<u64>,
    keep_first: usize,
}

#[derive(PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum CondenserKind {
    LlmSummarizing,
    NoOp,
}

impl Default for CondenserSettings {
    fn default() -> Self {
        let Condenser { max_size, max_tokens, keep_first, .. } = Condenser::default();
        let condenser_kind = CondenserKind::LlmSummarizing;
        Self { enabled: true, condenser_kind, max_size, max_tokens, keep_first }
    }
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Verification {
    critic_enabled: bool,
}

/// Every setting that is kept, at its default. The model is not among them.
pub fn defaults() -> Value {
    let agent_context = Object::from_iter([("load_memory".to_owned(), false.into())]);
    let agent_kind = Some("openhands".to_owned());
    json!(AgentSettings { agent_kind, agent_context, ..AgentSettings::default() })
}

/// The agent that the settings at `place` describe.
pub fn agent(settings: Value, place: &str) -> Result<Value, Error> {
    let mut settings: AgentSettings = parse(settings, place)?;
    let is_other_kind = settings.agent_kind.is_some_and(|kind| kind != "openhands");
    refuse([
        ("An `agent_kind` other than `openhands`", is_other_kind),
        ("`critic_enabled`", settings.verification.critic_enabled),
        ("`enable_sub_agents`", settings.enable_sub_agents == Some(true)),
        (
            "`enable_classify_and_switch_llm_tool`",
            settings.enable_classify_and_switch_llm_tool == Some(true),
        ),
    ])?;
    let mut tools: Vec<Value> = match settings.tools {
        Some(tools) => tools.into_iter().map(Value::from).collect(),
        None => DEFAULT_TOOLS.map(|name| json!({"name": name})).into(),
    };
    leave_out_browser(&mut tools);
    let today = || jiff::ZonedDateTime::now().strftime("%Y-%m-%dT%H:%M%:z").to_string().into();
    settings.agent_context.entry("current_datetime").or_insert_with(today);

    let CondenserSettings { enabled, condenser_kind, max_size, max_tokens, keep_first } =
        settings.condenser;
    let condenser = (enabled && condenser_kind == CondenserKind::LlmSummarizing).then(|| {
        let mut llm = settings.llm.clone();
        llm.insert("usage_id".to_owned(), "condenser".into());
        json!({
            "kind": "LLMSummarizingCondenser", "llm": llm,
            "max_size": max_size, "max_tokens": max_tokens, "keep_first": keep_first,
        })
    });
    Ok(json!({
        "llm": settings.llm, "tools": tools, "condenser": condenser, "persona": settings.persona,
        "agent_context": settings.agent_context, "mcp_config": settings.mcp_config,
    }))
}
