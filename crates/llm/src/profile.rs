//! Which model to call, and how.

use std::collections::BTreeMap;
use std::time::Duration;

use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use serde::{Deserialize, Serialize};
use smolpaws_protocol::Object;
use url::Url;

use crate::provider::{ANTHROPIC, COMPATIBLE, GEMINI, LM_STUDIO, OLLAMA, OPENAI};
use crate::{Error, Format, Provider};

const DEFAULT_TIMEOUT_SECONDS: f64 = 300.0;
const MAX_TIMEOUT_SECONDS: f64 = 86_400.0;

/// A model and its settings. It never holds a key.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Profile {
    /// The id of one of the [`PROVIDERS`](crate::PROVIDERS).
    pub provider_id: String,
    /// The provider's name for the model.
    pub model: String,
    /// An address to use instead of the provider's own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub base_url: Option<String>,
    /// A wire format to use instead of the provider's own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub format: Option<Format>,
    /// What pays for the calls.
    #[serde(default, skip_serializing_if = "AuthType::is_key")]
    pub auth_type: AuthType,
    /// The sampling temperature.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub temperature: Option<f64>,
    /// The share of probability to sample from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub top_p: Option<f64>,
    /// How many tokens a request may hold.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_input_tokens: Option<u64>,
    /// How many tokens a reply may hold.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_output_tokens: Option<u64>,
    /// How long the provider may stay silent, before its answer or within it. 300 if unset.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout_seconds: Option<f64>,
    /// How often to repeat a call that failed for a passing reason. 5 if unset.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retries: Option<u32>,
    /// The profiles to try, in order, when this one's provider is down or limits its rate.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub fallbacks: Vec<String>,
    /// How hard a reasoning model thinks, in the provider's words, such as `low` or `high`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reasoning_effort: Option<String>,
    /// US dollars for a token of input.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input_cost_per_token: Option<f64>,
    /// US dollars for a token of input read from the cache. As other input if unset.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cache_read_cost_per_token: Option<f64>,
    /// US dollars for a token of output.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output_cost_per_token: Option<f64>,
    /// More HTTP headers for each request.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub headers: BTreeMap<String, String>,
    /// More fields for each request. They replace ours, and `null` removes one.
    #[serde(default, skip_serializing_if = "Object::is_empty")]
    pub extra_body: Object,
}

/// What a profile shows its provider.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AuthType {
    /// A key, where one is needed.
    #[default]
    ApiKey,
    /// The home's ChatGPT login. Calls go to ChatGPT, whatever address and format the profile gives.
    Subscription,
}

impl AuthType {
    fn is_key(&self) -> bool {
        *self == Self::ApiKey
    }
}

impl Profile {
    /// A profile with every setting at its default.
    pub fn new(provider: impl Into<String>, model: impl Into<String>) -> Self {
        Self { provider_id: provider.into(), model: model.into(), ..Self::default() }
    }

    /// A profile that calls one of [`ChatGpt::MODELS`](crate::ChatGpt::MODELS) on a subscription.
    pub fn subscription(model: impl Into<String>) -> Self {
        Self { auth_type: AuthType::Subscription, ..Self::new(OPENAI, model) }
    }

    /// The profile for one of OpenHands' `provider/model` names. `openai/x` goes out as `x`.
    ///
    /// An unknown provider needs a `base_url`, which is then asked for the whole name. Without
    /// one, [`connect`](crate::connect) refuses the profile.
    pub fn from_litellm(model: &str, base_url: Option<&str>) -> Self {
        let base_url = base_url.map(|url| url.trim_end_matches('/')).filter(|url| !url.is_empty());
        let (prefix, name) = model.split_once('/').unwrap_or(match model {
            _ if model.starts_with("claude-") => (ANTHROPIC, model),
            _ if model.starts_with("gemini-") && base_url.is_none() => (GEMINI, model),
            _ => (OPENAI, model),
        });
        let mut profile = match prefix {
            "chatgpt" => return Self::subscription(name),
            "ollama_chat" => Self::new(OLLAMA, name),
            "lm_studio" => Self::new(LM_STUDIO, name),
            "litellm_proxy" | "hosted_vllm" => Self::new(COMPATIBLE, name),
            _ if Provider::find(prefix).is_ok() => Self::new(prefix, name),
            _ if base_url.is_some() => Self::new(COMPATIBLE, model),
            _ => Self::new(prefix, name),
        };
        profile.base_url = base_url.map(|url| match profile.provider_id.as_str() {
            // LiteLLM is given the root of an Ollama server.
            OLLAMA if !url.ends_with("/v1") => format!("{url}/v1"),
            _ => url.to_owned(),
        });
        // `openai/` with an address is how LiteLLM names any compatible server.
        if profile.provider_id == OPENAI && profile.own_provider().is_none() {
            profile.provider_id = COMPATIBLE.to_owned();
        }
        profile
    }

    /// Checks everything that can be checked without a call.
    pub fn validate(&self) -> Result<(), Error> {
        self.url()?;
        self.timeout()?;
        self.header_map()?;
        if self.model.trim().is_empty() {
            return Err(setup("The profile names no model. Give one with --model."));
        }
        let prices =
            [self.input_cost_per_token, self.cache_read_cost_per_token, self.output_cost_per_token];
        if prices.into_iter().flatten().any(|price| !price.is_finite() || price < 0.0) {
            return Err(setup("A cost per token must be zero or more."));
        }
        let ours = [
            "messages",
            "input",
            "contents",
            "system",
            "systemInstruction",
            "instructions",
            "tools",
        ];
        if let Some(field) = ours.iter().find(|field| self.extra_body.contains_key(**field)) {
            return Err(setup(format!("`extraBody` cannot set `{field}`. Remove it.")));
        }
        if self.auth_type == AuthType::Subscription && self.provider_id != OPENAI {
            return Err(setup("Only the provider `openai` takes a subscription."));
        }
        Ok(())
    }

    /// The provider, if calls go to its own address. Only then may its key go along.
    pub fn own_provider(&self) -> Option<&'static Provider> {
        let provider =
            Provider::find(&self.provider_id).ok().filter(|_| self.auth_type.is_key())?;
        let own = Url::parse(provider.base_url?).ok()?;
        (self.url().ok()?.origin() == own.origin()).then_some(provider)
    }

    /// The base URL that calls go to. Errors never quote it, since it might hold a key.
    pub(crate) fn url(&self) -> Result<Url, Error> {
        let provider = Provider::find(&self.provider_id)?;
        let fix = "such as --base-url http://127.0.0.1:8080/v1";
        let text = self.base_url.as_deref().or(provider.base_url).ok_or_else(|| {
            setup(format!("The provider `{}` needs a base URL, {fix}", provider.id))
        })?;
        let url = Url::parse(text)
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"))
            .ok_or_else(|| setup(format!("The base URL must be an http or https URL, {fix}")))?;
        if !url.username().is_empty() || url.password().is_some() {
            return Err(setup("The base URL holds a login. Remove it, and give a key instead."));
        }
        Ok(url)
    }

    pub(crate) fn timeout(&self) -> Result<Duration, Error> {
        Some(self.timeout_seconds.unwrap_or(DEFAULT_TIMEOUT_SECONDS))
            .filter(|seconds| *seconds > 0.0 && *seconds <= MAX_TIMEOUT_SECONDS)
            .map(Duration::from_secs_f64)
            .ok_or_else(|| {
                setup(format!("`timeoutSeconds` must be above 0, {MAX_TIMEOUT_SECONDS} at most."))
            })
    }

    pub(crate) fn header_map(&self) -> Result<HeaderMap, Error> {
        let parse = |(name, value): (&String, &String)| {
            HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value).ok()).ok_or_else(
                || setup("`headers` takes names without spaces or colons, and values of one line."),
            )
        };
        self.headers.iter().map(parse).collect()
    }
}

pub(crate) fn setup(message: impl Into<String>) -> Error {
    Error::Setup(message.into())
}
