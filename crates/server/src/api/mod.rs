//! The HTTP API. Handlers translate; the rules live in [`crate::Conversation`].

mod conversations;
mod events;
mod extract;
mod guard;
mod launch;
mod root;
mod socket;
pub mod unserved;
mod workspace;

use std::sync::Arc;

use axum::extract::FromRef;
use axum::middleware::from_fn_with_state;
use axum::{Json, Router};
use utoipa_axum::router::OpenApiRouter;

use crate::{Error, Server};
pub use extract::{Body, Loaded, Params, Segments, parse};
pub use guard::Access;

/// What every handler can reach.
#[derive(Clone)]
pub struct Api {
    pub server: Arc<Server>,
    pub access: Arc<Access>,
    /// The commit that the program was built from.
    pub commit: &'static str,
}

impl FromRef<Api> for Arc<Server> {
    fn from_ref(api: &Api) -> Self {
        api.server.clone()
    }
}

/// Routes with their description.
pub type Routes = OpenApiRouter<Api>;

/// The whole API. `extensions` gives the host's own routes, which need the key like any other.
pub fn router(api: Api, extensions: impl Fn() -> Routes + Clone + Send + Sync + 'static) -> Router {
    let routes = move || {
        root::routes()
            .merge(conversations::routes())
            .merge(events::routes())
            .merge(workspace::routes())
            .merge(extensions())
    };
    // The description is large and rarely wanted, so it is made again for whoever asks.
    let (router, _) = routes().split_for_parts();
    let describe = async move || Json(root::describe(routes().into_openapi()));
    router
        .route("/openapi.json", axum::routing::get(describe))
        .route("/sockets/events/{conversation_id}", axum::routing::get(socket::events))
        .fallback(root::unserved)
        .method_not_allowed_fallback(root::unserved)
        .layer(from_fn_with_state(api.clone(), guard::guard))
        .layer(api.access.cors())
        .with_state(api)
}

/// The answer to a command.
#[derive(serde::Serialize, utoipa::ToSchema)]
pub struct Success {
    success: bool,
}

/// What a handler answers.
pub type Answer<T = Success> = Result<Json<T>, Error>;

/// Answers a command that went well.
pub fn done<T>(outcome: Result<T, Error>) -> Answer {
    outcome.map(|_| Json(Success { success: true }))
}
