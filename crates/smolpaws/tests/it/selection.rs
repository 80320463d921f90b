//! Which model answers: roles, switches and the oracle.

use reqwest::Method;
use serde_json::{Value, json};
use smolpaws_protocol::{Body, SendMessageRequest};
use smolpaws_testkit::Reply;

use crate::world::{FRIEND, OWNER, World};

/// A world with these profiles beside the default one. Each model answers with its own name.
async fn with_profiles(config: &str, names: &[&str]) -> World {
    let world = World::start_with(config).await;
    for name in names {
        world.product.add_profile(name, &world.model).await;
    }
    let own_name =
        |request: &smolpaws_testkit::Request| Reply::text(request.body["model"].as_str().unwrap());
    world.model.answer_with(own_name);
    world.model.answer_side_with(own_name);
    world
}

fn assign(world: &World, mut file: Value) {
    file["version"] = 1.into();
    world.product.write("models.json", file.to_string());
}

fn switch_to(name: &str) -> Reply {
    Reply::call("switch_llm", json!({"profile_name": name, "reason": "It suits."}))
}

fn consult() -> Reply {
    Reply::call("ask_oracle", json!({"question": "Which way?", "context": "Left is shut."}))
}

fn offers(world: &World, tool: &str) -> bool {
    world.model.requests().last().unwrap().tool_names().iter().any(|name| name == tool)
}

#[tokio::test]
async fn an_exact_scope_beats_the_roles_and_an_edit_applies_within_a_run() {
    let world = with_profiles("", &["big", "small"]).await;
    assert_eq!(world.ask(OWNER, "Who?").await, "scripted");
    let scopes = json!({"telegram:main": {"agent": "big"}, "terminal:main": {"agent": "scripted"}});
    assign(&world, json!({"roles": {"agent": "small"}, "scopes": scopes}));
    assert_eq!(world.ask(OWNER, "Who?").await, "big");
    assert_eq!(world.ask(FRIEND, "Who?").await, "small");

    let (step, hold) = Reply::call("glob", json!({"pattern": "*"})).held();
    world.model.plan([step]);
    world.telegram.say(FRIEND, "Who?");
    hold.requested().await;
    assign(&world, json!({"roles": {"agent": "big"}}));
    hold.release();
    assert_eq!(world.next(FRIEND).await, "big");
}

#[tokio::test]
async fn a_switch_outlasts_restarts_and_other_edits_until_its_own_name_changes() {
    let mut world = with_profiles("", &["big", "small"]).await;
    assign(&world, json!({"roles": {"agent": "small"}}));
    world.model.plan([switch_to("big")]);
    assert_eq!(world.ask(OWNER, "Think harder.").await, "big");

    world.stop_and_start().await;
    let others = json!({"telegram:club": {"agent": "scripted"}});
    assign(&world, json!({"roles": {"agent": "small", "condenser": "big"}, "scopes": others}));
    assert_eq!(world.ask(OWNER, "Who?").await, "big");
    assert_eq!(world.ask(FRIEND, "Who?").await, "small");

    assign(&world, json!({"roles": {"agent": "scripted"}}));
    assert_eq!(world.ask(OWNER, "Who?").await, "scripted");
    assign(&world, json!({"roles": {"agent": "small"}}));
    assert_eq!(world.ask(OWNER, "Who?").await, "small", "an ended switch does not come back");
}

#[tokio::test]
async fn a_switch_to_what_cannot_be_used_never_strands_a_chat() {
    let world = with_profiles("", &["big"]).await;
    let keyless = world.product.run(&["profile", "add", "keyless", "--provider", "deepseek"]).await;
    assert!(keyless.success);
    assert!(world.result_of(OWNER, switch_to("nowhere")).await.contains("big, keyless, scripted"));
    assert!(world.result_of(OWNER, switch_to("keyless")).await.contains("needs a key"));

    world.model.plan([switch_to("big")]);
    assert_eq!(world.ask(OWNER, "Switch.").await, "big");
    assert!(world.product.run(&["profile", "remove", "big"]).await.success);
    assert_eq!(world.ask(OWNER, "Who?").await, "scripted");
}

#[tokio::test]
async fn another_chat_picks_only_what_the_owner_allows_and_only_while_they_do() {
    let world = with_profiles("", &["big", "oracle", "small"]).await;
    world.ask(FRIEND, "Hello.").await;
    assert!(!offers(&world, "switch_llm") && !offers(&world, "ask_oracle"));
    assert!(world.result_of(FRIEND, switch_to("big")).await.contains("There is no tool"));

    world.configure("[scopes.\"telegram:chat:1001\"]\nprofiles = [\"small\"]");
    assert!(world.result_of(FRIEND, switch_to("big")).await.contains("not on offer"));
    assert!(!offers(&world, "ask_oracle"));
    assert!(!world.model.requests().last().unwrap().system().contains("big"));
    world.model.plan([switch_to("small")]);
    assert_eq!(world.ask(FRIEND, "Switch.").await, "small");

    world.configure("");
    assert_eq!(world.ask(FRIEND, "Who?").await, "scripted");
}

#[tokio::test]
async fn the_tools_come_with_something_to_choose_and_the_oracle_sees_only_the_question() {
    let world = with_profiles("", &[]).await;
    world.ask(OWNER, "A private matter.").await;
    assert!(!offers(&world, "switch_llm") && !offers(&world, "ask_oracle"));

    world.product.add_profile("sage", &world.model).await;
    assign(&world, json!({"roles": {"oracle": "sage"}}));
    assert_eq!(world.result_of(OWNER, consult()).await, "sage");
    let asked = world.model.side_requests().pop().unwrap();
    assert_eq!(asked.texts("user"), ["Which way?\n\nContext:\nLeft is shut."]);

    world.ask(FRIEND, "Hello.").await;
    assert!(!offers(&world, "ask_oracle"));
    assign(&world, json!({"scopes": {"telegram:chat:1001": {"oracle": "sage"}}}));
    assert_eq!(world.result_of(FRIEND, consult()).await, "sage");
}

#[tokio::test]
async fn every_request_of_a_chat_starts_with_the_bytes_of_the_one_before() {
    let mut world = with_profiles("", &["big", "oracle"]).await;
    world.ask(OWNER, "One.").await;
    world.model.plan([switch_to("big"), consult()]);
    world.ask(OWNER, "Two.").await;
    world.stop_and_start().await;
    world.ask(OWNER, "Three.").await;

    let requests = world.model.requests();
    assert_eq!(requests.len(), 5);
    for pair in requests.windows(2) {
        assert_eq!(pair[0].body["tools"].to_string(), pair[1].body["tools"].to_string());
        let [before, after] = [0, 1].map(|index| pair[index].body["messages"].to_string());
        assert!(after.starts_with(before.trim_end_matches(']')), "{before}\n{after}");
    }
}

#[tokio::test]
async fn an_api_conversation_keeps_its_model_unless_its_own_scope_is_named() {
    let world = with_profiles("", &["big", "small"]).await;
    assign(&world, json!({"roles": {"agent": "small", "condenser": "small"}}));
    let own = world.create(json!({"agent": {"llm": {"model": "openai/own"}}})).await;
    let ours = world.create(json!({"agent": {"llm": {"model": "smolpaws"}}})).await;
    assert_eq!(own.ask("Who?").await.unwrap().unwrap(), "own");
    assert_eq!(ours.ask("Who?").await.unwrap().unwrap(), "small");

    assign(&world, json!({"scopes": {format!("agent-server:{}", own.id()): {"agent": "big"}}}));
    assert_eq!(own.ask("Who?").await.unwrap().unwrap(), "big");
    let aside = own.post("/ask_agent", &json!({"question": "Who?"})).await.unwrap();
    assert_eq!(aside["response"], "big");
}

#[tokio::test]
async fn the_condenser_has_its_role_or_else_the_agents_model() {
    let world = with_profiles("", &["big", "small"]).await;
    let condenser = json!({"kind": "LLMSummarizingCondenser"});
    let conversation = world
        .create(json!({"agent": {"llm": {"model": "smolpaws"}, "condenser": condenser}}))
        .await;
    conversation.post("/switch_profile", &json!({"profile_name": "big"})).await.unwrap();
    for (roles, expected) in [(json!({}), "big"), (json!({"condenser": "small"}), "small")] {
        assign(&world, json!({"roles": roles}));
        for _ in 0..4 {
            conversation.ask("More.").await.unwrap();
        }
        conversation.post("/condense", &json!({})).await.unwrap();
        assert_eq!(world.model.side_requests().last().unwrap().body["model"], expected);
    }
    let stats = conversation.info().await.unwrap().stats.usage_to_metrics;
    assert_eq!((stats["condenser"].coverage.calls, stats["profile:big"].coverage.calls), (2, 8));
}

#[tokio::test]
async fn the_api_switches_a_running_conversation_before_its_next_call() {
    let mut world = with_profiles("", &["big"]).await;
    let conversation = world.create(json!({})).await;
    let (step, hold) = Reply::call("think", json!({"thought": "Hm."})).held();
    world.model.plan([step]);
    conversation.send(&SendMessageRequest::text("Who?")).await.unwrap();
    hold.requested().await;
    let llm = json!({"model": "openai/other", "base_url": world.model.url(), "api_key": "k-2f9d1"});
    conversation.post("/switch_llm", &json!({"llm": llm})).await.unwrap();
    hold.release();
    world.at_rest().await;
    let last = world.model.requests().pop().unwrap();
    assert_eq!((last.body["model"].as_str(), last.key()), (Some("other"), Some("k-2f9d1")));

    world.restart().await;
    let path = format!("/api/conversations/{}", conversation.id());
    let info = world.get(&path).await;
    assert_eq!(info["agent"]["llm"]["model"], "openai/other");
    assert!(!info.to_string().contains("k-2f9d1"));
    let path = format!("{path}/switch_profile");
    assert_eq!(world.call(Method::POST, &path, json!({"profile_name": "none"})).await.0, 404);
    assert_eq!(world.call(Method::POST, &path, json!({"profile_name": "big"})).await.0, 200);
    let conversation = world.product.client().conversation(conversation.id());
    assert_eq!(conversation.ask("Who?").await.unwrap().unwrap(), "big");
}

#[tokio::test]
async fn in_the_api_the_tools_have_openhands_kinds_and_need_a_grant() {
    let world = with_profiles("", &["big", "oracle"]).await;
    let agent =
        json!({"tools": [{"name": "ask_oracle"}], "include_default_tools": ["SwitchLLMTool"]});
    let conversation = world.create(json!({"agent": agent})).await;
    world.model.plan([switch_to("big"), consult()]);
    assert_eq!(conversation.ask("Go.").await.unwrap().unwrap(), "scripted");
    world.configure("[scopes.agent-server]\nprofiles = [\"big\", \"oracle\"]");
    world.model.plan([switch_to("big"), consult()]);
    assert_eq!(conversation.ask("Go.").await.unwrap().unwrap(), "big");

    let events = conversation.events().await.unwrap();
    let results = events.iter().filter_map(|event| match &event.body {
        Body::Observation(it) => Some((it.observation.kind.as_str(), it.observation.is_error)),
        _ => None,
    });
    let (switch, oracle) = ("SwitchLLMObservation", "AskOracleObservation");
    let expected = [(switch, true), (oracle, true), (switch, false), (oracle, false)];
    assert_eq!(results.collect::<Vec<_>>(), expected);
}

#[tokio::test]
async fn a_mistake_in_the_file_is_named_and_the_last_good_roles_stay() {
    let mut world = with_profiles("", &["big"]).await;
    assign(&world, json!({"roles": {"agent": "big"}}));
    assert_eq!(world.ask(OWNER, "Who?").await, "big");
    assign(&world, json!({"scopes": {"main": {"agent": "scripted"}}}));
    let mut said = [world.ask(OWNER, "Who?").await, world.next(OWNER).await];
    said.sort_by_key(String::len);
    assert!(said[0] == "big" && said[1].contains("such as `telegram:main`"), "{said:?}");
    world.product.logged("such as `telegram:main`").await;

    world.product.terminate().await;
    world.product.exited().await;
    let elsewhere = world.product.folder("elsewhere").join("roles.json");
    world.product.set_var("SMOLPAWS_MODELS_CONFIG", elsewhere.to_str().unwrap());
    let refused = world.product.run(&["serve", "--port", "0"]).await;
    assert!(!refused.success && refused.stderr.contains("SMOLPAWS_MODELS_CONFIG"), "{refused:?}");
    std::fs::write(elsewhere, r#"{"version": 1, "roles": {"agent": "big"}}"#).unwrap();
    world.product.up().await;
    assert_eq!(world.ask(OWNER, "Who?").await, "big");
}
