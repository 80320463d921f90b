//! What is known of a model by its name, in whichever format it is called.

use crate::{AuthType, Profile, Provider};

/// Tokens of input by the start of a name. The first match counts.
const WINDOWS: &[(&[&str], u64)] = &[
    (&["gpt-5.4-mini", "gpt-5.4-nano", "gpt-5.6-cyber"], 272_000),
    (&["gpt-6", "gpt-5.6", "gpt-5.5", "gpt-5.4"], 922_000),
    (&["gpt-5"], 272_000),
    (&["gpt-4o", "gpt-oss", "qwen3", "codestral", "ministral"], 128_000),
    (&["o3", "o4"], 200_000),
    (EARLY_CLAUDE, 200_000),
    (&["claude-", "gemini-", "gpt-4.1", "deepseek-flash", "deepseek-v4", "grok-4.3"], 1_000_000),
    (&["grok-4.5", "grok-4.6", "grok-4.7"], 500_000),
    (&["mistral-large-latest", "mistral-medium-latest", "mistral-small-latest"], 256_000),
];
/// A subscription is promised less than the API offers.
const SUBSCRIPTION_WINDOW: u64 = 272_000;

const EARLY_CLAUDE: &[&str] = &[
    "claude-3",
    "claude-haiku-4",
    "claude-opus-4-1",
    "claude-opus-4-5",
    "claude-opus-4.1",
    "claude-opus-4.5",
    "claude-sonnet-4-5",
    "claude-sonnet-4.5",
];

/// How many tokens a request may hold. A server of one's own has whatever window it was given.
pub(crate) fn window(profile: &Profile) -> Option<u64> {
    profile.max_input_tokens.or_else(|| {
        if profile.auth_type == AuthType::Subscription {
            return Some(SUBSCRIPTION_WINDOW);
        }
        Provider::find(&profile.provider_id).ok().filter(|provider| provider.needs_key)?;
        WINDOWS.iter().find(|(names, _)| is_any(profile, names)).map(|(_, tokens)| *tokens)
    })
}

/// OpenAI's reasoning models refuse `max_tokens` and sampling settings, also through a proxy.
pub(crate) fn is_openai_reasoner(profile: &Profile) -> bool {
    is_any(profile, &["gpt-5", "gpt-6", "o1", "o3", "o4"])
}

/// These take an effort in place of a thinking budget, and no sampling settings.
pub(crate) fn is_adaptive_claude(profile: &Profile) -> bool {
    is_any(profile, &["claude-"]) && !is_any(profile, EARLY_CLAUDE)
}

/// An effort as tokens of thinking, for models that take only a number.
pub(crate) fn thinking_budget(effort: &str) -> u64 {
    match effort {
        "none" => 0,
        "minimal" | "low" => 2048,
        "medium" => 8192,
        _ => 24_576,
    }
}

/// Whether the model's name, without a vendor before it, starts in one of these ways.
pub(crate) fn is_any(profile: &Profile, starts: &[&str]) -> bool {
    let name = profile.model.rsplit('/').next().unwrap_or_default();
    starts.iter().any(|start| name.starts_with(start))
}
