use serde_json::{Value, json};
use smolpaws_llm::{Format, Profile, Request, connect};
use smolpaws_protocol::{Content, Message, Role, ToolCall};
use smolpaws_testkit::{Reply, ScriptedModel};

use crate::support::*;

/// The body that the strict server accepts for `messages`, in Chat Completions.
async fn sent(profile: Profile, messages: &[Message]) -> Value {
    let server = ScriptedModel::start().await;
    server.plan([Reply::empty()]);
    listen(
        &Profile { base_url: Some(server.url()), format: Some(Format::ChatCompletions), ..profile },
        messages,
    )
    .await
    .0
    .unwrap();
    server.requests().remove(0).body
}

fn calling(ids: &[&str]) -> Message {
    let call = |id: &&str| ToolCall { id: (*id).into(), name: "f".into(), ..ToolCall::default() };
    Message { tool_calls: ids.iter().map(call).collect(), ..Message::new(Role::Assistant, "") }
}

#[tokio::test]
async fn images_of_tool_results_follow_their_batch() {
    let messages = [
        Message {
            content: vec![Content::text("See"), Content::image("data:1")],
            ..Message::default()
        },
        Message::new(Role::Assistant, " "),
        calling(&["a", "b"]),
        Message { content: vec![Content::image("data:2")], ..result_of("a", "") },
        Message { content: vec![Content::text("\"1\""), Content::text("2")], ..result_of("b", "") },
    ];
    let shown = |text, url| {
        let image = json!({ "type": "image_url", "image_url": { "url": url } });
        json!({ "role": "user", "content": [{ "type": "text", "text": text }, image] })
    };
    let call = |id| json!({ "type": "function", "id": id, "function": { "name": "f", "arguments": "{}" } });
    let expected = json!([
        shown("See", "data:1"),
        { "role": "assistant", "tool_calls": [call("a"), call("b")] },
        { "role": "tool", "tool_call_id": "a", "content": "The image is in the next user message." },
        { "role": "tool", "tool_call_id": "b", "content": "\"1\"\n2" },
        shown("Images from the tool results above:", "data:2"),
    ]);
    assert_eq!(sent(Profile::new("openai", "m"), &messages).await["messages"], expected);
}

#[tokio::test]
async fn reasoning_goes_back_only_where_it_is_wanted() {
    let server = ScriptedModel::start().await;
    server.answer_with(|_| Reply::text("Yes").with_reasoning("Hm"));
    let mut foreign = calling(&["a"]);
    foreign.reasoning.reasoning_content = Some("Another model's".into());
    for (provider, model, expected) in [
        ("deepseek", "any", json!(["Hm", "", null])),
        ("openrouter", "deepseek/deepseek-v4.1-flash", json!(["Hm", "", null])),
        ("ollama", "Qwen3:8b", json!(["Hm", null, null])),
        ("groq", "qwen/qwen3.8-27b", json!([null, null, null])),
        ("xai", "grok-4.6", json!([null, null, null])),
    ] {
        let profile = Profile { base_url: Some(server.url()), ..Profile::new(provider, model) };
        let ([user], own) = (hello(), ask(&profile).await.unwrap().message);
        let messages = [user.clone(), own, user, foreign.clone(), result_of("a", "")];
        listen(&profile, &messages).await.0.unwrap();
        let body = server.requests().pop().unwrap().body;
        let echoed = [1, 3, 4].map(|index| &body["messages"][index]["reasoning_content"]);
        assert_eq!(json!(echoed), expected, "{model}");
    }
}

#[tokio::test]
async fn settings_go_out_under_each_providers_names() {
    let cases = [
        (
            "openai",
            "gpt-6.1-terra",
            None,
            json!({ "max_completion_tokens": 9, "reasoning_effort": "none" }),
        ),
        ("openai", "m", None, json!({ "max_completion_tokens": 9, "temperature": 0.5 })),
        (
            "ollama",
            "m",
            Some("low"),
            json!({ "max_tokens": 9, "temperature": 0.5, "reasoning_effort": "low" }),
        ),
        (
            "openrouter",
            "m",
            Some("low"),
            json!({ "max_tokens": 9, "temperature": 0.5, "reasoning": { "effort": "low" } }),
        ),
    ];
    for (provider, model, effort, expected) in cases {
        let profile = json!({
            "providerId": provider, "model": model, "reasoningEffort": effort, "temperature": 0.5,
            "maxOutputTokens": 9, "extraBody": { "stream_options": null },
        });
        let mut body = sent(serde_json::from_value(profile).unwrap(), &hello()).await;
        let always = ["model", "stream", "messages", "tools"];
        body.as_object_mut().unwrap().retain(|field, _| !always.contains(&field.as_str()));
        assert_eq!(body, expected);
    }
}

#[tokio::test]
async fn a_request_without_tools_or_key_carries_neither() {
    let server = ScriptedModel::start().await;
    let mut profile = profile_at(&format!("{}/chat/completions/", server.url()));
    profile.headers.insert("X-Title".into(), "Paws".into());
    let request = Request { system: "Be brief.", messages: &hello(), ..Request::default() };
    let response = connect(&profile, None).unwrap().complete(request).await.unwrap();
    assert_eq!(response.message.text(), "Side answer");
    let sent = &server.side_requests()[0];
    assert_eq!((sent.system().as_str(), sent.key()), ("Be brief.", None));
    assert_eq!(sent.headers["x-title"], "Paws");
}
