use serde_json::json;
use smolpaws_tools::{NAMES, Workspaces, by_name};

use super::desk::Desk;

#[tokio::test]
async fn every_tool_is_known_by_its_name_and_refuses_unknown_arguments() {
    let desk = Desk::new().await;
    for name in NAMES {
        let tool = by_name(name, &desk.workspace).unwrap();
        assert_eq!(tool.spec().name(), name);
        let problem = tool.check(serde_json::from_value(json!({"odd": 1})).unwrap()).unwrap_err();
        assert!(problem.contains("unknown field `odd`"), "{problem}");
    }
    assert!(by_name("browser", &desk.workspace).is_none());
    assert!(!desk.policy.private.exists());
}

#[tokio::test]
async fn words_go_into_the_observation() {
    let desk = Desk::new().await;
    assert_eq!(desk.call("finish", json!({"message": "Done"})).await.text(), "Done");
    assert!(desk.call("think", json!({"thought": "Hm"})).await.fields.is_empty());
    assert_eq!(desk.call("send_message", json!({"text": "Hi"})).await.fields["text"], "Hi");
    let blank = desk.call("send_message", json!({"text": " \n"})).await;
    assert!(blank.is_error && blank.fields.is_empty());
}

#[tokio::test]
async fn a_task_list_belongs_to_its_conversation_and_survives_a_restart() {
    let mut desk = Desk::new().await;
    let tasks = json!([{"title": "Nap", "notes": "long", "status": "in_progress"}]);
    desk.call("task_tracker", json!({"command": "plan", "task_list": tasks})).await;
    assert!(desk.call("task_tracker", json!({"command": "plan"})).await.is_error);
    for (key, text, list) in [
        ("one", "1. [in progress] Nap: long\n", tasks),
        ("../two", "The list is empty.", json!([])),
    ] {
        desk.all = Workspaces::default();
        desk.open(key);
        let viewed = desk.call("task_tracker", json!({})).await;
        assert_eq!((viewed.text().as_str(), &viewed.fields["task_list"]), (text, &list));
    }
}
