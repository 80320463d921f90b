//! The protocol's reference server, and a real browser. `checks/mcp/run` installs and runs these.

use std::path::PathBuf;
use std::process::Stdio;

use axum::Router;
use axum::http::{HeaderMap, StatusCode};
use axum::response::Html;
use axum::routing::get;
use serde_json::{Value, json};
use smolpaws_testkit::{Reply, soon};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

use crate::reach::{offered, serve};
use crate::world::{OWNER, World};

/// The server would listen on every interface. This keeps it on loopback, and prints the port.
const ON_LOOPBACK: &str = "data:text/javascript,import {Server} from 'node:net';\
    const listen = Server.prototype.listen;\
    Server.prototype.listen = function (port) {\
        return listen.call(this, port, '127.0.0.1', () => console.error('port', this.address().port));\
    };";

fn node_modules() -> PathBuf {
    std::env::var("MCP_NODE_MODULES").expect("a run through checks/mcp/run").into()
}

fn everything() -> PathBuf {
    node_modules().join(".bin/mcp-server-everything")
}

async fn everything_over_http(port: &str) -> (Child, String) {
    let mut node = Command::new("node");
    node.args(["--import", ON_LOOPBACK]).arg(everything()).arg("streamableHttp");
    node.env_clear().env("PATH", std::env::var("PATH").unwrap()).env("PORT", port);
    let mut child =
        node.stdout(Stdio::null()).stderr(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
    let mut lines = BufReader::new(child.stderr.take().unwrap()).lines();
    loop {
        let line = soon("the port", lines.next_line()).await.unwrap().unwrap();
        if let Some(port) = line.strip_prefix("port ") {
            tokio::spawn(async move { while let Ok(Some(_)) = lines.next_line().await {} });
            return (child, port.to_owned());
        }
    }
}

async fn use_everything(world: &World) {
    let call = |tool: &str, arguments: Value| {
        world.result_of(OWNER, Reply::call(&format!("all__{tool}"), arguments))
    };
    assert_eq!(call("echo", json!({"message": "猫\n\"1\""})).await, "Echo: 猫\n\"1\"");
    assert_eq!(call("get-sum", json!({"a": 2, "b": 3})).await, "The sum of 2 and 3 is 5.");
    assert!(call("get-sum", json!({"a": "two"})).await.contains("validation"));
    let weather = call("get-structured-content", json!({"location": "Chicago"})).await;
    assert!(weather.contains("temperature"), "{weather}");
    assert!(call("get-resource-links", json!({"count": null})).await.contains("demo://"));
    assert!(call("get-resource-reference", json!({})).await.contains("plaintext resource"));
    let slow = call("trigger-long-running-operation", json!({"duration": 1, "steps": 2})).await;
    assert!(slow.contains("completed"), "{slow}");
    let variables = call("get-env", json!({})).await;
    assert!(variables.contains("PATH") && !variables.contains("TELEGRAM"), "{variables}");
    call("get-tiny-image", json!({})).await;
    let requests = world.model.requests();
    let last = &requests.last().unwrap().body;
    assert!(last["messages"].to_string().contains("data:image/png;base64,iVBOR"));
    assert_eq!(last["tools"].to_string(), requests[0].body["tools"].to_string());
}

#[tokio::test]
#[ignore = "needs Node"]
async fn the_reference_server_works_over_stdio() {
    let config = format!("[mcp.all]\ncommand = '{}'", everything().display());
    use_everything(&World::start_with(&config).await).await;
}

#[tokio::test]
#[ignore = "needs Node"]
async fn the_reference_server_works_over_http_and_after_its_restart() {
    let (mut server, port) = everything_over_http("0").await;
    let world = World::start_with(&format!("[mcp.all]\nurl = 'http://127.0.0.1:{port}/mcp'")).await;
    use_everything(&world).await;
    let echo = || world.result_of(OWNER, Reply::call("all__echo", json!({"message": "again"})));
    server.kill().await.unwrap();
    (server, _) = everything_over_http(&port).await;
    assert_eq!(echo().await, "Echo: again");
    server.kill().await.unwrap();
    assert!(echo().await.contains("Nothing was done."));
}

#[tokio::test]
#[ignore = "needs Node and Chromium"]
async fn the_documented_browser_reads_a_page_and_keeps_its_login() {
    let inbox = async |headers: HeaderMap| {
        let known = headers.get("cookie").is_some_and(|cookie| cookie == "user=ann");
        let words = if known { "Ann has" } else { "Nobody has" };
        Html(format!("<body><script>document.body.append('{words} ', 6 * 7, ' notes')</script>"))
    };
    let login = ([("set-cookie", "user=ann; Max-Age=86400")], Html("Welcome"));
    let host = serve(Router::new().route("/", get(inbox)).route("/login", get(login))).await;
    let nowhere = serve(Router::new().fallback(StatusCode::FORBIDDEN)).await;

    let manual = include_str!("../../../../docs/reach.md");
    let recipe = &manual[manual.find("[mcp.browser]").unwrap()..];
    let recipe = recipe.split("```").next().unwrap();
    // The browser stays on loopback, and may run as root.
    let mut world = World::start_with(&format!(
        "{recipe}[mcp.browser.env]\nPLAYWRIGHT_MCP_PROXY_SERVER = 'http://{nowhere}'\n\
        PLAYWRIGHT_MCP_PROXY_BYPASS = '127.0.0.1'\nPLAYWRIGHT_MCP_SANDBOX = 'false'"
    ))
    .await;
    let folder = world.product.folder("home/mcp/browser");
    std::os::unix::fs::symlink(node_modules(), folder.join("node_modules")).unwrap();
    let read = async |world: &World, path: &str| {
        let go = Reply::call(
            "browser__browser_navigate",
            json!({"url": format!("http://{host}{path}")}),
        );
        let went = world.result_of(OWNER, go).await;
        went + &world.result_of(OWNER, Reply::call("browser__browser_snapshot", json!({}))).await
    };
    assert_eq!(
        offered(&world, OWNER, "browser__").await.len(),
        recipe.matches("\"browser_").count()
    );
    for (path, words) in [("/", "Nobody has 42 notes"), ("/login", "Welcome")] {
        let page = read(&world, path).await;
        assert!(page.contains(words), "{page}");
    }
    let save = Reply::call("browser__browser_snapshot", json!({"filename": "../outside.txt"}));
    assert!(world.result_of(OWNER, save).await.contains("denied"));
    assert!(!folder.join("outside.txt").exists());

    world.all_synced().await;
    world.restart().await;
    let page = read(&world, "/").await;
    assert!(page.contains("Ann has 42 notes"), "{page}");
}
