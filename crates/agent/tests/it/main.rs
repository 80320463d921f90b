//! The loop, on a conversation in memory, against a model over HTTP.
#![cfg(test)]

mod condensing;
mod providers;
mod running;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use smolpaws_agent::{Agent, Call, Effect, Observation, Tool};
use smolpaws_llm::Profile;
use smolpaws_testkit::{Reply, ScriptedModel};

/// Repeats a text, and counts its calls.
#[derive(Clone, Default)]
struct Repeat(Arc<AtomicUsize>);

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct RepeatAction {
    text: String,
    times: Option<usize>,
}

impl Tool for Repeat {
    const NAME: &str = "repeat";
    const DESCRIPTION: &str = "Repeat a text.";
    type Action = RepeatAction;

    fn effect(action: &RepeatAction) -> Effect {
        if action.text == "read" { Effect::Reads } else { Effect::Acts }
    }

    async fn run(&self, action: RepeatAction, _: Call<'_>) -> Observation {
        self.0.fetch_add(1, Ordering::SeqCst);
        Observation::ok(action.text.repeat(action.times.unwrap_or(1)))
    }
}

impl Repeat {
    fn calls(&self) -> usize {
        self.0.load(Ordering::SeqCst)
    }
}

fn repeat(text: &str) -> Reply {
    Reply::call("repeat", json!({"text": text}))
}

async fn agent() -> (Agent, ScriptedModel, Repeat) {
    let (model, tool) = (ScriptedModel::start().await, Repeat::default());
    let profile =
        Profile { base_url: Some(model.url()), ..Profile::new("openai-compatible", "scripted") };
    (
        Agent::new(smolpaws_llm::connect(&profile, None).unwrap()).with_tool(tool.clone()),
        model,
        tool,
    )
}
