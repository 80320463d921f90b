//! One call to the Bot API, and the ways in which it fails. Only this module sees the token.

use std::time::Duration;

use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::Url;

use crate::{SetupError, TOKEN_VARIABLE};

#[derive(Debug)]
pub(crate) struct Api {
    base: Url,
    token: SecretString,
}

/// Why a call gave no result. No text here holds the token.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    /// No byte of the request left.
    #[error("cannot reach Telegram: {0}")]
    Unreachable(String),
    #[error(
        "Telegram rejected the bot token: get the current one from @BotFather, put it in \
         {TOKEN_VARIABLE} and restart (if you set `api_url`, check that too)"
    )]
    BadToken,
    #[error("Telegram asks us to slow down")]
    TooFast { wait: Option<Duration> },
    /// Any other 4xx: the request had no effect.
    #[error("Telegram answered {status}: {description}")]
    Refused { status: u16, description: String, moved_to: Option<i64> },
    /// The request may have had its effect.
    #[error("no clear answer from Telegram: {0}")]
    Unclear(String),
}

#[derive(Deserialize)]
struct Success<T> {
    result: T,
}

#[derive(Default, Deserialize)]
struct Problem {
    description: Option<String>,
    #[serde(default)]
    parameters: Parameters,
}

#[derive(Default, Deserialize)]
struct Parameters {
    retry_after: Option<u32>,
    migrate_to_chat_id: Option<i64>,
}

impl Api {
    pub(crate) fn new(base: &Url, token: &SecretString) -> Result<Self, SetupError> {
        if !matches!(base.scheme(), "http" | "https") {
            return Err(SetupError::ApiUrl);
        }
        let token = token.expose_secret().trim();
        let (bot, key) = token.split_once(':').ok_or(SetupError::Token)?;
        let in_key = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '-');
        if bot.parse::<u64>().is_err() || key.is_empty() || !key.chars().all(in_key) {
            return Err(SetupError::Token);
        }
        Ok(Self { base: base.clone(), token: token.into() })
    }

    /// The public part of the token.
    pub(crate) fn bot_id(&self) -> &str {
        self.token.expose_secret().split(':').next().unwrap_or_default()
    }

    /// Makes one request, which may take `patience` in all.
    pub(crate) async fn call<T: DeserializeOwned>(
        &self,
        method: &str,
        arguments: &Value,
        patience: Duration,
    ) -> Result<T, Failure> {
        let mut url = self.base.clone();
        let (prefix, token) = (self.base.path().trim_end_matches('/'), self.token.expose_secret());
        url.set_path(&format!("{prefix}/bot{token}/{method}"));
        let client = smolpaws_http::client_for(&url).map_err(transport_failure)?;
        let request = client.post(url).json(arguments).timeout(patience);
        let response = request.send().await.map_err(transport_failure)?;
        let status = response.status();
        let body = response.bytes().await;
        if !status.is_success() {
            // The status alone settles it, even if the body is cut off or is a proxy's page.
            let problem = body.ok().and_then(|body| serde_json::from_slice(&body).ok());
            return Err(self.failure(status, problem.unwrap_or_default()));
        }
        let body = body.map_err(transport_failure)?;
        match serde_json::from_str(&String::from_utf8_lossy(&body)) {
            Ok(Success { result }) => Ok(result),
            Err(error) => Err(Failure::Unclear(self.without_token(&error.to_string()))),
        }
    }

    fn failure(&self, status: reqwest::StatusCode, problem: Problem) -> Failure {
        let Parameters { retry_after, migrate_to_chat_id: moved_to } = problem.parameters;
        let description = problem.description.as_deref().or(status.canonical_reason());
        let description = self.without_token(description.unwrap_or("no reason given"));
        match status.as_u16() {
            401 | 404 => Failure::BadToken,
            429 => {
                Failure::TooFast { wait: retry_after.map(|wait| Duration::from_secs(wait.into())) }
            }
            status @ 400..500 => Failure::Refused { status, description, moved_to },
            status => Failure::Unclear(format!("{status} {description}")),
        }
    }

    /// A proxy may quote the address that it was asked for, with the colon escaped or not.
    fn without_token(&self, text: &str) -> String {
        let token = self.token.expose_secret();
        text.replace(token.split_once(':').map_or(token, |(_, key)| key), "<token>")
    }
}

fn transport_failure(error: reqwest::Error) -> Failure {
    let nothing_left = error.is_connect() || error.is_builder();
    let cause = smolpaws_http::describe(error);
    if nothing_left { Failure::Unreachable(cause) } else { Failure::Unclear(cause) }
}
