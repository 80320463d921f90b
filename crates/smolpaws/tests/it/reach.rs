//! Who gets the web tools, and what they reach.

use axum::response::Html;
use axum::routing::get;
use axum::{Json, Router};
use serde_json::json;
use smolpaws_testkit::Reply;
use tokio::net::TcpListener;

use crate::world::{FRIEND, OWNER, World};

/// Serves `site` on loopback, and answers `HOST:PORT`.
pub async fn serve(site: Router) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let host = listener.local_addr().unwrap().to_string();
    tokio::spawn(axum::serve(listener, site).into_future());
    host
}

/// The tools of `user`'s chat whose names hold `part`.
pub async fn offered(world: &World, user: i64, part: &str) -> Vec<String> {
    world.model.plan([Reply::text("Hi.")]);
    assert_eq!(world.ask(user, "Hello.").await, "Hi.");
    let mut names = world.model.requests().last().unwrap().tool_names();
    names.retain(|name| name.contains(part));
    names
}

#[tokio::test]
async fn main_has_the_web_tools_and_another_chat_only_those_granted() {
    let found = json!({"results": [{"title": "Cats", "url": "https://cats.example/"}]});
    let host = serve(Router::new().route("/search", get(Json(found)))).await;
    let world = World::start().await;
    assert_eq!(offered(&world, OWNER, "web_").await, ["web_fetch"]);

    let search = format!("[search]\nprovider = 'searxng'\nurl = 'http://{host}'\n");
    world.configure(&search);
    assert_eq!(offered(&world, OWNER, "web_").await, ["web_fetch", "web_search"]);
    let call = || Reply::call("web_search", json!({"query": "cats"}));
    assert!(world.result_of(FRIEND, call()).await.contains("There is no tool `web_search`"));
    assert_eq!(offered(&world, FRIEND, "web_").await, [""; 0]);

    world.configure(&format!("{search}[scopes.'telegram:chat:{FRIEND}']\ntools = ['web_search']"));
    assert_eq!(offered(&world, FRIEND, "web_").await, ["web_search"]);
    assert!(world.result_of(FRIEND, call()).await.starts_with("Cats\nhttps://cats.example/"));
}

#[tokio::test]
async fn a_private_host_is_fetched_once_listed_and_never_through_a_proxy() {
    let host = serve(Router::new().fallback(Html("<h1>Purr</h1>"))).await;
    let proxy = serve(Router::new().fallback("From the proxy.")).await;
    let mut world = World::start().await;
    world.product.set_var("http_proxy", &format!("http://{proxy}"));
    world.stop_and_start().await;
    let fetch = || Reply::call("web_fetch", json!({"url": format!("http://{host}/")}));
    assert!(world.result_of(OWNER, fetch()).await.contains("`private_hosts` under [fetch]"));
    world.configure(&format!("[fetch]\nprivate_hosts = ['{host}']"));
    assert_eq!(world.result_of(OWNER, fetch()).await, format!("http://{host}/\n# Purr"));
}

#[tokio::test]
async fn a_mistake_in_these_settings_is_named() {
    let world = World::bare().await;
    for (config, words) in [
        ("[scopes.'a:b']\ntools = ['web_fecth']", "unknown variant `web_fecth`"),
        ("[scopes.'a:b']\nmcp = ['nope']", "line 2, key `scopes.a:b.mcp`: there is no [mcp.nope]"),
        ("[mcp.empty]", "key `mcp.empty`: give either `command` or `url`"),
        ("[fetch]\nprivate_hosts = ['http://nas']", "write one host"),
    ] {
        world.configure(config);
        let ran = world.product.run(&["up", "--port", "0"]).await;
        assert!(!ran.success && ran.stderr.contains(words), "{ran:?}");
    }
}
