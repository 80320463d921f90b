//! An OpenHands agent's `mcp_config`.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::PathBuf;

use serde::Deserialize;
use serde_json::Value;
use smolpaws_protocol::Object;

use crate::config::Written;
use crate::{Config, Configs};

type Pairs = BTreeMap<String, String>;

#[derive(Deserialize)]
struct Server {
    command: Option<String>,
    args: Option<Vec<String>>,
    env: Option<Pairs>,
    cwd: Option<PathBuf>,
    url: Option<String>,
    headers: Option<Pairs>,
    auth: Option<Auth>,
    #[serde(alias = "type")]
    transport: Option<String>,
    timeout: Option<f64>,
    enabled: Option<bool>,
}

#[derive(Deserialize)]
#[serde(tag = "strategy", rename_all = "snake_case")]
enum Auth {
    None,
    Bearer { value: String },
    ApiKey { value: String, header_name: Option<String> },
    Header { headers: Pairs },
}

/// The enabled servers of an `mcp_config`, or what is wrong with it.
pub fn from_openhands(mcp_config: &Object) -> Result<Configs, String> {
    let servers = mcp_config.get("mcpServers").and_then(Value::as_object).unwrap_or(mcp_config);
    let enabled = servers.iter().filter_map(|(name, server)| {
        let config = config(server).map_err(|problem| format!("`mcp_config.{name}`: {problem}"));
        Some(config.transpose()?.map(|config| (name.clone(), config)))
    });
    enabled.collect()
}

fn config(server: &Value) -> Result<Option<Config>, String> {
    // The parser's own message may quote a key.
    let shape = "a field has the wrong type, or `auth` is not bearer, api_key or header";
    let server = Server::deserialize(server).map_err(|_| shape)?;
    if server.enabled == Some(false) {
        return Ok(None);
    }
    if server.transport.as_deref() == Some("sse") {
        return Err("the transport must be stdio or streamable HTTP".to_owned());
    }
    let mut headers = server.headers.unwrap_or_default();
    match server.auth {
        None | Some(Auth::None) => {}
        Some(Auth::ApiKey { value, header_name: Some(name) }) => _ = headers.insert(name, value),
        Some(Auth::Bearer { value } | Auth::ApiKey { value, .. }) => {
            headers.insert("Authorization".to_owned(), format!("Bearer {value}"));
        }
        Some(Auth::Header { headers: more }) => headers.extend(more),
    }
    let written = Written {
        command: server.command,
        args: server.args.unwrap_or_default(),
        env: server.env.unwrap_or_default(),
        cwd: server.cwd,
        url: server.url,
        headers,
        tools: None,
        timeout: server.timeout.and_then(|seconds| NonZeroU32::new(seconds.ceil() as u32)),
    };
    let mut values = written.env.values().chain(written.headers.values()).chain(&written.url);
    if values.any(|value| value.contains("${")) {
        return Err("`${NAME}` is not filled in here. Give the value itself.".to_owned());
    }
    Ok(Some(written.try_into()?))
}
