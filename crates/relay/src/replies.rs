//! What a chat gets of its conversation's events.

use serde::{Deserialize, Serialize};
use smolpaws_protocol::{Body, Event, Failure};

/// The kinds of event that [`Turn::hear`] and the typing indicator need.
pub(crate) const KINDS: &str = "MessageEvent,ObservationEvent:finish,ObservationEvent:send_message,\
    ConversationErrorEvent,ConversationStateUpdateEvent:execution_status";

/// Words for a chat.
#[derive(Debug, PartialEq)]
pub enum Outgoing {
    /// The agent's, in Markdown.
    Reply(String),
    /// Ours. They name no path, provider or tool.
    Notice(String),
}

/// What the agent has sent since someone last wrote.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Turn(Vec<String>);

impl Turn {
    /// What the chat gets for `event`. A final reply that repeats what this turn has sent is dropped.
    pub fn hear(&mut self, event: &Event) -> Option<Outgoing> {
        if let Some(reply) = event.final_reply() {
            let (reply, sent) = (reply.trim(), std::mem::take(&mut self.0));
            if reply.is_empty() && sent.is_empty() {
                return Some(Outgoing::Notice("I am done, and have nothing to add.".to_owned()));
            }
            let is_news = !reply.is_empty() && sent.iter().all(|earlier| earlier != reply);
            return is_news.then(|| Outgoing::Reply(reply.to_owned()));
        }
        if let Some(text) = event.sent_text().map(str::trim) {
            self.0.push(text.to_owned());
            return Some(Outgoing::Reply(text.to_owned()));
        }
        match &event.body {
            Body::ConversationError(failure) => Some(Outgoing::Notice(notice(failure))),
            _ => {
                if event.is_user_message() {
                    self.0.clear();
                }
                None
            }
        }
    }
}

fn notice(failure: &Failure) -> String {
    if let Some(steps) = failure.steps() {
        return format!(
            "I stopped at my limit of {steps} steps. Send another message and I will continue."
        );
    }
    let what = match failure.code.as_str() {
        Failure::NO_MODEL => {
            return "I have no model yet. Your message is kept, and I will answer once my owner \
                adds one with `smolpaws profile add`."
                .to_owned();
        }
        Failure::OVER_BUDGET => {
            return "I have reached my spending limit, and will be quiet until it renews or my \
                owner raises it. Your messages are kept: write again then, and I will continue."
                .to_owned();
        }
        Failure::OUTCOME_UNKNOWN => {
            "I was restarted in the middle of an action and cannot tell whether it took effect, so I stopped"
        }
        Failure::KEEPS_CRASHING => "I kept crashing on this work, so I stopped",
        Failure::STUCK => "I was going round in circles, so I stopped",
        code if code.starts_with("LLM") => "I could not get an answer from my model, so I stopped",
        _ => "Something went wrong on my side, so I stopped",
    };
    format!("{what}. Send another message and I will continue.")
}
