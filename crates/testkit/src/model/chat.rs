//! Chat Completions, with the rules of DeepSeek and Mistral for models that bear their names.

use serde_json::{Value, json};

use super::api::*;
use super::{Reply, Request};

pub(super) struct Chat;

impl Api for Chat {
    fn said<'a>(&self, request: &'a Request) -> Vec<(&'a str, String)> {
        request.messages().iter().map(|it| (text(&it["role"]), text_of(&it["content"]))).collect()
    }

    fn check(&self, request: &Request, _: &str) -> Verdict {
        require(request.body["stream"] == true, "This server only streams.")?;
        check_tools(request, "parameters")?;
        list(&request.body["tools"]).iter().try_for_each(check_type)?;
        let mut pairing = Pairing::default();
        for (index, message) in request.messages().iter().enumerate() {
            check_message(message, &mut pairing)
                .map_err(|problem| format!("messages[{index}]: {problem}"))?;
        }
        pairing.settled()?;
        match request.model().split('-').next() {
            Some("deepseek") => check_deepseek(request),
            Some("mistral") => check_mistral(request),
            _ => Ok(()),
        }
    }

    fn events(&self, reply: &Reply, request: &Request, number: usize, _: &str) -> Vec<Value> {
        let chunk = |choices: Value, usage: Value| {
            json!({
                "id": format!("chatcmpl-{number}"), "object": "chat.completion.chunk",
                "created": 0, "model": request.model(), "choices": choices, "usage": usage,
            })
        };
        let choice = |delta: Value, reason: Option<&str>| {
            chunk(json!([{ "index": 0, "delta": delta, "finish_reason": reason }]), Value::Null)
        };
        let mut events: Vec<_> =
            deltas(reply, number).into_iter().map(|it| choice(it, None)).collect();
        let reason = if reply.calls.is_empty() { "stop" } else { "tool_calls" };
        events.push(choice(json!({}), Some(if reply.cut_off { "length" } else { reason })));
        if request.body["stream_options"]["include_usage"] == true {
            let usage =
                json!({ "prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110 });
            events.push(chunk(json!([]), usage));
        }
        events.push("[DONE]".into());
        events
    }
}

fn deltas(reply: &Reply, number: usize) -> Vec<Value> {
    let mut deltas = vec![json!({ "role": "assistant", "content": "" })];
    deltas.extend(pieces(&reply.reasoning).map(|piece| json!({ "reasoning_content": piece })));
    deltas.extend(pieces(&reply.text).map(|piece| json!({ "content": piece })));
    for (index, (name, arguments)) in reply.calls.iter().enumerate() {
        deltas.push(json!({ "tool_calls": [{
            "index": index, "id": format!("call_{number}_{index}"), "type": "function",
            "function": { "name": name, "arguments": "" },
        }] }));
        deltas.extend(pieces(arguments).map(|piece| {
            json!({ "tool_calls": [{ "index": index, "function": { "arguments": piece } }] })
        }));
    }
    deltas
}

fn check_message<'a>(message: &'a Value, pairing: &mut Pairing<'a>) -> Verdict {
    let (role, content) = (text(&message["role"]), &message["content"]);
    for image in list(content).iter().filter(|part| part["type"] == "image_url") {
        require(role == "user", "only a user message may hold images")?;
        check_image(&image["image_url"]["url"], 20)?;
    }
    if role == "tool" { pairing.result(&message["tool_call_id"]) } else { pairing.settled() }?;
    if role != "assistant" {
        require(matches!(role, "system" | "developer" | "user" | "tool"), "unknown role")?;
        return require(content.is_string() || !list(content).is_empty(), "`content` is missing");
    }
    for call in list(&message["tool_calls"]) {
        check_type(call)?;
        require(text(&call["id"]).len() <= 40, "a call's id is longer than 40 characters")?;
        pairing.call(&call["id"], &call["function"]["name"])?;
        check_arguments(&call["function"]["arguments"])?;
    }
    let says_something = match message.get("tool_calls") {
        Some(calls) => !list(calls).is_empty(),
        None => !text_of(content).is_empty(),
    };
    require(says_something, "an assistant message needs content or tool calls")
}

fn check_type(item: &Value) -> Verdict {
    require(item["type"] == "function", "`type` must be `function`")
}

fn check_deepseek(request: &Request) -> Verdict {
    let mut turns = request.messages().iter().filter(|message| message["role"] == "assistant");
    require(
        request.tool_names().is_empty() || turns.all(|it| it["reasoning_content"].is_string()),
        "The `reasoning_content` in the thinking mode must be passed back to the API.",
    )
}

fn check_mistral(request: &Request) -> Verdict {
    only(
        &request.body,
        "model stream messages tools temperature top_p max_tokens reasoning_effort",
    )?;
    let mut before = "";
    for message in request.messages() {
        only(message, "role content tool_calls tool_call_id name")?;
        let role = text(&message["role"]);
        require((before, role) != ("tool", "user"), "Unexpected role 'user' after role 'tool'")?;
        for id in list(&message["tool_calls"]).iter().map(|call| text(&call["id"])) {
            let fits = id.len() == 9 && id.bytes().all(|byte| byte.is_ascii_alphanumeric());
            require(fits, "Tool call id must be a-z, A-Z, 0-9, with a length of 9.")?;
        }
        before = role;
    }
    require(before != "assistant", "Expected last role User or Tool")
}
