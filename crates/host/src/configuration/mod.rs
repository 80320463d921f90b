//! OpenHands' configuration routes, over the home's own profiles, secrets and skills.

mod agent_profiles;
mod agent_settings;
mod catalog;
pub mod launch;
pub mod llm;
mod profiles;
mod schema;
pub mod secrets;
mod settings;
mod store;
mod workspaces;

use std::sync::Arc;

use axum::Json;
use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use smolpaws_server::api::{Answer, Api, Routes};
use smolpaws_server::{Error, Server};
use utoipa::ToSchema;

use crate::Shared;
use crate::agents::Agents;
use store::Stored;

pub fn routes() -> Routes {
    [secrets::routes, profiles::routes, agent_profiles::routes, workspaces::routes]
        .into_iter()
        .chain([settings::routes, schema::routes, catalog::routes])
        .fold(Routes::default(), |all, routes| all.merge(routes()))
}

/// What a configuration route reaches.
struct Config {
    host: Arc<Shared>,
    server: Arc<Server>,
}

impl FromRequestParts<Api> for Config {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, api: &Api) -> Result<Self, Error> {
        let host = parts.extensions.get().cloned();
        let host = host.ok_or_else(|| Error::Internal("The route has no host.".to_owned()))?;
        Ok(Self { host, server: api.server.clone() })
    }
}

impl std::ops::Deref for Config {
    type Target = Agents;

    fn deref(&self) -> &Agents {
        &self.host.agents
    }
}

impl Config {
    /// Works on the home's files, on a thread that may block, and one request at a time.
    async fn run<T: Send + 'static>(
        self,
        work: impl FnOnce(&Self) -> Result<T, Error> + Send + 'static,
    ) -> Answer<T> {
        static TURN: Mutex<()> = Mutex::new(());
        let done = tokio::task::spawn_blocking(move || {
            let _turn = TURN.lock();
            work(&self)
        });
        done.await.map_err(|error| Error::Internal(error.to_string()))?.map(Json)
    }

    /// Edits what is stored.
    async fn change<T: Send + 'static>(
        self,
        edit: impl FnOnce(&mut Stored) -> Result<T, Error> + Send + 'static,
    ) -> Answer<T> {
        self.run(|config| Stored::change(&config.home, edit)).await
    }
}

/// The answer to a change of something that has a name.
#[derive(Serialize, ToSchema)]
struct Changed {
    name: String,
    message: String,
}

impl Changed {
    fn new(name: String, how: &str) -> Self {
        Self { message: format!("`{name}` was {how}."), name }
    }
}

#[derive(Serialize, ToSchema)]
struct Deleted {
    deleted: bool,
}

#[derive(Deserialize, ToSchema)]
struct Rename {
    new_name: String,
}

/// A file that cannot be used is the owner's to mend, and the message says how.
fn file_error(error: smolpaws_files::Error) -> Error {
    match error {
        smolpaws_files::Error::DiskFull(_) => Error::DiskFull(error.to_string()),
        _ => Error::Conflict(error.to_string()),
    }
}

fn profile_error(error: smolpaws_llm::Error) -> Error {
    match error {
        smolpaws_llm::Error::NoModel(_) => Error::NotFound("Profile"),
        _ => Error::BadRequest(error.to_string()),
    }
}
