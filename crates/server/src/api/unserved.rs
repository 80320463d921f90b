//! What a request may ask for that we cannot do. To ignore it would change what the agent may do
//! or knows, so it is refused.

use serde_json::Value;
use smolpaws_protocol::StartConversationRequest;

use crate::Error;

/// Parameters that only tune how upstream runs a shell.
const HARMLESS_PARAMS: [&str; 2] = ["terminal_type", "no_change_timeout_seconds"];

pub fn in_request(request: &StartConversationRequest) -> Result<(), Error> {
    refuse([
        ("`hook_config`", request.hook_config.as_ref().is_some_and(is_set)),
        ("`plugins`", !request.plugins.is_empty()),
        ("`agent_definitions`", !request.agent_definitions.is_empty()),
        ("`max_budget_per_run`", request.max_budget_per_run.is_some()),
        (
            "A `conversation_runtime` other than `local`",
            request.conversation_runtime.as_ref().is_some_and(|runtime| runtime != "local"),
        ),
    ])
}

pub fn in_agent(agent: &Value) -> Result<(), Error> {
    let own_template = |field: &str, stock: &str| {
        agent[field].as_str().is_some_and(|file| !file.is_empty() && file != stock)
    };
    let tools = agent["tools"].as_array().into_iter().flatten();
    let mut params = tools.filter_map(|tool| tool["params"].as_object()).flatten();
    refuse([
        ("`critic`", !agent["critic"].is_null()),
        ("`registered_marketplaces`", is_set(&agent["agent_context"]["registered_marketplaces"])),
        ("`provider_connection_id`", is_set(&agent["llm"]["provider_connection_id"])),
        ("`system_prompt_filename`", own_template("system_prompt_filename", "system_prompt.j2")),
        (
            "`security_policy_filename`",
            own_template("security_policy_filename", "security_policy.j2"),
        ),
        (
            "A tool with `params`",
            params.any(|(name, value)| is_set(value) && !HARMLESS_PARAMS.contains(&name.as_str())),
        ),
    ])
}

/// Refuses the first feature that is asked for.
pub fn refuse<const N: usize>(features: [(&str, bool); N]) -> Result<(), Error> {
    match features.into_iter().find(|(_, is_asked)| *is_asked) {
        Some((feature, _)) => Err(Error::NotServed(feature.to_owned())),
        None => Ok(()),
    }
}

/// Whether a field says anything. Clients send empty lists and objects for what they do not use.
pub fn is_set(field: &Value) -> bool {
    match field {
        Value::Null => false,
        Value::Array(items) => !items.is_empty(),
        Value::Object(fields) => fields.values().any(is_set),
        _ => true,
    }
}
