use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

/// Why a request failed. Each kind has upstream's status and shape.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    BadRequest(String),
    #[error("Unauthorized")]
    Unauthorized,
    #[error("{0}")]
    Forbidden(String),
    #[error("{0} not found")]
    NotFound(&'static str),
    #[error("{0}")]
    Conflict(String),
    #[error("The conversation lacks a tag of `if_tags`.")]
    OtherTags,
    #[error("The request is larger than the limit of {} MiB.", .0 >> 20)]
    TooLarge(usize),
    /// `place` is a path such as `["body", "agent", "tools", 0]`.
    #[error("{problem}")]
    Invalid { place: Vec<Value>, problem: String },
    #[error("{0} is not served by smolpaws.")]
    NotServed(String),
    /// A model or an agent's set-up failed.
    #[error(transparent)]
    Agent(#[from] smolpaws_protocol::Failure),
    #[error("{0}")]
    DiskFull(String),
    #[error(transparent)]
    Store(#[from] smolpaws_store::Error),
    #[error("{0}")]
    Internal(String),
}

impl Error {
    /// A 422 that blames the field at `place`, such as `body.agent`.
    pub fn invalid(place: &str, problem: impl ToString) -> Self {
        Self::Invalid {
            place: place.split('.').map(Value::from).collect(),
            problem: problem.to_string(),
        }
    }
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let status = match self {
            Self::BadRequest(_) => StatusCode::BAD_REQUEST,
            Self::Unauthorized => StatusCode::UNAUTHORIZED,
            Self::Forbidden(_) => StatusCode::FORBIDDEN,
            Self::NotFound(_) => StatusCode::NOT_FOUND,
            Self::Conflict(_) => StatusCode::CONFLICT,
            Self::OtherTags => StatusCode::PRECONDITION_FAILED,
            Self::TooLarge(_) => StatusCode::PAYLOAD_TOO_LARGE,
            Self::Invalid { .. } => StatusCode::UNPROCESSABLE_ENTITY,
            Self::NotServed(_) => StatusCode::NOT_IMPLEMENTED,
            Self::Agent(_) => StatusCode::FAILED_DEPENDENCY,
            Self::DiskFull(_) => StatusCode::INSUFFICIENT_STORAGE,
            Self::Store(_) | Self::Internal(_) => {
                tracing::error!("A request failed: {self}");
                StatusCode::INTERNAL_SERVER_ERROR
            }
        };
        let detail = match self {
            Self::Invalid { place, problem } => {
                let kind =
                    if problem.starts_with("missing field") { "missing" } else { "value_error" };
                json!([{"loc": place, "msg": problem, "type": kind}])
            }
            other => other.to_string().into(),
        };
        (status, Json(json!({ "detail": detail }))).into_response()
    }
}
