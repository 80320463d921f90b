//! `delegate`: a sub-agent with a fresh context.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smolpaws_agent::{Agent, Call, LocalConversation, Observation, Tool};
use smolpaws_protocol::SEND_MESSAGE;

/// Holds its parent's model, tools and gate, and with them its scope, budget and approvals.
pub struct Delegate(Agent);

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DelegateAction {
    /// The whole task. The helper sees nothing of this conversation.
    task: String,
}

impl Delegate {
    pub fn of(parent: &Agent) -> Self {
        Self(parent.clone())
    }
}

impl Tool for Delegate {
    const NAME: &str = "delegate";
    const DESCRIPTION: &str = "Have a helper with your workspace and tools do a long piece of work, and get only its report.";
    type Action = DelegateAction;

    async fn run(&self, action: DelegateAction, call: Call<'_>) -> Observation {
        let mut helper = self.0.clone();
        helper.tools.retain(|tool| ![SEND_MESSAGE, "switch_llm"].contains(&tool.spec().name()));
        helper.stream = false;
        helper.context += "\n\nYou are a helper now, and not in the chat: your final reply is your report to the agent that gave you this task.";
        match LocalConversation::new(helper)
            .with_secrets(call.secrets.clone())
            .ask(&action.task)
            .await
        {
            Ok(report) => Observation::ok(report.unwrap_or_default()),
            // The detail is the owner's: it may name providers and paths.
            Err(failure) => Observation::error(format!(
                "The helper stopped early ({}). Its work may be partly done.",
                failure.code
            )),
        }
    }
}
