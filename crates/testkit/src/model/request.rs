//! What the model was asked, and whether the real one would take it.

use axum::http::HeaderMap;
use serde_json::Value;

/// One request to a [`ScriptedModel`](super::ScriptedModel).
#[derive(Clone, Debug)]
pub struct Request {
    /// Its JSON.
    pub body: Value,
    /// Its HTTP headers.
    pub headers: HeaderMap,
}

impl Request {
    /// Its messages, the system's too.
    pub fn messages(&self) -> &[Value] {
        list(&self.body["messages"])
    }

    /// The text of each message of `role`: `system`, `user`, `assistant` or `tool`.
    pub fn texts(&self, role: &str) -> Vec<String> {
        self.messages().iter().filter(|message| message["role"] == role).map(text_of).collect()
    }

    /// The instructions.
    pub fn system(&self) -> String {
        self.texts("system").join("\n")
    }

    /// The names of the tools on offer.
    pub fn tool_names(&self) -> Vec<String> {
        let tools = list(&self.body["tools"]).iter();
        tools.filter_map(|tool| tool["function"]["name"].as_str().map(String::from)).collect()
    }

    /// The bearer token.
    pub fn key(&self) -> Option<&str> {
        self.headers.get("authorization")?.to_str().ok()?.strip_prefix("Bearer ")
    }

    pub(super) fn check(&self) -> Result<(), String> {
        require(self.body["model"].is_string(), "`model` is missing")?;
        require(!self.messages().is_empty(), "`messages` is empty")?;
        require(self.body.get("tools").is_none_or(|it| !list(it).is_empty()), "`tools` is empty")?;
        for tool in list(&self.body["tools"]) {
            check_function(tool)?;
            let schema = &tool["function"]["parameters"];
            require(schema["type"] == "object", "a tool's parameters must be of type `object`")?;
        }
        let mut unanswered = Vec::new();
        for (index, message) in self.messages().iter().enumerate() {
            check_message(message, &mut unanswered)
                .map_err(|problem| format!("messages[{index}]: {problem}"))?;
        }
        require(unanswered.is_empty(), "the last tool calls lack results")
    }
}

fn check_message<'a>(message: &'a Value, unanswered: &mut Vec<&'a str>) -> Result<(), String> {
    let (role, content) = (message["role"].as_str().unwrap_or_default(), &message["content"]);
    let has_image = list(content).iter().any(|part| part["type"] == "image_url");
    require(role == "user" || !has_image, "only a user message may hold images")?;
    if role == "tool" {
        let call = unanswered.iter().position(|id| message["tool_call_id"] == *id);
        unanswered.remove(call.ok_or("a tool message must answer an open call just before it")?);
    } else {
        require(unanswered.is_empty(), "each tool call must be followed by its result")?;
    }
    if role != "assistant" {
        require(matches!(role, "system" | "developer" | "user" | "tool"), "unknown role")?;
        return require(content.is_string() || !list(content).is_empty(), "`content` is missing");
    }
    for call in list(&message["tool_calls"]) {
        check_function(call)?;
        let id = call["id"].as_str().unwrap_or_default();
        require(!id.is_empty() && !unanswered.contains(&id), "each call needs an id of its own")?;
        let arguments = call["function"]["arguments"].as_str().unwrap_or_default();
        require(serde_json::from_str::<Value>(arguments).is_ok(), "arguments must be JSON")?;
        unanswered.push(id);
    }
    let says_something = match message.get("tool_calls") {
        Some(_) => !unanswered.is_empty(),
        None => !text_of(message).is_empty(),
    };
    require(says_something, "an assistant message needs content or tool calls")
}

fn check_function(item: &Value) -> Result<(), String> {
    require(item["type"] == "function", "`type` must be `function`")?;
    let name = item["function"]["name"].as_str().unwrap_or_default();
    let plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
    require(plain && !name.is_empty(), "a function's name must match ^[a-zA-Z0-9_-]+$")
}

fn require(holds: bool, problem: &str) -> Result<(), String> {
    if holds { Ok(()) } else { Err(problem.to_owned()) }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn text_of(message: &Value) -> String {
    let content = &message["content"];
    let parts = list(content).iter().filter_map(|part| part["text"].as_str());
    content.as_str().into_iter().chain(parts).collect::<Vec<_>>().join("\n")
}
