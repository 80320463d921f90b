//! The routes through which a relay gets its errands and passes on commands.

use std::sync::Arc;

use axum::extract::State;
use axum::{Extension, Json};
use smolpaws_protocol::{CommandRequest, Errand, ErrandPoll};
use smolpaws_server::Server;
use smolpaws_server::api::{Answer, Body, Routes};
use smolpaws_server::routes;

use crate::Shared;

pub fn routes() -> Routes {
    routes!(errands, command)
}

/// An extension: a platform's due work. It waits if there is none, and offers each errand until it is settled.
#[utoipa::path(post, path = "/api/host/errands", request_body = ErrandPoll, responses((status = OK, body = Vec<Errand>)))]
async fn errands(
    Extension(host): Extension<Arc<Shared>>,
    Body(poll): Body<ErrandPoll>,
) -> Answer<Vec<Errand>> {
    Ok(Json(host.agents.assistant.offer(poll).await?))
}

/// An extension: carries out a chat's command, and answers the reply.
#[utoipa::path(post, path = "/api/host/commands", request_body = CommandRequest,
    responses((status = OK, body = String, content_type = "application/json")))]
async fn command(
    State(server): State<Arc<Server>>,
    Extension(host): Extension<Arc<Shared>>,
    Body(request): Body<CommandRequest>,
) -> Answer<String> {
    host.agents.obey(server.get(request.conversation_id)?, request).await.map(Json)
}
