//! Google's `generateContent` format. Caching needs no marks.

mod reply;
mod request;

use serde_json::{Value, json};
use smolpaws_protocol::Object;

use crate::capabilities::{is_any, thinking_budget};
use crate::history::Turn;
use crate::wire::{Wire, options};
use crate::{Profile, Request};

pub(crate) struct Gemini {
    model: String,
    options: Object,
    /// From Gemini 3 on, the first call of each step must carry a signature.
    demands_signatures: bool,
}

impl Gemini {
    pub fn new(profile: &Profile) -> Self {
        let early = is_any(profile, &["gemini-2", "gemma"]);
        let thinking = profile.reasoning_effort.as_deref().map(|effort| match (early, effort) {
            (true, "none") => json!({ "thinkingBudget": 0 }),
            (true, _) => {
                json!({ "includeThoughts": true, "thinkingBudget": thinking_budget(effort) })
            }
            (false, _) => {
                json!({ "includeThoughts": true, "thinkingLevel": effort.to_uppercase() })
            }
        });
        let mut config = Object::from_iter([
            ("temperature".into(), json!(profile.temperature)),
            ("topP".into(), json!(profile.top_p)),
            ("maxOutputTokens".into(), json!(profile.max_output_tokens)),
            ("thinkingConfig".into(), json!(thinking)),
        ]);
        config.retain(|_, value| !value.is_null());
        Self {
            model: profile.model.trim_start_matches("models/").to_owned(),
            options: options(profile, [("generationConfig", Value::Object(config))]),
            demands_signatures: !early,
        }
    }
}

impl Wire for Gemini {
    const QUERY: &[(&str, &str)] = &[("alt", "sse")];

    type Reply = reply::Reply;

    fn path(&self, base: &str) -> String {
        let base = base.split_once("/models/").map_or(base, |(base, _)| base);
        let base = if base.is_empty() { "/v1beta" } else { base };
        format!("{base}/models/{}:streamGenerateContent", self.model)
    }

    fn key_header(key: &str) -> (&'static str, String) {
        ("x-goog-api-key", key.to_owned())
    }

    fn body(&self, request: &Request<'_>, turns: &[Turn<'_>]) -> serde_json::Result<Vec<u8>> {
        serde_json::to_vec(&request::Body::new(self, request, turns))
    }
}
