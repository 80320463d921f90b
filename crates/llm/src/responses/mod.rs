//! OpenAI's Responses format. Nothing is stored there: reasoning travels with us, encrypted.

mod reply;
mod request;

use serde_json::json;
use smolpaws_protocol::Object;

use crate::capabilities::is_openai_reasoner;
use crate::history::Turn;
use crate::provider::OPENAI;
use crate::wire::{Wire, below, options};
use crate::{AuthType, Profile, Request};

pub(crate) struct Responses {
    options: Object,
    /// Whether the server takes a hint of which requests share a start.
    cache_key: bool,
    /// ChatGPT's endpoint takes few settings, no reasoning, and only brief instructions.
    subscription: bool,
}

impl Responses {
    pub fn new(profile: &Profile) -> Self {
        let subscription = profile.auth_type == AuthType::Subscription;
        let (reasoner, effort) = (is_openai_reasoner(profile), &profile.reasoning_effort);
        let sampling = |value: Option<f64>| json!(value.filter(|_| !reasoner));
        let encrypted = (reasoner || effort.is_some()).then_some(["reasoning.encrypted_content"]);
        let always =
            [("model", json!(profile.model)), ("stream", json!(true)), ("store", json!(false))];
        let settings = [
            ("temperature", sampling(profile.temperature)),
            ("top_p", sampling(profile.top_p)),
            ("max_output_tokens", json!(profile.max_output_tokens)),
            ("reasoning", json!(effort.as_ref().map(|effort| json!({ "effort": effort })))),
            ("include", json!(encrypted)),
        ];
        let ours = always.into_iter().chain(settings.into_iter().filter(|_| !subscription));
        let options = options(profile, ours);
        let cache_key = profile.provider_id == OPENAI && !options.contains_key("prompt_cache_key");
        Self { options, cache_key, subscription }
    }
}

impl Wire for Responses {
    type Reply = reply::Reply;

    fn path(&self, base: &str) -> String {
        below(base, "/responses")
    }

    fn body(&self, request: &Request<'_>, turns: &[Turn<'_>]) -> serde_json::Result<Vec<u8>> {
        serde_json::to_vec(&request::Body::new(self, request, turns))
    }
}
