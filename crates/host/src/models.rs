//! Which model an agent's description means.

use std::sync::Arc;

use async_trait::async_trait;
use smolpaws_agent::CountedModel;
use smolpaws_llm::{Error, Model, Profile, Profiles, Request, Response};
use smolpaws_protocol::LlmSpec;

/// As a model's name, the home's default profile. `smolpaws/NAME` is the profile NAME.
pub const OURS: &str = "smolpaws";

/// The model that `spec` names. If it cannot be used, its first call says why: the conversation
/// can still take messages.
pub fn resolve(spec: &LlmSpec, profiles: &Profiles) -> CountedModel {
    let model = connect(spec, profiles).unwrap_or_else(|error| Arc::new(Unusable(error)));
    CountedModel { model, usage_id: spec.usage_id.clone().unwrap_or_else(|| "default".to_owned()) }
}

fn connect(spec: &LlmSpec, profiles: &Profiles) -> Result<Arc<dyn Model>, Error> {
    match spec.model.split_once('/') {
        None if spec.model == OURS => return profiles.model(None),
        Some((OURS, name)) => return profiles.model(Some(name)),
        _ => {}
    }
    let profile = Profile {
        temperature: spec.temperature,
        top_p: spec.top_p,
        max_input_tokens: spec.max_input_tokens,
        max_output_tokens: spec.max_output_tokens,
        timeout_seconds: spec.timeout.map(f64::from),
        retries: spec.num_retries,
        input_cost_per_token: spec.input_cost_per_token,
        output_cost_per_token: spec.output_cost_per_token,
        headers: spec.extra_headers.clone().unwrap_or_default(),
        extra_body: spec.litellm_extra_body.clone().into_iter().collect(),
        ..Profile::from_litellm(&spec.model, spec.base_url.as_deref())
    };
    let key =
        spec.api_key.clone().map(Into::into).or_else(|| profiles.env_key(profile.own_provider()?));
    smolpaws_llm::connect(&profile, key)
}

struct Unusable(Error);

#[async_trait]
impl Model for Unusable {
    async fn complete(&self, _: Request<'_>) -> Result<Response, Error> {
        Err(self.0.clone())
    }
}
