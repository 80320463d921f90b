//! Browsing folders, to pick a workspace.

use std::path::PathBuf;

use axum::Json;
use serde::{Deserialize, Serialize};
use smolpaws_protocol::Page;
use smolpaws_sandbox::Kind;
use utoipa::{IntoParams, ToSchema};

use super::{Place, absolute};
use crate::Error;
use crate::api::{Answer, Params, Routes};
use crate::log::Limit;
use crate::routes;

const MAX_FAVORITES: usize = 50;

pub fn routes() -> Routes {
    routes!(get_home_directory, search_subdirs)
}

/// A yes or no in a query, in any of the spellings that clients use.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(try_from = "String")]
struct Flag(bool);

impl TryFrom<String> for Flag {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        match text.to_lowercase().as_str() {
            "true" | "1" | "yes" | "on" => Ok(Self(true)),
            "false" | "0" | "no" | "off" => Ok(Self(false)),
            _ => Err("must be true or false"),
        }
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct HomeQuery {
    #[serde(default)]
    #[param(value_type = Option<bool>)]
    include_hidden: Flag,
}

#[derive(Serialize, ToSchema)]
struct HomeDirectory {
    home: String,
    /// The folders in `home`.
    favorites: Vec<Shortcut>,
    locations: Vec<Shortcut>,
}

#[derive(Serialize, ToSchema)]
struct Shortcut {
    label: String,
    path: String,
}

/// The home folder of the user that the server runs as.
#[utoipa::path(get, path = "/file/home", params(HomeQuery), responses((status = OK, body = HomeDirectory)))]
async fn get_home_directory(place: Place, Params(query): Params<HomeQuery>) -> Json<HomeDirectory> {
    let home = std::env::home_dir().and_then(|home| home.canonicalize().ok());
    let home = home.unwrap_or_else(|| "/".into());
    let found = subfolders(&place, home.clone(), query.include_hidden).await.unwrap_or_default();
    let shortcut = |Subdirectory { name, path }| Shortcut { label: name, path };
    Json(HomeDirectory {
        home: home.display().to_string(),
        favorites: found.into_iter().take(MAX_FAVORITES).map(shortcut).collect(),
        locations: vec![Shortcut { label: "/".to_owned(), path: "/".to_owned() }],
    })
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct SubdirectoryQuery {
    /// An absolute path.
    path: String,
    /// The name of the page's first folder. An unknown one starts over.
    page_id: Option<String>,
    #[serde(default)]
    #[param(value_type = Option<u8>, minimum = 1, maximum = 100)]
    limit: Limit,
    #[serde(default)]
    #[param(value_type = Option<bool>)]
    include_hidden: Flag,
}

#[derive(Serialize, ToSchema)]
struct Subdirectory {
    name: String,
    path: String,
}

#[utoipa::path(get, path = "/file/search_subdirs", params(SubdirectoryQuery),
    responses((status = OK, body = Page<Subdirectory>)))]
async fn search_subdirs(
    place: Place,
    Params(query): Params<SubdirectoryQuery>,
) -> Answer<Page<Subdirectory>> {
    let found = subfolders(&place, absolute(query.path)?, query.include_hidden).await?;
    Ok(Json(query.limit.page(found, query.page_id.as_deref(), |folder| folder.name.clone())))
}

/// By name, whatever its case. Links are left out.
async fn subfolders(
    place: &Place,
    path: PathBuf,
    dotted: Flag,
) -> Result<Vec<Subdirectory>, Error> {
    let list = place.files(move |files| {
        let entries = files.list(&path)?.into_iter();
        let folders = entries.filter(|entry| entry.metadata.kind == Kind::Folder);
        let mut found: Vec<_> = folders
            .filter_map(|entry| entry.name.into_string().ok())
            .filter(|name| dotted.0 || !name.starts_with('.'))
            .map(|name| Subdirectory { path: path.join(&name).display().to_string(), name })
            .collect();
        found.sort_by_cached_key(|folder| folder.name.to_lowercase());
        Ok(found)
    });
    list.await
}
