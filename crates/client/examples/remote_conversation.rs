//! A conversation on a running `smolpaws serve`, with its default model, in the current folder.
//!
//!     SESSION_API_KEY=$(smolpaws key) cargo run --example remote_conversation [URL]

use serde_json::json;
use smolpaws_client::Client;
use smolpaws_protocol::{StartConversationRequest, WorkspaceSpec};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let url = std::env::args().nth(1).unwrap_or_else(|| "http://127.0.0.1:8790".to_owned());
    let key = std::env::var("SESSION_API_KEY").map_err(|_| "set SESSION_API_KEY")?;
    let request = StartConversationRequest {
        workspace: WorkspaceSpec { working_dir: std::env::current_dir()? },
        agent: Some(json!({"llm": {"model": "smolpaws"}, "tools": [{"name": "terminal"}]})),
        ..StartConversationRequest::default()
    };

    let conversation = Client::new(&url, &key)?.create(&request).await?;
    let reply = conversation.ask("Which file here is the largest?").await?;
    println!("{}", reply.unwrap_or_default());
    Ok(conversation.delete().await?)
}
