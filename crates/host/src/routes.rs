//! `/api/host`: what the host adds to the server's API.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::{Extension, Json};
use serde_json::json;
use smolpaws_protocol::{LaneRegistration, StartConversationRequest, WorkspaceSpec};
use smolpaws_relay::{Mail, Taken};
use smolpaws_server::api::{Answer, Body, Routes, Success, done};
use smolpaws_server::routes;
use smolpaws_server::{Error, Record, Server};
use uuid::Uuid;

use crate::settings::API_PLATFORM;
use crate::{MailRequest, Shared, TerminalMessage, agents};

pub fn routes(shared: Arc<Shared>) -> Routes {
    routes!(register_lane, terminal_conversation, terminal_message, terminal_mail, models_changed)
        .merge(crate::assistant::routes::routes())
        .merge(crate::selection::routes::routes())
        .merge(crate::configuration::routes())
        .merge(crate::repositories::routes())
        .merge(crate::subscription::routes(shared.agents.profiles.chatgpt()))
        .map(|router| router.layer(Extension(shared)))
}

/// An extension: gives a relay's lane its conversation, in its scope.
#[utoipa::path(post, path = "/api/host/lanes", request_body = LaneRegistration, responses((status = OK, body = Success)))]
async fn register_lane(
    State(server): State<Arc<Server>>,
    Extension(host): Extension<Arc<Shared>>,
    Body(lane): Body<LaneRegistration>,
) -> Answer {
    if lane.platform.is_empty() || lane.platform.contains(':') || lane.platform == API_PLATFORM {
        return Err(Error::invalid("body.platform", "must be the name of a chat platform"));
    }
    let scope = format!("{}:{}", lane.platform, lane.scope_id);
    let working_dir = host.agents.scopes.register(&scope, &lane.folder, &lane.address.chat).await?;
    let owner = lane.owner.to_string();
    let mut agent = json!(agents::chat_agent());
    // OpenHands' clients need the kind, and cannot read a condenser without a model of its own.
    (agent["kind"], agent["condenser"]["llm"]) = ("Agent".into(), agent["llm"].clone());
    let request = StartConversationRequest {
        conversation_id: Some(lane.conversation_id),
        workspace: WorkspaceSpec { working_dir },
        agent: Some(agent),
        tags: [(LaneRegistration::OWNER_TAG.to_owned(), owner.clone())].into(),
        autotitle: Some(false),
        ..StartConversationRequest::default()
    };
    let mut record = Record::new(request, Some(scope.clone()));
    record.title = Some(format!("{}: {}", lane.platform, lane.title));
    record.notes = json!(lane.address);
    let conversation = server.create(record).await?.0;
    let record = conversation.record();
    if record.tags.get(LaneRegistration::OWNER_TAG) != Some(&owner) || record.binding != Some(scope)
    {
        return Err(Error::Conflict(format!(
            "Conversation {} belongs to another store or scope.",
            record.id
        )));
    }
    if let Some(profile) = &lane.profile {
        host.agents.selector(&conversation)?.switch_to_profile(profile, true).await?;
    }
    done(Ok(()))
}

/// An extension: the id of the terminal's conversation, which is made if need be.
#[utoipa::path(post, path = "/api/host/terminal/conversation",
    responses((status = OK, body = Uuid, content_type = "application/json")))]
async fn terminal_conversation(Extension(host): Extension<Arc<Shared>>) -> Answer<Uuid> {
    host.with_terminal(host.terminal.conversation_of(&TerminalMessage::default().into())).await
}

/// An extension: a message or a command from the terminal to `main`.
#[utoipa::path(post, path = "/api/host/terminal/messages", request_body = TerminalMessage,
    responses((status = OK, body = Object)))]
async fn terminal_message(
    Extension(host): Extension<Arc<Shared>>,
    Body(message): Body<TerminalMessage>,
) -> Answer<Taken> {
    host.with_terminal(host.terminal.submit(message.into())).await
}

/// An extension: replies, reminders and requests that no terminal has shown yet.
#[utoipa::path(post, path = "/api/host/terminal/mail", request_body = MailRequest, responses((status = OK, body = Vec<Object>)))]
async fn terminal_mail(
    Extension(host): Extension<Arc<Shared>>,
    Body(request): Body<MailRequest>,
) -> Answer<Vec<Mail>> {
    let collect = async {
        host.terminal.mark_read(request.read).await?;
        let wait = Duration::from_secs(request.wait.min(600).into());
        tokio::time::timeout(wait, host.terminal.collect(request.after))
            .await
            .unwrap_or(Ok(Vec::new()))
    };
    host.with_terminal(collect).await
}

impl Shared {
    async fn with_terminal<T>(
        &self,
        work: impl Future<Output = Result<T, smolpaws_relay::Error>>,
    ) -> Answer<T> {
        tokio::select! {
            biased;
            trouble = self.terminal.trouble() => Err(Error::DiskFull(trouble)),
            outcome = work => outcome.map(Json).map_err(|error| Error::BadRequest(error.to_string())),
        }
    }
}

/// An extension: answers the messages that were kept for want of a model.
#[utoipa::path(post, path = "/api/host/models_changed", responses((status = OK, body = Success)))]
async fn models_changed(
    State(server): State<Arc<Server>>,
    Extension(host): Extension<Arc<Shared>>,
) -> Answer {
    done(host.answer_kept_messages(&server))
}
