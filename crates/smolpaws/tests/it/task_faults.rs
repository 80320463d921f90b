//! Tasks that cannot start, are taken back, or are too many.

use jiff::{SignedDuration, Timestamp};
use serde_json::json;
use smolpaws_store::Connection;
use smolpaws_testkit::Reply;

use crate::tasks::{DAY, is_scheduled, once, schedule};
use crate::world::{FRIEND, OWNER, World};

#[tokio::test]
async fn a_prompt_that_its_relay_sets_aside_ends_its_run() {
    let mut world = World::start().await;
    world.product.add_profile("cheap", &world.model).await;
    let id = world.daily(OWNER, json!({"profile": "cheap"})).await;
    world.product.write("profiles/cheap.json", "{");
    world.make_due().await;
    assert!(world.next(OWNER).await.contains("set aside"));
    assert_eq!(world.endings(&id, 1).await, ["failed"]);
    assert!(world.ask(OWNER, "/tasks").await.contains("could not be started"));
}

#[tokio::test]
async fn a_run_that_waits_for_its_channel_is_cancelled_with_its_task() {
    let mut world = World::start().await;
    let id = world.daily(FRIEND, json!({})).await;
    let trigger = world.daily(OWNER, json!({"check_command": "exit 1"})).await;
    world.product.write("config.toml", "");
    world.make_due().await;
    world.endings(&trigger, 1).await;
    assert!(world.product.run(&["tasks", "cancel", &id]).await.success);
    world.configure("");
    world.stop_and_start().await;
    assert_eq!(world.endings(&id, 1).await, ["stopped"]);
    world.result_of(FRIEND, Reply::call("list_tasks", json!({}))).await;
    assert!(!world.model.requests().iter().any(is_scheduled));
}

#[tokio::test]
async fn pausing_does_not_get_a_chat_past_its_limit_of_tasks() {
    let world = World::start().await;
    let paused = json!({"task_id": world.daily(FRIEND, json!({})).await});
    let calls = (0..201).fold(Reply::call("pause_task", paused.clone()), |calls, number| {
        let task = json!({"prompt": format!("job-{number}"), "schedule_type": "interval", "schedule_value": DAY});
        calls.and_call("schedule_task", task)
    });
    for call in [calls, Reply::call("resume_task", paused)] {
        let refusal = world.result_of(FRIEND, call).await;
        assert!(refusal.contains("200 tasks waiting"), "{refusal}");
    }
}

#[tokio::test]
async fn a_notice_quotes_a_tasks_prompt_as_text() {
    let world = World::start().await;
    let prompt = "[click](https://example.com) *now*";
    let task = json!({"prompt": prompt, "check_command": "exit 2"});
    world
        .model
        .plan([once(Timestamp::now() - SignedDuration::from_secs(1), task), Reply::text("Done.")]);
    let said = world.ask(FRIEND, "go").await + &world.next(FRIEND).await;
    assert!(said.contains("could not carry out") && said.contains(prompt), "{said}");
}

#[tokio::test]
async fn a_call_that_is_repeated_after_a_crash_acts_once() {
    // The approval keeps the call open while the log is copied.
    let mut world = World::start_with("[scopes.main]\nconfirm = \"always\"").await;
    world.model.plan([
        schedule("interval", DAY, json!({})),
        Reply::text("First."),
        Reply::text("Again."),
    ]);
    world.ask(OWNER, "go").await;
    let (log, copy) = (
        world.product.home().join("state/events.sqlite"),
        world.product.folder("copy").join("log"),
    );
    Connection::open(&log).unwrap().execute("VACUUM INTO ?", [copy.to_str()]).unwrap();
    world.while_down("UPDATE approvals SET state = 'approved'").await;
    assert_eq!(world.next(OWNER).await, "First.");
    let answer = world.newest("tool");
    world.product.run(&["tasks", "pause", answer.split(' ').next().unwrap()]).await;

    // The log is as a crash would leave it: with the call, and without its result.
    world.product.terminate().await;
    assert!(world.product.exited().await);
    for suffix in ["sqlite-wal", "sqlite-shm"] {
        let _ = std::fs::remove_file(log.with_extension(suffix));
    }
    std::fs::rename(copy, &log).unwrap();
    let relay = Connection::open(log.with_file_name("relay-telegram.sqlite")).unwrap();
    relay.execute("UPDATE relay SET feed_cursor = NULL", ()).unwrap();
    world.product.up().await;
    assert_eq!((world.next(OWNER).await, world.newest("tool")), ("Again.".to_owned(), answer));
    let listed = world.product.run(&["tasks"]).await.stdout;
    assert!(listed.matches("task-").count() == 1 && listed.contains("(paused"), "{listed}");
}

#[tokio::test]
async fn prompts_and_titles_are_listed_in_their_own_script() {
    const WORDS: &str = "पौधे को पानी दें รดน้ำ 👩\u{200d}🌾";
    let world = World::start().await;
    world.daily(OWNER, json!({"prompt": WORDS})).await;
    assert!(world.ask(OWNER, "/tasks").await.contains(WORDS));
    let groups = json!({"-2": {"name": WORDS, "folder": "garden"}});
    world.product.write("telegram/registered_groups.json", groups.to_string());
    assert!(world.result_of(OWNER, Reply::call("list_groups", json!({}))).await.contains(WORDS));
}
