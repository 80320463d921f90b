//! `/sockets/bash-events`: a frame from the client is a command, and every event comes back.

use axum::extract::ws::{Message, WebSocket};
use axum::extract::{State, WebSocketUpgrade};
use axum::http::HeaderMap;
use axum::response::Response;
use futures_util::SinkExt;
use serde_json::{Value, json};
use smolpaws_protocol::{BashBody, BashEvent};

use super::{Place, bash};
use crate::Error;
use crate::api::socket::{SocketQuery, accept};
use crate::api::{Api, Params, parse};
use crate::commands::event;

pub async fn connect(
    State(api): State<Api>,
    Params(query): Params<SocketQuery>,
    headers: HeaderMap,
    upgrade: WebSocketUpgrade,
) -> Response {
    let place = Place { server: api.server, record: None };
    // Counted from now, so that a command started right after the handshake is not missed.
    let newest = *place.server.commands.history.subscribe().borrow();
    accept(upgrade, api.access, headers, query, move |mut socket, query| async move {
        let _ = serve(&mut socket, &place, if query.resends_all() { 0 } else { newest }).await;
        let _ = socket.close().await;
    })
}

async fn serve(socket: &mut WebSocket, place: &Place, mut sent: u64) -> Result<(), axum::Error> {
    let history = &place.server.commands.history;
    let mut news = history.subscribe();
    loop {
        let (events, newest) = history.after(None, sent);
        sent = newest;
        for event in events {
            send(socket, &event).await?;
        }
        let received = tokio::select! {
            _ = news.changed() => continue,
            received = socket.recv() => received.transpose()?,
        };
        match received {
            None | Some(Message::Close(_)) => return Ok(()),
            Some(Message::Ping(_) | Message::Pong(_)) => {}
            Some(frame) => {
                if let Err(error) = hear(place, &frame.into_data()).await {
                    let (code, detail) = ("InvalidCommand".to_owned(), error.to_string());
                    send(socket, &event(BashBody::Error { code, detail })).await?;
                }
            }
        }
    }
}

async fn hear(place: &Place, frame: &[u8]) -> Result<(), Error> {
    let frame: Value = parse(&mut serde_json::Deserializer::from_slice(frame), "frame")?;
    if frame["type"] != "auth" {
        bash::start(place, parse(frame, "frame")?).await?;
    }
    Ok(())
}

async fn send(socket: &mut WebSocket, event: &BashEvent) -> Result<(), axum::Error> {
    socket.send(Message::text(json!(event).to_string())).await
}
