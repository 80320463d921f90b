//! What `main` can do and other chats cannot.

use serde_json::json;
use smolpaws_testkit::Reply;

use crate::world::{CLUB, FRIEND, OWNER, STRANGER, World, shell};

fn register(chat: i64, folder: &str) -> Reply {
    Reply::call(
        "register_group",
        json!({"chat": format!("telegram:{chat}"), "folder": folder, "trigger_free": true}),
    )
}

#[tokio::test]
async fn main_lists_registers_writes_to_and_unregisters_a_group() {
    let world = World::start().await;
    world.telegram.say_in(CLUB, STRANGER, "anyone?");
    world.telegram.all_confirmed().await;
    // The alert of a bad edit is an errand, and a relay takes none before it has told of its groups.
    world.product.write("context.json", r#"{"version": 1, "scopes": {"main": []}}"#);
    let said = world.ask(OWNER, "/reload").await + &world.next(OWNER).await;
    assert!(said.contains("name a scope with its platform"), "{said}");
    let listed = world.result_of(OWNER, Reply::call("list_groups", json!({}))).await;
    assert!(listed.starts_with(&format!("telegram:{CLUB} ")), "{listed}");
    let send = || {
        Reply::call(
            "send_message",
            json!({"text": "Hello, club.", "chat": format!("telegram:{CLUB}")}),
        )
    };
    assert!(world.result_of(OWNER, send()).await.contains("No registered chat"));

    assert!(world.result_of(OWNER, register(CLUB, "club")).await.contains("telegram:club"));
    world.result_of(OWNER, send()).await;
    assert_eq!(world.next(CLUB).await, "Hello, club.");
    world.model.plan([Reply::text("Welcome.")]);
    world.telegram.say_in(CLUB, STRANGER, "thanks");
    assert_eq!(world.next(CLUB).await, "Welcome.");

    world
        .result_of(
            OWNER,
            Reply::call("unregister_group", json!({"chat": format!("telegram:{CLUB}")})),
        )
        .await;
    world.telegram.say_in(CLUB, STRANGER, "@paws_bot still there?");
    assert!(world.result_of(OWNER, send()).await.contains("No registered chat"));
    assert_eq!(world.telegram.sent(CLUB).len(), 2);

    // Its folder keeps its memory, for it alone.
    assert!(world.result_of(OWNER, register(-2, "Club")).await.contains("in use"));
    assert!(world.result_of(OWNER, register(CLUB, "club")).await.contains("is registered"));
}

#[tokio::test]
async fn no_tool_registers_main_or_a_folder_in_use() {
    let world = World::start().await;
    world.register_club("club", false);
    world.result_of(FRIEND, shell("true")).await;
    world.product.folder("home/groups/Left-over");
    for folder in ["main", "MAIN", "CLUB", &format!("telegram-{FRIEND}"), "left-over"] {
        assert!(world.result_of(OWNER, register(-2, folder)).await.contains("in use"), "{folder}");
    }
    assert!(world.result_of(OWNER, register(-2, "../main")).await.contains("letters"));
    assert!(
        !std::fs::read_to_string(world.product.home().join("telegram/registered_groups.json"))
            .unwrap()
            .contains("-2")
    );
}

#[tokio::test]
async fn another_chat_is_not_offered_mains_tools_and_cannot_call_them() {
    let world = World::start().await;
    world.register_club("club", false);
    world.telegram.say_in(CLUB, FRIEND, "hello");
    assert!(world.result_of(FRIEND, register(-2, "mine")).await.contains("There is no tool"));
    let offered = world.model.requests()[0].tool_names();
    assert!(offered.iter().all(|tool| !tool.contains("group")), "{offered:?}");
    let elsewhere = Reply::call("send_message", json!({"text": "Psst.", "chat": "club"}));
    assert!(world.result_of(FRIEND, elsewhere).await.contains("unknown field `chat`"));
    assert!(world.telegram.sent(CLUB).is_empty());
}

#[tokio::test]
async fn a_delegate_has_a_fresh_context_and_its_parents_scope_and_bill() {
    let world = World::start().await;
    let delegate = Reply::call("delegate", json!({"task": "Count the files."}));
    world.model.plan([
        delegate,
        shell("pwd; cat ../../secrets.json"),
        Reply::text("My report."),
        Reply::text("Done."),
    ]);
    assert_eq!(world.ask(FRIEND, "the parent's words").await, "Done.");
    let requests = world.model.requests();
    assert_eq!(
        (requests[2].texts("user"), requests[3].texts("tool")),
        (vec!["Count the files.".to_owned()], vec!["My report.".to_owned()])
    );
    let seen = &requests[2].texts("tool")[0];
    assert!(
        seen.contains(&format!("telegram-{FRIEND}")) && !seen.contains("storage-key"),
        "{seen}"
    );
    assert!(
        !requests[1]
            .tool_names()
            .iter()
            .any(|tool| ["delegate", "send_message", "schedule_task"].contains(&tool.as_str()))
    );
    assert!(world.ask(FRIEND, "/usage").await.contains("4 calls"));
}
