//! OpenAI's login service: the device flow, and the exchange of codes and refresh tokens.

use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use reqwest::header::CONTENT_TYPE;
use reqwest::{RequestBuilder, StatusCode};
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value, json};
use smolpaws_http::{client_for, describe};
use url::{Url, form_urlencoded};

use super::{Account, HOW_TO_LOG_IN, millis_in};
use crate::Error;
use crate::profile::setup;
use crate::wire::{filled, string};

/// The public id of OpenAI's own command-line client, for which the device flow is open.
const CLIENT_ID: &str = "app_EMoamEEZ73f0CkXaXp7hrann";
const LOGIN_LIFETIME: Duration = Duration::from_secs(900);
/// Other processes may be waiting for the lock meanwhile.
const TIMEOUT: Duration = Duration::from_secs(30);

/// The service, as its address.
#[derive(Clone)]
pub(super) struct Issuer(pub String);

/// A login that waits for the user.
#[derive(Clone)]
pub struct DeviceLogin {
    /// The page to open.
    pub verification_uri: String,
    /// The code to enter there.
    pub user_code: String,
    /// How long to wait between polls.
    pub interval: Duration,
    /// When the code ends, in milliseconds since 1970.
    pub expires_at: u64,
    id: String,
}

impl DeviceLogin {
    /// Whether it is too late to enter the code.
    pub fn has_expired(&self) -> bool {
        self.expires_at <= millis_in(Duration::ZERO)
    }
}

impl Issuer {
    pub async fn start(&self) -> Result<DeviceLogin, Error> {
        let post = self.post("/api/accounts/deviceauth/usercode")?;
        let (status, answer) = send(post.json(&json!({ "client_id": CLIENT_ID }))).await?;
        let code = filled(string(&answer["user_code"])).or(filled(string(&answer["usercode"])));
        let (Some(user_code), Some(id)) = (code, filled(string(&answer["device_auth_id"]))) else {
            return Err(failed(status, "Allow device code login in ChatGPT's security settings."));
        };
        Ok(DeviceLogin {
            verification_uri: self.address("/codex/device"),
            user_code,
            interval: Duration::from_secs(number(&answer["interval"]).unwrap_or(5).clamp(1, 60)),
            expires_at: millis_in(LOGIN_LIFETIME),
            id,
        })
    }

    pub async fn poll(&self, login: &DeviceLogin) -> Result<Option<Tokens>, Error> {
        let asked = json!({ "device_auth_id": login.id, "user_code": login.user_code });
        let (status, answer) =
            send(self.post("/api/accounts/deviceauth/token")?.json(&asked)).await?;
        if matches!(status, StatusCode::FORBIDDEN | StatusCode::NOT_FOUND) {
            return Ok(None);
        }
        let code = answer["authorization_code"].as_str();
        let grant = [
            ("grant_type", "authorization_code"),
            ("code", code.ok_or_else(|| failed(status, HOW_TO_LOG_IN))?),
            ("code_verifier", &string(&answer["code_verifier"])),
            ("redirect_uri", &self.address("/deviceauth/callback")),
        ];
        self.exchange(&grant, None).await.map(Some)
    }

    pub async fn refresh(&self, token: &SecretString) -> Result<Tokens, Error> {
        let grant = [("grant_type", "refresh_token"), ("refresh_token", token.expose_secret())];
        self.exchange(&grant, Some(token)).await
    }

    async fn exchange(
        &self,
        grant: &[(&str, &str)],
        old_refresh: Option<&SecretString>,
    ) -> Result<Tokens, Error> {
        let form = form_urlencoded::Serializer::new(String::new())
            .extend_pairs(grant)
            .append_pair("client_id", CLIENT_ID)
            .finish();
        let post =
            self.post("/oauth/token")?.header(CONTENT_TYPE, "application/x-www-form-urlencoded");
        let (status, answer) = send(post.body(form)).await?;
        let lifetime = Duration::from_secs(number(&answer["expires_in"]).unwrap_or(3600));
        Tokens::read(&answer, old_refresh, millis_in(lifetime))
            .ok_or_else(|| failed(status, HOW_TO_LOG_IN))
    }

    fn address(&self, path: &str) -> String {
        format!("{}{path}", self.0.trim_end_matches('/'))
    }

    fn post(&self, path: &str) -> Result<RequestBuilder, Error> {
        let url = Url::parse(&self.address(path))
            .map_err(|_| setup("SMOLPAWS_CHATGPT_AUTH_URL must be an http or https URL."))?;
        Ok(client_for(&url).map_err(unreached)?.post(url).timeout(TIMEOUT))
    }
}

/// The status, and the JSON of a success. What a failure says is dropped: it might quote a token.
async fn send(request: RequestBuilder) -> Result<(StatusCode, Value), Error> {
    let answer = request.send().await.map_err(unreached)?;
    match answer.status() {
        status if status.is_success() => Ok((status, answer.json().await.map_err(unreached)?)),
        status => Ok((status, Value::Null)),
    }
}

fn unreached(error: reqwest::Error) -> Error {
    Error::Unavailable(format!("ChatGPT's login service gave no answer: {}.", describe(error)))
}

fn failed(status: StatusCode, fix: &str) -> Error {
    let told = format!("ChatGPT's login service answered {}.", status.as_u16());
    match status.as_u16() {
        408 | 429 | 500.. => Error::Unavailable(told + " Try again later."),
        _ => Error::Auth(format!("{told} {fix}")),
    }
}

fn number(value: &Value) -> Option<u64> {
    value.as_u64().or_else(|| value.as_str()?.trim().parse().ok())
}

pub(super) struct Tokens {
    pub access: SecretString,
    pub refresh: SecretString,
    /// In milliseconds since 1970.
    pub expires_at: u64,
}

impl Tokens {
    pub fn read(json: &Value, old_refresh: Option<&SecretString>, expires_at: u64) -> Option<Self> {
        let secret = |name: &str| filled(string(&json[name])).map(SecretString::from);
        let refresh = secret("refresh_token").or_else(|| old_refresh.cloned())?;
        Some(Self { access: secret("access_token")?, refresh, expires_at })
    }

    pub fn account(&self) -> Account {
        let email = self.claim("https://api.openai.com/profile", "email");
        Account { email, expires_at: self.expires_at }
    }

    pub fn account_id(&self) -> Option<String> {
        self.claim("https://api.openai.com/auth", "chatgpt_account_id")
    }

    /// The token's signature is not checked: it came from its issuer, and grants nothing here.
    fn claim(&self, group: &str, name: &str) -> Option<String> {
        let payload = self.access.expose_secret().split('.').nth(1)?.trim_end_matches('=');
        let payload = BASE64_URL_SAFE_NO_PAD.decode(payload).ok()?;
        filled(string(&serde_json::from_slice::<Value>(&payload).ok()?[group][name]))
    }
}
