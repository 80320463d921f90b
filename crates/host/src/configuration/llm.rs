//! A model profile as an OpenHands `LLM`, and back.
//!
//! Where upstream hands a client an encrypted key, we hand it a token that names the profile. It
//! stands for the key only at the profile's own address, so no request can send the key elsewhere.

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use smolpaws_llm::{AuthType, Error, ExposeSecret, Profile, Profiles, Provider, SecretString};
use smolpaws_protocol::LlmSpec;

const SUBSCRIPTION: &str = "subscription";
const TOKEN: &str = "smolpaws-profile:";
/// What clients show, and send back, in place of a secret.
pub const HIDDEN: &str = "**********";

/// `X-Expose-Secrets`: what a response shows in place of a key.
#[derive(Clone, Copy, PartialEq)]
pub enum Exposure {
    Nothing,
    Token,
    Plain,
}

impl<S: Sync> FromRequestParts<S> for Exposure {
    type Rejection = smolpaws_server::Error;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Self::Rejection> {
        let asked = parts.headers.get("x-expose-secrets").map(|it| it.as_bytes());
        match asked.unwrap_or_default().trim_ascii().to_ascii_lowercase().as_slice() {
            b"" => Ok(Self::Nothing),
            b"encrypted" | b"true" => Ok(Self::Token),
            b"plaintext" => Ok(Self::Plain),
            _ => Err(smolpaws_server::Error::BadRequest(
                "X-Expose-Secrets must be `encrypted` or `plaintext`.".to_owned(),
            )),
        }
    }
}

/// The profile `name`, as clients know models.
pub fn describe(profiles: &Profiles, name: &str, exposure: Exposure) -> Result<LlmSpec, Error> {
    let profile = profiles.get(name)?;
    let (model, base_url) = litellm_name(&profile);
    let api_key = match exposure {
        Exposure::Nothing => None,
        Exposure::Token => Some(token(name)),
        Exposure::Plain => profiles.key(name)?.map(|key| key.expose_secret().to_owned()),
    };
    Ok(LlmSpec {
        model,
        base_url,
        api_key,
        auth_type: (profile.auth_type == AuthType::Subscription).then(|| SUBSCRIPTION.to_owned()),
        num_retries: profile.retries,
        timeout: profile.timeout_seconds.map(|seconds| seconds.ceil() as u32),
        temperature: profile.temperature,
        top_p: profile.top_p,
        max_input_tokens: profile.max_input_tokens,
        max_output_tokens: profile.max_output_tokens,
        input_cost_per_token: profile.input_cost_per_token,
        output_cost_per_token: profile.output_cost_per_token,
        extra_headers: (exposure == Exposure::Plain).then_some(profile.headers),
        litellm_extra_body: profile.extra_body.into_iter().collect(),
        ..LlmSpec::default()
    })
}

/// The token for the key of the profile `name`.
pub fn token(name: &str) -> String {
    format!("{TOKEN}{name}")
}

/// The profile whose token `spec` has for a key.
pub fn lender(spec: &LlmSpec) -> Option<&str> {
    spec.api_key.as_deref()?.strip_prefix(TOKEN)
}

/// The profile and the key that `spec` means.
pub fn resolve(
    spec: &LlmSpec,
    profiles: &Profiles,
) -> Result<(Profile, Option<SecretString>), Error> {
    let named = match spec.auth_type.as_deref() {
        Some(SUBSCRIPTION) => {
            Profile::subscription(spec.model.rsplit('/').next().unwrap_or_default())
        }
        _ => Profile::from_litellm(&spec.model, spec.base_url.as_deref()),
    };
    let Some(name) = lender(spec) else {
        return Ok((tuned(named, spec), spec.api_key.clone().map(Into::into)));
    };
    let (stored, key) = (profiles.get(name)?, profiles.key(name)?);
    // A profile holds more than an `LLM` can say. That is kept while the model stays the same.
    let is_same = litellm_name(&stored) == (spec.model.clone(), spec.base_url.clone());
    if is_same && stored.auth_type == named.auth_type {
        return Ok((tuned(stored, spec), key));
    }
    if address(&named) == address(&stored) {
        return Ok((tuned(Profile { headers: stored.headers, ..named }, spec), key));
    }
    match key {
        None => Ok((tuned(named, spec), None)),
        Some(_) => Err(Error::Setup(format!(
            "The key of the profile `{name}` is sent only to that profile's address. \
             Give a key for the new address."
        ))),
    }
}

/// `profile` with the settings of `spec`.
fn tuned(profile: Profile, spec: &LlmSpec) -> Profile {
    Profile {
        temperature: spec.temperature,
        top_p: spec.top_p,
        max_input_tokens: spec.max_input_tokens,
        max_output_tokens: spec.max_output_tokens,
        timeout_seconds: spec.timeout.map(f64::from),
        retries: spec.num_retries,
        input_cost_per_token: spec.input_cost_per_token,
        output_cost_per_token: spec.output_cost_per_token,
        headers: spec.extra_headers.clone().unwrap_or(profile.headers),
        extra_body: spec.litellm_extra_body.clone().into_iter().collect(),
        ..profile
    }
}

/// Where calls go.
fn address(profile: &Profile) -> Option<&str> {
    let own = || Provider::find(&profile.provider_id).ok()?.base_url;
    Some(profile.base_url.as_deref().or_else(own)?.trim_end_matches('/'))
}

/// The model's name and base URL, in LiteLLM's way.
pub fn litellm_name(profile: &Profile) -> (String, Option<String>) {
    match Provider::find(&profile.provider_id).is_ok_and(|provider| provider.needs_key) {
        true => (format!("{}/{}", profile.provider_id, profile.model), profile.base_url.clone()),
        // That is how LiteLLM names any server of one's own.
        false => (format!("openai/{}", profile.model), address(profile).map(str::to_owned)),
    }
}
