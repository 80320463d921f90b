//! An agent in this process, with a tool of its own. It uses your default smolpaws profile.
//!
//!     cargo run --example custom_tool

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smolpaws_agent::{Agent, Call, Effect, LocalConversation, Observation, Tool};
use smolpaws_llm::Profiles;

struct CountLetter;

#[derive(Serialize, Deserialize, JsonSchema)]
struct CountLetterAction {
    /// The letter to count.
    letter: char,
    /// The text to count it in.
    text: String,
}

impl Tool for CountLetter {
    const NAME: &str = "count_letter";
    const DESCRIPTION: &str = "Count how often a letter occurs in a text.";
    const EFFECT: Effect = Effect::Reads;
    type Action = CountLetterAction;

    async fn run(&self, action: CountLetterAction, _: Call<'_>) -> Observation {
        Observation::ok(action.text.matches(action.letter).count().to_string())
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let usual = std::env::home_dir().ok_or("there is no home folder")?.join(".smolpaws");
    let home = std::env::var_os("SMOLPAWS_HOME").map_or(usual, Into::into);
    let model = Profiles::new(&home, Arc::new(|name| std::env::var(name).ok())).model(None)?;

    let conversation =
        LocalConversation::new(Agent::new(model).with_tool(CountLetter)).on_event(|event| {
            event.subject().iter().for_each(|tool| println!("{}: {tool}", event.kind()))
        });
    let reply = conversation.ask("How many r's are in 'purring tortoiseshell'?").await?;
    println!("{}", reply.unwrap_or_default());
    Ok(())
}
