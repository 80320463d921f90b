//! What the relay asks of a platform. A bridge translates; it never retries or queues.

use std::convert::Infallible;
use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use smolpaws_protocol::Address;

/// One platform.
#[async_trait]
pub trait Bridge: Send + Sync + 'static {
    /// Its name in scope keys, folders and the configuration, such as `telegram`.
    fn platform(&self) -> &'static str;

    /// Our own stable id on the platform.
    fn account(&self) -> String;

    /// The id of our private chat with a person who has not written yet.
    fn private_chat(&self, user: &str) -> String;

    /// Connects, and hands over what arrives until the connection fails.
    /// The relay calls it again, with backoff.
    async fn listen(&self, inbox: &dyn Inbox) -> Result<Infallible, Disconnect>;

    /// Cuts a Markdown reply into payloads that each fit one message. They are stored and come
    /// back as [`Chunk::payload`], so their format is a storage format.
    fn render(&self, markdown: &str) -> Vec<String>;

    /// Tries once to send a chunk.
    async fn send(&self, chunk: &Chunk) -> SendOutcome;

    /// Finds out what became of a chunk whose send ended as [`SendOutcome::Unknown`].
    /// `RetryAfter` means that sending it again is safe. The default suits a platform that
    /// offers neither idempotent sends nor a read-back.
    async fn reconcile(&self, _chunk: &Chunk) -> SendOutcome {
        SendOutcome::Unknown("the platform cannot say whether it arrived".to_owned())
    }

    /// Shows that a reply is being written. Answers how soon to call again, or `None` for never.
    async fn show_typing(&self, _lane: &Address) -> Option<Duration> {
        None
    }
}

/// Where a bridge puts what arrives.
#[async_trait]
pub trait Inbox: Send + Sync {
    /// Stores a batch, in order. Repeats are ignored. Acknowledge only with the proof in hand.
    async fn accept(&self, batch: Vec<Received>) -> Result<Committed, Disconnect>;

    /// The platform has accepted our credentials, under this name.
    fn connected(&self, name: &str);
}

/// Proof that a batch is on disk.
#[must_use]
#[derive(Debug)]
pub struct Committed;

/// Why [`Bridge::listen`] returned. The text is for the owner and never holds a token.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Disconnect {
    /// It may work later.
    #[error("{reason}")]
    Down { reason: String, retry_after: Option<Duration> },
    /// It cannot work until the owner acts, as with a rejected token. The text says how.
    #[error("{0}")]
    Fatal(String),
}

/// One thing that a platform handed over.
#[derive(Clone, Debug, PartialEq)]
pub enum Received {
    Message(Box<Inbound>),
    /// Something that the bridge could not parse. It is kept under `id`, and the owner is told.
    Unreadable {
        id: String,
        raw: String,
        problem: String,
    },
}

/// A message from a person.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Inbound {
    pub address: Address,
    /// Unique within the chat, and the same when the platform hands the message over again.
    pub id: String,
    pub sender: Sender,
    pub chat: ChatKind,
    /// Whether it mentions us or replies to us. Private chats need neither.
    pub mentions_us: bool,
    pub sent_at: Timestamp,
    /// The person's words. In a command such as `/stop@our_bot` our own name is left out.
    pub text: String,
    pub quote: Option<Quote>,
    /// Facts beside the words, such as "forwarded from Ann" or "a photo is attached".
    pub notes: Vec<String>,
}

/// Who wrote a message.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sender {
    /// The platform's stable id, which is what `owner` and `allow` hold.
    pub id: String,
    /// What they call themselves. It authorises nothing.
    pub name: String,
}

/// Who can read a chat.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum ChatKind {
    Private,
    Group { title: String },
}

/// The message that another replies to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Quote {
    pub author: Option<String>,
    /// `None` if the platform did not say.
    pub text: Option<String>,
}

/// One platform message to send.
#[derive(Clone, Debug, PartialEq)]
pub struct Chunk {
    /// The same on every try, for platforms that take an id or a nonce.
    pub key: String,
    pub to: Address,
    /// One of the payloads from [`Bridge::render`].
    pub payload: String,
}

/// How a send ended. Reasons are for the owner and never hold a token.
#[derive(Clone, Debug, PartialEq)]
pub enum SendOutcome {
    /// It arrived, under this platform id.
    Delivered(String),
    /// It was certainly not sent. `wait` is the platform's own figure, if it gave one.
    RetryAfter { reason: String, wait: Option<Duration> },
    /// The platform will never take it.
    Refused(String),
    /// It may or may not have arrived.
    Unknown(String),
}

/// A person's id in the configuration, where it may be written as a string or a number.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(from = "Written")]
pub struct UserId(pub String);

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected an id such as \"1000\"")]
enum Written {
    Text(String),
    Number(i64),
}

impl From<Written> for UserId {
    fn from(written: Written) -> Self {
        Self(match written {
            Written::Text(text) => text.trim().to_owned(),
            Written::Number(number) => number.to_string(),
        })
    }
}
