//! `/api/workspaces`: folders that a client has bookmarked. A bookmark grants nothing.

use std::collections::HashSet;

use axum::Json;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use smolpaws_server::Error;
use smolpaws_server::api::{Answer, Body, Params, Routes};
use smolpaws_server::routes;
use utoipa::{IntoParams, ToSchema};

use super::store::Stored;
use super::{Config, Deleted};

pub fn routes() -> Routes {
    routes!(
        list_workspaces,
        add_workspaces,
        delete_workspace,
        add_workspace_parents,
        delete_workspace_parent,
        workspace_session
    )
}

#[derive(Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Bookmarks {
    workspaces: Vec<Bookmark>,
    /// Folders whose subfolders are workspaces.
    workspace_parents: Vec<Bookmark>,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct Bookmark {
    id: String,
    name: String,
    path: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    parent_path: Option<String>,
}

#[derive(Deserialize, ToSchema)]
struct AddWorkspaces {
    workspaces: Vec<Bookmark>,
}

#[derive(Deserialize, ToSchema)]
struct AddParents {
    parents: Vec<Bookmark>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Which {
    path: String,
}

#[utoipa::path(get, path = "/api/workspaces", responses((status = OK, body = Bookmarks)))]
async fn list_workspaces(config: Config) -> Answer<Bookmarks> {
    config.run(|config| Ok(Stored::read(&config.home)?.bookmarks)).await
}

#[utoipa::path(post, path = "/api/workspaces", request_body = AddWorkspaces,
    responses((status = OK, body = Bookmarks)))]
async fn add_workspaces(config: Config, Body(body): Body<AddWorkspaces>) -> Answer<Bookmarks> {
    add(config, |all| &mut all.workspaces, body.workspaces).await
}

#[utoipa::path(post, path = "/api/workspaces/parents", request_body = AddParents,
    responses((status = OK, body = Bookmarks)))]
async fn add_workspace_parents(config: Config, Body(body): Body<AddParents>) -> Answer<Bookmarks> {
    add(config, |all| &mut all.workspace_parents, body.parents).await
}

#[utoipa::path(delete, path = "/api/workspaces", params(Which), responses((status = OK, body = Deleted)))]
async fn delete_workspace(config: Config, Params(which): Params<Which>) -> Answer<Deleted> {
    remove(config, |all| &mut all.workspaces, which).await
}

#[utoipa::path(delete, path = "/api/workspaces/parents", params(Which), responses((status = OK, body = Deleted)))]
async fn delete_workspace_parent(config: Config, Params(which): Params<Which>) -> Answer<Deleted> {
    remove(config, |all| &mut all.workspace_parents, which).await
}

/// Sets no cookie, and says so: a cookie would go to every port of this host. It is not an error,
/// because Agent Canvas asks whenever a conversation is opened.
#[utoipa::path(post, path = "/api/auth/workspace-session", responses((status = OK, body = Object)))]
async fn workspace_session() -> Json<Value> {
    let detail = "smolpaws sets no cookie. Send the key with each request for a workspace file.";
    Json(json!({"cookie": false, "detail": detail}))
}

type List = fn(&mut Bookmarks) -> &mut Vec<Bookmark>;

async fn add(config: Config, list: List, new: Vec<Bookmark>) -> Answer<Bookmarks> {
    let edit = move |stored: &mut Stored| {
        let (list, mut paths) = (list(&mut stored.bookmarks), HashSet::new());
        list.extend(new);
        list.retain(|bookmark| paths.insert(bookmark.path.clone()));
        Ok(stored.bookmarks.clone())
    };
    config.change(edit).await
}

async fn remove(config: Config, list: List, which: Which) -> Answer<Deleted> {
    let edit = move |stored: &mut Stored| {
        let list = list(&mut stored.bookmarks);
        let found = list.iter().position(|bookmark| bookmark.path == which.path);
        list.remove(found.ok_or(Error::NotFound("Workspace"))?);
        Ok(Deleted { deleted: true })
    };
    config.change(edit).await
}
