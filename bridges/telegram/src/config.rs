//! The `[telegram]` table.

use serde::de::Error;
use serde::{Deserialize, Deserializer};
use smolpaws_relay::UserId;
use url::Url;

/// The environment variable that holds the bot's token.
pub const TOKEN_VARIABLE: &str = "TELEGRAM_BOT_TOKEN";

/// The `[telegram]` table of `config.toml`.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// Where the Bot API is.
    pub api_url: Url,
    /// Whose private chat is the control scope.
    #[serde(deserialize_with = "owner")]
    pub owner: Option<UserId>,
    /// Who else is admitted.
    #[serde(deserialize_with = "allow")]
    pub allow: Vec<UserId>,
}

impl Default for Config {
    fn default() -> Self {
        let api_url = Url::parse("https://api.telegram.org").expect("a valid address");
        Self { api_url, owner: None, allow: Vec::new() }
    }
}

/// Why a bridge cannot be made.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum SetupError {
    #[error(
        "{TOKEN_VARIABLE} is not a bot token: copy all of it from @BotFather (digits, a colon, then letters and digits)"
    )]
    Token,
    #[error("`api_url` in [telegram] must start with https:// or http://")]
    ApiUrl,
}

fn owner<'de, D: Deserializer<'de>>(from: D) -> Result<Option<UserId>, D::Error> {
    Option::deserialize(from)?.map(numeric).transpose()
}

fn allow<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<UserId>, D::Error> {
    Vec::deserialize(from)?.into_iter().map(numeric).collect()
}

/// A username can pass to someone else, so it authorises nothing.
fn numeric<E: Error>(UserId(id): UserId) -> Result<UserId, E> {
    match id.parse::<i64>() {
        Ok(number) => Ok(UserId(number.to_string())),
        Err(_) => Err(E::custom(format!(
            "{id:?} is not a Telegram id: use the numeric id, not a username. \
             The log of `smolpaws up` shows the id of anyone who writes to the bot"
        ))),
    }
}
