//! Extensions: what relays and the host say to each other.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use uuid::Uuid;

/// A lane: one chat, or one thread of a chat.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Address {
    /// Our own stable id on the platform.
    pub account: String,
    pub chat: String,
    pub thread: Option<String>,
}

/// Gives a relay's lane a conversation in a scope.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct LaneRegistration {
    pub conversation_id: Uuid,
    /// The relay store that the conversation belongs to. Another store's is a 409.
    pub owner: Uuid,
    pub platform: String,
    pub address: Address,
    /// `main`, a registered chat's folder, or `chat:` and a chat's id.
    pub scope_id: String,
    /// The name to give the scope's workspace, if it has none yet and the name is free.
    pub folder: String,
    pub title: String,
    /// The model profile of a scheduled run's conversation.
    pub profile: Option<String>,
}

impl LaneRegistration {
    /// The tag that holds [`LaneRegistration::owner`].
    pub const OWNER_TAG: &str = "relayowner";
    /// The id of the control scope.
    pub const MAIN: &str = "main";
}

/// A relay's request for work.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ErrandPoll {
    pub platform: String,
    /// The errands that it has committed or declined since it last asked.
    pub settled: Vec<Settled>,
    /// The groups that it has seen, if the host may not know them yet.
    pub groups: Option<Vec<SeenGroup>>,
    /// How many seconds to wait for work, at most 600.
    pub wait: u32,
}

/// A group that a message has come from.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct SeenGroup {
    pub chat: String,
    pub title: String,
}

/// An errand that the host need not offer again.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Settled {
    pub key: String,
    pub declined: Option<Declined>,
}

/// Why a relay did not take an errand.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Declined {
    TooLate,
    /// The chat is no longer admitted, or is now in another scope.
    NoSuchChat,
    /// It took the prompt, and could not get it into a conversation. This comes in a later poll.
    SetAside,
}

/// Work that the host has for a relay.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Errand {
    /// The same however often it is offered.
    pub key: String,
    pub to: Destination,
    pub work: Work,
}

impl Errand {
    /// How the key of an errand starts that asks the owner for an approval.
    pub const ASKING: &str = "approval:";
}

/// A chat on the relay's platform. It must still be in the scope that is named.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Destination {
    /// The owner's private chat.
    Owner,
    /// A registered chat.
    Chat {
        id: String,
        scope_id: String,
    },
    Lane {
        address: Address,
        scope_id: String,
    },
}

/// What an errand asks for.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Work {
    /// Send this Markdown.
    Say(String),
    /// Send this Markdown, but add no notice if it may have got lost.
    Notice(String),
    /// Take this in as if it had been written in the chat.
    Prompt(Prompt),
    /// Whether a conversation's run waits for the owner, and so is not to look busy.
    Hold { conversation: Uuid, held: bool },
}

/// A scheduled prompt.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Prompt {
    pub text: String,
    /// Names a conversation apart from the chat's own, which prompts of one name share.
    pub apart: Option<String>,
    /// Whether that conversation speaks only through `send_message`.
    pub silent: bool,
    pub profile: Option<String>,
    #[schema(value_type = String, format = DateTime)]
    pub not_after: Timestamp,
}

/// A command that the host answers.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Command {
    Help,
    Status,
    Condense,
    Reload,
    Model,
    Usage,
    Tasks,
    Approve,
    Deny,
}

/// A command from a chat.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct CommandRequest {
    /// The same if the command is passed on again.
    pub key: String,
    pub conversation_id: Uuid,
    pub command: Command,
    pub argument: String,
    pub by_owner: bool,
}
