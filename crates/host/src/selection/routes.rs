//! The API's ways to change a conversation's model.

use std::sync::Arc;

use axum::Extension;
use serde::Deserialize;
use serde_json::Value;
use smolpaws_protocol::LlmSpec;
use smolpaws_server::Error;
use smolpaws_server::api::{Answer, Body, Loaded, Routes, Success, done, parse};
use smolpaws_server::routes;
use utoipa::ToSchema;

use super::llm_of_profile;
use crate::Shared;
use crate::models::profile_in;

pub fn routes() -> Routes {
    routes!(switch_llm, switch_profile)
}

#[derive(Deserialize, ToSchema)]
struct SwitchLlm {
    #[schema(value_type = LlmSpec)]
    llm: Value,
}

/// Changes the agent's model, from its next call on.
#[utoipa::path(post, path = "/api/conversations/{conversation_id}/switch_llm", request_body = SwitchLlm,
    responses((status = OK, body = Success)))]
async fn switch_llm(
    Extension(host): Extension<Arc<Shared>>,
    conversation: Loaded,
    Body(body): Body<SwitchLlm>,
) -> Answer {
    done(switch(&host, conversation, body.llm).await)
}

#[derive(Deserialize, ToSchema)]
struct SwitchProfile {
    profile_name: String,
}

/// Changes the agent's model to a saved profile, from its next call on.
#[utoipa::path(post, path = "/api/conversations/{conversation_id}/switch_profile", request_body = SwitchProfile,
    responses((status = OK, body = Success)))]
async fn switch_profile(
    Extension(host): Extension<Arc<Shared>>,
    conversation: Loaded,
    Body(body): Body<SwitchProfile>,
) -> Answer {
    done(switch(&host, conversation, llm_of_profile(&body.profile_name)).await)
}

async fn switch(host: &Shared, Loaded(conversation): Loaded, llm: Value) -> Result<(), Error> {
    if let Some(name) = profile_in(&parse(&llm, "body.llm")?) {
        host.agents.profiles.model(Some(name)).map_err(|error| match error {
            smolpaws_llm::Error::NoModel(_) => Error::NotFound("Profile"),
            error => Error::BadRequest(error.to_string()),
        })?;
    }
    host.agents.selector(&conversation)?.switch(llm, false).await
}
