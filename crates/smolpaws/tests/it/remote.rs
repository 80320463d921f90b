//! The remote workspace, with a second smolpaws on the far side. The tools' own tests run there too.

#[path = "../../../tools/tests/it/desk.rs"]
mod desk;
#[path = "../../../tools/tests/it/editor.rs"]
mod editor;
#[path = "../../../tools/tests/it/search.rs"]
mod search;
#[path = "../../../tools/tests/it/small_tools.rs"]
mod small_tools;
#[path = "../../../tools/tests/it/terminal.rs"]
mod terminal;

use reqwest::Method;
use serde_json::{Value, json};
use smolpaws_testkit::{Product, Reply};

use crate::heartbeat;
use crate::world::{OWNER, World, product, shell};

async fn far_side() -> Option<desk::FarSide> {
    let mut server = product();
    server.up().await;
    let (url, key) = (server.url().to_owned(), Product::KEY.to_owned());
    Some(desk::FarSide { url, key, _guard: Box::new(server) })
}

/// A world whose `scope` works on a second server, in that one's folder `far`.
async fn worlds(scope: &str) -> (World, Product) {
    let mut far = product();
    far.up().await;
    let (url, folder) = (far.url(), far.folder("far"));
    let table = format!("url = {url:?}\nkey_variable = 'FAR_KEY'\nworking_dir = {folder:?}");
    let world = World::start_with(&format!("[scopes.{scope}.remote]\n{table}")).await;
    world.product.write(".env", format!("FAR_KEY={}", Product::KEY));
    (world, far)
}

#[tokio::test]
async fn a_chat_works_there_and_hears_of_an_outage() {
    let (world, mut far) = worlds("main").await;
    let file = far.folder("far").join("count");
    world.result_of(OWNER, shell("echo once >> count")).await;
    assert!(world.newest("system").contains(&far.folder("far").display().to_string()));
    far.kill().await;
    let view = Reply::call("file_editor", json!({"command": "view", "path": file}));
    for call in [shell("echo again >> count"), shell("true"), view] {
        let result = world.result_of(OWNER, call).await;
        assert!(
            result.contains("remote workspace failed: the server cannot be reached"),
            "{result}"
        );
    }
    assert_eq!(std::fs::read_to_string(file).unwrap(), "once\n");
}

#[tokio::test]
async fn the_far_side_keeps_no_secret() {
    const SECRET: &str = "purr-4f1c9a";
    let (world, far) = worlds("agent-server").await;
    let conversation = world.create(json!({"secrets": {"TOKEN": SECRET}})).await;
    world.model.plan([shell("echo $TOKEN ${#TOKEN}"), Reply::text("Done.")]);
    conversation.ask("Go.").await.unwrap();
    assert!(world.newest("tool").contains("<secret-hidden> 11"));
    let request = far.client().request(Method::GET, "/api/bash/bash_events/search");
    let events: Value = smolpaws_client::read(request).await.unwrap();
    let text = events.to_string();
    assert!(events["next_page_id"].is_null() && text.contains("BashCommand"));
    assert!(!text.contains(SECRET) && !text.contains("TOKEN"));

    let route = format!("/api/conversations/{}/git/changes?path=.", conversation.id());
    assert_eq!(world.call(Method::GET, &route, Value::Null).await.0, 403);
}

#[tokio::test]
async fn memory_the_heartbeat_and_checks_are_there_too() {
    let (mut world, far) = worlds("main").await;
    world.product.write("groups/main/MEMORY.md", "left-behind");
    world.result_of(OWNER, shell("echo likes-tuna > MEMORY.md")).await;
    assert!(!world.system().contains("MEMORY.md now holds"));
    let id = world.daily(OWNER, json!({"check_command": "pwd; cat MEMORY.md"})).await;
    assert!(world.system().contains("likes-tuna") && !world.system().contains("left-behind"));
    assert!(!world.model.requests()[0].tool_names().contains(&"request_access".to_owned()));

    world.model.answer_with(|_| Reply::text("Seen."));
    world.make_due().await;
    assert_eq!(world.endings(&id, 1).await, ["done"]);
    assert!(world.newest("user").contains("/far\nlikes-tuna"));
    assert_eq!(world.next(OWNER).await, "Seen.");

    let config = std::fs::read_to_string(world.product.home().join("config.toml")).unwrap();
    world.product.write("config.toml", config + &heartbeat::config("00:00-24:00"));
    world.stop_and_start().await;
    std::fs::write(far.folder("far").join("HEARTBEAT.md"), "Look at the fern.").unwrap();
    heartbeat::tick(&mut world).await;
    assert_eq!(world.endings("heartbeat", 1).await, ["done"]);
    assert!(world.newest("user").contains("Look at the fern."));
}
