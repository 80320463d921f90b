//! OpenAI's Responses, with nothing stored, and ChatGPT's narrower endpoint for it.

use serde_json::{Value, json};

use super::api::*;
use super::{Reply, Request};

pub(super) struct Responses;

impl Api for Responses {
    fn said<'a>(&self, request: &'a Request) -> Vec<(&'a str, String)> {
        let system = request.body.get("instructions").map(|it| ("system", text_of(it)));
        let items = request.messages().iter().filter_map(|item| match item.get("output") {
            Some(output) => Some(("tool", text_of(output))),
            None => Some((item["role"].as_str()?, text_of(&item["content"]))),
        });
        system.into_iter().chain(items).collect()
    }

    fn check(&self, request: &Request, signature: &str) -> Verdict {
        let body = &request.body;
        require(body["stream"] == true, "This server only streams.")?;
        require(body["store"] == false, "Store must be set to false")?;
        let always = "model stream store instructions input tools prompt_cache_key";
        if is_chatgpt(request) {
            only(body, always)?;
            require((1..200).contains(&request.system().len()), "Instructions are not valid")?;
            let headers = ["chatgpt-account-id", "originator", "openai-beta"];
            require(
                headers.iter().all(|it| request.headers.contains_key(*it)),
                "a header is missing",
            )?;
        } else {
            let sampling =
                if request.model().starts_with("gpt-6") { "" } else { "temperature top_p" };
            only(body, &format!("{always} {sampling} max_output_tokens reasoning include"))?;
        }
        check_tools(request, "parameters")?;
        let (items, mut pairing) = (request.messages(), Pairing::default());
        for (index, item) in items.iter().enumerate() {
            let next = items.get(index + 1).unwrap_or(&Value::Null);
            check_item(item, next, &mut pairing, signature)?;
        }
        pairing.settled()
    }

    fn events(
        &self,
        reply: &Reply,
        request: &Request,
        number: usize,
        signature: &str,
    ) -> Vec<Value> {
        let (mut events, mut output) = (Vec::new(), Vec::new());
        let mut add = |item: Value, delta: &str, text: &str| {
            let begun = json!({ "type": item["type"], "id": item["id"] });
            events.push(json!({ "type": "response.output_item.added", "item": begun }));
            let kind = format!("response.{delta}.delta");
            events.extend(pieces(text).map(|piece| json!({ "type": kind, "delta": piece })));
            events.push(json!({ "type": "response.output_item.done", "item": item }));
            output.push(item);
        };
        if !reply.reasoning.is_empty() {
            let item = json!({
                "type": "reasoning", "id": format!("rs_{number}"), "encrypted_content": signature,
                "summary": [{ "type": "summary_text", "text": reply.reasoning }],
            });
            add(item, "reasoning_summary_text", &reply.reasoning);
        }
        if !reply.text.is_empty() {
            let item = json!({
                "type": "message", "id": format!("msg_{number}"), "role": "assistant",
                "content": [{ "type": "output_text", "text": reply.text, "annotations": [] }],
            });
            add(item, "output_text", &reply.text);
        }
        for (index, (name, arguments)) in reply.calls.iter().enumerate() {
            let item = json!({
                "type": "function_call", "id": format!("fc_{number}_{index}"), "name": name,
                "call_id": format!("call_{number}_{index}"), "arguments": arguments,
            });
            add(item, "function_call_arguments", arguments);
        }
        if is_chatgpt(request) {
            output.clear();
        }
        let status = if reply.cut_off { "incomplete" } else { "completed" };
        events.push(json!({ "type": format!("response.{status}"), "response": {
            "id": format!("resp_{number}"), "status": status, "error": null, "output": output,
            "incomplete_details": reply.cut_off.then(|| json!({ "reason": "max_output_tokens" })),
            "usage": {
                "input_tokens": 100, "input_tokens_details": { "cached_tokens": 30 },
                "output_tokens": 10, "output_tokens_details": { "reasoning_tokens": 4 },
            },
        } }));
        events
    }
}

fn is_chatgpt(request: &Request) -> bool {
    request.path.contains("/codex/")
}

fn check_item<'a>(
    item: &'a Value,
    next: &Value,
    pairing: &mut Pairing<'a>,
    signature: &str,
) -> Verdict {
    for part in list(&item["content"]).iter().chain(list(&item["output"])) {
        let wanted = if item["role"] == "assistant" { "output_" } else { "input_" };
        require(text(&part["type"]).starts_with(wanted), "a part's type does not suit its role")?;
        part.get("image_url").map_or(Ok(()), |url| check_image(url, 20))?;
    }
    match text(&item["type"]) {
        "message" => {
            require(!list(&item["content"]).is_empty(), "`content` is missing")?;
            pairing.settled()
        }
        "reasoning" => {
            require(
                item["encrypted_content"] == signature,
                "The encrypted content could not be verified.",
            )?;
            require(item["id"].is_string() && item["summary"].is_array(), "a field is missing")?;
            require(
                next["type"] == "function_call" || next["role"] == "assistant",
                "Item of type 'reasoning' was provided without its required following item.",
            )
        }
        "function_call" => {
            require(
                item.get("id").is_none_or(|id| text(id).starts_with("fc")),
                "Expected an ID that begins with 'fc'.",
            )?;
            require(text(&item["call_id"]).len() <= 64, "`call_id` is longer than 64 characters")?;
            pairing.call(&item["call_id"], &item["name"])?;
            check_arguments(&item["arguments"])
        }
        "function_call_output" => pairing.result(&item["call_id"]),
        _ => Err("unknown type of item".to_owned()),
    }
}
