//! A conversation's events, and the feed over all conversations.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, State};
use serde::Deserialize;
use serde_json::value::RawValue;
use smolpaws_protocol::{Appended, Event, Feed, FeedQuery, Page, SendMessageRequest, Status};
use utoipa::ToSchema;

use super::{Answer, Body, Loaded, Params, Routes, Success, done};
use crate::log::EventQuery;
use crate::routes;
use crate::{Error, Server};

pub fn routes() -> Routes {
    routes!(send_message, search_events, count_events, get_event, respond_to_confirmation, changes)
}

/// Appends a user's message. The answer comes once it is on disk.
#[utoipa::path(post, path = "/api/conversations/{conversation_id}/events", request_body = SendMessageRequest,
    responses((status = OK, body = Appended)))]
async fn send_message(
    Loaded(conversation): Loaded,
    Body(message): Body<SendMessageRequest>,
) -> Answer<Appended> {
    conversation.send(message).await.map(Json)
}

#[utoipa::path(get, path = "/api/conversations/{conversation_id}/events/search", params(EventQuery),
    responses((status = OK, body = Page<Event>)))]
async fn search_events(
    Loaded(conversation): Loaded,
    Params(query): Params<EventQuery>,
) -> Answer<Page<Box<RawValue>>> {
    let Page { items, next_page_id } =
        conversation.server.log.events(conversation.id, query).await?;
    Ok(Json(Page { items: items.into_iter().map(|found| found.json).collect(), next_page_id }))
}

#[utoipa::path(get, path = "/api/conversations/{conversation_id}/events/count", params(EventQuery),
    responses((status = OK, body = u64, content_type = "application/json")))]
async fn count_events(
    Loaded(conversation): Loaded,
    Params(query): Params<EventQuery>,
) -> Answer<u64> {
    Ok(Json(conversation.server.log.count_events(conversation.id, query).await?))
}

#[utoipa::path(get, path = "/api/conversations/{conversation_id}/events/{event_id}", responses((status = OK, body = Event)))]
async fn get_event(
    Loaded(conversation): Loaded,
    Path((_, event_id)): Path<(String, String)>,
) -> Answer<Box<RawValue>> {
    let json = conversation.server.log.event(conversation.id, &event_id)?;
    json.and_then(|json| RawValue::from_string(json).ok()).map(Json).ok_or(Error::NotFound("Event"))
}

#[derive(Deserialize, ToSchema)]
struct Confirmation {
    accept: bool,
    reason: Option<String>,
}

/// Confirms or turns down the actions that wait.
#[utoipa::path(post, path = "/api/conversations/{conversation_id}/events/respond_to_confirmation",
    request_body = Confirmation, responses((status = OK, body = Success)))]
async fn respond_to_confirmation(
    Loaded(conversation): Loaded,
    Body(body): Body<Confirmation>,
) -> Answer {
    if !body.accept {
        return done(
            conversation.reject(body.reason.as_deref().unwrap_or("No reason was given.")).await,
        );
    }
    // A second click must neither fail nor start anything.
    if conversation.state.lock().progress.status == Status::WaitingForConfirmation {
        conversation.run()?;
    }
    done(conversation.synced().await)
}

/// An extension: the events of all conversations after a cursor. It waits if there are none yet.
#[utoipa::path(get, path = "/api/changes", params(FeedQuery), responses((status = OK, body = Feed<Event>)))]
async fn changes(
    State(server): State<Arc<Server>>,
    Params(query): Params<FeedQuery>,
) -> Answer<Feed<Box<RawValue>>> {
    Ok(Json(server.log.feed(&query).await?))
}
