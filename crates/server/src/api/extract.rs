//! Reading requests, with upstream's 422 for what is wrong in them.

use std::sync::Arc;

use axum::extract::{FromRequest, FromRequestParts, RawPathParams, Request};
use axum::http::header::{CONTENT_LENGTH, HeaderMap};
use axum::http::request::Parts;
use serde::Deserializer;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_path_to_error::Segment;
use uuid::Uuid;

use super::Api;
use crate::{Conversation, Error};

pub const BODY_LIMIT: usize = 32 << 20;

/// A JSON body.
pub struct Body<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequest<S> for Body<T> {
    type Rejection = Error;

    async fn from_request(request: Request, _: &S) -> Result<Self, Error> {
        check_length(request.headers(), BODY_LIMIT)?;
        let bytes = axum::body::to_bytes(request.into_body(), BODY_LIMIT).await;
        let bytes = bytes.map_err(|_| Error::TooLarge(BODY_LIMIT))?;
        let mut json =
            serde_json::Deserializer::from_slice(if bytes.is_empty() { b"{}" } else { &bytes });
        let body = parse(&mut json, "body")?;
        json.end().map_err(|error| Error::invalid("body", error))?;
        Ok(Self(body))
    }
}

/// Refuses a body that says it is over `limit`, before any of it is read.
pub fn check_length(headers: &HeaderMap, limit: usize) -> Result<(), Error> {
    let declared = headers.get(CONTENT_LENGTH).and_then(|it| it.to_str().ok()?.parse().ok());
    match declared.is_some_and(|length: usize| length > limit) {
        true => Err(Error::TooLarge(limit)),
        false => Ok(()),
    }
}

/// The named parts of a path.
pub struct Segments<T>(pub T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequestParts<S> for Segments<T> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Error> {
        let named = RawPathParams::from_request_parts(parts, state).await;
        let named = named.map_err(|_| Error::invalid("path", "must be UTF-8"))?;
        parse(named.iter().collect::<Value>(), "path").map(Self)
    }
}

/// A query string.
pub struct Params<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Params<T> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Error> {
        let pairs = url::form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes());
        parse(serde_urlencoded::Deserializer::new(pairs), "query").map(Self)
    }
}

/// The conversation that the path names.
pub struct Loaded(pub Arc<Conversation>);

impl FromRequestParts<Api> for Loaded {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, api: &Api) -> Result<Self, Error> {
        let params = RawPathParams::from_request_parts(parts, api).await.ok();
        let id = params.iter().flatten().find(|(name, _)| *name == "conversation_id");
        let id = id.and_then(|(_, id)| id.parse::<Uuid>().ok());
        api.server
            .get(id.ok_or_else(|| Error::invalid("path.conversation_id", "must be a UUID"))?)
            .map(Self)
    }
}

/// Reads the part of a request at `place`, such as `body.agent`.
pub fn parse<'de, T: serde::Deserialize<'de>>(
    input: impl Deserializer<'de>,
    place: &str,
) -> Result<T, Error> {
    serde_path_to_error::deserialize(input).map_err(|error| {
        let mut place: Vec<Value> = place.split('.').map(Value::from).collect();
        place.extend(error.path().iter().filter_map(|segment| match segment {
            Segment::Seq { index } => Some(Value::from(*index)),
            Segment::Map { key } => Some(key.as_str().into()),
            Segment::Enum { .. } | Segment::Unknown => None,
        }));
        let mut problem = error.inner().to_string();
        if let Some(field) =
            problem.strip_prefix("missing field `").and_then(|rest| rest.split('`').next())
        {
            place.push(field.into());
        }
        // serde quotes a string that it did not expect, and that string may be a key.
        if let (Some(open), Some(close)) = (problem.find(" \""), problem.rfind('"')) {
            problem.replace_range(open..=close, "");
        }
        Error::Invalid { place, problem }
    })
}
