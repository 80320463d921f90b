//! The records of model calls, and all that derives from them.

use axum::http::header::CONTENT_TYPE;
use serde_json::{Value, json};
use smolpaws_client::Resend;
use smolpaws_protocol::SendMessageRequest;
use smolpaws_testkit::{Reply, soon};

use crate::world::{FRIEND, OWNER, World, product};

/// Each scripted reply, of 100 tokens in and 10 out, then costs an eighth of a dollar.
pub const PRICES: &str =
    "[prices]\n\"openai-compatible/scripted\" = { input = 1000, output = 2500 }\n";

impl World {
    pub async fn usage(&self) -> Value {
        let ran = self.product.run(&["usage", "--json", "--since", "2020-01-01"]).await;
        serde_json::from_str(&ran.stdout).unwrap_or_else(|_| panic!("{ran:?}"))
    }

    /// These fields of each call's record.
    pub async fn records(&self, fields: &[&str]) -> Value {
        let ran = self.product.run(&["usage", "--records", "--since", "2020-01-01"]).await;
        let records = ran.stdout.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        records.map(|it| fields.iter().map(|field| it[field].clone()).collect::<Value>()).collect()
    }

    async fn stats(&self, conversation: impl std::fmt::Display) -> Value {
        let info = self.get(&format!("/api/conversations/{conversation}")).await;
        info["stats"]["usage_to_metrics"].clone()
    }
}

/// The address of a model server that answers every request with this one chunk.
async fn always_streaming(chunk: &Value) -> String {
    let answer = ([(CONTENT_TYPE, "text/event-stream")], format!("data: {chunk}\n\n"));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/v1", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(answer)).into_future());
    url
}

fn thought() -> Value {
    json!({"thought": "Hm."})
}

fn used(report: &Value, cap: &str) -> f64 {
    let mut budgets = report["budgets"].as_array().unwrap().iter();
    budgets.find(|it| it["budget"] == "overall" && it["cap"] == cap).unwrap()["used"]
        .as_f64()
        .unwrap()
}

#[tokio::test]
async fn records_stats_and_totals_agree_with_the_bill_also_after_a_kill() {
    let mut world = World::start_with(PRICES).await;
    let conversation = world.create(json!({})).await;
    let three = Reply::call("think", thought()).and_call("think", thought());
    let (unanswered, hold) = Reply::text("Never heard.").held();
    world.model.plan([three.and_call("think", thought()), unanswered, Reply::text("Done.")]);
    conversation.send(&SendMessageRequest::text("Go.")).await.unwrap();
    hold.requested().await;
    world.all_synced().await;
    world.product.kill().await;
    let total = &world.usage().await["total"];
    assert_eq!((&total["calls"], &total["calls_with_usage"]), (&json!(2), &json!(1)));

    world.product.up().await;
    world.at_rest().await;
    world.restart().await;
    assert_eq!(world.model.requests().len(), 3);
    let answered = json!(["answered", 100, 10, 0.125, "config"]);
    assert_eq!(
        world.records(&["outcome", "input_tokens", "output_tokens", "cost", "cost_source"]).await,
        json!([answered, ["unanswered", null, null, null, null], answered])
    );
    let expected = json!({"default": {
        "model_name": "scripted",
        "accumulated_cost": 0.25,
        "accumulated_token_usage": {"prompt_tokens": 200, "completion_tokens": 20, "per_turn_token": 110},
        "coverage": {"calls": 3, "calls_with_usage": 2, "calls_with_cost": 2},
    }});
    assert_eq!(world.stats(conversation.id()).await, expected);
    let report = world.usage().await;
    let total = json!({
        "calls": 3, "calls_with_usage": 2, "calls_with_cost": 2, "refused": 0,
        "input_tokens": 200, "output_tokens": 20, "cache_read_tokens": null,
        "cache_write_tokens": null, "cache_miss_tokens": null, "reasoning_tokens": null,
        "cost": 0.25, "estimated_cost": 0.25,
    });
    assert_eq!(report["total"], total);
    assert_eq!(report["by_scope"], json!({"agent-server": total}));
    assert_eq!(report["by_model"], json!({"openai-compatible/scripted": total}));
    assert!(used(&report, "monthly_usd") > 0.25, "the unanswered call is not free");
}

#[tokio::test]
async fn side_calls_count_and_records_outlive_their_conversation_without_doubling_in_forks() {
    let world = World::start_with(PRICES).await;
    world.model.answer_with(|_| Reply::text("Yes."));
    let (title, hold) = Reply::text("A title").held();
    world.model.answer_side_with(move |_| title.clone());
    let conversation = world.create(json!({"autotitle": true})).await;
    conversation.ask("Hello.").await.unwrap();
    hold.requested().await;
    let mut socket = conversation.watch(Resend::Nothing).await.unwrap();
    hold.release();
    while soon("the title's call", socket.next()).await.unwrap().subject() != Some("stats") {}
    conversation.post("/ask_agent", &json!({"question": "Well?"})).await.unwrap();
    let stats = world.stats(conversation.id()).await;
    assert_eq!(stats["default"]["accumulated_cost"], 0.375);

    for (reset, expected) in [(true, json!({})), (false, stats)] {
        let fork = conversation.post("/fork", &json!({"reset_metrics": reset})).await.unwrap();
        assert_eq!(fork["stats"]["usage_to_metrics"], expected);
    }
    conversation.delete().await.unwrap();
    let report = world.usage().await;
    assert_eq!((&report["total"]["calls"], used(&report, "monthly_usd")), (&json!(3), 0.375));

    let again = world.create(json!({"conversation_id": conversation.id()})).await;
    again.ask("Hello.").await.unwrap();
    assert_eq!(world.stats(again.id()).await["default"]["coverage"]["calls"], 1);
}

#[tokio::test]
async fn an_interrupted_call_is_unknown_and_a_refused_one_is_free() {
    let world = World::start().await;
    let conversation = world.create(json!({})).await;
    let (slow, hold) = Reply::text("Late.").held();
    world.model.plan([Reply::error(429, "Slow down."), slow]);
    conversation.ask("One.").await.unwrap_err();
    assert_eq!(world.stats(conversation.id()).await, json!({}));
    assert_eq!(used(&world.usage().await, "monthly_tokens"), 0.0);

    conversation.send(&SendMessageRequest::text("Two.")).await.unwrap();
    hold.requested().await;
    conversation.interrupt().await.unwrap();
    assert_eq!(world.records(&["outcome"]).await, json!([["refused"], ["unanswered"]]));
    let coverage = json!({"calls": 1, "calls_with_usage": 0, "calls_with_cost": 0});
    let unknown =
        json!({"model_name": "scripted", "accumulated_token_usage": {}, "coverage": coverage});
    assert_eq!(world.stats(conversation.id()).await["default"], unknown);
}

#[tokio::test]
async fn each_billed_failure_has_a_record_and_a_reported_cost_keeps_its_unit() {
    let chunk = json!({
        "id": "gen-1", "error": {"code": 502, "message": "The provider broke off."},
        "usage": {
            "prompt_tokens": 900, "completion_tokens": 40, "cost": 0.5,
            "prompt_tokens_details": {"cached_tokens": 600, "cache_write_tokens": 100},
            "completion_tokens_details": {"reasoning_tokens": 30},
        },
    });
    let url = always_streaming(&chunk).await;
    let world = World::start_with("[prices]\n\"openrouter/m\" = { input = 1, output = 1 }").await;
    let llm = json!({"model": "openrouter/m", "base_url": url, "num_retries": 1});
    let conversation = world.create(json!({"agent": {"llm": llm}})).await;
    conversation.ask("Hello.").await.unwrap_err();
    let fields = ["outcome", "cache_miss_tokens", "reasoning_tokens", "cost_unit", "cost_source"];
    let record = json!(["failed", 200, 30, "credits", "provider"]);
    assert_eq!(world.records(&fields).await, json!([record, record]));
    assert_eq!(world.stats(conversation.id()).await["default"]["accumulated_cost"], 1.0);
    let report = world.usage().await;
    assert_eq!(
        (used(&report, "monthly_usd"), &report["total"]["estimated_cost"]),
        (1.0, &json!(null))
    );
}

#[tokio::test]
async fn a_server_that_reports_no_usage_still_meets_the_cap() {
    let half = "word ".repeat(4000);
    let delta = json!({"reasoning_content": half, "content": half});
    let choice = json!({"delta": delta, "finish_reason": "stop"});
    let url = always_streaming(&json!({"choices": [choice]})).await;
    let world = World::start_with("[budget]\nmonthly_tokens = 10000").await;
    let conversation = world.create(json!({"agent": {"llm": {"base_url": url}}})).await;
    conversation.ask("One.").await.unwrap();
    assert!(conversation.ask("Two.").await.unwrap_err().to_string().contains("monthly_tokens"));
    let fields = ["outcome", "input_tokens", "output_tokens", "cost"];
    assert_eq!(world.records(&fields).await, json!([["answered", null, null, null]]));
}

#[tokio::test]
async fn the_table_says_what_it_covers() {
    assert!(product().run(&["usage"]).await.stdout.starts_with("No model calls since"));
    let world = World::start_with(PRICES).await;
    world.product.add_profile("local", &world.model).await;
    let roles = json!({"version": 1, "scopes": {"telegram:chat:1001": {"agent": "local"}}});
    world.product.write("models.json", roles.to_string());
    world.model.answer_with(|_| Reply::text("Yes."));
    world.ask(OWNER, "Hello.").await;
    world.ask(FRIEND, "Hello.").await;

    let table = world.product.run(&["usage", "--since", "2020-01-01"]).await.stdout;
    let lines: Vec<_> =
        table.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    for expected in [
        "telegram:main 1 100 ? 10 ~$0.12",
        "openai-compatible/local 1 100 ? 10 ? 1 without cost",
        "Since 2020-01-01 2 200 ? 20 ~$0.12 1 without cost",
        "overall monthly_usd $0.12 $250.00",
        "telegram:chat:1001 monthly_tokens 110 100,000,000",
    ] {
        assert!(lines.iter().any(|line| line == expected), "{expected}\n{table}");
    }
    let later = world.product.run(&["usage", "--since", "2999-01-01"]).await.stdout;
    assert!(later.starts_with("No model calls since 2999-01-01."), "{later}");
}
