//! Where providers and models differ in what they accept.

use serde_json::json;
use smolpaws_protocol::Object;

use crate::Profile;
use crate::capabilities::{is_adaptive_claude, is_any, is_openai_reasoner};
use crate::history::CallIds;
use crate::provider::{DEEPSEEK, GROQ, MISTRAL, OPENAI, OPENROUTER};
use crate::schema::Dialect;
use crate::wire::options;

const MISTRALS: &[&str] =
    &["mistral", "ministral", "magistral", "codestral", "devstral", "pixtral"];
const DEEPSEEK_THINKERS: &[&str] =
    &["deepseek-reasoner", "deepseek-r1", "deepseek-v4", "deepseek-flash"];
const THINK_ACROSS_CALLS: &[&str] =
    &["kimi-k2-thinking", "kimi-k2.", "minimax-m2", "glm-4.6", "glm-4.7", "glm-5", "qwen3", "qwq"];
/// These reason unless told not to, and refuse tools in this format while they do.
const THINK_OR_CALL: &[&str] = &["gpt-5.5", "gpt-5.6", "gpt-6-sol", "gpt-6-luna", "gpt-6.1-terra"];

pub(super) struct Quirks {
    pub echo: Echo,
    pub call_ids: CallIds,
    pub dialect: Dialect,
    /// Whether a user's message right after a result is refused.
    pub answers_results: bool,
}

/// Which assistant messages go back with their `reasoning_content`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Echo {
    /// Strict servers refuse the field.
    Never,
    WherePresent,
    /// A turn without the field is refused, so it goes out empty where there is none.
    Always,
}

impl Quirks {
    pub fn of(profile: &Profile) -> Self {
        let (provider, model) = (profile.provider_id.as_str(), profile.model.to_lowercase());
        let mentions = |families: &[&str]| families.iter().any(|family| model.contains(family));
        let mistral = provider == MISTRAL || mentions(MISTRALS);
        Self {
            echo: match provider {
                GROQ | MISTRAL => Echo::Never,
                _ if provider == DEEPSEEK || mentions(DEEPSEEK_THINKERS) => Echo::Always,
                _ if mentions(THINK_ACROSS_CALLS) => Echo::WherePresent,
                _ => Echo::Never,
            },
            call_ids: match mistral {
                true => CallIds::Nine,
                // Kimi was trained on ids like `functions.name:0`, and imitates what it is shown.
                false if mentions(&["kimi"]) => CallIds::Any,
                false => CallIds::Plain,
            },
            dialect: if mentions(&["gemini"]) { Dialect::Gemini } else { Dialect::Common },
            answers_results: mistral,
        }
    }
}

/// The profile's settings under the names that its provider knows.
pub(super) fn settings(profile: &Profile) -> Object {
    let (provider, reasoner) = (profile.provider_id.as_str(), is_openai_reasoner(profile));
    let fixed_sampling = reasoner || is_adaptive_claude(profile);
    let sampling = |value: Option<f64>| json!(value.filter(|_| !fixed_sampling));
    let max_tokens =
        if provider == OPENAI || reasoner { "max_completion_tokens" } else { "max_tokens" };
    let default_effort = (provider == OPENAI && is_any(profile, THINK_OR_CALL)).then_some("none");
    let effort = match profile.reasoning_effort.as_deref().or(default_effort) {
        Some(effort) if provider == OPENROUTER => ("reasoning", json!({ "effort": effort })),
        effort => ("reasoning_effort", json!(effort)),
    };
    // Mistral refuses fields that it does not know, and gives the usage unasked.
    let usage = (provider != MISTRAL).then(|| json!({ "include_usage": true }));
    // Claude caches only when asked to.
    let cache = provider == OPENROUTER && is_any(profile, &["claude-"]);
    let ours = [
        ("model", json!(profile.model)),
        ("stream", json!(true)),
        ("stream_options", json!(usage)),
        ("temperature", sampling(profile.temperature)),
        ("top_p", sampling(profile.top_p)),
        (max_tokens, json!(profile.max_output_tokens)),
        ("cache_control", json!(cache.then(|| json!({ "type": "ephemeral" })))),
        effort,
    ];
    options(profile, ours)
}
