//! A loopback model that speaks four wire formats and answers from a script.

mod api;
mod chat;
mod gemini;
mod messages;
mod reply;
mod request;
mod responses;

use std::collections::VecDeque;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use axum::Router;
use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{HeaderMap, Uri};
use axum::response::Response;
use axum::routing::post;
use axum::serve::ListenerExt;
use parking_lot::Mutex;
use tokio::net::TcpListener;
use tokio::task::JoinHandle;

pub use reply::{Hold, Reply};
pub use request::Request;

/// A server for Chat Completions, Responses, Messages and Gemini, all below one base URL, that
/// refuses what the real ones refuse. It stops when dropped.
///
/// Requests that offer tools are the agent's, and follow the plan. Those without, such as for
/// titles and summaries, are side requests: they are answered and recorded apart.
pub struct ScriptedModel {
    url: String,
    script: Arc<Mutex<Script>>,
    server: JoinHandle<()>,
}

type Responder = Arc<dyn Fn(&Request) -> Reply + Send + Sync>;

#[derive(Default)]
struct Script {
    key: Option<String>,
    signer: RandomState,
    plan: VecDeque<Reply>,
    responder: Option<Responder>,
    side_responder: Option<Responder>,
    requests: Vec<Request>,
    side_requests: Vec<Request>,
    refusals: Vec<String>,
}

impl ScriptedModel {
    /// Starts on a free port.
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.expect("a free port");
        let url = format!("http://{}/v1", listener.local_addr().expect("a bound port"));
        let script = Arc::default();
        let app = Router::new()
            .route("/v1/chat/completions", post(complete))
            .route("/v1/responses", post(complete))
            .route("/backend-api/codex/responses", post(complete))
            .route("/v1/messages", post(complete))
            .route("/v1/models/{call}", post(complete))
            .layer(DefaultBodyLimit::max(64 << 20))
            .with_state(Arc::clone(&script));
        let listener = listener.tap_io(|socket| _ = socket.set_nodelay(true));
        let server = tokio::spawn(async { axum::serve(listener, app).await.expect("a server") });
        Self { url, script, server }
    }

    /// The base URL, which ends in `/v1`.
    pub fn url(&self) -> String {
        self.url.clone()
    }

    /// Refuses requests without this key from now on.
    pub fn require_key(&self, key: &str) {
        self.script.lock().key = Some(key.to_owned());
    }

    /// Refuses the signed and encrypted reasoning that it has given out so far.
    pub fn forget_signatures(&self) {
        self.script.lock().signer = RandomState::new();
    }

    /// Adds replies to the queue. Each answers one request.
    pub fn plan(&self, replies: impl IntoIterator<Item = Reply>) {
        self.script.lock().plan.extend(replies);
    }

    /// Answers whenever the queue is empty. Without this, such a request gets a 400.
    pub fn answer_with(&self, responder: impl Fn(&Request) -> Reply + Send + Sync + 'static) {
        self.script.lock().responder = Some(Arc::new(responder));
    }

    /// Answers side requests. Without this, they get the text "Side answer".
    pub fn answer_side_with(&self, responder: impl Fn(&Request) -> Reply + Send + Sync + 'static) {
        self.script.lock().side_responder = Some(Arc::new(responder));
    }

    /// The requests with tools so far, refused ones too.
    pub fn requests(&self) -> Vec<Request> {
        self.script.lock().requests.clone()
    }

    /// The requests without tools so far.
    pub fn side_requests(&self) -> Vec<Request> {
        self.script.lock().side_requests.clone()
    }

    /// What was wrong with each malformed request so far.
    pub fn refusals(&self) -> Vec<String> {
        self.script.lock().refusals.clone()
    }
}

impl Drop for ScriptedModel {
    fn drop(&mut self) {
        self.server.abort();
    }
}

async fn complete(
    State(script): State<Arc<Mutex<Script>>>,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let body = serde_json::from_slice(&body).unwrap_or_default();
    let request = Request { path: uri.to_string(), headers, body };
    let signature =
        format!("sig-{:x}", script.lock().signer.hash_one((uri.path(), request.model())));
    // A responder runs without the lock, so that it may use the model.
    let (number, responder) = script.lock().receive(&request, &signature);
    responder(&request).send(&request, number, &signature).await
}

impl Script {
    /// Records a request, and gives its number and who answers it.
    fn receive(&mut self, request: &Request, signature: &str) -> (usize, Responder) {
        let is_side = request.tool_names().is_empty();
        if is_side { &mut self.side_requests } else { &mut self.requests }.push(request.clone());
        let responder = if self.key.is_some() && self.key.as_deref() != request.key() {
            let given = request.key().unwrap_or_default();
            always(Reply::error(401, format!("Incorrect API key provided: {given}")))
        } else if let Err(problem) = check(request, signature) {
            self.refusals.push(problem.clone());
            always(Reply::error(400, problem))
        } else if is_side {
            self.side_responder.clone().unwrap_or_else(|| always(Reply::text("Side answer")))
        } else {
            (self.plan.pop_front().map(always).or_else(|| self.responder.clone()))
                .unwrap_or_else(|| always(Reply::error(400, "The script has no reply left.")))
        };
        (self.requests.len() + self.side_requests.len(), responder)
    }
}

fn check(request: &Request, signature: &str) -> api::Verdict {
    api::require(!request.model().is_empty(), "`model` is missing")?;
    api::require(!request.messages().is_empty(), "`messages` is empty")?;
    request.api().check(request, signature)
}

fn always(reply: Reply) -> Responder {
    Arc::new(move |_| reply.clone())
}
