//! Anthropic's Messages.

use axum::http::StatusCode;
use serde_json::{Value, json};

use super::api::*;
use super::{Reply, Request};

pub(super) struct Messages;

impl Api for Messages {
    fn key_header(&self) -> (&'static str, &'static str) {
        ("x-api-key", "")
    }

    fn said<'a>(&self, request: &'a Request) -> Vec<(&'a str, String)> {
        let mut said = vec![("system", text_of(&request.body["system"]))];
        for message in request.messages() {
            said.extend(list(&message["content"]).iter().filter_map(|block| {
                match text(&block["type"]) {
                    "text" => Some((text(&message["role"]), text_of(&block["text"]))),
                    "tool_result" => Some(("tool", text_of(&block["content"]))),
                    _ => None,
                }
            }));
        }
        said
    }

    fn check(&self, request: &Request, signature: &str) -> Verdict {
        let (body, messages) = (&request.body, request.messages());
        require(
            request.headers.contains_key("anthropic-version"),
            "anthropic-version is required",
        )?;
        require(body["stream"] == true, "This server only streams.")?;
        only(
            body,
            "model stream max_tokens temperature top_p thinking output_config tools system messages",
        )?;
        let max_tokens = body["max_tokens"].as_u64().ok_or("max_tokens: Field required")?;
        if let Some(budget) = body["thinking"]["budget_tokens"].as_u64() {
            require((1024..max_tokens).contains(&budget), "the budget must be below max_tokens")?;
            require(body["temperature"].is_null(), "temperature may only be 1 with a budget")?;
            check_round(messages)?;
        }
        check_tools(request, "input_schema")?;
        let blocks =
            || messages.iter().flat_map(|it| list(&it["content"])).chain(list(&body["system"]));
        let marks = blocks().filter(|block| block.get("cache_control").is_some()).count();
        require(marks <= 4, "A maximum of 4 blocks with cache_control may be provided.")?;
        blocks().try_for_each(|block| check_block(block, signature))?;

        let mut pairing = Pairing::default();
        for (message, role) in messages.iter().zip(["user", "assistant"].iter().cycle()) {
            require(message["role"] == *role, "roles must alternate, starting with `user`")?;
            require(!list(&message["content"]).is_empty(), "messages must have non-empty content")?;
            for block in list(&message["content"]) {
                match text(&block["type"]) {
                    "tool_use" => pairing.call(&block["id"], &block["name"]),
                    "tool_result" => pairing.result(&block["tool_use_id"]),
                    _ => pairing.settled(),
                }?;
            }
            if *role == "user" {
                pairing.settled()?;
            }
        }
        require(messages.len() % 2 == 1, "The conversation must end with a user message.")
    }

    fn events(&self, reply: &Reply, _: &Request, number: usize, signature: &str) -> Vec<Value> {
        let mut events = vec![
            json!({ "type": "message_start", "message": {
                "id": format!("msg_{number}"), "role": "assistant", "content": [], "stop_reason": null,
                "usage": {
                    "input_tokens": 50, "output_tokens": 1,
                    "cache_read_input_tokens": 30, "cache_creation_input_tokens": 20,
                },
            } }),
            json!({ "type": "ping" }),
        ];
        let deltas = |kind: &str, field: &str, text: &str| -> Vec<_> {
            pieces(text)
                .map(|piece| json!({ "type": format!("{kind}_delta"), field: piece }))
                .collect()
        };
        let mut blocks = Vec::new();
        if !reply.reasoning.is_empty() {
            let mut all = deltas("thinking", "thinking", &reply.reasoning);
            all.push(json!({ "type": "signature_delta", "signature": sign(&reply.reasoning, signature) }));
            blocks.push((json!({ "type": "thinking", "thinking": "", "signature": "" }), all));
        }
        if !reply.text.is_empty() {
            blocks
                .push((json!({ "type": "text", "text": "" }), deltas("text", "text", &reply.text)));
        }
        blocks.extend(reply.calls.iter().enumerate().map(|(index, (name, arguments))| {
            let id = format!("toolu_{number}_{index}");
            let block = json!({ "type": "tool_use", "id": id, "name": name, "input": {} });
            (block, deltas("input_json", "partial_json", arguments))
        }));
        for (index, (block, deltas)) in blocks.into_iter().enumerate() {
            events.push(
                json!({ "type": "content_block_start", "index": index, "content_block": block }),
            );
            let delta =
                |delta| json!({ "type": "content_block_delta", "index": index, "delta": delta });
            events.extend(deltas.into_iter().map(delta));
            events.push(json!({ "type": "content_block_stop", "index": index }));
        }
        let reason = if reply.calls.is_empty() { "end_turn" } else { "tool_use" };
        events.push(json!({
            "type": "message_delta",
            "delta": { "stop_reason": if reply.cut_off { "max_tokens" } else { reason } },
            "usage": { "input_tokens": null, "output_tokens": 10, "output_tokens_details": { "thinking_tokens": 4 } },
        }));
        events.push(json!({ "type": "message_stop" }));
        events
    }

    fn error(&self, status: StatusCode, message: &str) -> Value {
        let kind = if status.is_server_error() { "api_error" } else { "invalid_request_error" };
        json!({ "type": "error", "error": { "type": kind, "message": message } })
    }
}

fn sign(thinking: &str, signature: &str) -> String {
    format!("{signature}:{}", thinking.len())
}

fn check_block(block: &Value, signature: &str) -> Verdict {
    match text(&block["type"]) {
        "text" => require(!text(&block["text"]).trim().is_empty(), "text blocks must not be blank"),
        "image" => check_image(block["source"].get("url").unwrap_or(&block["source"]["data"]), 5),
        "thinking" => {
            only(block, "type thinking signature")?;
            let is_ours = block["signature"] == sign(text(&block["thinking"]), signature);
            require(is_ours, "Invalid `signature` in `thinking` block")
        }
        "redacted_thinking" => Err("Invalid `data` in `redacted_thinking` block".to_owned()),
        "tool_use" => {
            require(
                is_plain(text(&block["id"]), 256),
                "tool_use.id should match ^[a-zA-Z0-9_-]+$",
            )?;
            require(block["input"].is_object(), "tool_use.input should be a valid dictionary")
        }
        "tool_result" => {
            list(&block["content"]).iter().try_for_each(|it| check_block(it, signature))
        }
        _ => Err("unknown type of block".to_owned()),
    }
}

/// With a budget, the round of calls that is under way must have begun with thinking.
fn check_round(messages: &[Value]) -> Verdict {
    let opening = |message: &Value| message["content"][0]["type"].clone();
    let steps = messages.rchunks_exact(2).take_while(|step| opening(&step[1]) == "tool_result");
    require(
        steps.last().is_none_or(|first| opening(&first[0]) == "thinking"),
        "Expected `thinking` or `redacted_thinking`, but found `tool_use`.",
    )
}
