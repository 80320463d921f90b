//! Caps: what they stop, and who is told.

use serde_json::json;
use smolpaws_protocol::Failure;
use smolpaws_testkit::Reply;

use crate::usage::PRICES;
use crate::world::{FRIEND, OWNER, World};

const FRIENDS: &str = "[scopes.\"telegram:chat:1001\".budget]";

async fn answering(config: &str) -> World {
    let world = World::start_with(config).await;
    world.model.answer_with(|_| Reply::text("Yes."));
    world
}

/// Writes to a capped chat, and waits until the run that this starts has stopped.
async fn write_in_vain(world: &World, user: i64) {
    let query = |after| smolpaws_protocol::FeedQuery {
        after,
        wait: Some(60),
        kinds: Some("ConversationErrorEvent".to_owned()),
        ..Default::default()
    };
    let client = world.product.client();
    let so_far = client.changes(&query(None)).await.unwrap().cursor;
    world.telegram.say(user, "Still there?");
    assert_eq!(client.changes(&query(Some(so_far))).await.unwrap().changes.len(), 1);
}

#[tokio::test]
async fn a_capped_chat_is_told_once_and_the_owner_learns_how_to_raise_the_cap() {
    let mut world = answering(&format!("{PRICES}{FRIENDS}\nmonthly_usd = 0.25")).await;
    assert_eq!(world.ask(OWNER, "Hello.").await, "Yes.");
    assert_eq!(world.ask(FRIEND, "One.").await, "Yes.");
    assert_eq!(world.ask(FRIEND, "Two.").await, "Yes.");
    let notice = world.ask(FRIEND, "Three.").await;
    assert!(notice.contains("spending limit") && !notice.contains("config"), "{notice}");
    let alert = world.next(OWNER).await;
    assert!(["$0.25", "monthly_usd", FRIENDS].iter().all(|it| alert.contains(it)), "{alert}");

    write_in_vain(&world, FRIEND).await;
    world.stop_and_start().await;
    write_in_vain(&world, FRIEND).await;
    assert_eq!(world.model.requests().len(), 3);
    assert_eq!(world.ask(OWNER, "And me?").await, "Yes.");

    world.configure(&format!("{PRICES}{FRIENDS}\nmonthly_usd = inf"));
    assert_eq!(world.ask(FRIEND, "Now?").await, "Yes.");
    assert!(world.model.requests().last().unwrap().texts("user").concat().contains("Three."));
}

#[tokio::test]
async fn the_owner_hears_once_of_a_cap_that_stops_the_api() {
    let world = answering("[scopes.agent-server.budget]\nmonthly_tokens = 0").await;
    assert_eq!(world.ask(OWNER, "Hello.").await, "Yes.");
    for _ in 0..2 {
        world.create(json!({})).await.ask("Hello.").await.unwrap_err();
    }
    let alert = world.next(OWNER).await;
    assert!(alert.contains("agent-server") && alert.contains("monthly_tokens"), "{alert}");
    assert_eq!(world.ask(OWNER, "Hello.").await, "Yes.");
}

#[tokio::test]
async fn an_owner_whom_the_alert_could_not_reach_is_told_on_writing() {
    let world = answering("[budget]\nmonthly_tokens = 0").await;
    assert!(world.ask(FRIEND, "Hello.").await.contains("spending limit"));
    world.product.logged("was refused and is set aside").await;
    assert!(world.ask(OWNER, "Hello.").await.contains("monthly_tokens"));
}

#[tokio::test]
async fn a_run_stops_before_its_next_call_and_tokens_count_where_no_price_is_known() {
    let world = answering("[budget]\nmonthly_tokens = 200\nmonthly_usd = 0.001").await;
    let step = |n: u8| Reply::call("glob", json!({"pattern": format!("{n}")}));
    world.model.plan([step(1), step(2), step(3)]);
    let told = world.ask(OWNER, "Work.").await;
    assert!(told.contains("200 tokens") && told.contains("[budget]"), "{told}");
    assert_eq!(world.model.requests().len(), 2);

    let in_terminal = world.product.run(&["chat", "--message", "Hello."]).await;
    assert!(in_terminal.stderr.contains("monthly_tokens"), "{in_terminal:?}");
    assert!(world.product.run(&["usage"]).await.stdout.contains("higher `monthly_tokens`"));
    world.configure("");
    world.model.plan([Reply::text("Done.")]);
    assert_eq!(world.ask(OWNER, "Go on.").await, "Done.");
}

#[tokio::test]
async fn the_owners_chats_share_one_budget_and_a_daily_cap_renews() {
    let world = answering(&format!("{PRICES}[scopes.main.budget]\ndaily_usd = 0.1")).await;
    assert!(world.product.run(&["chat", "--message", "Hello."]).await.success);
    assert!(world.ask(OWNER, "Hello.").await.contains("daily_usd"));
    assert_eq!(world.ask(FRIEND, "Hello.").await, "Yes.");

    let ledger = world.product.home().join("state/usage.sqlite");
    let a_day_passes = "UPDATE spent SET period = date(period, '-1 day') WHERE length(period) = 10";
    smolpaws_store::Connection::open(ledger).unwrap().execute(a_day_passes, ()).unwrap();
    assert_eq!(world.ask(OWNER, "Morning.").await, "Yes.");
}

#[tokio::test]
async fn conversations_that_run_at_once_overshoot_by_no_more_than_their_calls_in_flight() {
    const AT_ONCE: usize = 20;
    const CALLS_IN_BUDGET: usize = 40;
    let prices = "[prices]\n\"openai-compatible/scripted\" = { input = 0, output = 12500 }";
    let world = World::start_with(&format!("{prices}\n[budget]\nmonthly_usd = 5")).await;
    world.model.answer_with(|asked| {
        Reply::call("think", json!({"thought": format!("Step {}.", asked.messages().len())}))
    });
    let mut runs = tokio::task::JoinSet::new();
    for _ in 0..AT_ONCE {
        let conversation = world.create(json!({})).await;
        runs.spawn(async move { conversation.ask("Go on for ever.").await });
    }
    for outcome in runs.join_all().await {
        assert!(outcome.unwrap_err().to_string().contains(Failure::OVER_BUDGET));
    }
    let calls = world.model.requests().len();
    assert!((CALLS_IN_BUDGET..CALLS_IN_BUDGET + AT_ONCE).contains(&calls), "{calls}");
    assert_eq!(world.usage().await["total"]["cost"], calls as f64 * 0.125);
}

#[tokio::test]
async fn a_bad_cap_or_price_is_refused_with_its_place() {
    let world = World::bare().await;
    for (config, words) in [
        ("[budget]\ndaily_usd = -1", "`budget.daily_usd`: write zero or more"),
        ("[budget]\ndaily_usd = nan", "`budget.daily_usd`: write zero or more"),
        ("[budget]\ndaily = 1", "daily_usd"),
        ("[prices]\n\"a/b\" = { input = -1, output = 1 }", "zero or more"),
        ("[prices]\n\"gpt-5\" = { input = 1, output = 1 }", "provider/model"),
    ] {
        world.configure(config);
        let ran = world.product.run(&["usage"]).await;
        assert!(!ran.success && ran.stderr.contains(words), "{ran:?}");
    }
}
