//! What the server says about itself.

use std::sync::LazyLock;
use std::time::Instant;

use axum::Json;
use axum::extract::State;
use axum::http::{Method, Uri};
use serde::Serialize;
use serde_json::{Value, json};
use smolpaws_protocol::{KEY_HEADER, UPSTREAM_VERSION};
use utoipa::ToSchema;
use utoipa::openapi::OpenApi;

use super::{Api, Routes};
use crate::Error;
use crate::routes;

static STARTED: LazyLock<Instant> = LazyLock::new(Instant::now);

pub fn routes() -> Routes {
    LazyLock::force(&STARTED);
    routes!(health, alive, ready, server_info, home)
}

#[derive(Serialize, ToSchema)]
struct Health {
    status: &'static str,
}

#[utoipa::path(get, path = "/health", responses((status = OK, body = Health)))]
async fn health() -> Json<Health> {
    Json(Health { status: "ok" })
}

#[utoipa::path(get, path = "/alive", responses((status = OK, body = Health)))]
async fn alive() -> Json<Health> {
    health().await
}

#[utoipa::path(get, path = "/ready", responses((status = OK, body = Health)))]
async fn ready() -> Json<Health> {
    Json(Health { status: "ready" })
}

#[derive(Serialize, ToSchema)]
struct ServerInfo {
    title: &'static str,
    /// The OpenHands release whose API this is. Clients decide by it what they may ask for.
    version: &'static str,
    sdk_version: &'static str,
    tools_version: &'static str,
    smolpaws_version: &'static str,
    /// The commit of smolpaws, or `unknown` if it was not built from a checkout.
    build_git_sha: &'static str,
    /// In seconds.
    uptime: u64,
    capabilities: &'static [&'static str],
    /// Clients leave out the tools that are not listed.
    usable_tools: Vec<&'static str>,
}

#[utoipa::path(get, path = "/server_info", responses((status = OK, body = ServerInfo)))]
async fn server_info(State(api): State<Api>) -> Json<ServerInfo> {
    Json(ServerInfo {
        title: "smolpaws",
        version: UPSTREAM_VERSION,
        sdk_version: UPSTREAM_VERSION,
        tools_version: UPSTREAM_VERSION,
        smolpaws_version: env!("CARGO_PKG_VERSION"),
        build_git_sha: api.commit,
        usable_tools: api.server.host.tools(),
        uptime: STARTED.elapsed().as_secs(),
        capabilities: &["idempotent_conversation_create_v1", "conversation_runtime_routes_v1"],
    })
}

#[utoipa::path(get, path = "/", responses((status = OK, body = ServerInfo)))]
async fn home(api: State<Api>) -> Json<ServerInfo> {
    server_info(api).await
}

/// 501 for an operation of upstream's that has no route here, and 404 for anything else.
pub async fn unserved(method: Method, uri: Uri) -> Error {
    let matches = |operation: &&str| {
        let (verb, pattern) = operation.split_once(' ').unwrap_or_default();
        let mut asked = uri.path().split('/');
        let fits =
            |part: &str| asked.next().is_some_and(|given| given == part || part.starts_with('{'));
        verb == method
            && pattern.split('/').all(fits)
            && (asked.next().is_none() || pattern.ends_with("path}"))
    };
    match include_str!("upstream-operations.txt").lines().find(matches) {
        Some(operation) => Error::NotServed(operation.to_owned()),
        None => Error::NotFound("Route"),
    }
}

/// Completes what the routes say of themselves with what holds for all of them.
pub fn describe(routes: OpenApi) -> Value {
    let mut document = json!(routes);
    document["info"] = json!({"title": "smolpaws", "version": env!("CARGO_PKG_VERSION")});
    document["components"]["securitySchemes"] =
        json!({"key": {"type": "apiKey", "in": "header", "name": KEY_HEADER}});
    let problem = json!({"type": "object", "required": ["detail"], "properties": {"detail": {}}});
    let failure = json!({
        "description": "A failure. `detail` is a sentence, or in a 422 a list of `{loc, msg, type}`.",
        "content": {"application/json": {"schema": problem}},
    });
    for (path, item) in document["paths"].as_object_mut().into_iter().flatten() {
        for operation in item.as_object_mut().into_iter().flat_map(|item| item.values_mut()) {
            operation["responses"]["default"] = failure.clone();
            if path.starts_with("/api/") {
                operation["security"] = json!([{"key": []}]);
            }
        }
        let named = path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'));
        let parameter = |name: &str| {
            let format = if name == "conversation_id" {
                json!({"type": "string", "format": "uuid"})
            } else {
                json!({"type": "string"})
            };
            json!({"name": name, "in": "path", "required": true, "schema": format})
        };
        item["parameters"] = named.map(parameter).collect();
    }
    document
}
