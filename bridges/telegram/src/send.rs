//! Sending a chunk, and showing that one is on its way.

use std::time::Duration;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use smolpaws_relay::{Address, Chunk, SendOutcome};

use crate::api::{Api, Failure};
use crate::render::Payload;

/// Generous, because giving up leaves the outcome unknown. It exceeds the connect timeout, so
/// that a failure to connect is seen as one.
const SEND_PATIENCE: Duration = Duration::from_secs(60);
/// Telegram shows "typing" for five seconds.
const TYPING_AGAIN: Duration = Duration::from_secs(4);

#[derive(Deserialize)]
struct Sent {
    message_id: i64,
}

/// A second request follows only a refusal, so at most one message arrives.
pub(crate) async fn send(api: &Api, chunk: &Chunk) -> SendOutcome {
    let mut payload: Payload = match serde_json::from_str(&chunk.payload) {
        Ok(payload) => payload,
        Err(error) => return SendOutcome::Refused(format!("the stored reply is damaged: {error}")),
    };
    let (mut to, mut moved) = (chunk.to.clone(), false);
    loop {
        let mut arguments = destination(&to);
        arguments["text"] = json!(payload.text);
        arguments["entities"] = json!(payload.entities);
        // For a preview Telegram would fetch an address that the model chose.
        arguments["link_preview_options"] = json!({ "is_disabled": true });
        match api.call("sendMessage", &arguments, SEND_PATIENCE).await {
            Ok(Sent { message_id }) => return SendOutcome::Delivered(message_id.to_string()),
            Err(Failure::Refused { moved_to: Some(chat), .. }) if !moved => {
                tracing::warn!(
                    "Telegram group {} is now {chat}: if it is in registered_groups.json, change its id there",
                    to.chat
                );
                (to.chat, moved) = (chat.to_string(), true);
            }
            // Complaints about entities come in many wordings, so any 400 gets a plain try.
            Err(Failure::Refused { status: 400, .. }) if !payload.entities.is_empty() => {
                payload = payload.plain();
            }
            Err(failure) => return outcome(&failure),
        }
    }
}

fn outcome(failure: &Failure) -> SendOutcome {
    let reason = failure.to_string();
    match *failure {
        Failure::Unreachable(_) | Failure::BadToken => {
            SendOutcome::RetryAfter { reason, wait: None }
        }
        Failure::TooFast { wait } => SendOutcome::RetryAfter { reason, wait },
        Failure::Refused { .. } => SendOutcome::Refused(reason),
        Failure::Unclear(_) => SendOutcome::Unknown(reason),
    }
}

pub(crate) async fn show_typing(api: &Api, lane: &Address) -> Option<Duration> {
    let mut arguments = destination(lane);
    arguments["action"] = json!("typing");
    match api.call::<IgnoredAny>("sendChatAction", &arguments, TYPING_AGAIN).await {
        Err(Failure::BadToken | Failure::Refused { .. }) => None,
        Err(Failure::TooFast { wait: Some(wait) }) => Some(wait.max(TYPING_AGAIN)),
        _ => Some(TYPING_AGAIN),
    }
}

fn destination(to: &Address) -> Value {
    let id = |id: &str| id.parse::<i64>().map_or_else(|_| json!(id), Value::from);
    let mut arguments = json!({ "chat_id": id(&to.chat) });
    if let Some(thread) = &to.thread {
        arguments["message_thread_id"] = id(thread);
    }
    arguments
}
