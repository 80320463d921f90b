//! Tools that only put words in the log.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smolpaws_agent::{Call, Effect, Observation, Tool};

/// `think`: a place to reason.
pub struct Think;

/// The arguments of [`Think`].
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ThinkAction {
    /// Your reasoning.
    pub thought: String,
}

impl Tool for Think {
    const NAME: &str = "think";
    const DESCRIPTION: &str = "Think a hard problem through. Changes nothing.";
    const EFFECT: Effect = Effect::Reads;
    type Action = ThinkAction;

    async fn run(&self, _: ThinkAction, _: Call<'_>) -> Observation {
        Observation::ok("Noted.")
    }
}

/// `finish`: ends a run with a final reply.
pub struct Finish;

/// The arguments of [`Finish`].
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FinishAction {
    /// Your final reply to the user.
    pub message: String,
}

impl Tool for Finish {
    const NAME: &str = "finish";
    const DESCRIPTION: &str = "End your turn, when the work is done or you need the user.";
    const EFFECT: Effect = Effect::Reads;
    type Action = FinishAction;

    async fn run(&self, action: FinishAction, _: Call<'_>) -> Observation {
        Observation::ok(action.message)
    }
}

/// `send_message`: leaves a message in the observation's `text`, for a relay to deliver.
pub struct SendMessage;

/// The arguments of [`SendMessage`].
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SendMessageAction {
    /// The message, in Markdown.
    pub text: String,
}

impl Tool for SendMessage {
    const NAME: &str = "send_message";
    const DESCRIPTION: &str = "Send a message to this chat now and keep working, as for \
        progress on a long task. Your final reply is sent without this.";
    const EFFECT: Effect = Effect::Idempotent;
    type Action = SendMessageAction;

    async fn run(&self, action: SendMessageAction, _: Call<'_>) -> Observation {
        if action.text.trim().is_empty() {
            return Observation::error("`text` is blank, so nothing was sent.");
        }
        Observation::ok("The message is queued for delivery.").with("text", action.text)
    }
}
