//! `/sockets/events/{id}`: a snapshot, history if asked for, then events as they happen.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::ws::{CloseFrame, Message, WebSocket};
use axum::extract::{Path, State, WebSocketUpgrade};
use axum::http::HeaderMap;
use axum::response::Response;
use futures_util::SinkExt;
use serde::Deserialize;
use serde_json::Value;
use smolpaws_protocol::{Body, Event, Failure, SendMessageRequest, Source};

use super::extract::BODY_LIMIT;
use super::{Access, Api, Params, parse};
use crate::conversation::to_json;
use crate::log::{EventQuery, LocalTime};
use crate::{Conversation, Error};

const UNAUTHORIZED: u16 = 4001;
const UNKNOWN: u16 = 4004;
const TRY_AGAIN: u16 = 1013;
const AUTH_PATIENCE: Duration = Duration::from_secs(10);

#[derive(Deserialize)]
pub struct SocketQuery {
    session_api_key: Option<String>,
    resend_mode: Option<String>,
    resend_all: Option<String>,
    after_timestamp: Option<LocalTime>,
}

impl SocketQuery {
    pub(super) fn resends_all(&self) -> bool {
        let legacy = self.resend_all.as_ref().is_some_and(|all| all.eq_ignore_ascii_case("true"));
        self.resend_mode.as_ref().map_or(legacy, |mode| mode == "all")
    }
}

pub async fn events(
    State(api): State<Api>,
    Path(id): Path<String>,
    Params(query): Params<SocketQuery>,
    headers: HeaderMap,
    upgrade: WebSocketUpgrade,
) -> Response {
    accept(upgrade, api.access, headers, query, move |mut socket, query| async move {
        let found = id
            .parse()
            .map_err(|_| Error::NotFound("Conversation"))
            .and_then(|id| api.server.get(id));
        let outcome = match found {
            Ok(conversation) => serve(&mut socket, &conversation, query).await,
            Err(error) => Err(error.into()),
        };
        match outcome {
            Err(End::Server(Error::NotFound(_))) => {
                close(socket, UNKNOWN, "Conversation not found").await
            }
            Err(End::Server(_)) | Ok(()) => close(socket, TRY_AGAIN, "Reconnect to catch up").await,
            // Sends the reply to the client's close frame.
            Err(End::Client) => drop(socket.close().await),
        }
    })
}

/// Hands the socket to `serve` once its client has shown the key.
pub(super) fn accept<F: Future<Output = ()> + Send>(
    upgrade: WebSocketUpgrade,
    access: Arc<Access>,
    headers: HeaderMap,
    query: SocketQuery,
    serve: impl FnOnce(WebSocket, SocketQuery) -> F + Send + 'static,
) -> Response {
    // The default buffer is 128 KiB for each socket.
    let upgrade = upgrade.read_buffer_size(4096).max_message_size(BODY_LIMIT);
    upgrade.on_upgrade(move |mut socket| async move {
        if !authenticate(&mut socket, &access, &headers, &query).await {
            return close(socket, UNAUTHORIZED, "Authentication failed").await;
        }
        serve(socket, query).await;
    })
}

async fn authenticate(
    socket: &mut WebSocket,
    access: &Access,
    headers: &HeaderMap,
    query: &SocketQuery,
) -> bool {
    if let Some(key) = &query.session_api_key {
        return access.accepts(key.as_bytes());
    }
    if access.accepts_header(headers) {
        return true;
    }
    let Ok(Some(Ok(first))) = tokio::time::timeout(AUTH_PATIENCE, socket.recv()).await else {
        return false;
    };
    let frame: Value = serde_json::from_slice(&first.into_data()).unwrap_or_default();
    frame["type"] == "auth"
        && frame["session_api_key"].as_str().is_some_and(|key| access.accepts(key.as_bytes()))
}

async fn close(mut socket: WebSocket, code: u16, reason: &'static str) {
    let _ = socket.send(Message::Close(Some(CloseFrame { code, reason: reason.into() }))).await;
    // Dropping a socket with unread frames resets it, and the client would never see the code.
    let drain = async { while let Some(Ok(_)) = socket.recv().await {} };
    let _ = tokio::time::timeout(Duration::from_secs(2), drain).await;
}

enum End {
    Client,
    Server(Error),
}

impl From<axum::Error> for End {
    fn from(_: axum::Error) -> Self {
        Self::Client
    }
}

impl From<Error> for End {
    fn from(error: Error) -> Self {
        Self::Server(error)
    }
}

/// Ends well only if the client has fallen too far behind.
async fn serve(
    socket: &mut WebSocket,
    conversation: &Arc<Conversation>,
    query: SocketQuery,
) -> Result<(), End> {
    let (snapshot, mut frames) = conversation.edit(|state| Ok(state.subscribe()))?;
    conversation.synced().await?;
    socket.send(Message::Text(snapshot)).await?;
    let resent = match (query.resend_mode.as_deref(), query.after_timestamp.clone()) {
        _ if query.resends_all() => resend(socket, conversation, None).await?,
        (Some("since"), Some(since)) => resend(socket, conversation, Some(since)).await?,
        _ => 0,
    };
    let mut batch = Vec::new();
    loop {
        tokio::select! {
            count = frames.recv_many(&mut batch, 64) => {
                if count == 0 {
                    return Ok(conversation.edit(|_| Ok(()))?);
                }
                for frame in batch.drain(..).filter(|frame| frame.seq.is_none_or(|seq| seq > resent)) {
                    socket.feed(Message::Text(frame.json)).await?;
                }
                socket.flush().await?;
            }
            received = socket.recv() => match received.ok_or(End::Client)?? {
                Message::Close(_) => return Err(End::Client),
                Message::Ping(_) | Message::Pong(_) => {}
                frame => {
                    if let Err(error) = hear(conversation, &frame.into_data()).await {
                        let refusal = Body::ServerError(Failure::new("InvalidMessage", error));
                        socket.send(Message::Text(to_json(&Event::new(Source::Environment, refusal)))).await?;
                    }
                }
            }
        }
    }
}

/// Sends stored events, and answers the number of the last.
async fn resend(
    socket: &mut WebSocket,
    conversation: &Conversation,
    from: Option<LocalTime>,
) -> Result<i64, End> {
    let (mut query, mut last) = (EventQuery { from, ..EventQuery::default() }, 0);
    loop {
        let page = conversation
            .server
            .log
            .events(conversation.id, query.clone())
            .await
            .map_err(Error::from)?;
        for found in page.items {
            last = found.seq;
            socket.feed(Message::text(found.json.get())).await?;
        }
        socket.flush().await?;
        query.page_id = page.next_page_id;
        if query.page_id.is_none() {
            return Ok(last);
        }
    }
}

/// A frame from the client is a message, and starts a run.
async fn hear(conversation: &Arc<Conversation>, frame: &[u8]) -> Result<(), Error> {
    let mut frame: Value = parse(&mut serde_json::Deserializer::from_slice(frame), "frame")?;
    if frame["type"] == "auth" {
        return Ok(());
    }
    match frame.get_mut("content") {
        None => return Err(Error::invalid("frame.content", "missing field `content`")),
        Some(text @ Value::String(_)) => {
            *text = serde_json::json!([{"type": "text", "text": text.take()}])
        }
        Some(_) => {}
    }
    conversation.send(SendMessageRequest { run: true, ..parse(frame, "frame")? }).await.map(drop)
}
