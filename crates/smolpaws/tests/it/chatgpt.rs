//! The ChatGPT login: from the command line, through the API, and among several processes.

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Stdio;

use reqwest::Method;
use serde_json::{Value, json};
use smolpaws_client::Resend;
use smolpaws_protocol::Status;
use smolpaws_testkit::{FakeChatGpt, Product, Reply, soon};
use tokio::process::Child;

use crate::world::{OWNER, World, product, shell, until_status};

const ROUTES: &str = "/api/llm/subscription/openai";
const STATUS: &[&str] = &["login", "chatgpt", "--status"];

async fn log_in(product: &mut Product) -> FakeChatGpt {
    let chatgpt = FakeChatGpt::start(product).await;
    chatgpt.approve();
    let ran = product.run(&["login", "chatgpt"]).await;
    let told = [FakeChatGpt::USER_CODE, "/codex/device", FakeChatGpt::EMAIL];
    assert!(ran.success && told.iter().all(|it| ran.stdout.contains(it)), "{ran:?}");
    chatgpt
}

fn store(product: &Product) -> PathBuf {
    product.home().join("auth/openai_oauth.json")
}

fn edit_store(product: &Product, field: &str, value: Value) {
    let mut stored: Value =
        serde_json::from_slice(&std::fs::read(store(product)).unwrap()).unwrap();
    stored[field] = value;
    product.write(store(product), stored.to_string());
}

fn spawn(product: &Product, arguments: &[&str]) -> Child {
    product.command(arguments).stdout(Stdio::null()).spawn().unwrap()
}

async fn succeeds(mut child: Child) {
    assert!(soon("the command's end", child.wait()).await.unwrap().success());
}

#[tokio::test]
async fn a_login_is_all_that_a_chat_needs() {
    let mut world = World::bare().await;
    let chatgpt = log_in(&mut world.product).await;
    assert_eq!(store(&world.product).metadata().unwrap().permissions().mode() & 0o777, 0o600);
    world.product.up().await;
    chatgpt.model().plan([shell("echo purr").with_reasoning("Hm."), Reply::text("It purrs.")]);
    assert_eq!(world.ask(OWNER, "Listen.").await, "It purrs.");
    let request = chatgpt.model().requests().pop().unwrap();
    assert!(
        request.texts("user")[0].contains("You are"),
        "the instructions lead the first message"
    );
    assert_eq!(request.headers["chatgpt-account-id"], "account-1");
    let id = world.get("/api/conversations/search").await["items"][0]["id"].clone();
    let header = |name: &str| json!(request.headers[name].to_str().unwrap());
    let keys = [&header("session-id"), &header("thread-id"), &request.body["prompt_cache_key"]];
    assert_eq!(keys, [&id; 3]);
    assert_eq!(chatgpt.refreshes(), 0);

    // A token that is refused before its time is renewed.
    edit_store(&world.product, "access_token", "withdrawn".into());
    chatgpt.model().plan([Reply::text("Still here.")]);
    assert_eq!(world.ask(OWNER, "Again.").await, "Still here.");
    assert_eq!((chatgpt.refreshes(), chatgpt.model().refusals()), (1, vec![]));

    chatgpt.revoke();
    let ran = world.product.run(&["profile", "test", "chatgpt"]).await;
    assert!(!ran.success && ran.stderr.contains("smolpaws login chatgpt"), "{ran:?}");
    assert!(!format!("{ran:?}{}", world.product.log()).contains("access-"));
}

#[tokio::test]
async fn processes_share_one_refresh() {
    let mut product = product();
    let chatgpt = log_in(&mut product).await;
    edit_store(&product, "expires_at", 0.into());
    let hold = chatgpt.hold_refresh();
    let children: Vec<_> = (0..6).map(|_| spawn(&product, STATUS)).collect();
    soon("a refresh", hold.requested()).await;
    // One that starts after them runs to its end, so they have had their chance to race.
    assert!(product.run(&["profile", "list"]).await.success);
    hold.release();
    for child in children {
        succeeds(child).await;
    }
    assert_eq!(chatgpt.refreshes(), 1);

    edit_store(&product, "expires_at", 0.into());
    assert!(product.run(STATUS).await.success, "the new refresh token was saved");
    assert_eq!(chatgpt.refreshes(), 2);
}

#[tokio::test]
async fn a_late_refresh_does_not_undo_a_logout() {
    let mut product = product();
    let chatgpt = log_in(&mut product).await;
    edit_store(&product, "expires_at", 0.into());
    let (hold, refreshing) = (chatgpt.hold_refresh(), spawn(&product, STATUS));
    soon("a refresh", hold.requested()).await;
    let logout = spawn(&product, &["logout", "chatgpt"]);
    assert!(product.run(&["profile", "list"]).await.success);
    hold.release();
    succeeds(refreshing).await;
    succeeds(logout).await;
    assert!(!store(&product).exists());
    assert!(product.run(STATUS).await.stderr.contains("Nobody is logged in"));

    product.write(store(&product), r#"{"access_token": "access-9"#);
    let told = product.run(STATUS).await.stderr;
    assert!(told.contains("is damaged") && !told.contains("access-9"), "{told}");
}

#[tokio::test]
async fn a_client_logs_in_and_its_conversation_outlives_a_restart() {
    let mut world = World::bare().await;
    let chatgpt = FakeChatGpt::start(&mut world.product).await;
    world.product.up().await;
    let post = async |world: &World, route: &str, body: Value| {
        world.call(Method::POST, &format!("{ROUTES}/{route}"), body).await
    };
    assert_eq!(world.get(&format!("{ROUTES}/status")).await["connected"], false);
    let model = world.get(&format!("{ROUTES}/models")).await["models"][0].clone();
    let (_, started) = post(&world, "device/start", Value::Null).await;
    assert_eq!(started["user_code"], FakeChatGpt::USER_CODE);
    let code = json!({ "device_code": started["device_code"] });
    assert_eq!(post(&world, "device/poll", code.clone()).await.1["connected"], false);
    chatgpt.approve();
    let (_, status) = post(&world, "device/poll", code.clone()).await;
    assert_eq!(status["account_email"], FakeChatGpt::EMAIL);
    assert_eq!(world.get(&format!("{ROUTES}/status")).await, status);
    assert_eq!(post(&world, "device/poll", code).await.0, 404);

    // The request also names an address, which must never see the token.
    let llm =
        json!({ "model": model, "auth_type": "subscription", "subscription_vendor": "openai" });
    let id = world.create(json!({ "agent": { "llm": llm } })).await.info().await.unwrap().id;
    world.restart().await;
    edit_store(&world.product, "expires_at", 0.into());
    chatgpt.model().plan([Reply::text("Hello.")]);
    let mut socket = world.product.client().conversation(id).watch(Resend::All).await.unwrap();
    let message =
        json!({ "role": "user", "content": [{ "type": "text", "text": "Hi." }], "run": true });
    world.call(Method::POST, &format!("/api/conversations/{id}/events"), message).await;
    let events = until_status(&mut socket, Status::Finished).await;
    assert_eq!(events.iter().find_map(|event| event.final_reply()).unwrap(), "Hello.");
    assert_eq!((chatgpt.refreshes(), world.model.requests().len()), (1, 0));

    let (_, started) = post(&world, "device/start", Value::Null).await;
    assert_eq!(post(&world, "logout", Value::Null).await.1["connected"], false);
    chatgpt.approve();
    let late = json!({ "device_code": started["device_code"] });
    assert_eq!(post(&world, "device/poll", late).await.0, 404);
    assert!(!store(&world.product).exists());
}
