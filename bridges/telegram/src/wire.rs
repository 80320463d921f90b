//! The few Bot API types that we use, with only the fields that we use.

use std::ops::Range;

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

/// Ourselves, from `getMe`.
#[derive(Deserialize)]
pub(crate) struct Bot {
    pub id: i64,
    pub username: String,
}

#[derive(Deserialize)]
pub(crate) struct Update {
    pub update_id: i64,
    pub message: Option<Message>,
    pub edited_message: Option<Message>,
}

#[derive(Deserialize)]
pub(crate) struct Message {
    pub message_id: i64,
    pub date: i64,
    pub edit_date: Option<i64>,
    pub chat: Peer,
    pub from: Option<Peer>,
    /// The real sender when someone writes as a group or a channel; `from` is then a stand-in.
    pub sender_chat: Option<Peer>,
    /// Also set on plain reply chains, which are not lanes.
    pub message_thread_id: Option<i64>,
    #[serde(default)]
    pub is_topic_message: bool,
    pub forum_topic_created: Option<IgnoredAny>,
    #[serde(default, alias = "caption")]
    pub text: String,
    #[serde(default, alias = "caption_entities")]
    pub entities: Vec<Entity>,
    pub reply_to_message: Option<Box<Message>>,
    /// A reply to a message of another chat or topic.
    pub external_reply: Option<ExternalReply>,
    /// The part that the sender picked out of the message that they reply to.
    pub quote: Option<PartialQuote>,
    pub forward_origin: Option<Origin>,

    pub photo: Option<IgnoredAny>,
    pub video: Option<File>,
    pub animation: Option<File>,
    pub audio: Option<File>,
    pub document: Option<File>,
    pub voice: Option<IgnoredAny>,
    pub video_note: Option<IgnoredAny>,
    pub story: Option<IgnoredAny>,
    pub paid_media: Option<IgnoredAny>,
    pub checklist: Option<IgnoredAny>,
    pub sticker: Option<Sticker>,
    pub location: Option<Location>,
    pub venue: Option<Venue>,
    pub contact: Option<Contact>,
    pub poll: Option<Poll>,
    pub dice: Option<Dice>,
}

/// A user or a chat.
#[derive(Deserialize)]
pub(crate) struct Peer {
    pub id: i64,
    /// Only chats have one.
    #[serde(rename = "type")]
    pub kind: Option<String>,
    #[serde(default)]
    pub is_bot: bool,
    #[serde(flatten)]
    pub name: Name,
}

#[derive(Deserialize)]
pub(crate) struct Name {
    title: Option<String>,
    first_name: Option<String>,
    last_name: Option<String>,
}

impl std::fmt::Display for Name {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let parts = [&self.title, &self.first_name, &self.last_name];
        f.write_str(&parts.into_iter().filter_map(Option::as_deref).collect::<Vec<_>>().join(" "))
    }
}

/// A marked part of a text. Offsets count UTF-16 units.
#[derive(Serialize, Deserialize)]
pub(crate) struct Entity {
    #[serde(rename = "type")]
    pub kind: String,
    pub offset: usize,
    pub length: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub language: Option<String>,
    #[serde(skip_serializing)]
    pub user: Option<Peer>,
}

impl Entity {
    /// Its bytes in `text`, or `None` if it does not lie on whole characters of it.
    pub(crate) fn range(&self, text: &str) -> Option<Range<usize>> {
        let start = byte_offset(text, self.offset)?;
        Some(start..start + byte_offset(&text[start..], self.length)?)
    }
}

fn byte_offset(text: &str, mut units: usize) -> Option<usize> {
    let mut rest = text.chars();
    while units > 0 {
        units = units.checked_sub(rest.next()?.len_utf16())?;
    }
    Some(text.len() - rest.as_str().len())
}

#[derive(Deserialize)]
pub(crate) struct ExternalReply {
    pub origin: Origin,
}

#[derive(Deserialize)]
pub(crate) struct PartialQuote {
    pub text: String,
}

/// Who first wrote a message.
#[derive(Deserialize)]
pub(crate) struct Origin {
    #[serde(alias = "sender_user", alias = "sender_chat")]
    chat: Option<Peer>,
    sender_user_name: Option<String>,
}

impl Origin {
    pub(crate) fn name(&self) -> Option<String> {
        self.chat.as_ref().map(|peer| peer.name.to_string()).or(self.sender_user_name.clone())
    }
}

#[derive(Deserialize)]
pub(crate) struct File {
    pub file_name: Option<String>,
}

#[derive(Deserialize)]
pub(crate) struct Sticker {
    pub emoji: Option<String>,
}

#[derive(Deserialize)]
pub(crate) struct Location {
    pub latitude: f64,
    pub longitude: f64,
}

#[derive(Deserialize)]
pub(crate) struct Venue {
    pub title: String,
    pub address: String,
}

#[derive(Deserialize)]
pub(crate) struct Contact {
    pub phone_number: String,
    #[serde(flatten)]
    pub name: Name,
}

#[derive(Deserialize)]
pub(crate) struct Poll {
    pub question: String,
    pub options: Vec<PollOption>,
}

#[derive(Deserialize)]
pub(crate) struct PollOption {
    pub text: String,
}

#[derive(Deserialize)]
pub(crate) struct Dice {
    pub emoji: String,
    pub value: i64,
}
