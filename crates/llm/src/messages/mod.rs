//! Anthropic's Messages format.

mod reply;
mod request;

use serde_json::json;
use smolpaws_protocol::Object;

use crate::capabilities::{is_adaptive_claude, is_any, thinking_budget};
use crate::history::Turn;
use crate::wire::{Wire, below, options};
use crate::{Profile, Request};

/// The format demands a limit. Every Claude allows the first, and other models the second.
const CLAUDE_OUTPUT_TOKENS: u64 = 32_000;
const OTHER_OUTPUT_TOKENS: u64 = 8192;
const SMALLEST_BUDGET: u64 = 1024;

pub(crate) struct Messages {
    options: Object,
}

impl Messages {
    pub fn new(profile: &Profile) -> Self {
        let max_tokens = profile.max_output_tokens.unwrap_or(match is_any(profile, &["claude-"]) {
            true => CLAUDE_OUTPUT_TOKENS,
            false => OTHER_OUTPUT_TOKENS,
        });
        let adaptive = is_adaptive_claude(profile);
        let effort = profile.reasoning_effort.as_deref().filter(|effort| *effort != "none");
        let thinking = effort.and_then(|effort| {
            if adaptive {
                return Some(json!({ "type": "adaptive", "display": "summarized" }));
            }
            let budget = thinking_budget(effort).min(max_tokens / 5 * 4);
            (budget >= SMALLEST_BUDGET)
                .then(|| json!({ "type": "enabled", "budget_tokens": budget }))
        });
        let sampling =
            |value: Option<f64>| json!(value.filter(|_| !adaptive && thinking.is_none()));
        let ours = [
            ("model", json!(profile.model)),
            ("stream", json!(true)),
            ("max_tokens", json!(max_tokens)),
            ("temperature", sampling(profile.temperature)),
            // The two together are refused.
            ("top_p", sampling(profile.top_p.filter(|_| profile.temperature.is_none()))),
            ("output_config", json!(effort.filter(|_| adaptive).map(|it| json!({ "effort": it })))),
            ("thinking", json!(thinking)),
        ];
        Self { options: options(profile, ours) }
    }
}

impl Wire for Messages {
    const HEADERS: &[(&str, &str)] = &[("anthropic-version", "2023-06-01")];

    type Reply = reply::Reply;

    /// Anthropic's own clients are given a base URL without the version.
    fn path(&self, base: &str) -> String {
        below(base.trim_end_matches("/messages"), "/v1") + "/messages"
    }

    fn key_header(key: &str) -> (&'static str, String) {
        ("x-api-key", key.to_owned())
    }

    fn body(&self, request: &Request<'_>, turns: &[Turn<'_>]) -> serde_json::Result<Vec<u8>> {
        serde_json::to_vec(&request::Body::new(&self.options, request, turns))
    }
}
