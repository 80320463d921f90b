//! The HTTP API. Handlers translate; the rules live in [`crate::Conversation`].

mod conversations;
mod events;
mod extract;
mod guard;
mod launch;
mod root;
mod routes;
mod socket;
pub mod unserved;
mod workspace;

use std::sync::Arc;

use axum::extract::FromRef;
use axum::middleware::from_fn_with_state;
use axum::{Json, Router};

use crate::{Error, Server};
pub use extract::{Body, Loaded, Params, Segments, parse};
pub use guard::Access;
pub use routes::Routes;
#[doc(hidden)]
pub use utoipa_axum::paste;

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

/// The whole API. The host's `extensions` need the key like any other route.
pub fn router(api: Api, extensions: Routes) -> Router {
    let Routes { router, descriptions } = root::routes()
        .merge(conversations::routes())
        .merge(events::routes())
        .merge(workspace::routes())
        .merge(extensions);
    let descriptions = Arc::new(descriptions);
    let describe = async move || Json(root::describe(routes::whole(&descriptions)));
    let served = router
        .route("/openapi.json", axum::routing::get(describe))
        .route("/sockets/events/{conversation_id}", axum::routing::get(socket::events))
        .fallback(root::unserved)
        .method_not_allowed_fallback(root::unserved)
        .with_state(api.clone());
    // Around the router as a whole: its own `layer` would copy these for every route and method.
    let cors = api.access.cors();
    Router::new().fallback_service(served).layer(from_fn_with_state(api, guard::guard)).layer(cors)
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
