//! The forms that clients draw for the settings. They list only what has an effect here.

use axum::Json;
use serde_json::{Value, json};
use smolpaws_server::api::Routes;
use smolpaws_server::routes;

use super::agent_settings;
use super::settings::ConversationSettings;

pub fn routes() -> Routes {
    routes!(agent_schema, conversation_schema)
}

/// A key, a label, a type, and how prominent the field is.
type Field = (&'static str, &'static str, &'static str, &'static str);
/// A key, a label and the fields.
type Section = (&'static str, &'static str, &'static [Field]);

const MODEL: &[Field] = &[
    ("llm.model", "Model", "string", "critical"),
    ("llm.api_key", "API key", "string", "critical"),
    ("llm.base_url", "Base URL", "string", "major"),
    ("llm.temperature", "Temperature", "number", "minor"),
    ("llm.top_p", "Top p", "number", "minor"),
    ("llm.max_input_tokens", "Max input tokens", "integer", "minor"),
    ("llm.max_output_tokens", "Max output tokens", "integer", "minor"),
    ("llm.timeout", "Timeout in seconds", "integer", "minor"),
    ("llm.num_retries", "Retries", "integer", "minor"),
    ("llm.input_cost_per_token", "Input cost per token", "number", "minor"),
    ("llm.output_cost_per_token", "Output cost per token", "number", "minor"),
];
const MEMORY: &[Field] = &[("agent_context.load_memory", "Memory index", "boolean", "critical")];
const CONDENSER: &[Field] = &[
    ("condenser.enabled", "Summarize long histories", "boolean", "critical"),
    ("condenser.max_size", "Max events", "integer", "major"),
    ("condenser.max_tokens", "Max tokens", "integer", "minor"),
    ("condenser.keep_first", "First events to keep", "integer", "minor"),
];
const STEPS: &[Field] = &[("max_iterations", "Model calls per run", "integer", "major")];
const CONFIRMATION: &[Field] = &[
    ("confirmation_mode", "Confirm actions", "boolean", "critical"),
    ("security_analyzer", "Who rates their risk", "string", "major"),
];

#[utoipa::path(get, path = "/api/settings/agent-schema", responses((status = OK, body = Object)))]
async fn agent_schema() -> Json<Value> {
    let sections = [
        ("llm", "Model", MODEL),
        ("agent_context", "Memory", MEMORY),
        ("condenser", "Condenser", CONDENSER),
    ];
    form("AgentSettings", &sections, &agent_settings::defaults())
}

#[utoipa::path(get, path = "/api/settings/conversation-schema", responses((status = OK, body = Object)))]
async fn conversation_schema() -> Json<Value> {
    let sections = [("general", "General", STEPS), ("verification", "Verification", CONFIRMATION)];
    form("ConversationSettings", &sections, &json!(ConversationSettings::default()))
}

fn form(name: &str, sections: &[Section], defaults: &Value) -> Json<Value> {
    let section = |(section, section_label, fields): &Section| {
        let field = |(key, label, value_type, prominence): &Field| {
            let choices = if *key == "security_analyzer" { &["llm", "none"][..] } else { &[] };
            let choices = choices.iter().map(|it| json!({"value": it, "label": it}));
            json!({
                "key": key, "label": label, "value_type": value_type, "prominence": prominence,
                "section": section, "section_label": section_label, "depends_on": [],
                "default": key.split('.').fold(defaults, |value, name| &value[name]),
                "secret": *key == "llm.api_key", "choices": choices.collect::<Value>(),
            })
        };
        let fields: Value = fields.iter().map(field).collect();
        json!({"key": section, "label": section_label, "fields": fields})
    };
    Json(json!({"model_name": name, "sections": sections.iter().map(section).collect::<Value>()}))
}
