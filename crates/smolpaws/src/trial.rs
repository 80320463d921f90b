//! `profile test`: a tool round trip with one profile.

use std::sync::Arc;
use std::time::Instant;

use anyhow::{Result, anyhow, bail};
use serde_json::json;
use smolpaws_host::{Account, Home};
use smolpaws_llm::{Error, Model, Profiles, Request, ToolSchema};
use smolpaws_protocol::{Message, Role};

use crate::config;

const TOOL: &str = "look_up_password";
/// Only the tool's result holds it.
const PASSWORD: &str = "marmalade";
const NEEDS_TOOLS: &str = "smolpaws needs a model that can call tools. Choose another model, or \
    turn on tool calling in its server (llama-server needs --jinja).";

/// Tests the profile `name` itself: without retries, and without its fallbacks.
pub async fn run(home: &Home, name: &str) -> Result<()> {
    let profiles = home.profiles();
    let (model, profile) = (profiles.model(Some(name))?, profiles.get(name)?);
    eprintln!("Asking {}/{} to call a tool…", profile.provider_id, profile.model);
    let fallbacks = profile.fallbacks.clone();
    let (scope, usage_id) = ("terminal:main".to_owned(), "profile-test".to_owned());
    let account = Account { scope, conversation: None, usage_id };
    let model = config::open_ledger(home)?.meter(model, Some(name), profile, account);

    let started = Instant::now();
    let counts_usage = round_trip(&*model).await?;
    println!("{name} works: it called a tool and used the result, in {:.1?}.", started.elapsed());
    if !counts_usage {
        println!("Its server reports no usage, so budgets count a guess.");
    }
    warn_of_unusable(&profiles, &fallbacks);
    Ok(())
}

/// Answers whether the provider said what it used.
async fn round_trip(model: &dyn Model) -> Result<bool> {
    let tools = &[Arc::new(ToolSchema {
        name: TOOL.to_owned(),
        description: "Looks up the password of a door.".to_owned(),
        parameters: json!({
            "type": "object", "properties": {"door": {"type": "string"}}, "required": ["door"],
        }),
    })];
    let request = Request { tools, once: true, ..Request::default() };
    let question = format!("Call {TOOL} for the door `garden`, then tell me the password.");
    let mut messages = vec![Message::new(Role::User, question)];

    let first =
        model.complete(Request { messages: &messages, ..request }).await.map_err(explain)?;
    let calls = first.message.tool_calls.clone();
    if calls.is_empty() {
        bail!("the model answered, but did not call the tool. {NEEDS_TOOLS}");
    }
    if calls.iter().any(|call| call.name != TOOL || call.parsed_arguments().is_err()) {
        bail!("the model made a tool call that cannot be read. {NEEDS_TOOLS}");
    }
    messages.push(first.message);
    messages.extend(calls.into_iter().map(|call| Message {
        tool_call_id: Some(call.id),
        name: Some(call.name),
        ..Message::new(Role::Tool, format!("The password is {PASSWORD}."))
    }));

    let last = model.complete(Request { messages: &messages, ..request }).await.map_err(explain)?;
    if !last.message.text().to_lowercase().contains(PASSWORD) {
        bail!("the model called the tool, but did not use its result. {NEEDS_TOOLS}");
    }
    Ok(last.usage.prompt_tokens.is_some())
}

/// Adds the fix, where the error does not name one already.
fn explain(error: Error) -> anyhow::Error {
    let fix = match error {
        Error::Unavailable(_) => {
            " Check that the server runs and that the base URL is right, or try again later."
        }
        Error::RateLimited { .. } => " Try again later, or give the profile a --fallback.",
        Error::ContextOverflow(_) => " Give the model a larger context window.",
        Error::BadRequest(_) => " Check that the model can call tools, and the profile's settings.",
        _ => "",
    };
    anyhow!("{error}{fix}")
}

fn warn_of_unusable(profiles: &Profiles, fallbacks: &[String]) {
    for name in fallbacks {
        if let Err(error) = profiles.model(Some(name)) {
            eprintln!("Its fallback `{name}` cannot be used. {error}");
        }
    }
}
