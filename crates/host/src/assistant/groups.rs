//! What only `main` can do: write to other chats, and decide which are registered.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use smolpaws_agent::{Call, DynTool, Effect, Observation, Tool};
use smolpaws_files::{self as files, Lock};
use smolpaws_protocol::{Destination, LaneRegistration, Object, SEND_MESSAGE, Work};
use smolpaws_relay::{Group, Groups};
use smolpaws_tools::{SendMessage, SendMessageAction};

use super::{Assistant, Caller, Chat, Said, errands, observe, quoted, words};

pub fn tools(caller: &Caller) -> [Arc<dyn DynTool>; 4] {
    let assistant = || caller.assistant.clone();
    [
        Arc::new(SendAnywhere(assistant())),
        Arc::new(ListGroups(assistant())),
        Arc::new(RegisterGroup(assistant())),
        Arc::new(UnregisterGroup(assistant())),
    ]
}

/// A chat in a platform's `registered_groups.json`.
pub struct Registered {
    pub platform: String,
    pub id: String,
    pub group: Group,
}

impl Registered {
    pub fn scope(&self) -> String {
        format!("{}:{}", self.platform, self.group.folder())
    }

    pub(super) fn chat(&self) -> Chat {
        let to =
            Destination::Chat { id: self.id.clone(), scope_id: self.group.folder().to_owned() };
        Chat { platform: self.platform.clone(), to }
    }

    fn name(&self) -> String {
        format!("{}:{}", self.platform, self.id)
    }
}

impl Assistant {
    fn registered(&self) -> Result<Vec<Registered>, String> {
        let mut all = Vec::new();
        for platform in (self.settings)().platforms {
            let groups: Groups = files::read_json(&self.home.registered_groups(&platform))
                .map_err(words)?
                .unwrap_or_default();
            all.extend(groups.into_iter().map(|(id, group)| Registered {
                platform: platform.clone(),
                id,
                group,
            }));
        }
        all.sort_by_key(Registered::name);
        Ok(all)
    }

    /// The registered chat that `asked` names, as `platform:id`, by its id or by its folder.
    pub(super) fn find_registered(&self, asked: &str) -> Result<Registered, String> {
        let is_it =
            |it: &Registered| [&it.name(), &it.scope(), &it.id, it.group.folder()].contains(&asked);
        let mut matches = self.registered()?.into_iter().filter(is_it);
        match (matches.next(), matches.next()) {
            (Some(only), None) => Ok(only),
            (Some(one), Some(other)) => {
                Err(format!("`{asked}` could be {} or {}. Name one.", one.name(), other.name()))
            }
            (None, _) => Err(format!("No registered chat is `{asked}`. `list_groups` shows them.")),
        }
    }

    /// Changes a platform's file, and keeps what it says of other chats.
    fn edit_groups(&self, platform: &str, edit: impl FnOnce(&mut Object) -> Said) -> Said {
        let (path, _lock) = (
            self.home.registered_groups(platform),
            Lock::take(&self.home.state("groups.lock")).map_err(words)?,
        );
        let mut groups: Object = files::read_json(&path).map_err(words)?.unwrap_or_default();
        let said = edit(&mut groups)?;
        files::replace_json(&path, &groups).map_err(words).map(|()| said)
    }

    /// Splits `platform:id`.
    fn parse_chat<'a>(&self, chat: &'a str) -> Result<(&'a str, &'a str), String> {
        let platforms = (self.settings)().platforms;
        let parts = chat
            .split_once(':')
            .filter(|(platform, id)| !id.is_empty() && platforms.iter().any(|it| it == platform));
        parts.ok_or_else(|| {
            format!(
                "Write the chat as platform:id, as `list_groups` does. The platforms are: {}.",
                platforms.join(", ")
            )
        })
    }
}

struct SendAnywhere(Arc<Assistant>);

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct SendAnywhereAction {
    text: String,
    /// A registered chat from `list_groups`. The default is this chat.
    chat: Option<String>,
}

impl Tool for SendAnywhere {
    const NAME: &str = SEND_MESSAGE;
    const DESCRIPTION: &str =
        "Send a message now, to this chat or to a registered one, and go on working.";
    const EFFECT: Effect = Effect::Idempotent;
    type Action = SendAnywhereAction;

    async fn run(
        &self,
        SendAnywhereAction { text, chat }: SendAnywhereAction,
        call: Call<'_>,
    ) -> Observation {
        let Some(asked) = chat.filter(|chat| !chat.is_empty() && !text.trim().is_empty()) else {
            return SendMessage.run(SendMessageAction { text }, call).await;
        };
        let send = async {
            let (target, key) =
                (self.0.find_registered(&asked)?, format!("send:{}", call.action_id));
            let chat = target.chat();
            self.0
                .commit(move |db| errands::post(db, &key, &chat, Work::Say(text.clone())))
                .await
                .map_err(words)?;
            Ok(format!("Queued for {}.", target.name()))
        };
        observe(send.await)
    }
}

struct ListGroups(Arc<Assistant>);

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ListGroupsAction {}

impl Tool for ListGroups {
    const NAME: &str = "list_groups";
    const DESCRIPTION: &str = "List the registered chats, and the other groups that you have seen.";
    const EFFECT: Effect = Effect::Reads;
    type Action = ListGroupsAction;

    async fn run(&self, _: ListGroupsAction, _: Call<'_>) -> Observation {
        observe(self.0.registered().map(|registered| {
            let describe = |it: &Registered| {
                let answers = if it.group.trigger_free { "every message" } else { "mentions" };
                let title = quoted(it.group.name.as_deref().unwrap_or_default(), 60);
                format!("{} {title}: folder {}, answers {answers}", it.name(), it.group.folder())
            };
            let mut lines: Vec<_> = registered.iter().map(describe).collect();
            for (platform, seen) in self.0.errands.groups.lock().iter() {
                let others = seen.iter().filter(|it| {
                    !registered
                        .iter()
                        .any(|known| known.platform == *platform && known.id == it.chat)
                });
                // Strangers choose these titles.
                lines.extend(others.map(|it| {
                    format!("{platform}:{} {}: not registered", it.chat, quoted(&it.title, 60))
                }));
            }
            if lines.is_empty() {
                "None. A group shows here once a message from it has reached you.".to_owned()
            } else {
                lines.join("\n")
            }
        }))
    }
}

struct RegisterGroup(Arc<Assistant>);

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct RegisterGroupAction {
    /// As platform:id.
    chat: String,
    /// A new name for its workspace, such as book-club.
    folder: String,
    name: Option<String>,
    /// Answer every message, not only mentions.
    trigger_free: Option<bool>,
}

impl Tool for RegisterGroup {
    const NAME: &str = "register_group";
    const DESCRIPTION: &str =
        "Let everyone in a chat talk to you, in a scope of its own. Only when your owner asks.";
    const EFFECT: Effect = Effect::Idempotent;
    type Action = RegisterGroupAction;

    async fn run(&self, action: RegisterGroupAction, _: Call<'_>) -> Observation {
        observe(self.register(action))
    }
}

impl RegisterGroup {
    fn register(
        &self,
        RegisterGroupAction { chat, folder, name, trigger_free }: RegisterGroupAction,
    ) -> Said {
        let (assistant, (platform, id)) = (&self.0, self.0.parse_chat(&chat)?);
        let entry = json!({
            "name": name.unwrap_or_else(|| folder.clone()),
            "folder": folder,
            "trigger": "@smolpaws",
            "added_at": jiff::Timestamp::now(),
            "triggerFree": trigger_free.unwrap_or(false),
        });
        Group::deserialize(&entry).map_err(|problem| format!("`folder`: {problem}."))?;
        assistant.edit_groups(platform, |groups| {
            let registered = assistant.registered()?;
            let (own, others): (Vec<_>, Vec<_>) =
                registered.iter().partition(|it| it.name() == chat);
            let has_it = |it: &&Registered| it.group.folder().eq_ignore_ascii_case(&folder);
            let keeps_it = own.iter().any(|it| it.group.folder() == folder);
            let is_main = folder.eq_ignore_ascii_case(LaneRegistration::MAIN);
            let in_use = others.iter().any(has_it)
                || !assistant.scopes.is_free_for(&folder, platform, id).map_err(words)?;
            if is_main || in_use && !keeps_it {
                return Err(format!("The folder `{folder}` is in use. Choose another."));
            }
            groups.insert(id.to_owned(), entry);
            Ok(format!("{chat} is registered, with the scope {platform}:{folder}."))
        })
    }
}

struct UnregisterGroup(Arc<Assistant>);

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct UnregisterGroupAction {
    /// As platform:id.
    chat: String,
}

impl Tool for UnregisterGroup {
    const NAME: &str = "unregister_group";
    const DESCRIPTION: &str = "Stop hearing a registered chat. Its files stay.";
    const EFFECT: Effect = Effect::Idempotent;
    type Action = UnregisterGroupAction;

    async fn run(
        &self,
        UnregisterGroupAction { chat }: UnregisterGroupAction,
        _: Call<'_>,
    ) -> Observation {
        observe(self.0.parse_chat(&chat).and_then(|(platform, id)| {
            self.0.edit_groups(platform, |groups| {
                let now = if groups.shift_remove(id).is_some() { "no longer" } else { "not" };
                Ok(format!("{chat} is {now} registered."))
            })
        }))
    }
}
