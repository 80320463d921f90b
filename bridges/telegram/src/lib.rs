//! The Telegram bridge: long polling in, `sendMessage` out.

mod api;
mod config;
mod inbound;
mod listen;
mod notes;
mod render;
mod send;
mod wire;

use std::convert::Infallible;
use std::time::Duration;

use async_trait::async_trait;
use secrecy::SecretString;
use smolpaws_relay::{Address, Bridge, Chunk, Disconnect, Inbox, SendOutcome};

use api::Api;
pub use config::{Config, SetupError, TOKEN_VARIABLE};

/// One bot.
#[derive(Debug)]
pub struct Telegram {
    api: Api,
}

impl Telegram {
    /// Checks the form of the token and the address. It does not connect yet.
    pub fn new(config: &Config, token: SecretString) -> Result<Self, SetupError> {
        Ok(Self { api: Api::new(&config.api_url, &token)? })
    }
}

#[async_trait]
impl Bridge for Telegram {
    fn platform(&self) -> &'static str {
        "telegram"
    }

    fn account(&self) -> String {
        self.api.bot_id().to_owned()
    }

    fn private_chat(&self, user: &str) -> String {
        user.to_owned()
    }

    async fn listen(&self, inbox: &dyn Inbox) -> Result<Infallible, Disconnect> {
        listen::listen(&self.api, inbox).await
    }

    fn render(&self, markdown: &str) -> Vec<String> {
        render::render(markdown)
    }

    async fn send(&self, chunk: &Chunk) -> SendOutcome {
        send::send(&self.api, chunk).await
    }

    async fn show_typing(&self, lane: &Address) -> Option<Duration> {
        send::show_typing(&self.api, lane).await
    }
}
