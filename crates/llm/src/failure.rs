//! What a failed attempt means, and how it is told.

use std::time::{Duration, SystemTime};

use reqwest::header::{HeaderMap, RETRY_AFTER};
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;
use smolpaws_protocol::{Message, Role};
use url::{Position, Url};

use crate::wire::Cut;
use crate::{Error, Material};

const MAX_DETAIL_CHARS: usize = 600;
pub(crate) const CHECK_THE_KEY: &str = "Check the key.";

/// Codes and phrases for a request that does not fit the window, in lower case.
const OVERFLOW: &[&str] = &[
    "context_length_exceeded",
    "exceed_context_size",
    "maximum context length",
    "maximum prompt length",
    "prompt is too long",
    "prompt too long",
    "input is too long",
    "exceeds the context window",
    "exceeds the available context size",
    "context size has been exceeded",
    "exceeds the maximum number of tokens",
    "longer than the model's context length",
    "exceed context limit",
    "reduce the length of the messages",
    "string_above_max_length",
];

/// Codes and phrases for an account that is out of credit, which waiting does not mend.
const QUOTA: &[&str] = &[
    "insufficient_quota",
    "billing_hard_limit",
    "insufficient balance",
    "insufficient credits",
    "credit balance is too low",
    "usage_limit_reached",
    "usage_not_included",
];

/// Codes and phrases for a request that a content filter turned away.
const FLAGGED: &[&str] = &[
    "content_policy_violation",
    "violating our usage policy",
    "content management policy",
    "content exists risk",
    "considered high risk",
    "data_inspection_failed",
    "input was flagged",
    "content was flagged",
];

/// Groq's codes for a call that its model wrote wrongly. The next try may well be right.
const FUMBLED: &[&str] = &["tool_use_failed", "output_parse_failed"];

/// Phrases for a wrong key from providers that answer it with a 400.
const WRONG_KEY: &[&str] = &["api_key_invalid", "incorrect api key"];

/// Phrases with which a refusal blames reasoning that was sent back.
const REASONING: &[&str] = &[
    "signature",
    "encrypted",
    "thinking block",
    "`thinking`",
    "redacted_thinking",
    "type 'reasoning'",
    "'rs_",
    "reasoning_content",
    "reasoning_details",
];

/// Phrases with which a refusal blames an image, or a size that only images reach.
const IMAGES: &[&str] = &[
    "image",
    " vision",
    "multimodal",
    "mime",
    "media_type",
    "inline_data",
    "file_uri",
    "fetch content",
    "download",
    "content must be a string",
    "payload size",
];

/// Phrases that blame an image even under the status of an outage or a wrong address.
const SURELY_IMAGES: &[&str] = &["image input", "load image", "decode image", "process image"];

/// Phrases of a refusal that is about a tool on offer, whatever that tool is called.
const TOOLS: &[&str] = &["schema", "tools[", "tools.0", "function_declarations"];

/// One failed attempt. It may quote a key, so only [`Failed::into_error`] tells it.
#[derive(Debug, thiserror::Error)]
#[error("{what}")]
pub(crate) struct Failed {
    pub kind: Kind,
    pub retry_after: Option<Duration>,
    /// What the server did, such as "broke off".
    what: String,
    /// The server's own words, or the cause.
    detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Auth,
    RateLimited,
    Quota,
    Overflow,
    BadRequest,
    /// A bad request, for its size in bytes.
    TooLarge,
    Rejected(Material),
    CutOff(Cut),
    /// The address is not that of a model API, or has no such model.
    WrongAddress,
    Unavailable,
    /// The answer would not end.
    Runaway,
    /// We gave up waiting.
    Timeout,
    /// The server gave up waiting.
    ServerTimeout,
}

impl Failed {
    pub fn new(kind: Kind, what: impl Into<String>, detail: impl Into<String>) -> Self {
        Self { kind, retry_after: None, what: what.into(), detail: detail.into() }
    }

    /// An answer whose status is not a success.
    pub fn from_status(status: u16, body: &str, retry_after: Option<Duration>) -> Self {
        let detail = match serde_json::from_str(body) {
            Ok(json) => words_of(&json),
            Err(_) if body.trim_start().starts_with('<') => String::new(),
            Err(_) => body.to_owned(),
        };
        let what = format!("answered {status}");
        Self { kind: classify(status, body), retry_after, what, detail }
    }

    /// The `error` within an answer whose status was a success.
    pub fn from_report(error: &Value) -> Self {
        let code = &error["code"];
        let number = code.as_u64().and_then(|code| u16::try_from(code).ok());
        let status = (number.or_else(|| code.as_str()?.parse().ok()))
            .filter(|status| (400..600).contains(status))
            .unwrap_or(match (code.as_str(), error["type"].as_str()) {
                (Some("rate_limit_exceeded"), _) | (_, Some("rate_limit_error")) => 429,
                (Some("invalid_api_key"), _) | (_, Some("authentication_error")) => 401,
                (_, Some("invalid_request_error")) => 400,
                (Some(code), _) if code.starts_with("invalid_") || code.contains("image") => 400,
                _ => 500,
            });
        Self::new(classify(status, &error.to_string()), "reported an error", words_of(error))
    }

    /// Names what in `messages` was refused, if anything points at something there.
    pub fn blame(mut self, messages: &[Message]) -> Self {
        let words = self.detail.to_lowercase();
        let mentions = |phrases: &[&str]| phrases.iter().any(|phrase| words.contains(phrase));
        let is_blamed = |what: &Material| match (self.kind, what) {
            _ if mentions(TOOLS) => false,
            (Kind::BadRequest, Material::Reasoning) => mentions(REASONING),
            (Kind::BadRequest, Material::Images) => mentions(IMAGES) || has_new_image(messages),
            (Kind::Rejected(Material::Text), Material::Images) => has_new_image(messages),
            (Kind::TooLarge, Material::Images) => true,
            (Kind::Unavailable | Kind::WrongAddress, Material::Images) => mentions(SURELY_IMAGES),
            _ => false,
        };
        let mut blamed = [Material::Reasoning, Material::Images].into_iter().filter(is_blamed);
        if let Some(what) = blamed.find(|what| messages.iter().any(|it| what.is_in(it))) {
            self.kind = Kind::Rejected(what);
        }
        self
    }

    /// The error for callers: one bounded line without `key`.
    pub fn into_error(self, url: &Url, key: Option<&SecretString>) -> Error {
        let detail = match key {
            Some(key) => scrub(&self.detail, key.expose_secret()),
            None => self.detail,
        };
        let server = &url[Position::BeforeHost..Position::AfterPort];
        let told = match one_line(&detail).trim_end_matches('.') {
            "" => format!("The model server at {server} {}.", self.what),
            detail => format!("The model server at {server} {}: {detail}.", self.what),
        };
        match self.kind {
            Kind::Auth if key.is_none() => Error::Auth(told + " Add the profile with a key."),
            Kind::Auth => Error::Auth(format!("{told} {CHECK_THE_KEY}")),
            Kind::RateLimited => {
                Error::RateLimited { message: told, retry_after: self.retry_after }
            }
            Kind::Quota => {
                Error::RateLimited { message: told + " Check your credit.", retry_after: None }
            }
            Kind::Overflow | Kind::TooLarge => Error::ContextOverflow(told),
            Kind::Rejected(what) => Error::Rejected { what, message: told },
            Kind::CutOff(Cut::Limit) => Error::CutOff(told + " `maxOutputTokens` sets it."),
            Kind::CutOff(_) => Error::CutOff(told),
            Kind::BadRequest => Error::BadRequest(told),
            Kind::WrongAddress => Error::BadRequest(
                told + " Check the model's name and the base URL, which often ends in /v1.",
            ),
            Kind::Unavailable | Kind::Runaway => Error::Unavailable(told),
            Kind::Timeout => Error::Timeout(told + " A slow model needs more `timeoutSeconds`."),
            Kind::ServerTimeout => Error::Timeout(told),
        }
    }
}

/// Whether an image came after the model last spoke. Many refusals of one do not name it.
fn has_new_image(messages: &[Message]) -> bool {
    let mut new = messages.iter().rev().take_while(|it| it.role != Role::Assistant);
    new.any(|it| Material::Images.is_in(it))
}

fn classify(status: u16, body: &str) -> Kind {
    let body = body.to_lowercase();
    let mentions = |phrases: &[&str]| phrases.iter().any(|phrase| body.contains(phrase));
    match status {
        402 => Kind::Quota,
        // These two quote the conversation, which may hold any of the other phrases.
        _ if mentions(FUMBLED) => Kind::Unavailable,
        _ if mentions(FLAGGED) => Kind::Rejected(Material::Text),
        _ if mentions(QUOTA) => Kind::Quota,
        401 | 403 => Kind::Auth,
        400 if mentions(WRONG_KEY) => Kind::Auth,
        429 => Kind::RateLimited,
        // Some servers and proxies report an overflow as their own failure.
        _ if mentions(OVERFLOW) => Kind::Overflow,
        413 => Kind::TooLarge,
        408 => Kind::ServerTimeout,
        300..=399 | 404 | 405 => Kind::WrongAddress,
        500.. => Kind::Unavailable,
        _ => Kind::BadRequest,
    }
}

/// The message in an error, wherever this server puts it.
fn words_of(error: &Value) -> String {
    let inner = ["error", "message", "detail"].iter().map(|field| &error[field]);
    let words = match (error, inner.chain([&error[0]]).find(|inner| !inner.is_null())) {
        (Value::String(text), _) => text.clone(),
        (_, Some(inner)) => words_of(inner),
        (_, None) => error.to_string(),
    };
    // OpenRouter says "Provider returned error", and gives that provider's words here.
    match error["metadata"]["raw"].as_str() {
        Some(raw) => format!("{words}: {raw}"),
        None => words,
    }
}

/// `text` without the key, also where it is quoted as a JSON string.
fn scrub(text: &str, key: &str) -> String {
    let quoted = Value::from(key).to_string();
    [key, &quoted[1..quoted.len() - 1], &key.replace('/', "\\/")]
        .iter()
        .fold(text.to_owned(), |text, form| text.replace(form, "***"))
}

fn one_line(text: &str) -> String {
    let words = text.split(|it: char| it.is_whitespace() || it.is_control());
    let mut line = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
    if let Some((end, _)) = line.char_indices().nth(MAX_DETAIL_CHARS) {
        line.replace_range(end.., "…");
    }
    line
}

/// The wait that an answer asks for: in milliseconds, in seconds or until a date.
pub(crate) fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let header = |name: &str| headers.get(name)?.to_str().ok();
    let number = |name| header(name)?.parse().ok().filter(|number: &f64| *number >= 0.0);
    let seconds = number("retry-after-ms").map(|ms| ms / 1000.0).or(number(RETRY_AFTER.as_str()));
    if let Some(seconds) = seconds {
        return Some(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX));
    }
    let date = httpdate::parse_http_date(header(RETRY_AFTER.as_str())?).ok()?;
    date.duration_since(SystemTime::now()).ok()
}
