//! `/api/llm/subscription/openai`: the ChatGPT login, for clients. No token leaves through it.

use std::collections::HashMap;
use std::sync::Arc;

use axum::{Extension, Json};
use serde::{Deserialize, Serialize};
use smolpaws_llm::{Account, ChatGpt, DeviceLogin};
use smolpaws_server::Error;
use smolpaws_server::api::{Answer, Body, Routes};
use smolpaws_server::routes;
use tokio::sync::Mutex;
use utoipa::ToSchema;
use uuid::Uuid;

const VENDOR: &str = "openai";

pub fn routes(chatgpt: ChatGpt) -> Routes {
    routes!(
        subscription_models,
        subscription_status,
        start_device_login,
        poll_device_login,
        log_out
    )
    .map(|router| router.layer(Extension(Arc::new(Logins { chatgpt, pending: Mutex::default() }))))
}

struct Logins {
    chatgpt: ChatGpt,
    /// By the code that the client polls with. A poll holds it, so that none can undo a logout.
    pending: Mutex<HashMap<String, DeviceLogin>>,
}

/// The models that a subscription offers.
#[utoipa::path(get, path = "/api/llm/subscription/openai/models",
    responses((status = OK, body = SubscriptionModelsResponse)))]
async fn subscription_models() -> Json<SubscriptionModelsResponse> {
    Json(SubscriptionModelsResponse { vendor: VENDOR, models: ChatGpt::MODELS.to_vec() })
}

/// Whether there is a login that works now.
#[utoipa::path(get, path = "/api/llm/subscription/openai/status",
    responses((status = OK, body = SubscriptionStatusResponse)))]
async fn subscription_status(
    Extension(logins): Extension<Arc<Logins>>,
) -> Json<SubscriptionStatusResponse> {
    status(logins.chatgpt.account().await.ok())
}

/// Asks for a code that the user enters in a browser.
#[utoipa::path(post, path = "/api/llm/subscription/openai/device/start",
    responses((status = OK, body = SubscriptionDeviceStartResponse)))]
async fn start_device_login(
    Extension(logins): Extension<Arc<Logins>>,
) -> Answer<SubscriptionDeviceStartResponse> {
    let login = logins.chatgpt.start_login().await.map_err(failed)?;
    let device_code = Uuid::new_v4().to_string();
    let mut pending = logins.pending.lock().await;
    pending.retain(|_, login| !login.has_expired());
    pending.insert(device_code.clone(), login.clone());
    Ok(Json(SubscriptionDeviceStartResponse {
        device_code,
        user_code: login.user_code,
        verification_uri: login.verification_uri,
        verification_uri_complete: None,
        expires_at: login.expires_at,
        interval_seconds: login.interval.as_secs(),
    }))
}

/// Stores the login once the user has approved it.
#[utoipa::path(post, path = "/api/llm/subscription/openai/device/poll",
    request_body = SubscriptionDevicePollRequest,
    responses((status = OK, body = SubscriptionStatusResponse)))]
async fn poll_device_login(
    Extension(logins): Extension<Arc<Logins>>,
    Body(asked): Body<SubscriptionDevicePollRequest>,
) -> Answer<SubscriptionStatusResponse> {
    let mut pending = logins.pending.lock().await;
    let login = pending.get(&asked.device_code).filter(|login| !login.has_expired());
    let login = login.ok_or(Error::NotFound("Device login"))?;
    let account = logins.chatgpt.poll_login(login).await.map_err(failed)?;
    if account.is_some() {
        pending.remove(&asked.device_code);
    }
    Ok(status(account))
}

/// Forgets the login, and those under way.
#[utoipa::path(post, path = "/api/llm/subscription/openai/logout",
    responses((status = OK, body = SubscriptionStatusResponse)))]
async fn log_out(Extension(logins): Extension<Arc<Logins>>) -> Answer<SubscriptionStatusResponse> {
    logins.pending.lock().await.clear();
    logins.chatgpt.log_out().await.map_err(failed)?;
    Ok(status(None))
}

fn status(account: Option<Account>) -> Json<SubscriptionStatusResponse> {
    Json(SubscriptionStatusResponse {
        vendor: VENDOR,
        connected: account.is_some(),
        expires_at: account.as_ref().map(|account| account.expires_at),
        account_email: account.and_then(|account| account.email),
    })
}

fn failed(error: smolpaws_llm::Error) -> Error {
    Error::Agent(error.into())
}

#[derive(Serialize, ToSchema)]
struct SubscriptionModelsResponse {
    vendor: &'static str,
    models: Vec<&'static str>,
}

#[derive(Serialize, ToSchema)]
struct SubscriptionStatusResponse {
    vendor: &'static str,
    connected: bool,
    account_email: Option<String>,
    /// In milliseconds since 1970.
    expires_at: Option<u64>,
}

#[derive(Serialize, ToSchema)]
struct SubscriptionDeviceStartResponse {
    /// What to poll with. It means something only to this server.
    device_code: String,
    user_code: String,
    verification_uri: String,
    verification_uri_complete: Option<String>,
    /// In milliseconds since 1970.
    expires_at: u64,
    interval_seconds: u64,
}

#[derive(Deserialize, ToSchema)]
struct SubscriptionDevicePollRequest {
    device_code: String,
}
