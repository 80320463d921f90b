//! OpenAI's login service on loopback, in front of a scripted model.

use std::collections::HashMap;
use std::sync::Arc;

use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::post;
use axum::{Json, Router};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::task::JoinHandle;

use crate::{Hold, Product, ScriptedModel};

const CLIENT_ID: &str = "app_EMoamEEZ73f0CkXaXp7hrann";

/// ChatGPT. A refresh token works once, and its reuse ends the login. It stops when dropped.
pub struct FakeChatGpt {
    shared: Arc<Shared>,
    server: JoinHandle<()>,
}

struct Shared {
    url: String,
    model: ScriptedModel,
    login: Mutex<Login>,
}

#[derive(Default)]
struct Login {
    approved: bool,
    revoked: bool,
    /// How many pairs of tokens were given out. Only the newest works.
    issued: usize,
    refreshes: usize,
    hold: Option<Hold>,
}

type Answer = Result<Json<Value>, StatusCode>;

impl FakeChatGpt {
    pub const USER_CODE: &str = "PAWS-1234";
    pub const EMAIL: &str = "owner@example.org";

    /// Starts on a free port, and points `product` at it.
    pub async fn start(product: &mut Product) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.expect("a free port");
        let url = format!("http://{}", listener.local_addr().expect("a bound port"));
        let model = ScriptedModel::start().await;
        model.require_key("no token was issued");
        product.set_var("SMOLPAWS_CHATGPT_AUTH_URL", &url);
        product
            .set_var("SMOLPAWS_CHATGPT_API_URL", &model.url().replace("/v1", "/backend-api/codex"));
        let shared = Arc::new(Shared { url, model, login: Mutex::default() });
        let app = Router::new()
            .route("/api/accounts/deviceauth/usercode", post(user_code))
            .route("/api/accounts/deviceauth/token", post(poll))
            .route("/oauth/token", post(exchange))
            .with_state(shared.clone());
        let server = tokio::spawn(async { axum::serve(listener, app).await.expect("a server") });
        Self { shared, server }
    }

    /// The model, which takes only the newest access token.
    pub fn model(&self) -> &ScriptedModel {
        &self.shared.model
    }

    /// The user enters the code.
    pub fn approve(&self) {
        self.shared.login.lock().approved = true;
    }

    /// Ends the login from the far side.
    pub fn revoke(&self) {
        self.shared.login.lock().revoked = true;
        self.model().require_key("the login was revoked");
    }

    /// How many refreshes were asked for, refused ones too.
    pub fn refreshes(&self) -> usize {
        self.shared.login.lock().refreshes
    }

    /// Keeps back the answer to the next refresh.
    pub fn hold_refresh(&self) -> Hold {
        self.shared.login.lock().hold.insert(Hold::default()).clone()
    }
}

impl Drop for FakeChatGpt {
    fn drop(&mut self) {
        self.server.abort();
    }
}

async fn user_code(Json(asked): Json<Value>) -> Answer {
    require(asked["client_id"] == CLIENT_ID, StatusCode::BAD_REQUEST)?;
    Ok(Json(
        json!({ "device_auth_id": "device", "usercode": FakeChatGpt::USER_CODE, "interval": "1" }),
    ))
}

async fn poll(State(shared): State<Arc<Shared>>, Json(asked): Json<Value>) -> Answer {
    let expected = json!({ "device_auth_id": "device", "user_code": FakeChatGpt::USER_CODE });
    require(asked == expected, StatusCode::BAD_REQUEST)?;
    require(std::mem::take(&mut shared.login.lock().approved), StatusCode::FORBIDDEN)?;
    Ok(Json(json!({ "authorization_code": "a+code", "code_verifier": "verifier" })))
}

async fn exchange(State(shared): State<Arc<Shared>>, form: String) -> Answer {
    let form: HashMap<String, String> = serde_urlencoded::from_str(&form).unwrap_or_default();
    let is = |name, value: &str| form.get(name).is_some_and(|given| given == value);
    require(is("client_id", CLIENT_ID), StatusCode::BAD_REQUEST)?;
    let (issued, hold) = {
        let mut login = shared.login.lock();
        if is("grant_type", "refresh_token") {
            login.refreshes += 1;
            login.revoked |= !is("refresh_token", &format!("refresh-{}", login.issued));
        } else {
            login.revoked = !(is("grant_type", "authorization_code")
                && is("code", "a+code")
                && is("code_verifier", "verifier")
                && is("redirect_uri", &format!("{}/deviceauth/callback", shared.url)));
        }
        require(!login.revoked, StatusCode::UNAUTHORIZED)?;
        login.issued += 1;
        (login.issued, login.hold.take())
    };
    if let Some(hold) = hold {
        hold.pass().await;
    }
    let claims = json!({
        "https://api.openai.com/auth": { "chatgpt_account_id": "account-1" },
        "https://api.openai.com/profile": { "email": FakeChatGpt::EMAIL },
    });
    let access =
        format!("e30.{}.access-{issued}", BASE64_URL_SAFE_NO_PAD.encode(claims.to_string()));
    shared.model.require_key(&access);
    Ok(Json(json!({ "access_token": access, "refresh_token": format!("refresh-{issued}") })))
}

fn require(holds: bool, otherwise: StatusCode) -> Result<(), StatusCode> {
    holds.then_some(()).ok_or(otherwise)
}
