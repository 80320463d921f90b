//! One tool round trip, against counterparts that we did not write.

use std::path::PathBuf;
use std::sync::Arc;

use serde_json::json;
use smolpaws_llm::{ChatGpt, Model, PROVIDERS, Profile, Profiles, Request, connect};
use smolpaws_protocol::{Message, Role};

use crate::support::*;

#[tokio::test]
#[ignore = "needs checks/providers/run"]
async fn aimock_makes_a_round_trip_in_every_format() {
    let root = std::env::var("AIMOCK_URL").expect("checks/providers/run sets it");
    for (provider, version) in
        [("deepseek", "v1"), ("openai", "v1"), ("anthropic", "v1"), ("gemini", "v1beta")]
    {
        let model = smolpaws_llm::Provider::find(provider).unwrap().default_model.unwrap();
        for stream in [true, false].into_iter().filter(|stream| *stream || provider != "gemini") {
            let mut profile = Profile {
                base_url: Some(format!("{root}/{version}")),
                reasoning_effort: Some("low".into()),
                ..Profile::new(provider, model)
            };
            profile.extra_body.extend((!stream).then(|| ("stream".into(), json!(false))));
            let outcome = round_trip(&*connect(&profile, Some(KEY.into())).unwrap()).await;
            let calls = outcome.unwrap_or_else(|problem| panic!("{provider}, {stream}: {problem}"));
            assert_eq!(calls.tool_calls.len(), 2, "{provider}");
            assert_eq!(
                calls.reasoning.reasoning_content.as_deref(),
                Some("Two cities."),
                "{provider}"
            );
        }
    }
}

#[tokio::test]
#[ignore = "calls the real providers, which costs money: see checks/providers/real"]
async fn real_providers_make_a_round_trip() {
    let home = std::env::var_os("CHECK_HOME").expect("checks/providers/real sets it");
    let profiles = Profiles::new(&PathBuf::from(home), Arc::new(|name| std::env::var(name).ok()));
    let mut chosen = Vec::new();
    for provider in PROVIDERS.iter().filter(|provider| provider.needs_key) {
        match profiles.env_key(provider) {
            Some(_) => chosen
                .push((provider.id, Profile::new(provider.id, provider.default_model.unwrap()))),
            None => println!("skipped {}: {} is not set", provider.id, provider.key_env.unwrap()),
        }
    }
    match profiles.chatgpt().account().await {
        Ok(_) => chosen.push(("chatgpt", Profile::subscription(ChatGpt::MODELS[0]))),
        Err(why) => println!("skipped chatgpt: {why}"),
    }
    assert!(!chosen.is_empty(), "No provider has a key, so nothing was checked.");
    let mut failed = Vec::new();
    for (name, profile) in chosen {
        match round_trip(&*profiles.connect(&profile, None).unwrap()).await {
            Ok(_) => println!("passed  {name}, with {}", profile.model),
            Err(problem) => {
                println!("FAILED  {name}, with {}: {problem}", profile.model);
                failed.push(name);
            }
        }
    }
    assert_eq!(failed, [""; 0]);
}

/// Asks until the model answers from a tool's results. Gives its first message.
async fn round_trip(model: &dyn Model) -> Result<Message, String> {
    let (system, tools) = ("Use the tool. Give temperatures in digits.", weather_tool());
    let mut messages = vec![Message::new(Role::User, "What is the weather in Paris and in Rome?")];
    for _ in 0..4 {
        let request = Request { system, messages: &messages, tools: &tools, ..Request::default() };
        let response = model.complete(request).await.map_err(|error| error.to_string())?;
        let reply = response.message;
        if reply.tool_calls.is_empty() {
            let is_counted =
                response.usage.prompt_tokens.and(response.usage.completion_tokens).is_some();
            return match reply.text().contains("17") && reply.text().contains("29") && is_counted {
                true if messages.len() > 1 => Ok(messages.swap_remove(1)),
                _ => {
                    Err(format!("it answered {:?}, and counted {:?}", reply.text(), response.usage))
                }
            };
        }
        let results = reply.tool_calls.iter().map(|call| {
            let is_paris =
                call.parsed_arguments().is_ok_and(|it| it.get("city") == Some(&json!("Paris")));
            result_of(&call.id, if is_paris { "17 degrees" } else { "29 degrees" })
        });
        let results: Vec<_> = results.collect();
        messages.extend([reply].into_iter().chain(results));
    }
    Err("it never stopped calling".to_owned())
}
