//! A whole turn through a model server that we did not write.

use serde_json::json;
use smolpaws_client::Resend;
use smolpaws_protocol::Status;

use crate::world::{FRIEND, World};

#[tokio::test]
#[ignore = "needs a real model server: see checks/local-model"]
async fn llama_server_answers_a_telegram_message() {
    let mut world = World::bare().await;
    // A model this small cannot choose among our tools, and stops only if it is made to.
    let steering =
        json!({"tool_choice": "none", "grammar": r#"root ::= "It is " [A-Z] [a-z]{2,12} ".""#});
    let url = std::env::var("LLAMA_SERVER_URL").unwrap();
    let profile =
        json!({"providerId": "llama.cpp", "model": "smol", "baseUrl": url, "extraBody": steering});
    world.product.write("profiles/local.json", profile.to_string());
    world.product.up().await;
    world.telegram.say(FRIEND, "What is the capital of France?");
    world.telegram.typing(FRIEND).await;

    // Reading the prompt may take longer than the fake waits for a reply.
    let id = world.get("/api/conversations/search").await["items"][0]["id"].clone();
    let conversation = world.product.client().conversation(id.as_str().unwrap().parse().unwrap());
    let mut socket = conversation.watch(Resend::All).await.unwrap();
    while socket.next().await.unwrap().status().is_none_or(|status| status == Status::Running) {}

    let reply = world.next(FRIEND).await;
    assert!(reply.starts_with("It is ") && reply.ends_with('.'), "{reply}");
    let used =
        &conversation.info().await.unwrap().stats.usage_to_metrics["agent"].accumulated_token_usage;
    assert!(used.prompt_tokens > Some(1000) && used.completion_tokens > Some(0), "{used:?}");
}
