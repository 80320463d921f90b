//! `switch_llm` and `ask_oracle`, with OpenHands' arguments and results.

use std::fmt::Write;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smolpaws_agent::{Agent, Call, Effect, Observation, Tool};
use smolpaws_llm::Request;
use smolpaws_protocol::{Message, Role};

use super::{ORACLE, Selector};
use crate::models;

pub const NAMES: [&str; 2] = [SwitchLlm::NAME, AskOracle::NAME];

const HOW_TO_ALLOW: &str =
    "The owner can allow a profile with `profiles` under this scope's table in config.toml.";

type Problem = Box<dyn std::error::Error + Send + Sync>;

impl Selector {
    /// Gives `agent` those of the tools that are `asked` for, and in a chat those that are of use.
    pub fn equip(self: &Arc<Self>, agent: &mut Agent, asked: &[&str], in_chat: bool) {
        if !in_chat && !NAMES.iter().any(|name| asked.contains(name)) {
            return;
        }
        // If the profiles cannot be listed, the first call says so.
        let choices = self.choices().unwrap_or_default();
        if asked.contains(&SwitchLlm::NAME) || in_chat && choices.len() > 1 {
            agent.add_tool(Arc::new(SwitchLlm(self.clone())));
            // Not which one is in use: the system text must outlast a switch.
            let _ = write!(agent.context, "\n\nProfiles for `switch_llm`: {}.", listed(&choices));
        }
        if asked.contains(&AskOracle::NAME) || in_chat && self.oracle(&choices).is_some() {
            agent.add_tool(Arc::new(AskOracle(self.clone())));
        }
    }
}

fn listed(names: &[String]) -> String {
    if names.is_empty() { "none".to_owned() } else { names.join(", ") }
}

struct SwitchLlm(Arc<Selector>);

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct SwitchLlmAction {
    /// One of the profiles that your instructions list.
    profile_name: String,
    /// Why it suits the work better.
    reason: String,
}

impl Tool for SwitchLlm {
    const NAME: &str = "switch_llm";
    const DESCRIPTION: &str = "Go on with another model, from your next step until the next \
        switch. Use it when asked to, or when another suits the work better.";
    const EFFECT: Effect = Effect::Idempotent;
    type Action = SwitchLlmAction;

    async fn run(&self, action: SwitchLlmAction, _: Call<'_>) -> Observation {
        let SwitchLlmAction { profile_name: name, reason } = action;
        let result = match self.switch(&name).await {
            Ok(model) => Observation::ok(format!("Switched to `{name}`, which is {model}."))
                .with("active_model", model),
            Err(problem) => Observation::error(format!("{problem} The model stays as it is.")),
        };
        result.with("profile_name", name).with("reason", reason)
    }
}

impl SwitchLlm {
    /// Answers the model's name.
    async fn switch(&self, name: &str) -> Result<String, Problem> {
        let (selector, choices) = (&self.0, self.0.choices()?);
        if !choices.iter().any(|choice| choice == name) {
            let fix = if selector.is_main { String::new() } else { format!(" {HOW_TO_ALLOW}") };
            return Err(
                format!("`{name}` is not on offer. Profiles: {}.{fix}", listed(&choices)).into()
            );
        }
        let model = selector.models.profiles.get(name)?.model;
        selector.switch_to_profile(name, true).await?;
        Ok(model)
    }
}

struct AskOracle(Arc<Selector>);

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct AskOracleAction {
    /// What you want to know.
    question: String,
    /// The facts, the constraints and what you have tried.
    context: Option<String>,
}

impl Tool for AskOracle {
    const NAME: &str = "ask_oracle";
    const DESCRIPTION: &str = "Ask a stronger model for a second opinion when you are stuck or \
        the choice is hard. It sees only what you write here.";
    const EFFECT: Effect = Effect::Reads;
    type Action = AskOracleAction;

    async fn run(&self, action: AskOracleAction, _: Call<'_>) -> Observation {
        match self.ask(action).await {
            Ok(answer) => Observation::ok(answer),
            Err(problem) => Observation::error(format!("The oracle gave no answer. {problem}")),
        }
    }
}

impl AskOracle {
    async fn ask(&self, action: AskOracleAction) -> Result<String, Problem> {
        let selector = &self.0;
        let name = selector.oracle(&selector.choices()?).ok_or_else(|| {
            format!("No profile that may be used here has the role `oracle`. {HOW_TO_ALLOW}")
        })?;
        let account = selector.account(format!("{ORACLE}:{name}"));
        let model = selector.models.connect(&models::spec_of(&name), &account)?;

        let system = "An agent asks you for a second opinion. Say what it should do, why, and what \
            could go wrong. You have no tools, and cannot ask back.";
        let context = action.context.map(|it| format!("\n\nContext:\n{it}")).unwrap_or_default();
        let messages = &[Message::new(Role::User, action.question + &context)];
        let response = model.complete(Request { system, messages, ..Request::default() }).await?;
        let answer = Some(response.message.text()).filter(|text| !text.trim().is_empty());
        Ok(answer.ok_or("Its reply was empty.")?)
    }
}
