//! What the model was asked.

use axum::http::HeaderMap;
use serde_json::Value;

use super::api::{Api, list};
use super::{chat, gemini, messages, responses};

/// One request to a [`ScriptedModel`](super::ScriptedModel), in any format.
#[derive(Clone, Debug)]
pub struct Request {
    /// Its path and query.
    pub path: String,
    /// Its JSON.
    pub body: Value,
    /// Its HTTP headers.
    pub headers: HeaderMap,
}

impl Request {
    /// Its history as the format writes it. In Chat Completions the system's message is there too.
    pub fn messages(&self) -> &[Value] {
        ["messages", "input", "contents"].iter().find_map(|it| self.body.get(it)).map_or(&[], list)
    }

    /// The text of each message of `role`: `system`, `user`, `assistant` or `tool`.
    pub fn texts(&self, role: &str) -> Vec<String> {
        let said = self.api().said(self).into_iter();
        said.filter(|(speaker, _)| *speaker == role).map(|(_, text)| text).collect()
    }

    /// The instructions.
    pub fn system(&self) -> String {
        self.texts("system").join("\n")
    }

    /// The names of the tools on offer.
    pub fn tool_names(&self) -> Vec<String> {
        self.tools().filter_map(|tool| tool["name"].as_str().map(String::from)).collect()
    }

    /// The model that it asks for.
    pub fn model(&self) -> &str {
        let in_path = || Some(self.path.split_once("/models/")?.1.split_once(':')?.0);
        self.body["model"].as_str().or_else(in_path).unwrap_or_default()
    }

    /// The key, from the header in which its format carries one.
    pub fn key(&self) -> Option<&str> {
        let (name, scheme) = self.api().key_header();
        self.headers.get(name)?.to_str().ok()?.strip_prefix(scheme)
    }

    /// Each tool, as the object that holds its name.
    pub(super) fn tools(&self) -> impl Iterator<Item = &Value> {
        list(&self.body["tools"]).iter().flat_map(|tool| match tool.get("functionDeclarations") {
            Some(functions) => list(functions),
            None => std::slice::from_ref(tool.get("function").unwrap_or(tool)),
        })
    }

    pub(super) fn api(&self) -> &'static dyn Api {
        match self.path.rsplit('/').next() {
            Some("completions") => &chat::Chat,
            Some("responses") => &responses::Responses,
            Some("messages") => &messages::Messages,
            _ => &gemini::Gemini,
        }
    }
}
