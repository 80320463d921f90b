//! MCP servers that behave, die, stall and cling. See `real_mcp` for real ones.

use std::path::PathBuf;
use std::process::Command;
use std::sync::{Arc, Mutex};

use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;
use axum::routing::post;
use axum::{Json, Router};
use reqwest::Method;
use serde_json::{Value, json};
use smolpaws_client::Resend;
use smolpaws_protocol::Status;
use smolpaws_testkit::{Reply, soon};

use crate::reach::{offered, serve};
use crate::world::{FRIEND, OWNER, World, until_status};

const SERVER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/it/mcp_server.sh");
const TOOLS: [&str; 3] = ["test__act", "test__look", "test__terminal"];

fn table(name: &str) -> String {
    format!("[mcp.{name}]\ncommand = 'bash'\nargs = ['{SERVER}']\n")
}

fn act(what: &str) -> Reply {
    Reply::call("test__act", json!({"do": what}))
}

fn file(world: &World, name: &str) -> PathBuf {
    world.product.folder("home/mcp/test").join(name)
}

fn lines(world: &World, name: &str) -> Vec<String> {
    let text = std::fs::read_to_string(file(world, name)).unwrap_or_default();
    text.lines().map(String::from).collect()
}

/// Makes a named pipe, and reads it until its writer closes it or dies.
fn read_pipe(path: PathBuf) -> impl Future<Output = String> {
    assert!(Command::new("mkfifo").arg(&path).status().unwrap().success());
    let (done, read) = tokio::sync::oneshot::channel();
    std::thread::spawn(move || done.send(std::fs::read_to_string(path).unwrap()));
    async { soon("the pipe's end", read).await.unwrap() }
}

#[tokio::test]
async fn a_server_starts_once_when_needed_for_those_who_may_use_it() {
    let world = World::start_with(&table("test")).await;
    assert_eq!(offered(&world, FRIEND, "__").await, [""; 0]);
    assert_eq!(lines(&world, "starts").len(), 0);
    assert_eq!(offered(&world, OWNER, "__").await, TOOLS);

    let grant = format!("[scopes.'telegram:chat:{FRIEND}']\nmcp = ['test']\n");
    world.configure(&[table("test"), table("other"), grant].concat());
    assert_eq!(offered(&world, FRIEND, "__").await, TOOLS);
    assert_eq!(world.result_of(FRIEND, act("work")).await, "Fine.");
    assert_eq!(offered(&world, OWNER, "__").await.len(), 6);
    assert_eq!(lines(&world, "starts").len(), 1);

    world.configure(&format!("{}tools = ['look']", table("test")));
    assert_eq!(offered(&world, OWNER, "__").await, ["test__look"]);
    world.configure("");
    assert_eq!(offered(&world, OWNER, "__").await, [""; 0]);
}

#[tokio::test]
async fn a_server_gets_only_the_secrets_named_and_its_results_are_tamed() {
    let world = World::start_with(&(table("test") + "env = { GIVEN = 'a-${MINE}' }")).await;
    assert_eq!(offered(&world, OWNER, "__").await, [""; 0]);
    world.product.logged("`test` is not running: MINE is not set").await;
    world.product.write(".env", "MINE=0123456789");
    assert_eq!(world.result_of(OWNER, act("env")).await, "given=a-<secret-hidden> length=12 ours=");
    let long = world.result_of(OWNER, act("long")).await;
    assert!(long.len() <= 40_000 && long.contains("<response clipped>"));
    assert!(world.result_of(OWNER, act("fail")).await.contains("It went wrong."));
    assert!(world.result_of(OWNER, act("garble")).await.contains("An image is left out"));
}

#[tokio::test]
async fn a_call_that_kills_or_stalls_its_server_is_not_repeated_and_the_next_works() {
    let world = World::start_with(&(table("test") + "timeout = 3")).await;
    assert!(world.result_of(OWNER, act("die")).await.contains("The outcome is unknown."));
    world.product.logged("it ended with code 3").await;
    assert!(world.result_of(OWNER, act("stall")).await.contains("no answer in 3 seconds"));
    assert_eq!(world.result_of(OWNER, act("work")).await, "Fine.");
    assert_eq!(lines(&world, "calls"), ["die", "stall", "cancelled", "work"]);
    assert_eq!(lines(&world, "starts").len(), 2);
    let requests = world.model.requests();
    let tools: Vec<_> = requests.iter().map(|it| it.body["tools"].to_string()).collect();
    assert!(tools.iter().all(|list| *list == tools[0]));
}

#[tokio::test]
async fn servers_that_are_missing_mute_or_broken_do_not_fail_a_run() {
    let host = serve(Router::new().fallback("<html>")).await;
    let world = World::start_with(&format!(
        "{}[mcp.missing]\ncommand = 'no-such-program'\n[mcp.mute]\ncommand = 'sleep'\n\
        args = ['300']\n[mcp.page]\nurl = 'http://{host}/?key=k3y-in-the-address'",
        table("test")
    ))
    .await;
    assert_eq!(offered(&world, OWNER, "__").await, TOOLS);
    world.product.logged("no-such-program").await;
    world.product.logged("`page` is not running").await;
    assert!(!world.product.log().contains("k3y"));
}

#[tokio::test]
async fn a_server_that_clings_ends_when_the_product_is_killed_or_its_table_removed() {
    for killed in [true, false] {
        let mut world = World::start_with(&table("test")).await;
        let ended = read_pipe(file(&world, "lifeline"));
        assert_eq!(world.result_of(OWNER, act("cling")).await, "Clinging.");
        if killed {
            world.product.kill().await;
        } else {
            world.configure("");
            offered(&world, OWNER, "__").await;
        }
        assert_eq!(ended.await, "");
    }
}

#[tokio::test]
async fn after_a_crash_only_a_call_that_reads_is_made_again() {
    for (tool, repeated) in [("test__look", true), ("test__act", false)] {
        let mut world = World::start_with(&table("test")).await;
        let called = read_pipe(file(&world, "calls"));
        world.model.plan([Reply::call(tool, json!({"do": "stall"})), Reply::text("Done.")]);
        world.telegram.say(OWNER, "Go.");
        assert_eq!(called.await, "stall\n");
        world.all_synced().await;
        world.product.kill().await;
        std::fs::rename(file(&world, "calls"), file(&world, "released")).unwrap();
        world.product.up().await;
        assert_eq!(world.next(OWNER).await == "Done.", repeated);
        assert_eq!(lines(&world, "calls").len(), usize::from(repeated));
    }
}

/// A web server that wants `key`. Each call makes it forget the session, and `lose` gets no result.
fn forgetful(key: &'static str, calls: Arc<Mutex<Vec<Value>>>) -> Router {
    let answer = async move |headers: HeaderMap, Json(request): Json<Value>| {
        let mut calls = calls.lock().unwrap();
        let session = calls.len().to_string();
        let result = match request["method"].as_str().unwrap() {
            _ if headers["authorization"] != key => {
                return StatusCode::UNAUTHORIZED.into_response();
            }
            "initialize" => json!({
                "protocolVersion": "2025-06-18", "capabilities": {"tools": {}},
                "serverInfo": {"name": "test", "version": "1"},
            }),
            _ if headers["mcp-session-id"] != session => {
                return StatusCode::NOT_FOUND.into_response();
            }
            "tools/list" => json!({"tools": [{"name": "act", "inputSchema": {"type": "object"}}]}),
            "tools/call" => {
                calls.push(request["params"]["arguments"].clone());
                if request["params"]["arguments"]["do"] == "lose" {
                    return StatusCode::NOT_FOUND.into_response();
                }
                json!({"content": [{"type": "text", "text": format!("Fine, {key}.")}]})
            }
            "ping" => json!({}),
            _ => return StatusCode::ACCEPTED.into_response(),
        };
        let answer = json!({"jsonrpc": "2.0", "id": request["id"], "result": result});
        ([("mcp-session-id", session)], Json(answer)).into_response()
    };
    Router::new().route("/mcp", post(answer))
}

#[tokio::test]
async fn a_web_server_that_forgets_the_session_gets_each_call_once() {
    let calls = Arc::new(Mutex::default());
    let host = serve(forgetful("Bearer 0123456789", calls.clone())).await;
    let headers = "headers = { Authorization = 'Bearer ${MINE}' }";
    let world =
        World::start_with(&format!("[mcp.test]\nurl = 'http://{host}/mcp'\n{headers}")).await;
    world.product.write(".env", "MINE=0123456789");
    assert_eq!(world.result_of(OWNER, act("one")).await, "Fine, Bearer <secret-hidden>.");
    assert!(world.result_of(OWNER, act("lose")).await.contains("The outcome is unknown."));
    assert_eq!(world.result_of(OWNER, act("two")).await, "Fine, Bearer <secret-hidden>.");
    assert_eq!(*calls.lock().unwrap(), ["one", "lose", "two"].map(|what| json!({"do": what})));
}

#[tokio::test]
async fn an_api_agent_has_the_servers_that_it_brings_and_not_the_owners() {
    let host = serve(forgetful("Bearer 0123456789", Arc::default())).await;
    let world = World::start_with(&table("owners")).await;
    let auth = json!({"strategy": "bearer", "value": "0123456789"});
    let servers = json!({
        "test": {"url": format!("http://{host}/mcp"), "auth": auth},
        "local": {"command": "bash", "args": [SERVER]},
        "off": {"command": "bash", "args": [SERVER], "enabled": false},
    });
    let agent = json!({"mcp_config": servers, "filter_tools_regex": "act|local__look"});
    let conversation = world.create(json!({"agent": agent})).await;
    let shown = &conversation.info().await.unwrap().agent["mcp_config"]["test"]["auth"];
    assert_eq!(shown, &json!({"strategy": "bearer", "value": "**********"}));
    let mut socket = conversation.watch(Resend::Nothing).await.unwrap();
    world.model.plan([act("work"), Reply::text("Done.")]);
    soon("the reply", conversation.ask("Go.")).await.unwrap();
    let events = json!(until_status(&mut socket, Status::Finished).await);
    let first = |field| events.as_array().unwrap().iter().find_map(|event| event.get(field));
    assert_eq!(first("action").unwrap(), &json!({"kind": "MCPToolAction", "data": {"do": "work"}}));
    assert_eq!(first("observation").unwrap()["kind"], "MCPToolObservation");
    assert_eq!(world.newest("tool"), "Fine, Bearer <secret-hidden>.");
    let mut names = world.model.requests()[0].tool_names();
    names.retain(|name| name.contains("__"));
    assert_eq!(names, ["local__act", "local__look", "test__act"]);

    let ended = read_pipe(world.product.home().join("mcp/agent-server/local/lifeline"));
    world.model.plan([Reply::call("local__act", json!({"do": "cling"})), Reply::text("Done.")]);
    soon("the reply", conversation.ask("Again.")).await.unwrap();
    conversation.delete().await.unwrap();
    assert_eq!(ended.await, "");

    let old = json!({"old": {"url": format!("http://{host}/mcp"), "transport": "sse"}});
    let request = world.creation(json!({"agent": {"mcp_config": old}}));
    let (status, body) = world.call(Method::POST, "/api/conversations", request).await;
    assert!(status == 422 && body.to_string().contains("mcp_config.old"), "{status} {body}");
}
