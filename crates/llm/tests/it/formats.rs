//! What all four formats must do, and what each does its own way.

use std::sync::Arc;

use serde_json::{Value, json};
use smolpaws_llm::{Error, Format, Material, Profile, Request, ToolSchema, Usage, connect};
use smolpaws_protocol::{Content, Message};
use smolpaws_testkit::{Reply, ScriptedModel};

use crate::support::*;

fn speaking(format: Format, url: &str) -> Profile {
    Profile { format: Some(format), ..profile_at(url) }
}

fn showing(url: &str) -> Message {
    Message { content: vec![Content::text("See"), Content::image(url)], ..Message::default() }
}

#[tokio::test]
async fn each_format_carries_calls_images_reasoning_and_usage() {
    for format in FORMATS {
        let server = ScriptedModel::start().await;
        server.require_key(KEY);
        let calls = Reply::call("get_weather", json!({ "city": "Paris" }))
            .and_call("get_weather", json!({ "city": "Rome" }));
        server.plan([
            calls.with_reasoning("Two cities.").with_text("Looking."),
            Reply::text("Sunny ☀️"),
        ]);
        let profile = speaking(format, &server.url());

        let mut messages = vec![showing("data:image/png;base64,Zmlyc3Q=")];
        let first = listen(&profile, &messages).await.0.unwrap();
        let calls = first.message.tool_calls.clone();
        assert_eq!(
            [&calls[0].arguments, &calls[1].arguments],
            [r#"{"city":"Paris"}"#, r#"{"city":"Rome"}"#]
        );
        assert_eq!(first.message.reasoning.reasoning_content.as_deref(), Some("Two cities."));
        let detail = |tokens| (format != Format::ChatCompletions).then_some(tokens);
        let usage = Usage {
            prompt_tokens: Some(100),
            completion_tokens: Some(10),
            cache_read_tokens: detail(30),
            cache_write_tokens: (format == Format::Messages).then_some(20),
            reasoning_tokens: detail(4),
        };
        assert_eq!(first.usage, usage, "{format:?}");

        let content = showing("data:image/png;base64,c2Vjb25k").content;
        let pictured = Message { content, ..result_of(&calls[0].id, "") };
        messages.extend([first.message, pictured, result_of(&calls[1].id, "Hot")]);
        let (second, heard) = listen(&profile, &messages).await;
        assert_eq!(
            (second.unwrap().message.text(), heard.concat()),
            ("Sunny ☀️".into(), "Sunny ☀️".into())
        );
        let sent = server.requests().pop().unwrap();
        assert_eq!(sent.texts("tool"), ["See", "Hot"], "{format:?}");
        assert_eq!(sent.texts("assistant"), ["Looking."], "{format:?}");
        let sent = sent.body.to_string();
        assert!(["Zmlyc3Q=", "c2Vjb25k", "Rome"].iter().all(|it| sent.contains(it)), "{sent}");
    }
}

#[tokio::test]
async fn a_reply_that_is_cut_off_never_passes_as_whole() {
    for format in FORMATS {
        let server = ScriptedModel::start().await;
        let profile = Profile { retries: Some(5), ..speaking(format, &server.url()) };
        server.plan([Reply::text("It is").cut_off()]);
        let (response, heard) = listen(&profile, &hello()).await;
        assert_eq!(response.unwrap().message.text(), "It is\n\n[Cut off by the output limit.]");
        assert!(heard.concat().ends_with("limit.]"));
        for half in [
            Reply::raw_call("get_weather", "").with_text("Now"),
            Reply::empty().with_reasoning("Hm"),
        ] {
            server.plan([half.cut_off()]);
            assert!(matches!(ask(&profile).await, Err(Error::CutOff(_))), "{format:?}");
        }
        assert_eq!(server.requests().len(), 3);
    }
}

#[tokio::test]
async fn a_stream_that_fails_or_stops_short_is_an_error() {
    let [_, responses, messages, gemini] = FORMATS;
    let failed = |error| json!({ "type": "response.failed", "response": { "status": "failed", "error": error } });
    let (down, bad) = ("LLMServiceUnavailableError", "LLMBadRequestError");
    for (format, data, code) in [
        (responses, json!({ "type": "response.output_text.delta", "delta": "Hal" }), down),
        (responses, failed(json!({ "code": "server_error" })), down),
        (responses, failed(json!({ "code": "invalid_prompt" })), bad),
        (
            responses,
            failed(json!({ "code": "context_length_exceeded" })),
            "LLMContextWindowExceedError",
        ),
        (responses, json!({ "type": "error", "code": "rate_limit_exceeded" }), "LLMRateLimitError"),
        (messages, json!({ "type": "message_stop" }), down),
        (messages, json!({ "type": "error", "error": { "type": "overloaded_error" } }), down),
        (
            messages,
            json!({ "type": "message_delta", "delta": { "stop_reason": "refusal" } }),
            "LLMBadRequestError",
        ),
        (gemini, json!({ "candidates": [{ "content": { "parts": [{ "text": "Hal" }] } }] }), down),
        (gemini, json!({ "candidates": [{ "finishReason": "MALFORMED_FUNCTION_CALL" }] }), down),
        (gemini, json!({ "promptFeedback": { "blockReason": "OTHER" } }), "LLMBadRequestError"),
        (
            gemini,
            json!({ "error": { "code": 400, "details": [{ "reason": "API_KEY_INVALID" }] } }),
            "LLMAuthenticationError",
        ),
    ] {
        let server = Server::start([Answer::stream(&event(data.clone()))]).await;
        let error =
            ask(&Profile { format: Some(format), ..server.profile.clone() }).await.unwrap_err();
        assert_eq!(smolpaws_protocol::Failure::from(error).code, code, "{data}");
    }
}

#[tokio::test]
async fn a_refusal_blames_only_what_the_request_holds() {
    for (status, words) in [
        (400, "unknown variant `image_url`, expected `text`"),
        (404, "No endpoints found that support image input"),
        (500, "image input is not supported"),
        (413, "Request Entity Too Large"),
    ] {
        let refusal = || Answer::json(status, json!({ "error": { "message": words } }));
        let server = Server::start([refusal(), refusal()]).await;
        let error = listen(&server.retrying(5), &[showing("data:1")]).await.0.unwrap_err();
        assert!(matches!(error, Error::Rejected { what: Material::Images, .. }), "{error:?}");
        assert!(!matches!(ask(&server.profile).await.unwrap_err(), Error::Rejected { .. }));
    }
    let refusal = json!({ "error": { "message": "Invalid schema for function 'view_image'" } });
    let server = Server::start([Answer::json(400, refusal)]).await;
    let outcome = listen(&server.profile, &[showing("data:1")]).await.0;
    assert!(matches!(outcome, Err(Error::BadRequest(_))), "{outcome:?}");
}

/// The body that the strict server accepts from `profile`, for a tool with `parameters`.
async fn sent(profile: Value, parameters: Value) -> Value {
    let server = ScriptedModel::start().await;
    server.plan([Reply::empty()]);
    let profile =
        Profile { base_url: Some(server.url()), ..serde_json::from_value(profile).unwrap() };
    let tools = [Arc::new(ToolSchema { name: "t".into(), description: "T".into(), parameters })];
    let request =
        Request { system: "Be brief.", messages: &hello(), tools: &tools, ..Request::default() };
    connect(&profile, None).unwrap().complete(request).await.unwrap();
    server.requests().remove(0).body
}

#[tokio::test]
async fn settings_and_cache_marks_suit_each_model() {
    let mark = json!({ "type": "ephemeral" });
    for (provider, model, expected) in [
        (
            "openai",
            "gpt-6.1-terra",
            json!({ "/reasoning/effort": "high", "/include/0": "reasoning.encrypted_content", "/tools/0/strict": false }),
        ),
        (
            "anthropic",
            "claude-sonnet-5-5",
            json!({ "/thinking/type": "adaptive", "/output_config/effort": "high", "/temperature": null }),
        ),
        (
            "anthropic",
            "claude-haiku-4-5",
            json!({ "/thinking/budget_tokens": 4000, "/system/0/cache_control": mark, "/messages/0/content/0/cache_control": mark }),
        ),
        (
            "gemini",
            "models/gemini-3.8-flash",
            json!({ "/generationConfig/thinkingConfig/thinkingLevel": "HIGH", "/generationConfig/maxOutputTokens": 5000 }),
        ),
        ("openrouter", "anthropic/claude-sonnet-5.5", json!({ "/cache_control": mark })),
    ] {
        let profile = json!({ "providerId": provider, "model": model, "reasoningEffort": "high", "temperature": 0.5, "maxOutputTokens": 5000 });
        let body = sent(profile, json!({})).await;
        for (path, value) in expected.as_object().unwrap() {
            assert_eq!(body.pointer(path).unwrap_or(&Value::Null), value, "{model}{path}");
        }
    }
}

#[tokio::test]
async fn schemas_are_lowered_and_keep_what_can_be_said() {
    let node = json!({ "$ref": "#/$defs/Node" });
    let schema = json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "$defs": { "Node": {
            "type": "object", "required": ["next", "gone"],
            "properties": { "next": node, "const": { "type": "array", "uniqueItems": true } },
        } },
        "oneOf": [
            { "properties": { "kind": { "const": "a" }, "tree": { "allOf": [node], "description": "D" } } },
            { "properties": { "kind": { "const": "b" }, "far": { "$ref": "https://example.org/x" } } },
        ],
    });
    let body = async |provider| {
        sent(json!({ "providerId": provider, "model": "m" }), schema.clone()).await
    };
    for provider in ["openai", "anthropic", "groq"] {
        assert!(body(provider).await.to_string().contains("uniqueItems"));
    }
    let expected = json!({ "type": "object", "properties": {
        "kind": { "anyOf": [{ "enum": ["a"] }, { "enum": ["b"] }] },
        "tree": {
            "description": "D", "type": "object", "required": ["next"],
            "properties": { "next": {}, "const": { "type": "array", "items": {} } },
        },
        "far": {},
    } });
    assert_eq!(
        body("gemini").await["tools"][0]["functionDeclarations"][0]["parametersJsonSchema"],
        expected
    );
}

#[tokio::test]
async fn references_cannot_blow_a_schema_up() {
    let doubling = (0..60).map(|level| {
        let next = json!({ "$ref": format!("#/$defs/{}", level + 1) });
        (level.to_string(), json!({ "type": "object", "properties": { "a": next, "b": next } }))
    });
    let schema = json!({ "$ref": "#/$defs/40", "$defs": Value::from_iter(doubling) });
    assert!(
        sent(json!({ "providerId": "gemini", "model": "m" }), schema).await.to_string().len()
            < 50_000
    );
}

#[tokio::test]
async fn openrouters_signed_reasoning_returns_whole_and_only_to_its_model() {
    let detail = |field: &str, text: &str| {
        delta(
            json!({ "reasoning_details": [{ "type": "reasoning.text", "index": 0, field: text }] }),
        )
    };
    let events =
        detail("text", "H") + &detail("text", "m") + &detail("signature", "S") + &says("Yes");
    let first = Answer::stream(&(events + &stop("stop") + DONE));
    let server = Server::start([first, Answer::text("Same"), Answer::text("Other")]).await;
    let ([user], own) = (hello(), ask(&server.profile).await.unwrap().message);
    let whole = json!([{ "type": "reasoning.text", "index": 0, "text": "Hm", "signature": "S" }]);
    for (model, expected) in [("m", whole), ("other", Value::Null)] {
        let profile = Profile { model: model.into(), ..server.profile.clone() };
        listen(&profile, &[user.clone(), own.clone(), user.clone()]).await.0.unwrap();
        let body: Value =
            serde_json::from_slice(server.bodies.lock().unwrap().last().unwrap()).unwrap();
        assert_eq!(body["messages"][1]["reasoning_details"], expected);
    }
}

#[tokio::test]
async fn xai_and_groq_count_their_own_way() {
    let counted = json!({
        "prompt_tokens": 100, "completion_tokens": 6, "total_tokens": 110,
        "completion_tokens_details": { "reasoning_tokens": 4 }, "cost_in_usd_ticks": 5e9,
    });
    for chunk in [json!({ "usage": counted }), json!({ "x_groq": { "usage": counted } })] {
        let response =
            outcome(Answer::stream(&(stop("stop") + &event(chunk) + DONE))).await.unwrap();
        assert_eq!((response.usage.completion_tokens, response.cost), (Some(10), Some(0.5)));
    }
}

#[test]
fn every_hosted_default_model_has_a_window() {
    let window = |profile: &Profile| connect(profile, Some(KEY.into())).unwrap().max_input_tokens();
    for provider in smolpaws_llm::PROVIDERS.iter().filter(|provider| provider.needs_key) {
        let profile = Profile::new(provider.id, provider.default_model.unwrap());
        assert!(window(&profile) >= Some(128_000), "{}", provider.id);
        assert_eq!(window(&Profile { max_input_tokens: Some(9), ..profile }), Some(9));
    }
    assert_eq!(window(&Profile::new("ollama", "qwen3:8b")), None);
}
