//! The web tools against sites on loopback.
#![cfg(test)]

mod fetch;
mod search;

use axum::Router;
use serde_json::Value;
use smolpaws_agent::{Call, DynTool, Secrets};
use tokio::net::TcpListener;

/// Answers the port.
async fn serve(site: Router) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    tokio::spawn(axum::serve(listener, site).into_future());
    port
}

async fn call(tool: &dyn DynTool, arguments: Value) -> Result<String, String> {
    let (arguments, _) = tool.check(serde_json::from_value(arguments).unwrap())?;
    let result = tool.call(arguments, Call { action_id: "1", secrets: &Secrets::default() }).await;
    if result.is_error { Err(result.text()) } else { Ok(result.text()) }
}
