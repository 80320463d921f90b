//! A ChatGPT subscription in place of a key.
//!
//! A refresh token works once, and reusing one ends the login. So there is one copy of it, and
//! whoever refreshes holds a lock, reads the file again and saves the new tokens before using them.

mod issuer;
mod model;

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{fs, io};

use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value, json};
use smolpaws_files::{self as files, Lock};
use tokio::task::{JoinError, spawn_blocking};

use crate::profile::setup;
use crate::{Env, Error};
pub use issuer::DeviceLogin;
use issuer::{Issuer, Tokens};

const ISSUER_URL: &str = "https://auth.openai.com";
const API_URL: &str = "https://chatgpt.com/backend-api/codex";
const REFRESH_AHEAD: Duration = Duration::from_secs(60);
const HOW_TO_LOG_IN: &str = "Run: smolpaws login chatgpt";

/// The ChatGPT login of a home, which several processes can share.
#[derive(Clone)]
pub struct ChatGpt {
    path: PathBuf,
    issuer: Issuer,
    api_url: String,
}

/// What may be shown of a login.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Account {
    /// Whose it is, where the token says so.
    pub email: Option<String>,
    /// When the present token ends, in milliseconds since 1970. It is renewed before then.
    pub expires_at: u64,
}

impl ChatGpt {
    /// The models that a subscription offers. The first is the one to start with.
    pub const MODELS: &[&str] = &[
        "gpt-6.1-sol",
        "gpt-6-astra",
        "gpt-6-sol",
        "gpt-6-luna",
        "gpt-5.6-sol",
        "gpt-5.6-terra",
        "gpt-5.6-luna",
        "gpt-5.5",
    ];

    /// Only the owner's environment can change where tokens go: no profile and no request can.
    pub(crate) fn new(home: &Path, env: &Env) -> Self {
        let url = |name, own: &str| env(name).unwrap_or_else(|| own.to_owned());
        Self {
            path: home.join("auth/openai_oauth.json"),
            issuer: Issuer(url("SMOLPAWS_CHATGPT_AUTH_URL", ISSUER_URL)),
            api_url: url("SMOLPAWS_CHATGPT_API_URL", API_URL),
        }
    }

    /// Asks for a code that the user enters in a browser.
    pub async fn start_login(&self) -> Result<DeviceLogin, Error> {
        self.issuer.start().await
    }

    /// Stores the login if the user has approved it. `None` means not yet.
    pub async fn poll_login(&self, login: &DeviceLogin) -> Result<Option<Account>, Error> {
        let Some(tokens) = self.issuer.poll(login).await? else { return Ok(None) };
        let _lock = self.lock().await?;
        self.save(&tokens)?;
        Ok(Some(tokens.account()))
    }

    /// Who is logged in. It renews the token if that is due.
    pub async fn account(&self) -> Result<Account, Error> {
        Ok(self.tokens(None).await?.account())
    }

    /// Forgets the login, and says whether there was one. A refresh under way cannot bring it back.
    pub async fn log_out(&self) -> Result<bool, Error> {
        let _lock = self.lock().await?;
        match fs::remove_file(&self.path) {
            Ok(()) => Ok(true),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
            Err(error) => Err(files::Error::at(&self.path)(error).into()),
        }
    }

    /// Tokens that are good for a while, and whose access token is not the `refused` one.
    async fn tokens(&self, refused: Option<SecretString>) -> Result<Tokens, Error> {
        let is_good = move |tokens: &Tokens| {
            tokens.expires_at > millis_in(REFRESH_AHEAD)
                && refused
                    .as_ref()
                    .is_none_or(|it| it.expose_secret() != tokens.access.expose_secret())
        };
        if let Some(tokens) = Some(self.read()?).filter(&is_good) {
            return Ok(tokens);
        }
        // In a task of its own: a call that is interrupted must not lose the new refresh token.
        let this = self.clone();
        let refresh = tokio::spawn(async move {
            let _lock = this.lock().await?;
            let mut tokens = this.read()?;
            if !is_good(&tokens) {
                tokens = this.issuer.refresh(&tokens.refresh).await?;
                this.save(&tokens)?;
            }
            Ok(tokens)
        });
        refresh.await.map_err(stopped)?
    }

    fn read(&self) -> Result<Tokens, Error> {
        let missing = || Error::Auth(format!("Nobody is logged in to ChatGPT. {HOW_TO_LOG_IN}"));
        let text = files::read_text(&self.path)?.ok_or_else(missing)?;
        // A parser's error might quote a token.
        let stored: Value = serde_json::from_str(&text).unwrap_or_default();
        Tokens::read(&stored, None, stored["expires_at"].as_u64().unwrap_or(0)).ok_or_else(|| {
            Error::Auth(format!("{} is damaged. {HOW_TO_LOG_IN}", self.path.display()))
        })
    }

    fn save(&self, tokens: &Tokens) -> Result<(), Error> {
        let stored = json!({
            "type": "oauth",
            "vendor": "openai",
            "access_token": tokens.access.expose_secret(),
            "refresh_token": tokens.refresh.expose_secret(),
            "expires_at": tokens.expires_at,
        });
        Ok(files::replace_json(&self.path, &stored)?)
    }

    async fn lock(&self) -> Result<Lock, Error> {
        let path = self.path.with_extension("lock");
        Ok(spawn_blocking(move || Lock::take(&path)).await.map_err(stopped)??)
    }
}

fn stopped(error: JoinError) -> Error {
    setup(format!("The ChatGPT login could not be read: {error}"))
}

/// The time after `wait`, in milliseconds since 1970.
fn millis_in(wait: Duration) -> u64 {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    now.saturating_add(wait).as_millis().try_into().unwrap_or(u64::MAX)
}
