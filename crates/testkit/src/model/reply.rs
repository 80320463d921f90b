//! What the model answers, and how that goes over the wire.

use std::convert::Infallible;

use axum::Json;
use axum::body::Body;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{AppendHeaders, IntoResponse, Response};
use futures_util::stream;
use serde_json::Value;
use tokio::sync::watch;

use super::Request;

/// One answer of a [`ScriptedModel`](super::ScriptedModel), counted as 100 tokens in and 10 out.
#[derive(Clone, Debug, Default)]
pub struct Reply {
    pub(super) text: String,
    pub(super) reasoning: String,
    /// Names and arguments.
    pub(super) calls: Vec<(String, String)>,
    pub(super) cut_off: bool,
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

    /// Ends the reply as the output limit does.
    pub fn cut_off(self) -> Self {
        Self { cut_off: true, ..self }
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

    pub(super) async fn send(self, request: &Request, number: usize, signature: &str) -> Response {
        if let Some(hold) = &self.hold {
            hold.pass().await;
        }
        let api = request.api();
        let answer = match &self.error {
            Some((status, message)) => (*status, Json(api.error(*status, message))).into_response(),
            None => {
                let events = api.events(&self, request, number, signature).into_iter();
                let body =
                    Body::from_stream(stream::iter(events.map(framed).map(Ok::<_, Infallible>)));
                ([(CONTENT_TYPE, "text/event-stream")], body).into_response()
            }
        };
        (AppendHeaders(self.headers), answer).into_response()
    }
}

fn framed(data: Value) -> String {
    match (data.as_str(), data["type"].as_str()) {
        (Some(plain), _) => format!("data: {plain}\n\n"),
        (_, Some(name)) => format!("event: {name}\ndata: {data}\n\n"),
        _ => format!("data: {data}\n\n"),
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

    /// The server's side: tells of the request, and waits for the release.
    pub(crate) async fn pass(&self) {
        self.requested.send_replace(true);
        raised(&self.released).await;
    }
}

async fn raised(flag: &watch::Sender<bool>) {
    flag.subscribe().wait_for(|raised| *raised).await.expect("the sender is borrowed");
}
