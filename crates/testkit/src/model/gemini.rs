//! Google's `generateContent`, as Gemini 3 takes it.

use axum::http::StatusCode;
use serde_json::{Value, json};

use super::api::*;
use super::{Reply, Request};

const KEYWORDS: &str = "type format title description enum default items prefixItems minItems \
    maxItems minimum maximum anyOf properties additionalProperties required propertyOrdering";

pub(super) struct Gemini;

impl Api for Gemini {
    fn key_header(&self) -> (&'static str, &'static str) {
        ("x-goog-api-key", "")
    }

    fn said<'a>(&self, request: &'a Request) -> Vec<(&'a str, String)> {
        let mut said = vec![("system", text_of(&request.body["systemInstruction"]["parts"]))];
        for content in request.messages() {
            let role = if content["role"] == "model" { "assistant" } else { "user" };
            said.extend(Some((role, text_of(&content["parts"]))).filter(|it| !it.1.is_empty()));
            let results = all(content, "functionResponse");
            said.extend(results.map(|it| ("tool", text_of(&it["response"]["output"]))));
        }
        said
    }

    fn check(&self, request: &Request, signature: &str) -> Verdict {
        require(
            request.path.ends_with(":streamGenerateContent?alt=sse"),
            "This server only streams.",
        )?;
        only(&request.body, "contents systemInstruction tools generationConfig")?;
        only(&request.body["generationConfig"], "temperature topP maxOutputTokens thinkingConfig")?;
        check_tools(request, "parametersJsonSchema")?;
        for tool in request.tools() {
            each_schema(&tool["parametersJsonSchema"], &|schema| {
                let is_defined = |name| schema["properties"].get(text(name)).is_some();
                require(
                    list(&schema["required"]).iter().all(is_defined),
                    "property is not defined",
                )?;
                only(schema, KEYWORDS)
            })?;
        }
        let mut before = &Value::Null;
        for content in request.messages() {
            require(!list(&content["parts"]).is_empty(), "contents.parts must not be empty")?;
            list(&content["parts"]).iter().try_for_each(|part| check_part(part, signature))?;
            let names =
                |content, kind| all(content, kind).map(|it| &it["name"]).collect::<Vec<_>>();
            let (calls, results) =
                (names(before, "functionCall"), names(content, "functionResponse"));
            require(
                calls == results
                    && (calls.is_empty() || calls.len() == list(&content["parts"]).len()),
                "function response parts must match the function call parts of the turn before",
            )?;
            if let Some(call) =
                list(&content["parts"]).iter().find(|it| it["functionCall"].is_object())
            {
                require(
                    before["role"] == "user",
                    "a function call turn must come after a user turn",
                )?;
                require(
                    call["thoughtSignature"].is_string(),
                    "Function call is missing a thought_signature",
                )?;
            }
            before = content;
        }
        require(before["role"] == "user", "Requests must end with a user role.")
    }

    fn events(&self, reply: &Reply, _: &Request, number: usize, signature: &str) -> Vec<Value> {
        let mut parts: Vec<_> =
            pieces(&reply.reasoning).map(|it| json!({ "text": it, "thought": true })).collect();
        parts.extend(pieces(&reply.text).map(|piece| json!({ "text": piece })));
        let signed = parts.len();
        parts.extend(reply.calls.iter().map(|(name, arguments)| {
            let args: Value = serde_json::from_str(arguments).unwrap_or(json!({}));
            json!({ "functionCall": { "name": name, "args": args } })
        }));
        parts.push(json!({ "text": "" }));
        parts[signed]["thoughtSignature"] = signature.into();
        let last = parts.len() - 1;
        let chunk = |(index, part)| {
            let mut chunk = json!({
                "responseId": format!("gemini-{number}"),
                "candidates": [{ "content": { "role": "model", "parts": [part] } }],
                "usageMetadata": { "promptTokenCount": 100 },
            });
            if index == last {
                let reason = if reply.cut_off { "MAX_TOKENS" } else { "STOP" };
                chunk["candidates"][0]["finishReason"] = reason.into();
                chunk["usageMetadata"] = json!({
                    "promptTokenCount": 100, "cachedContentTokenCount": 30,
                    "candidatesTokenCount": 6, "thoughtsTokenCount": 4,
                });
            }
            chunk
        };
        parts.into_iter().enumerate().map(chunk).collect()
    }

    fn error(&self, status: StatusCode, message: &str) -> Value {
        json!({ "error": { "code": status.as_u16(), "message": message } })
    }
}

fn all<'a>(content: &'a Value, kind: &'a str) -> impl Iterator<Item = &'a Value> {
    list(&content["parts"]).iter().filter_map(move |part| part.get(kind))
}

fn check_part(part: &Value, signature: &str) -> Verdict {
    only(part, "text inlineData fileData functionCall functionResponse thoughtSignature")?;
    require(part["text"] != "", "Unable to submit request because it has an empty text parameter")?;
    let is_known =
        |given: &Value| given == signature || given == "skip_thought_signature_validator";
    require(part.get("thoughtSignature").is_none_or(is_known), "Corrupted thought signature.")?;
    require(
        part.get("functionCall").is_none_or(|it| it["args"].is_object()),
        "`args` is no object",
    )?;
    part.get("inlineData").map_or(Ok(()), |inline| check_image(&inline["data"], 20))
}
