//! The Bot API methods of the fake.

use std::time::Duration;

use axum::extract::{self, Path};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use serde_json::{Value, json};
use tokio::sync::watch;

use super::{Chat, FakeTelegram, Fault, Pending, Sent, Stage, State, Trap, change, checks, now};

type Shared = watch::Sender<State>;
type Answer = Result<Value, Problem>;

struct Problem {
    status: StatusCode,
    description: String,
    parameters: Option<Value>,
}

pub(super) fn routes(state: Shared) -> Router {
    Router::new().route("/{bot}/{method}", post(call)).with_state(state)
}

async fn call(
    extract::State(state): extract::State<Shared>,
    Path((bot, method)): Path<(String, String)>,
    Json(arguments): Json<Value>,
) -> Result<Json<Value>, Problem> {
    if bot.strip_prefix("bot") != Some(FakeTelegram::TOKEN) || state.borrow().revoked {
        return Err(Problem::new(StatusCode::UNAUTHORIZED, "Unauthorized"));
    }
    let result = match method.as_str() {
        "getMe" => me(),
        "getUpdates" => get_updates(&state, &arguments).await?,
        "sendMessage" => send_message(&state, &arguments).await?,
        "sendChatAction" => change(&state, |state| send_chat_action(state, &arguments))?,
        _ => return Err(Problem::new(StatusCode::NOT_FOUND, "Not Found")),
    };
    Ok(Json(json!({ "ok": true, "result": result })))
}

fn me() -> Value {
    let (id, username) = (FakeTelegram::BOT_ID, FakeTelegram::USERNAME);
    json!({ "id": id, "is_bot": true, "first_name": "Paws", "username": username })
}

async fn get_updates(shared: &Shared, arguments: &Value) -> Answer {
    let offset = arguments["offset"].as_i64().unwrap_or(0);
    let due =
        |pending: &Pending| pending.forced || pending.update["update_id"].as_i64() >= Some(offset);
    let poll = change(shared, |state| {
        if state.webhook {
            let text = "Conflict: can't use getUpdates method while webhook is active; \
                        use deleteWebhook to delete the webhook first";
            return Err(Problem::new(StatusCode::CONFLICT, text));
        }
        if let Some(fault) = state.poll_faults.pop_front() {
            return Err(fault.into());
        }
        state.unconfirmed.retain(due);
        state.waiting = Some(offset);
        state.polls += 1;
        Ok(state.polls)
    })?;
    let timeout = Duration::from_secs(arguments["timeout"].as_u64().unwrap_or(0));
    let over = |state: &State| {
        state.polls != poll || state.waiting.is_none() || state.unconfirmed.iter().any(due)
    };
    drop(tokio::time::timeout(timeout, shared.subscribe().wait_for(over)).await);
    change(shared, |state| {
        // It is the earlier of two pollers that gets the conflict.
        if state.polls != poll {
            let text = "Conflict: terminated by other getUpdates request; \
                        make sure that only one bot instance is running";
            return Err(Problem::new(StatusCode::CONFLICT, text));
        }
        state.waiting = None;
        let batch = state.unconfirmed.iter_mut().filter(|pending| due(pending)).take(100);
        let handed_over = batch.map(|pending| {
            pending.forced = false;
            pending.update.clone()
        });
        Ok(handed_over.collect())
    })
}

async fn send_message(shared: &Shared, arguments: &Value) -> Answer {
    let deliver = || change(shared, |state| land(state, arguments));
    match change(shared, |state| state.send_traps.pop_front()) {
        None => deliver(),
        Some(Trap::Fail(fault)) => Err(fault.into()),
        Some(Trap::Hold { after_landing, stage }) => {
            let landed = after_landing.then(deliver);
            Held(stage).until_released().await;
            landed.unwrap_or_else(deliver)
        }
    }
}

/// Dropped, with the whole request, when the client hangs up.
struct Held(watch::Sender<Stage>);

impl Held {
    async fn until_released(self) {
        if self.0.send_replace(Stage::Reached) != Stage::Released {
            drop(self.0.subscribe().wait_for(|&stage| stage == Stage::Released).await);
        }
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.0.send_replace(Stage::Over);
    }
}

fn land(state: &mut State, arguments: &Value) -> Answer {
    let message_id = state.next_message_id();
    let chat = destination(state, arguments)?;
    let text = arguments["text"].as_str().unwrap_or_default();
    let mut entities = arguments["entities"].as_array().cloned().unwrap_or_default();
    checks::check_message(text, &entities).map_err(|why| Problem::bad_request(&why))?;
    // Telegram drops the excess without a word.
    entities.truncate(100);
    chat.sent.push(Sent {
        text: text.to_owned(),
        entities,
        thread: arguments["message_thread_id"].as_i64(),
        previews: arguments["link_preview_options"]["is_disabled"] != true,
    });
    let chat = json!({ "id": arguments["chat_id"] });
    Ok(json!({ "message_id": message_id, "date": now(), "from": me(), "chat": chat, "text": text }))
}

fn send_chat_action(state: &mut State, arguments: &Value) -> Answer {
    if arguments["action"] != "typing" {
        return Err(Problem::bad_request("wrong parameter action in request"));
    }
    destination(state, arguments)?.typing = true;
    Ok(json!(true))
}

fn destination<'a>(state: &'a mut State, arguments: &Value) -> Result<&'a mut Chat, Problem> {
    let chat = arguments["chat_id"].as_i64().and_then(|id| state.chats.get_mut(&id));
    let chat = chat.ok_or_else(|| Problem::bad_request("chat not found"))?;
    if let Some(id) = chat.moved_to {
        let problem = Problem::bad_request("group chat was upgraded to a supergroup chat");
        return Err(Problem { parameters: Some(json!({ "migrate_to_chat_id": id })), ..problem });
    }
    match arguments.get("message_thread_id").map(Value::as_i64) {
        Some(topic) if !topic.is_some_and(|topic| chat.topics.contains(&topic)) => {
            Err(Problem::bad_request("message thread not found"))
        }
        _ => Ok(chat),
    }
}

impl Problem {
    fn new(status: StatusCode, description: &str) -> Self {
        Self { status, description: description.to_owned(), parameters: None }
    }

    fn bad_request(why: &str) -> Self {
        Self::new(StatusCode::BAD_REQUEST, &format!("Bad Request: {why}"))
    }
}

impl From<Fault> for Problem {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::TooManyRequests(seconds) => Self {
                status: StatusCode::TOO_MANY_REQUESTS,
                description: format!("Too Many Requests: retry after {seconds}"),
                parameters: Some(json!({ "retry_after": seconds })),
            },
            Fault::Refusal => {
                Self::new(StatusCode::FORBIDDEN, "Forbidden: bot was blocked by the user")
            }
            Fault::BadGateway => Self::new(StatusCode::BAD_GATEWAY, "<html>502 Bad Gateway</html>"),
        }
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let Self { status, description, parameters } = self;
        if status.is_server_error() {
            return (status, description).into_response();
        }
        let mut body =
            json!({ "ok": false, "error_code": status.as_u16(), "description": description });
        if let Some(parameters) = parameters {
            body["parameters"] = parameters;
        }
        (status, Json(body)).into_response()
    }
}
