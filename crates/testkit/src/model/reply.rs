//! What the model answers, and how that goes over the wire.

use std::convert::Infallible;

use axum::Json;
use axum::body::Body;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{AppendHeaders, IntoResponse, Response};
use futures_util::stream;
use serde_json::{Value, json};
use tokio::sync::watch;

use super::Request;

/// One answer of a [`ScriptedModel`](super::ScriptedModel), counted as 100 tokens in and 10 out.
#[derive(Clone, Debug, Default)]
pub struct Reply {
    text: String,
    reasoning: String,
    /// Names and arguments.
    calls: Vec<(String, String)>,
    error: Option<(StatusCode, String)>,
    headers: Vec<(String, String)>,
    hold: Option<Hold>,
}

impl Reply {
    /// Neither text nor calls.
    pub fn empty() -> Self {
        Self::default()
    }

    /// Plain text.
    pub fn text(text: impl Into<String>) -> Self {
        Self::empty().with_text(text)
    }

    /// A tool call.
    pub fn call(name: &str, arguments: Value) -> Self {
        Self::empty().and_call(name, arguments)
    }

    /// A tool call whose arguments need not be JSON.
    pub fn raw_call(name: &str, arguments: &str) -> Self {
        Self { calls: vec![(name.to_owned(), arguments.to_owned())], ..Self::empty() }
    }

    /// An HTTP error. A client repeats its request after a 408, 429 or 5xx.
    pub fn error(status: u16, message: impl Into<String>) -> Self {
        let status = StatusCode::from_u16(status).expect("an HTTP status");
        Self { error: Some((status, message.into())), ..Self::empty() }
    }

    /// Adds another call.
    pub fn and_call(mut self, name: &str, arguments: Value) -> Self {
        self.calls.push((name.to_owned(), arguments.to_string()));
        self
    }

    /// Sets the text.
    pub fn with_text(self, text: impl Into<String>) -> Self {
        Self { text: text.into(), ..self }
    }

    /// Sets the reasoning that comes before the text.
    pub fn with_reasoning(self, reasoning: impl Into<String>) -> Self {
        Self { reasoning: reasoning.into(), ..self }
    }

    /// Adds an HTTP header, such as `retry-after`.
    pub fn with_header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.to_owned(), value.to_owned()));
        self
    }

    /// Keeps the reply back until its [`Hold`] is released.
    pub fn held(self) -> (Self, Hold) {
        let hold = Hold::default();
        (Self { hold: Some(hold.clone()), ..self }, hold)
    }

    pub(super) async fn send(self, request: &Request, number: usize) -> Response {
        if let Some(hold) = &self.hold {
            hold.requested.send_replace(true);
            raised(&hold.released).await;
        }
        let answer = match &self.error {
            Some((status, message)) => error(*status, message),
            None if request.body["stream"] != true => {
                error(StatusCode::BAD_REQUEST, "This server only streams.")
            }
            None => self.stream(&request.body, number),
        };
        (AppendHeaders(self.headers), answer).into_response()
    }

    fn stream(&self, asked: &Value, number: usize) -> Response {
        let chunk = |choices: Value, usage: Value| {
            let chunk = json!({
                "id": format!("chatcmpl-{number}"), "object": "chat.completion.chunk",
                "created": 0, "model": asked["model"], "choices": choices, "usage": usage,
            });
            format!("data: {chunk}\n\n")
        };
        let choice = |delta: Value, reason: Option<&str>| {
            chunk(json!([{ "index": 0, "delta": delta, "finish_reason": reason }]), Value::Null)
        };
        let mut events: Vec<_> =
            self.deltas(number).into_iter().map(|it| choice(it, None)).collect();
        events.push(choice(
            json!({}),
            Some(if self.calls.is_empty() { "stop" } else { "tool_calls" }),
        ));
        if asked["stream_options"]["include_usage"] == true {
            let usage =
                json!({ "prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110 });
            events.push(chunk(json!([]), usage));
        }
        events.push("data: [DONE]\n\n".to_owned());
        let body = Body::from_stream(stream::iter(events.into_iter().map(Ok::<_, Infallible>)));
        ([(CONTENT_TYPE, "text/event-stream")], body).into_response()
    }

    fn deltas(&self, number: usize) -> Vec<Value> {
        let mut deltas = vec![json!({ "role": "assistant", "content": "" })];
        deltas.extend(pieces(&self.reasoning).map(|piece| json!({ "reasoning_content": piece })));
        deltas.extend(pieces(&self.text).map(|piece| json!({ "content": piece })));
        for (index, (name, arguments)) in self.calls.iter().enumerate() {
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
}

/// Lets a test act while the model is thinking.
#[derive(Clone, Debug, Default)]
pub struct Hold {
    requested: watch::Sender<bool>,
    released: watch::Sender<bool>,
}

impl Hold {
    /// Waits until a request is waiting for the reply.
    pub async fn requested(&self) {
        raised(&self.requested).await;
    }

    /// Lets the reply go.
    pub fn release(&self) {
        self.released.send_replace(true);
    }
}

async fn raised(flag: &watch::Sender<bool>) {
    flag.subscribe().wait_for(|raised| *raised).await.expect("the sender is borrowed");
}

fn error(status: StatusCode, message: &str) -> Response {
    let kind = if status.is_server_error() { "server_error" } else { "invalid_request_error" };
    let error = json!({ "message": message, "type": kind, "param": null, "code": null });
    (status, Json(json!({ "error": error }))).into_response()
}

/// `text` in up to three pieces.
fn pieces(mut text: &str) -> impl Iterator<Item = &str> {
    let size = text.len().div_ceil(3);
    std::iter::from_fn(move || {
        let piece;
        (piece, text) = text.split_at(text.ceil_char_boundary(size));
        (!piece.is_empty()).then_some(piece)
    })
}
