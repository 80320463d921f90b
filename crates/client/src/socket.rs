//! A conversation's events as they happen.

use futures_util::StreamExt;
use reqwest::header::{CONNECTION, SEC_WEBSOCKET_KEY, SEC_WEBSOCKET_VERSION, UPGRADE};
use reqwest::{Method, Upgraded};
use serde::Deserialize;
use smolpaws_protocol::{Body, Event, Status};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::handshake::client::generate_key;
use tokio_tungstenite::tungstenite::protocol::{Role, WebSocketConfig};
use uuid::Uuid;

use crate::{Client, Error, Result, send};

/// Which stored events a socket starts with.
#[derive(Clone, Copy, Debug)]
pub enum Resend<'a> {
    /// None.
    Nothing,
    /// All.
    All,
    /// Those with this timestamp or a later one.
    Since(&'a str),
}

/// An open event socket.
pub struct EventSocket {
    frames: WebSocketStream<Upgraded>,
    /// The conversation's status when the socket opened.
    pub opening_status: Status,
}

impl EventSocket {
    pub(crate) async fn open(client: &Client, id: Uuid, resend: Resend<'_>) -> Result<Self> {
        let request = client
            .request(Method::GET, &format!("/sockets/events/{id}"))
            .header(CONNECTION, "upgrade")
            .header(UPGRADE, "websocket")
            .header(SEC_WEBSOCKET_VERSION, "13")
            .header(SEC_WEBSOCKET_KEY, generate_key());
        let request = match resend {
            Resend::Nothing => request,
            Resend::All => request.query(&[("resend_mode", "all")]),
            Resend::Since(time) => {
                request.query(&[("resend_mode", "since"), ("after_timestamp", time)])
            }
        };
        let stream = send(request).await?.upgrade().await?;
        let config = WebSocketConfig::default().max_frame_size(Some(64 << 20));
        let frames = WebSocketStream::from_raw_socket(stream, Role::Client, Some(config)).await;
        let mut socket = Self { frames, opening_status: Status::Idle };
        if let Body::StateUpdate(snapshot) = socket.next().await?.body {
            socket.opening_status = Status::deserialize(&snapshot.value["execution_status"])?;
        }
        Ok(socket)
    }

    /// The next event. Dropping the future loses none.
    pub async fn next(&mut self) -> Result<Event> {
        let refused = |status, detail: &str| Error::Refused { status, detail: detail.to_owned() };
        loop {
            return match self.frames.next().await {
                Some(Ok(Message::Text(json))) => Ok(serde_json::from_str(&json)?),
                Some(Ok(Message::Close(Some(close)))) if u16::from(close.code) == 4001 => {
                    Err(refused(401, "Unauthorized"))
                }
                Some(Ok(Message::Close(Some(close)))) if u16::from(close.code) == 4004 => {
                    Err(refused(404, "Conversation not found"))
                }
                Some(Ok(Message::Close(_))) | None => {
                    Err(Error::Unreachable("it closed the socket".to_owned()))
                }
                Some(Err(error)) => Err(Error::Unreachable(error.to_string())),
                Some(Ok(_)) => continue,
            };
        }
    }
}
