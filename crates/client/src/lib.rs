//! A typed client of the OpenHands agent-server API, ours or upstream's. It never retries.
//!
//! ```no_run
//! # async fn example(request: smolpaws_protocol::StartConversationRequest) -> smolpaws_client::Result<()> {
//! let client = smolpaws_client::Client::new("http://127.0.0.1:8790", "the API key")?;
//! let conversation = client.create(&request).await?;
//! let reply = conversation.ask("List the files here.").await?;
//! # Ok(()) }
//! ```
#![warn(missing_docs)]

mod conversation;
mod socket;
mod workspace;

use std::time::Duration;

use reqwest::header::HeaderValue;
use reqwest::{Method, RequestBuilder, Response};
use serde::de::DeserializeOwned;
use serde_json::Value;
use smolpaws_protocol::{
    CommandRequest, ConversationInfo, Errand, ErrandPoll, Failure, Feed, FeedQuery, KEY_HEADER,
    LaneRegistration, StartConversationRequest,
};
use url::Url;
use uuid::Uuid;

pub use conversation::RemoteConversation;
pub use socket::{EventSocket, Resend};

/// Long enough for a call that waits on a model, such as `condense`.
const PATIENCE: Duration = Duration::from_secs(600);

/// Why a call failed. The text never holds the key.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The address or the key cannot be used.
    #[error("{0}")]
    Setup(String),
    /// No whole answer came. The request may or may not have been carried out.
    #[error("the server cannot be reached: {0}")]
    Unreachable(String),
    /// The server said no.
    #[error("{detail}")]
    Refused {
        /// The HTTP status.
        status: u16,
        /// The server's reason.
        detail: String,
    },
    /// The answer was not what the API promises.
    #[error("the server's answer cannot be read: {0}")]
    Unreadable(#[from] serde_json::Error),
    /// The agent's run failed.
    #[error(transparent)]
    Run(#[from] Failure),
}

impl Error {
    /// The HTTP status, if the server answered with one.
    pub fn status(&self) -> Option<u16> {
        match self {
            Self::Refused { status, .. } => Some(*status),
            _ => None,
        }
    }
}

impl From<reqwest::Error> for Error {
    fn from(error: reqwest::Error) -> Self {
        Self::Unreachable(smolpaws_http::describe(error))
    }
}

/// The outcome of a call.
pub type Result<T> = std::result::Result<T, Error>;

/// One server. Clones share connections.
#[derive(Clone, Debug)]
pub struct Client {
    http: smolpaws_http::Client,
    base: String,
    key: HeaderValue,
}

impl Client {
    /// A client of the server at `url`. Nothing is sent yet.
    pub fn new(url: &str, key: &str) -> Result<Self> {
        let parsed = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let parsed = parsed.ok_or_else(|| {
            Error::Setup(format!("`{url}` is not an http:// or https:// address"))
        })?;
        let mut key = HeaderValue::from_str(key).map_err(|_| {
            Error::Setup("the API key holds a character that a header cannot".to_owned())
        })?;
        key.set_sensitive(true);
        let base = url.trim_end_matches('/').to_owned();
        Ok(Self { http: smolpaws_http::client_for(&parsed)?, base, key })
    }

    /// Creates a conversation, or attaches to the one that has the request's `conversation_id`.
    pub async fn create(&self, request: &StartConversationRequest) -> Result<RemoteConversation> {
        let info: ConversationInfo =
            read(self.request(Method::POST, "/api/conversations").json(request)).await?;
        Ok(self.conversation(info.id))
    }

    /// The conversation with this id. Nothing is sent yet.
    pub fn conversation(&self, id: Uuid) -> RemoteConversation {
        RemoteConversation { client: self.clone(), id }
    }

    /// Events of all conversations, waiting for them if there are none yet. smolpaws only.
    pub async fn changes(&self, query: &FeedQuery) -> Result<Feed> {
        let patience = patience_for(query.wait.unwrap_or(0));
        read(self.request(Method::GET, "/api/changes").query(query).timeout(patience)).await
    }

    /// Gives a relay's lane its conversation. smolpaws only.
    pub async fn register_lane(&self, lane: &LaneRegistration) -> Result<()> {
        read::<Value>(self.request(Method::POST, "/api/host/lanes").json(lane)).await.map(drop)
    }

    /// Settles errands, and waits for more. smolpaws only.
    pub async fn errands(&self, poll: &ErrandPoll) -> Result<Vec<Errand>> {
        read(
            self.request(Method::POST, "/api/host/errands")
                .json(poll)
                .timeout(patience_for(poll.wait)),
        )
        .await
    }

    /// Passes on a chat's command, and answers the reply. smolpaws only.
    pub async fn command(&self, request: &CommandRequest) -> Result<String> {
        read(self.request(Method::POST, "/api/host/commands").json(request)).await
    }

    /// A request with the key, for an operation that has no method here. Finish it with [`read`].
    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let request = self.http.request(method, format!("{}{path}", self.base));
        request.header(KEY_HEADER, self.key.clone()).timeout(PATIENCE)
    }
}

fn patience_for(wait: u32) -> Duration {
    Duration::from_secs(u64::from(wait) + 30)
}

/// Sends a request and reads its JSON answer.
pub async fn read<T: DeserializeOwned>(request: RequestBuilder) -> Result<T> {
    Ok(serde_json::from_slice(&send(request).await?.bytes().await?)?)
}

/// Sends a request, and turns a refusal into an error.
pub async fn send(request: RequestBuilder) -> Result<Response> {
    let response = request.send().await?;
    let status = response.status();
    if status.is_success() || status.is_informational() {
        return Ok(response);
    }
    let detail = match response.json::<Value>().await.unwrap_or_default().get("detail") {
        Some(Value::String(detail)) => detail.clone(),
        Some(detail) => detail.to_string(),
        None => format!("the server answered {status}"),
    };
    Err(Error::Refused { status: status.as_u16(), detail })
}
