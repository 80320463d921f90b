//! Long polling. A poll's offset confirms the batch before it, so it is set only after the commit.

use std::convert::Infallible;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;
use smolpaws_relay::{Committed, Disconnect, Inbox, Received};

use crate::api::{Api, Failure};
use crate::inbound;
use crate::wire::Bot;

/// How long Telegram holds a poll open: under the minute after which proxies tend to hang up.
const POLL: Duration = Duration::from_secs(50);
/// How long an answer may take beyond that.
const PATIENCE: Duration = Duration::from_secs(20);
/// Two pollers end each other's polls, and should not do so at full speed.
const AFTER_CONFLICT: Duration = Duration::from_secs(10);

pub(crate) async fn listen(api: &Api, inbox: &dyn Inbox) -> Result<Infallible, Disconnect> {
    let bot: Bot = api.call("getMe", &json!({}), PATIENCE).await.map_err(disconnect)?;
    inbox.connected(&format!("@{}", bot.username));
    let mut offset = 0;
    loop {
        let arguments = json!({
            "offset": offset,
            "timeout": POLL.as_secs(),
            "allowed_updates": ["message", "edited_message"],
        });
        let updates: Vec<Box<RawValue>> =
            api.call("getUpdates", &arguments, POLL + PATIENCE).await.map_err(disconnect)?;
        let batch: Vec<_> = updates.iter().filter_map(|raw| receive(raw.get(), &bot)).collect();
        if !batch.is_empty() {
            let Committed = inbox.accept(batch).await?;
        }
        offset = match updates.iter().filter_map(|raw| update_id(raw.get())).max() {
            Some(newest) => newest.saturating_add(1),
            // Ids start anew after an idle week, and an old offset could then confirm unseen
            // updates. Zero confirms nothing.
            None if updates.is_empty() => 0,
            None => {
                let unclear = Failure::Unclear("its updates have no ids".to_owned());
                return Err(disconnect(unclear));
            }
        };
    }
}

/// `None` if the update is of no concern to us.
fn receive(raw: &str, bot: &Bot) -> Option<Received> {
    let parsed = serde_json::from_str(raw).map_err(|error| error.to_string());
    match parsed.and_then(|update| inbound::translate(update, bot)) {
        Ok(message) => message.map(|message| Received::Message(Box::new(message))),
        Err(problem) => {
            Some(Received::Unreadable { id: unreadable_id(raw), raw: raw.to_owned(), problem })
        }
    }
}

fn update_id(raw: &str) -> Option<i64> {
    #[derive(Deserialize)]
    struct Numbered {
        update_id: i64,
    }
    serde_json::from_str(raw).ok().map(|Numbered { update_id }| update_id)
}

fn unreadable_id(raw: &str) -> String {
    if let Some(id) = update_id(raw) {
        return format!("update-{id}");
    }
    let mut hasher = DefaultHasher::new();
    raw.hash(&mut hasher);
    format!("unnumbered-{:x}", hasher.finish())
}

fn disconnect(failure: Failure) -> Disconnect {
    let reason = failure.to_string();
    match failure {
        Failure::BadToken => Disconnect::Fatal(reason),
        Failure::Refused { status: 409, description, .. } if description.contains("deleteWebhook") => {
            Disconnect::Fatal(
                "this Telegram bot has a webhook, so another service gets its messages: make a new \
                 bot with @BotFather, or remove the webhook (the Bot API's deleteWebhook), and restart"
                    .to_owned(),
            )
        }
        Failure::Refused { status: 409, .. } => Disconnect::Down {
            reason: "another program is reading this Telegram bot's messages: stop it, or give \
                     each program its own bot"
                .to_owned(),
            retry_after: Some(AFTER_CONFLICT),
        },
        Failure::TooFast { wait } => Disconnect::Down { reason, retry_after: wait },
        Failure::Unreachable(_) | Failure::Refused { .. } | Failure::Unclear(_) => {
            Disconnect::Down { reason, retry_after: None }
        }
    }
}
