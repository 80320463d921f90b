//! Commands, files and git for clients: under `/api`, and again under each conversation.

mod bash;
mod bash_socket;
mod files;
mod folders;
mod git;
mod repository;
mod trajectory;
mod worktree;

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use axum::extract::{FromRequestParts, RawPathParams};
use axum::http::request::Parts;
use smolpaws_sandbox::{self as sandbox, Files, Policy};

use super::{Api, Loaded, Routes};
use crate::commands::Owner;
use crate::{Error, Purpose, Record, Server};
pub use worktree::prepare;

pub fn routes() -> Routes {
    let twice = || bash::routes().merge(files::routes()).merge(git::routes());
    let own = twice().merge(files::site_routes());
    twice()
        .merge(folders::routes())
        .under("/api", "")
        .merge(own.under("/api/conversations/{conversation_id}", "_in_conversation"))
        .route("/sockets/bash-events", axum::routing::get(bash_socket::connect))
}

/// Where a request acts: in the conversation that its path names, or else as the owner.
#[derive(Clone)]
struct Place {
    server: Arc<Server>,
    record: Option<Arc<Record>>,
}

impl FromRequestParts<Api> for Place {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, api: &Api) -> Result<Self, Error> {
        let named = RawPathParams::from_request_parts(parts, api).await;
        let named = named.map_err(|_| Error::invalid("path", "must be UTF-8"))?;
        let record = match named.iter().any(|(name, _)| name == "conversation_id") {
            true => Some(Loaded::from_request_parts(parts, api).await?.0.record()),
            false => None,
        };
        Ok(Self { server: api.server.clone(), record })
    }
}

impl Place {
    fn owner(&self) -> Owner {
        self.record.as_ref().map(|record| record.id)
    }

    /// The conversation's policy, or without one the policy for `purpose`.
    fn policy(&self, purpose: Purpose<'_>) -> Result<Policy, Error> {
        let purpose = self.record.as_deref().map_or(purpose, Purpose::Conversation);
        self.server.host.policy(purpose).map_err(Error::Forbidden)
    }

    /// A relative path starts in the conversation's workspace, or else where the server runs.
    fn locate(&self, path: &Path) -> Result<PathBuf, Error> {
        let start = self.record.as_ref().map_or(Path::new("."), |it| &it.workspace.working_dir);
        std::path::absolute(start.join(path)).map_err(|error| Error::BadRequest(error.to_string()))
    }

    /// Works on the files in reach, on a thread that may block.
    async fn files<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Files) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let policy = self.policy(Purpose::Files)?;
        blocking(move || work(&Files::new(&policy)?)).await
    }
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    tokio::task::spawn_blocking(work).await.map_err(|error| Error::Internal(error.to_string()))?
}

fn absolute(path: String) -> Result<PathBuf, Error> {
    let path = Some(PathBuf::from(path)).filter(|path| path.is_absolute());
    path.ok_or_else(|| Error::BadRequest("Path must be absolute".to_owned()))
}

impl From<sandbox::Error> for Error {
    fn from(error: sandbox::Error) -> Self {
        use sandbox::Error::{Io, Redirected, Refused, Unavailable};
        let text = error.to_string();
        match error {
            Refused { .. } | Redirected(_) | Unavailable(_) => Self::Forbidden(text),
            Io { cause, .. } => match cause.kind() {
                ErrorKind::NotFound => Self::NotFound("File"),
                ErrorKind::PermissionDenied => Self::Forbidden(text),
                ErrorKind::StorageFull | ErrorKind::QuotaExceeded => Self::DiskFull(text),
                _ => cause.downcast().unwrap_or(Self::BadRequest(text)),
            },
            _ => Self::BadRequest(text),
        }
    }
}
