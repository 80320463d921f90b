//! Where providers and models differ in what they accept.

use serde_json::{Value, json};
use smolpaws_protocol::Object;

use crate::Profile;
use crate::provider::{DEEPSEEK, OPENAI, OPENROUTER};

/// Which assistant messages go back with their `reasoning_content`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Echo {
    /// Strict servers refuse the field.
    Never,
    WherePresent,
    /// A turn without the field is refused, so it goes out empty where there is none.
    Always,
}

const THINK_ACROSS_CALLS: &[&str] =
    &["kimi-k2-thinking", "kimi-k2.", "minimax-m2", "glm-4.6", "glm-4.7", "glm-5", "qwen3", "qwq"];

/// These reason unless told not to, and refuse tools in this format while they do.
const THINK_OR_CALL: &[&str] = &["gpt-5.5", "gpt-5.6", "gpt-6-sol", "gpt-6-luna", "gpt-6.1-terra"];

pub(super) fn echo(profile: &Profile) -> Echo {
    let model = profile.model.to_lowercase();
    let is_any = |families: &[&str]| families.iter().any(|family| model.contains(family));
    if profile.provider_id == DEEPSEEK
        || is_any(&["deepseek-reasoner", "deepseek-r1", "deepseek-v4", "deepseek-flash"])
    {
        Echo::Always
    } else if is_any(THINK_ACROSS_CALLS) {
        Echo::WherePresent
    } else {
        Echo::Never
    }
}

/// The profile's settings under the names that its provider knows.
pub(super) fn options(profile: &Profile) -> Object {
    let provider = profile.provider_id.as_str();
    let is_any = |families: &[&str]| families.iter().any(|it| profile.model.starts_with(it));
    // OpenAI's reasoning models refuse `max_tokens` and sampling settings, also through a proxy.
    let openai_reasoner = is_any(&["gpt-5", "gpt-6", "o1", "o3", "o4"]);
    let sampling = |value: Option<f64>| json!(value.filter(|_| !openai_reasoner));
    let max_tokens =
        if provider == OPENAI || openai_reasoner { "max_completion_tokens" } else { "max_tokens" };
    let default_effort = (provider == OPENAI && is_any(THINK_OR_CALL)).then_some("none");
    let effort = match profile.reasoning_effort.as_deref().or(default_effort) {
        Some(effort) if provider == OPENROUTER => ("reasoning", json!({ "effort": effort })),
        effort => ("reasoning_effort", json!(effort)),
    };

    let ours: [(&str, Value); _] = [
        ("model", json!(profile.model)),
        ("stream", json!(true)),
        ("stream_options", json!({ "include_usage": true })),
        ("temperature", sampling(profile.temperature)),
        ("top_p", sampling(profile.top_p)),
        (max_tokens, json!(profile.max_output_tokens)),
        effort,
    ];
    let mut options: Object = ours.into_iter().map(|(name, it)| (name.to_owned(), it)).collect();
    options.extend(profile.extra_body.clone());
    options.retain(|_, value| !value.is_null());
    options
}
