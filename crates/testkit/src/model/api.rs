//! What a fake knows of a wire format, and the rules that the formats share.

use std::collections::HashSet;

use axum::http::StatusCode;
use serde_json::{Value, json};

use super::{Reply, Request};

/// Nothing, or the words of a 400.
pub(super) type Verdict = Result<(), String>;

pub(super) trait Api: Sync {
    /// The header's name, and what comes before the key in it.
    fn key_header(&self) -> (&'static str, &'static str) {
        ("authorization", "Bearer ")
    }

    /// Each message's role, by its Chat Completions name, and its text.
    fn said<'a>(&self, request: &'a Request) -> Vec<(&'a str, String)>;

    /// Whether the real service would take `request`. Only `signature` is one that it made.
    fn check(&self, request: &Request, signature: &str) -> Verdict;

    /// The data of each event of `reply`, the server's answer number `number`.
    fn events(
        &self,
        reply: &Reply,
        request: &Request,
        number: usize,
        signature: &str,
    ) -> Vec<Value>;

    fn error(&self, status: StatusCode, message: &str) -> Value {
        let kind = if status.is_server_error() { "server_error" } else { "invalid_request_error" };
        json!({ "error": { "message": message, "type": kind, "param": null, "code": null } })
    }
}

/// Follows the calls of a history: each has an id of its own, and its result before anything else.
#[derive(Default)]
pub(super) struct Pairing<'a> {
    seen: HashSet<&'a str>,
    open: Vec<&'a str>,
}

impl<'a> Pairing<'a> {
    pub fn call(&mut self, id: &'a Value, name: &Value) -> Verdict {
        let id = text(id);
        require(!id.is_empty() && self.seen.insert(id), "each call needs an id of its own")?;
        self.open.push(id);
        check_name(name)
    }

    pub fn result(&mut self, id: &Value) -> Verdict {
        let call = self.open.iter().position(|open| id == open);
        self.open.remove(call.ok_or("a result must answer an open call just before it")?);
        Ok(())
    }

    pub fn settled(&self) -> Verdict {
        require(self.open.is_empty(), "each tool call must be followed by its result")
    }
}

/// Checks each tool's name, and its schema in the field `schema`.
pub(super) fn check_tools(request: &Request, schema: &str) -> Verdict {
    require(request.body.get("tools").is_none_or(|it| !list(it).is_empty()), "`tools` is empty")?;
    request.tools().try_for_each(|tool| {
        check_name(&tool["name"])?;
        let root = &tool[schema];
        let is_plain =
            ["oneOf", "anyOf", "allOf", "enum", "not"].iter().all(|it| root[it].is_null());
        require(root["type"] == "object" && is_plain, "a tool's schema must be a plain object")?;
        each_schema(root, &|it| {
            require(it["type"] != "array" || it["items"].is_object(), "array schema missing items")
        })
    })
}

pub(super) fn each_schema(schema: &Value, check: &dyn Fn(&Value) -> Verdict) -> Verdict {
    check(schema)?;
    let named = ["properties", "$defs"].into_iter().filter_map(|it| schema[it].as_object());
    (named.flat_map(|it| it.values()).chain(list(&schema["anyOf"])).chain(schema.get("items")))
        .try_for_each(|inner| each_schema(inner, check))
}

fn check_name(name: &Value) -> Verdict {
    require(is_plain(text(name), 64), "a function's name must match ^[a-zA-Z0-9_-]{1,64}$")
}

pub(super) fn check_arguments(arguments: &Value) -> Verdict {
    require(serde_json::from_str::<Value>(text(arguments)).is_ok(), "arguments must be JSON")
}

/// Checks an image's URL or its Base64 text.
pub(super) fn check_image(image: &Value, max_mib: usize) -> Verdict {
    require(!text(image).is_empty(), "the image is empty")?;
    require(text(image).len() <= max_mib << 20, &format!("image exceeds {max_mib} MB maximum"))
}

/// Refuses the fields of `object` that are not among the words of `known`.
pub(super) fn only(object: &Value, known: &str) -> Verdict {
    let mut fields = object.as_object().into_iter().flat_map(|it| it.keys());
    match fields.find(|field| !known.split_whitespace().any(|it| it == *field)) {
        Some(field) => Err(format!("Unknown name \"{field}\": extra inputs are not permitted")),
        None => Ok(()),
    }
}

pub(super) fn is_plain(word: &str, longest: usize) -> bool {
    let plain = word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
    plain && (1..=longest).contains(&word.len())
}

pub(super) fn require(holds: bool, problem: &str) -> Verdict {
    if holds { Ok(()) } else { Err(problem.to_owned()) }
}

pub(super) fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The text of a string, or of a list of parts.
pub(super) fn text_of(content: &Value) -> String {
    let parts = list(content).iter().filter_map(|part| part["text"].as_str());
    content.as_str().into_iter().chain(parts).collect::<Vec<_>>().join("\n")
}

/// `text` in up to three pieces.
pub(super) fn pieces(mut text: &str) -> impl Iterator<Item = &str> {
    let size = text.len().div_ceil(3);
    std::iter::from_fn(move || {
        let piece;
        (piece, text) = text.split_at(text.ceil_char_boundary(size));
        (!piece.is_empty()).then_some(piece)
    })
}
