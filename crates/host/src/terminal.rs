//! The terminal's lane. It has a relay like any chat, for one intake and one set of commands.

use std::convert::Infallible;
use std::sync::Arc;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use smolpaws_client::Client;
use smolpaws_relay::{
    Address, Bridge, ChatKind, Chunk, Disconnect, Inbound, Inbox, Relay, Rules, SendOutcome,
    Sender, UserId,
};
use uuid::Uuid;

use crate::{Error, Home};

/// Whoever holds the API key.
const OWNER: &str = "owner";

/// What the owner typed.
#[derive(Clone, Debug, Default, Serialize, Deserialize, utoipa::ToSchema)]
pub struct TerminalMessage {
    /// A repeat under the same id does nothing.
    pub id: Uuid,
    pub text: String,
    /// The folder that they are in, if the agent may use it.
    pub folder: Option<String>,
}

pub fn relay(home: &Home, host: Client) -> Result<Arc<Relay>, Error> {
    let rules = || Rules { owner: Some(UserId(OWNER.to_owned())), ..Rules::default() };
    Ok(Relay::open(&home.database("relay-terminal"), Arc::new(Terminal), host, rules)?)
}

impl From<TerminalMessage> for Inbound {
    fn from(message: TerminalMessage) -> Self {
        Self {
            address: Address { account: "local".to_owned(), chat: OWNER.to_owned(), thread: None },
            id: message.id.to_string(),
            sender: Sender { id: OWNER.to_owned(), name: OWNER.to_owned() },
            chat: ChatKind::Private,
            mentions_us: true,
            sent_at: jiff::Timestamp::now(),
            text: message.text,
            quote: None,
            notes: message
                .folder
                .iter()
                .map(|folder| format!("typed in the folder {folder}"))
                .collect(),
        }
    }
}

/// Terminals post their messages and read replies from the log, so nothing is heard or sent here.
struct Terminal;

#[async_trait]
impl Bridge for Terminal {
    fn platform(&self) -> &'static str {
        "terminal"
    }

    async fn listen(&self, _: &dyn Inbox) -> Result<Infallible, Disconnect> {
        std::future::pending().await
    }

    fn render(&self, _: &str) -> Vec<String> {
        Vec::new()
    }

    async fn send(&self, _: &Chunk) -> SendOutcome {
        SendOutcome::Refused("terminals read the log".to_owned())
    }
}
