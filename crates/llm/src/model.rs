//! What the agent loop knows of a model.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use smolpaws_protocol::{Failure, Message, Reasoning, StreamingDelta};
use uuid::Uuid;

/// Anything that can continue a transcript.
#[async_trait]
pub trait Model: Send + Sync {
    /// Makes one call, with its retries. Dropping the future abandons it.
    async fn complete(&self, request: Request<'_>) -> Result<Response, Error>;

    /// How many tokens a request may hold, where that is known.
    fn max_input_tokens(&self) -> Option<u64> {
        None
    }
}

/// One call to a model.
#[derive(Clone, Copy, Default)]
pub struct Request<'a> {
    /// The instructions. Empty means none.
    pub system: &'a str,
    /// The transcript. Each call in it is followed at once by its one result.
    pub messages: &'a [Message],
    /// The tools on offer.
    pub tools: &'a [Arc<ToolSchema>],
    /// The conversation that it belongs to, for providers that cache by it.
    pub conversation: Option<Uuid>,
    /// Hears the reply as it is written.
    pub on_delta: Option<&'a (dyn Fn(StreamingDelta) + Sync)>,
    /// Hears of each attempt.
    pub meter: Option<&'a dyn Meter>,
    /// Whether to give up at the first outage or rate limit, because another model stands by.
    pub once: bool,
}

/// Keeps account of a call's attempts, since each may be billed.
#[async_trait]
pub trait Meter: Send + Sync {
    /// An attempt is about to be sent. An error stops it, and ends the call.
    async fn open(&self) -> Result<(), Error>;

    /// The attempt has ended. One that is abandoned is never closed.
    async fn close(&self, bill: Bill<'_>);
}

/// What is known of an attempt that has ended.
#[derive(Clone, Copy, Debug)]
pub enum Bill<'a> {
    /// It was answered. Its cost is there only if the provider reported one.
    Answered(&'a Response),
    /// It failed, and may be billed all the same. This is as much as had come.
    Failed(&'a Response),
    /// It never reached the provider, or was turned away, and so costs nothing.
    Refused,
}

/// A tool as a model is told of it.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ToolSchema {
    /// The name that the model calls.
    pub name: String,
    /// When and how to use it.
    pub description: String,
    /// A JSON Schema of type `object`.
    pub parameters: Value,
}

/// A model's whole answer.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Response {
    /// The provider's id for it, or one made here. Providers may repeat ids.
    pub id: String,
    /// The model that was asked.
    pub model: String,
    /// An assistant message. Every call in it has an id that is unique within it.
    pub message: Message,
    /// What the provider counted.
    pub usage: Usage,
    /// In US dollars, as the provider reports it or else at the known price.
    pub cost: Option<f64>,
}

/// Token counts. One that the provider did not give is unknown, never zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    /// All input, cached or not.
    pub prompt_tokens: Option<u64>,
    /// All output, reasoning included.
    pub completion_tokens: Option<u64>,
    /// Input read from the provider's cache.
    pub cache_read_tokens: Option<u64>,
    /// Input written to the provider's cache.
    pub cache_write_tokens: Option<u64>,
    /// Output spent on reasoning.
    pub reasoning_tokens: Option<u64>,
}

/// Why a call failed for good. The text never holds a key.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Error {
    /// There is no profile to call.
    #[error("{0}")]
    NoModel(String),
    /// The profile or its key cannot be used as it stands.
    #[error("{0}")]
    Setup(String),
    /// The provider refused the key.
    #[error("{0}")]
    Auth(String),
    /// The provider wants fewer calls, or more credit.
    #[error("{message}")]
    RateLimited {
        /// The provider's words.
        message: String,
        /// How long it asked us to wait.
        retry_after: Option<Duration>,
    },
    /// The request does not fit the model's window.
    #[error("{0}")]
    ContextOverflow(String),
    /// The provider will never accept this request.
    #[error("{0}")]
    BadRequest(String),
    /// The provider will not accept something in the transcript. Without it, the request may pass.
    #[error("{message}")]
    Rejected {
        /// What to leave out.
        what: Material,
        /// The provider's words.
        message: String,
    },
    /// The provider stopped the reply amid its calls, or before any text. None of it can be used.
    #[error("{0}")]
    CutOff(String),
    /// The provider could not be reached, broke off, or failed on its side.
    #[error("{0}")]
    Unavailable(String),
    /// The provider fell silent.
    #[error("{0}")]
    Timeout(String),
    /// A budget is used up, so nothing was sent.
    #[error("{0}")]
    OverBudget(String),
}

/// A kind of thing in a transcript that a conversation can do without.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Material {
    /// Images, from people or from tools.
    Images,
    /// What the model thought, with its signatures.
    Reasoning,
    /// Words that a content filter minds. It does not say which.
    Text,
}

impl Material {
    /// Whether `message` holds any.
    pub fn is_in(self, message: &Message) -> bool {
        match self {
            Self::Images => message.content.iter().any(|part| part.as_text().is_none()),
            Self::Reasoning => message.reasoning != Reasoning::default(),
            Self::Text => message.content.iter().any(|part| part.as_text().is_some()),
        }
    }
}

/// Codes are OpenHands' names for the same errors.
impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let code = match error {
            Error::NoModel(_) => Failure::NO_MODEL,
            Error::Setup(_) => Failure::SETUP,
            Error::Auth(_) => "LLMAuthenticationError",
            Error::RateLimited { .. } => "LLMRateLimitError",
            Error::ContextOverflow(_) => "LLMContextWindowExceedError",
            Error::BadRequest(_) | Error::Rejected { .. } => "LLMBadRequestError",
            Error::CutOff(_) => "LLMNoResponseError",
            Error::Unavailable(_) => "LLMServiceUnavailableError",
            Error::Timeout(_) => "LLMTimeoutError",
            Error::OverBudget(_) => Failure::OVER_BUDGET,
        };
        Failure::new(code, error)
    }
}
