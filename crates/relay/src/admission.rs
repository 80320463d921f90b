//! Who is heard, in which scope, and whether they are talking to us.

use std::collections::HashMap;
use std::sync::Arc;

use serde::Deserialize;
use serde::de::IgnoredAny;
use smolpaws_protocol::LaneRegistration;

use crate::{ChatKind, Inbound, UserId};

/// Who may talk to the agent on one platform. The default admits nobody.
#[derive(Clone, Debug, Default)]
pub struct Rules {
    pub owner: Option<UserId>,
    pub allow: Vec<UserId>,
    pub groups: Arc<Groups>,
}

/// `registered_groups.json`: chats whose members are all admitted, by chat id.
pub type Groups = HashMap<String, Group>;

/// A registered chat.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Group {
    name: Option<String>,
    folder: Folder,
    #[serde(default, rename = "triggerFree")]
    trigger_free: bool,
    #[serde(default, rename = "trigger")]
    _trigger: IgnoredAny,
    #[serde(default, rename = "added_at")]
    _added_at: IgnoredAny,
}

/// A name that is safe as one part of a path, and cannot be mistaken for a chat's own scope.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
struct Folder(String);

impl TryFrom<String> for Folder {
    type Error = &'static str;

    fn try_from(name: String) -> Result<Self, Self::Error> {
        let valid = name.starts_with(|c: char| c.is_ascii_alphanumeric())
            && name.len() <= 64
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
        valid
            .then_some(Self(name))
            .ok_or("use up to 64 letters, digits, `_` and `-`, starting with a letter or digit")
    }
}

/// Where an admitted message belongs.
#[derive(Clone, Debug, PartialEq)]
pub struct Admitted {
    pub scope_id: String,
    pub folder: String,
    pub title: String,
    /// The owner's id, if this is their private chat.
    pub owner: Option<String>,
    /// If not, it only goes along with the next message that is.
    pub addressed: bool,
}

impl Rules {
    /// `None` for a stranger.
    pub(crate) fn admit(&self, platform: &str, message: &Inbound) -> Option<Admitted> {
        const MAIN: &str = LaneRegistration::MAIN;
        let is_sender = |id: &UserId| id.0 == message.sender.id;
        let (by_owner, private) =
            (self.owner.iter().any(is_sender), message.chat == ChatKind::Private);
        let (chat, group) = (&message.address.chat, self.groups.get(&message.address.chat));
        let (scope_id, folder) = match group.map(|group| group.folder.0.as_str()) {
            _ if by_owner && private => (MAIN.to_owned(), MAIN.to_owned()),
            Some(MAIN) if !by_owner => return None,
            Some(folder) => (folder.to_owned(), folder.to_owned()),
            None if by_owner || self.allow.iter().any(is_sender) => {
                (format!("chat:{chat}"), format!("{platform}-{chat}"))
            }
            None => return None,
        };
        let title = match &message.chat {
            ChatKind::Private => &message.sender.name,
            ChatKind::Group { title } => title,
        };
        let always = private || scope_id == MAIN || group.is_some_and(|group| group.trigger_free);
        Some(Admitted {
            title: group.and_then(|group| group.name.as_ref()).unwrap_or(title).clone(),
            addressed: always || message.mentions_us,
            owner: (by_owner && private).then(|| message.sender.id.clone()),
            scope_id,
            folder,
        })
    }
}
