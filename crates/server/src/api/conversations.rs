//! `/api/conversations`.

use std::sync::Arc;

use axum::Json;
use axum::extract::{RawQuery, State};
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use smolpaws_protocol::{
    ConfirmationPolicy, ConversationInfo, LaneRegistration, Page, SecurityAnalyzer,
    StartConversationRequest, Status, Tags,
};
use utoipa::{IntoParams, ToSchema};
use uuid::Uuid;

use super::{Answer, Body, Loaded, Params, Routes, Success, done, launch};
use crate::history::Fork;
use crate::log::ConversationQuery;
use crate::routes;
use crate::secrets::Sources;
use crate::{Error, Server};

pub fn routes() -> Routes {
    routes!(
        create_conversation,
        get_conversations,
        search_conversations,
        count_conversations,
        get_conversation,
        update_conversation,
        delete_conversation,
        run,
        pause,
        interrupt,
        set_secrets,
        set_confirmation_policy,
        set_security_analyzer,
        load_plugin,
        condense,
        ask_agent,
        agent_final_response,
        fork,
        navigate,
        runtime
    )
}

/// Creates a conversation, or returns the one that has `conversation_id`.
#[utoipa::path(post, path = "/api/conversations", request_body = StartConversationRequest,
    responses((status = CREATED, body = ConversationInfo), (status = OK, body = ConversationInfo)))]
async fn create_conversation(
    State(server): State<Arc<Server>>,
    Body(mut request): Body<StartConversationRequest>,
) -> Result<(StatusCode, Json<ConversationInfo>), Error> {
    let opening = request.initial_message.take();
    let worktree = request.worktree.then(|| request.worktree_options.clone());
    let mut record = launch::record(&*server.host, request)?;
    super::workspace::prepare(&server, &mut record, worktree).await?;
    let (conversation, created) = server.create(record).await?;
    if let Some(message) = opening.filter(|_| created) {
        conversation.send(smolpaws_protocol::SendMessageRequest { run: true, ..message }).await?;
    }
    Ok((
        if created { StatusCode::CREATED } else { StatusCode::OK },
        Json(conversation.info().await?),
    ))
}

/// Several conversations, with null for each that does not exist.
#[utoipa::path(get, path = "/api/conversations", params(("ids" = Vec<Uuid>, Query, max_items = 100)),
    responses((status = OK, body = Vec<Option<ConversationInfo>>)))]
async fn get_conversations(
    State(server): State<Arc<Server>>,
    RawQuery(query): RawQuery,
) -> Answer<Vec<Option<ConversationInfo>>> {
    let pairs = url::form_urlencoded::parse(query.as_deref().unwrap_or_default().as_bytes());
    let ids: Result<Vec<Uuid>, _> =
        pairs.filter(|(name, _)| name == "ids").map(|(_, id)| id.parse()).collect();
    let ids = ids.ok().filter(|ids| ids.len() <= 100);
    infos(&server, ids.ok_or_else(|| Error::invalid("query.ids", "must be at most 100 UUIDs"))?)
        .await
        .map(Json)
}

async fn infos(
    server: &Arc<Server>,
    ids: Vec<Uuid>,
) -> Result<Vec<Option<ConversationInfo>>, Error> {
    let mut infos = Vec::new();
    for id in ids {
        infos.push(match async { server.get(id)?.info().await }.await {
            Err(Error::NotFound(_)) => None,
            found => Some(found?),
        });
    }
    Ok(infos)
}

#[utoipa::path(get, path = "/api/conversations/search", params(ConversationQuery),
    responses((status = OK, body = Page<ConversationInfo>)))]
async fn search_conversations(
    State(server): State<Arc<Server>>,
    Params(query): Params<ConversationQuery>,
) -> Answer<Page<ConversationInfo>> {
    let Page { items, next_page_id } = server.log.conversations(query).await?;
    Ok(Json(Page {
        items: infos(&server, items).await?.into_iter().flatten().collect(),
        next_page_id,
    }))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct CountQuery {
    #[param(inline)]
    status: Option<Status>,
}

#[utoipa::path(get, path = "/api/conversations/count", params(CountQuery),
    responses((status = OK, body = i64, content_type = "application/json")))]
async fn count_conversations(
    State(server): State<Arc<Server>>,
    Params(query): Params<CountQuery>,
) -> Answer<i64> {
    Ok(Json(server.log.count_conversations(query.status).await?))
}

#[utoipa::path(get, path = "/api/conversations/{conversation_id}", responses((status = OK, body = ConversationInfo)))]
async fn get_conversation(Loaded(conversation): Loaded) -> Answer<ConversationInfo> {
    conversation.repeat_missed_snapshot()?;
    conversation.info().await.map(Json)
}

#[derive(Deserialize, ToSchema)]
struct Update {
    #[schema(min_length = 1, max_length = 200)]
    title: Option<String>,
    /// Replaces all tags.
    tags: Option<Tags>,
}

#[utoipa::path(patch, path = "/api/conversations/{conversation_id}", request_body = Update,
    responses((status = OK, body = Success)))]
async fn update_conversation(Loaded(conversation): Loaded, Body(update): Body<Update>) -> Answer {
    if update.title.as_ref().is_some_and(|title| !(1..=200).contains(&title.chars().count())) {
        return Err(Error::invalid("body.title", "must have 1 to 200 characters"));
    }
    update.tags.iter().try_for_each(launch::check_tags)?;
    let change = conversation.update(|record| {
        record.title = update.title.or(record.title.take());
        if let Some(mut tags) = update.tags {
            // Without it, the chat behind this conversation would get no more replies.
            tags.extend(record.tags.remove_entry(LaneRegistration::OWNER_TAG));
            record.tags = tags;
        }
    });
    done(change.await)
}

/// Deletes the conversation and its events. Its workspace stays.
#[utoipa::path(delete, path = "/api/conversations/{conversation_id}", responses((status = OK, body = Success)))]
async fn delete_conversation(Loaded(conversation): Loaded) -> Answer {
    done(conversation.delete().await)
}

/// Starts a run, or confirms the actions that wait. 409 while a run is under way.
#[utoipa::path(post, path = "/api/conversations/{conversation_id}/run", responses((status = OK, body = Success)))]
async fn run(Loaded(conversation): Loaded) -> Answer {
    conversation.run()?;
    done(conversation.synced().await)
}

/// Stops the run once its current step has ended.
#[utoipa::path(post, path = "/api/conversations/{conversation_id}/pause", responses((status = OK, body = Success)))]
async fn pause(Loaded(conversation): Loaded) -> Answer {
    done(conversation.pause().await)
}

#[derive(Serialize, ToSchema)]
struct Interrupted {
    success: bool,
    /// An extension: whether there was a run to stop.
    was_running: bool,
}

/// Stops the run now.
#[utoipa::path(post, path = "/api/conversations/{conversation_id}/interrupt", responses((status = OK, body = Interrupted)))]
async fn interrupt(Loaded(conversation): Loaded) -> Answer<Interrupted> {
    Ok(Json(Interrupted { success: true, was_running: conversation.interrupt().await? }))
}

#[derive(Deserialize, ToSchema)]
struct SetSecrets {
    #[schema(value_type = std::collections::HashMap<String, smolpaws_protocol::SecretSource>)]
    secrets: Sources,
}

/// Adds secrets, or replaces those of the same names.
#[utoipa::path(post, path = "/api/conversations/{conversation_id}/secrets", request_body = SetSecrets,
    responses((status = OK, body = Success)))]
async fn set_secrets(Loaded(conversation): Loaded, Body(body): Body<SetSecrets>) -> Answer {
    let change = conversation.update(|record| {
        for (name, source) in body.secrets {
            record.sealed["secrets"][name] = json!(source);
        }
    });
    done(change.await)
}

#[derive(Deserialize, ToSchema)]
struct SetPolicy {
    policy: ConfirmationPolicy,
}

#[utoipa::path(post, path = "/api/conversations/{conversation_id}/confirmation_policy", request_body = SetPolicy,
    responses((status = OK, body = Success)))]
async fn set_confirmation_policy(
    Loaded(conversation): Loaded,
    Body(body): Body<SetPolicy>,
) -> Answer {
    done(
        conversation
            .announce("confirmation_policy", body.policy, |record| &mut record.confirmation_policy)
            .await,
    )
}

#[derive(Deserialize, ToSchema)]
struct SetAnalyzer {
    security_analyzer: Option<SecurityAnalyzer>,
}

#[utoipa::path(post, path = "/api/conversations/{conversation_id}/security_analyzer", request_body = SetAnalyzer,
    responses((status = OK, body = Success)))]
async fn set_security_analyzer(
    Loaded(conversation): Loaded,
    Body(body): Body<SetAnalyzer>,
) -> Answer {
    done(
        conversation
            .announce("security_analyzer", body.security_analyzer, |record| {
                &mut record.security_analyzer
            })
            .await,
    )
}

/// Always 400, as upstream answers for a conversation without marketplaces: none here has any.
#[utoipa::path(post, path = "/api/conversations/{conversation_id}/load_plugin", request_body = Object,
    responses((status = BAD_REQUEST, body = Object)))]
async fn load_plugin(_: Loaded) -> Error {
    let fix = "smolpaws downloads no plugins. Copy the plugin's skills into the home's skills/";
    Error::BadRequest(format!("No marketplaces registered: {fix}."))
}

/// Shortens the model's view now. 409 if the agent has no condenser.
#[utoipa::path(post, path = "/api/conversations/{conversation_id}/condense", responses((status = OK, body = Success)))]
async fn condense(Loaded(conversation): Loaded) -> Answer {
    done(conversation.condense().await)
}

#[derive(Deserialize, ToSchema)]
struct Question {
    question: String,
}

#[derive(Serialize, ToSchema)]
struct Reply {
    response: String,
}

/// Answers a question about the conversation without adding to it.
#[utoipa::path(post, path = "/api/conversations/{conversation_id}/ask_agent", request_body = Question,
    responses((status = OK, body = Reply)))]
async fn ask_agent(Loaded(conversation): Loaded, Body(body): Body<Question>) -> Answer<Reply> {
    Ok(Json(Reply { response: conversation.ask_aside(&body.question).await? }))
}

/// The agent's last word since the user wrote, or an empty string.
#[utoipa::path(get, path = "/api/conversations/{conversation_id}/agent_final_response",
    responses((status = OK, body = Reply)))]
async fn agent_final_response(Loaded(conversation): Loaded) -> Answer<Reply> {
    let view = conversation.edit(|state| conversation.load_view(state).cloned())?;
    let mut turn = view.events().iter().rev().take_while(|event| !event.is_user_message());
    let response = turn.find_map(|event| event.final_reply()).unwrap_or_default();
    conversation.synced().await.map(|()| Json(Reply { response }))
}

/// A new conversation with this one's agent, secrets and history.
#[utoipa::path(post, path = "/api/conversations/{conversation_id}/fork", request_body = Fork,
    responses((status = CREATED, body = ConversationInfo)))]
async fn fork(
    Loaded(conversation): Loaded,
    Body(fork): Body<Fork>,
) -> Result<(StatusCode, Json<ConversationInfo>), Error> {
    fork.tags.iter().try_for_each(launch::check_tags)?;
    Ok((StatusCode::CREATED, Json(conversation.fork(fork).await?.info().await?)))
}

#[derive(Deserialize, ToSchema)]
struct Navigate {
    /// Null goes back to before the first event.
    event_id: Option<String>,
}

/// Goes on from an earlier event. What came after it stays in the log, as another branch.
#[utoipa::path(post, path = "/api/conversations/{conversation_id}/navigate", request_body = Navigate,
    responses((status = OK, body = ConversationInfo)))]
async fn navigate(
    Loaded(conversation): Loaded,
    Body(body): Body<Navigate>,
) -> Answer<ConversationInfo> {
    conversation.navigate(body.event_id.as_deref()).await?;
    conversation.info().await.map(Json)
}

#[utoipa::path(get, path = "/api/conversations/{conversation_id}/runtime", responses((status = OK, body = Object)))]
async fn runtime(_: Loaded) -> Json<Value> {
    Json(crate::record::runtime_info())
}
