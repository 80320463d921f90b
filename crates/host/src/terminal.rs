//! The terminal's lane. It has a relay like any chat, for one intake and one set of commands.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use smolpaws_client::Client;
use smolpaws_relay::{Address, ChatKind, Inbound, Outlet, Relay, Rules, Sender, UserId};
use uuid::Uuid;

use crate::{Error, Home};

pub const PLATFORM: &str = "terminal";
pub const SCOPE: &str = "terminal:main";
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

/// A terminal's request for what it has not shown yet.
#[derive(Clone, Debug, Default, Serialize, Deserialize, utoipa::ToSchema)]
pub struct MailRequest {
    /// The causes of what it has shown.
    pub read: Vec<String>,
    /// Only mail with a higher number.
    pub after: i64,
    /// How many seconds to wait for some, at most 600.
    pub wait: u16,
}

pub fn relay(home: &Home, host: Client) -> Result<Arc<Relay>, Error> {
    let rules = || Rules { owner: Some(UserId(OWNER.to_owned())), ..Rules::default() };
    Ok(Relay::open(&home.database("relay-terminal"), Outlet::Mailbox(PLATFORM), host, rules)?)
}

impl From<TerminalMessage> for Inbound {
    fn from(message: TerminalMessage) -> Self {
        Self {
            address: Address { account: String::new(), chat: OWNER.to_owned(), thread: None },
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
