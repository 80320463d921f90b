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
    pub name: Option<String>,
    folder: Folder,
    #[serde(default, rename = "triggerFree")]
    pub trigger_free: bool,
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

impl Group {
    /// The id of its scope, and the name of its workspace.
    pub fn folder(&self) -> &str {
        &self.folder.0
    }
}

/// Where a chat belongs.
#[derive(Clone, Debug, PartialEq)]
pub struct Place {
    pub scope_id: String,
    pub folder: String,
    pub title: String,
    /// The person, if it is a private chat.
    pub peer: Option<String>,
}

const MAIN: &str = LaneRegistration::MAIN;

impl Rules {
    /// A message's place, and whether it is addressed to us. `None` for a stranger's.
    pub(crate) fn admit(&self, platform: &str, message: &Inbound) -> Option<(Place, bool)> {
        let (chat, sender) = (&message.address.chat, &message.sender);
        let (peer, title) = match &message.chat {
            ChatKind::Private => (Some(sender.id.as_str()), &sender.name),
            ChatKind::Group { title } => (None, title),
        };
        let place = self.place(platform, chat, title, peer, self.standing(&sender.id))?;
        let hears_all = self.groups.get(chat).is_some_and(|group| group.trigger_free);
        let addressed =
            peer.is_some() || place.scope_id == MAIN || hears_all || message.mentions_us;
        Some((place, addressed))
    }

    /// The place of a chat that the host has work for, unless its person is no longer admitted.
    pub(crate) fn place_for_host(
        &self,
        platform: &str,
        chat: &str,
        peer: Option<&str>,
    ) -> Option<Place> {
        self.place(
            platform,
            chat,
            chat,
            peer,
            peer.map_or(Standing::Owner, |peer| self.standing(peer)),
        )
    }

    fn place(
        &self,
        platform: &str,
        chat: &str,
        title: &str,
        peer: Option<&str>,
        by: Standing,
    ) -> Option<Place> {
        let group = self.groups.get(chat);
        let (scope_id, folder) = match (group.map(Group::folder), by) {
            (_, Standing::Owner) if peer.is_some() => (MAIN.to_owned(), MAIN.to_owned()),
            (Some(MAIN), Standing::Allowed | Standing::Stranger) | (None, Standing::Stranger) => {
                return None;
            }
            (Some(folder), _) => (folder.to_owned(), folder.to_owned()),
            (None, _) => (format!("chat:{chat}"), format!("{platform}-{chat}")),
        };
        let title = group.and_then(|group| group.name.as_deref()).unwrap_or(title).to_owned();
        Some(Place { scope_id, folder, title, peer: peer.map(str::to_owned) })
    }

    /// Whether `person` is the owner or in `allow`.
    pub(crate) fn knows(&self, person: &str) -> bool {
        !matches!(self.standing(person), Standing::Stranger)
    }

    fn standing(&self, person: &str) -> Standing {
        let is_them = |id: &UserId| id.0 == person;
        if self.owner.iter().any(is_them) {
            Standing::Owner
        } else if self.allow.iter().any(is_them) {
            Standing::Allowed
        } else {
            Standing::Stranger
        }
    }
}

#[derive(Clone, Copy)]
enum Standing {
    Owner,
    Allowed,
    Stranger,
}
