use std::collections::HashMap;

use axum::extract::Query;
use axum::http::{HeaderMap, StatusCode};
use axum::routing::{get, post};
use axum::{Json, Router};
use serde_json::{Value, json};
use smolpaws_browse::{SearchSettings, WebSearch};

use crate::{call, serve};

const KEY: &str = "search-key-51aa";
type Answer = Result<Json<Value>, (StatusCode, String)>;

async fn searxng(Query(asked): Query<HashMap<String, String>>) -> Answer {
    assert_eq!(asked["format"], "json");
    let result = json!({"title": asked["q"], "url": "https://cats.example/", "content": "A & B"});
    Ok(Json(json!({"results": [result]})))
}

async fn brave(headers: HeaderMap, Query(asked): Query<HashMap<String, String>>) -> Answer {
    if headers["x-subscription-token"] != KEY {
        return Err((StatusCode::UNPROCESSABLE_ENTITY, format!("Bad token in {headers:?}")));
    }
    assert_eq!((&*asked["count"], &*asked["text_decorations"]), ("8", "false"));
    let result =
        json!({"title": asked["q"], "url": "https://cats.example/", "description": "A &amp; B"});
    // Without results there is no `web`.
    Ok(Json(if asked["q"] == "dogs" { json!({}) } else { json!({"web": {"results": [result]}}) }))
}

async fn tavily(headers: HeaderMap, Json(asked): Json<Value>) -> Answer {
    assert_eq!(headers["authorization"], format!("Bearer {KEY}"));
    assert_eq!(asked["max_results"], 8);
    let result =
        json!({"title": asked["query"], "url": "https://cats.example/", "content": "A &\nB"});
    Ok(Json(json!({"results": [result]})))
}

async fn search(
    provider: &str,
    path: &str,
    key: Option<&str>,
    query: &str,
) -> Result<String, String> {
    let providers = Router::new()
        .route("/searx/search", get(searxng))
        .route("/html-only/search", get(StatusCode::FORBIDDEN))
        .route("/res/v1/web/search", get(brave))
        .route("/search", post(tavily));
    let url = format!("http://127.0.0.1:{}{path}", serve(providers).await);
    let settings = serde_json::from_value(json!({"provider": provider, "url": url})).unwrap();
    call(&WebSearch { settings, key: key.map(Into::into) }, json!({"query": query})).await
}

#[tokio::test]
async fn every_provider_gives_the_same_form() {
    let setups =
        [("searxng", "/searx/"), ("searxng", "/searx/search"), ("brave", ""), ("tavily", "")];
    for (provider, path) in setups {
        let found = search(provider, path, Some(KEY), "猫 & q=1").await;
        assert_eq!(found.unwrap(), "猫 & q=1\nhttps://cats.example/\nA & B");
    }
    assert_eq!(search("brave", "", Some(KEY), "dogs").await.unwrap(), "Nothing was found.");
}

#[tokio::test]
async fn a_failure_names_its_cause_and_never_the_key() {
    assert!(search("brave", "", None, "cats").await.unwrap_err().contains("BRAVE_API_KEY"));
    let refused = search("brave", "", Some("wrong-key"), "cats").await.unwrap_err();
    assert!(refused.contains("Bad token") && !refused.contains("wrong-key"), "{refused}");
    let closed = search("searxng", "/html-only", None, "cats").await.unwrap_err();
    assert!(closed.contains("search.formats"), "{closed}");
    let nowhere = serde_json::from_value::<SearchSettings>(json!({"provider": "searxng"}));
    assert!(nowhere.unwrap_err().to_string().contains("give a `url`"));
}
