//! The owner's repositories on GitHub, for a client that offers them as workspaces.

use std::sync::Arc;
use std::time::Duration;

use axum::{Extension, Json};
use reqwest::{Method, Url};
use serde::{Deserialize, Serialize};
use smolpaws_server::Error;
use smolpaws_server::api::{Answer, Params, Routes};
use smolpaws_server::routes;
use utoipa::{IntoParams, ToSchema};

use crate::configuration::secrets;
use crate::{Home, Shared};

/// The stored secrets that may hold the token, the first one winning.
const TOKEN_NAMES: [&str; 4] = ["github_token", "GITHUB_TOKEN", "GH_TOKEN", "github"];
const PAGE: usize = 100;

pub fn routes() -> Routes {
    routes!(search_repositories)
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Search {
    /// Only `github` is served.
    provider: String,
    /// A part of the name, whatever its case.
    query: Option<String>,
    #[param(minimum = 1, maximum = 100)]
    limit: Option<usize>,
    #[param(value_type = Option<String>)]
    page_id: Option<u32>,
}

#[derive(Default, Serialize, ToSchema)]
struct Repositories {
    items: Vec<Repository>,
    next_page_id: Option<String>,
    missing_token: bool,
}

#[derive(Serialize, ToSchema)]
struct Repository {
    id: String,
    full_name: String,
    git_provider: &'static str,
    is_public: bool,
    stargazers_count: Option<u64>,
    pushed_at: Option<String>,
    main_branch: Option<String>,
}

#[derive(Deserialize)]
struct Listed {
    id: u64,
    full_name: String,
    private: bool,
    stargazers_count: Option<u64>,
    pushed_at: Option<String>,
    default_branch: Option<String>,
}

/// The repositories that the stored GitHub token can see, the last pushed first.
#[utoipa::path(get, path = "/api/git/repositories/search", params(Search), responses((status = OK, body = Repositories)))]
async fn search_repositories(
    Extension(host): Extension<Arc<Shared>>,
    Params(search): Params<Search>,
) -> Answer<Repositories> {
    if search.provider != "github" {
        return Err(Error::BadRequest("Only GitHub's repositories can be searched.".to_owned()));
    }
    let limit = Some(search.limit.unwrap_or(PAGE)).filter(|limit| (1..=PAGE).contains(limit));
    let limit = limit.ok_or_else(|| Error::invalid("query.limit", "must be from 1 to 100"))?;
    let home = &host.agents.home;
    let Some(token) = TOKEN_NAMES.iter().find_map(|name| secrets::value(home, name).ok()) else {
        return Ok(Json(Repositories { missing_token: true, ..Repositories::default() }));
    };
    let words = search.query.unwrap_or_default().to_lowercase();
    // A page's id is the place in GitHub's whole list at which it starts.
    let (mut place, mut found) = (search.page_id.unwrap_or(0) as usize, Repositories::default());
    loop {
        let listed = list(home, &token, place / PAGE + 1).await.map_err(|problem| {
            Error::BadRequest(format!("GitHub did not list the repositories: {problem}"))
        })?;
        let is_last = listed.len() < PAGE;
        for one in listed.into_iter().skip(place % PAGE) {
            if one.full_name.to_lowercase().contains(&words) {
                if found.items.len() == limit {
                    return Ok(Json(Repositories {
                        next_page_id: Some(place.to_string()),
                        ..found
                    }));
                }
                found.items.push(Repository {
                    id: one.id.to_string(),
                    full_name: one.full_name,
                    git_provider: "github",
                    is_public: !one.private,
                    stargazers_count: one.stargazers_count,
                    pushed_at: one.pushed_at,
                    main_branch: one.default_branch,
                });
            }
            place += 1;
        }
        if is_last {
            return Ok(Json(found));
        }
    }
}

async fn list(home: &Home, token: &str, page: usize) -> Result<Vec<Listed>, String> {
    let base = home.var("GITHUB_API_URL").unwrap_or_else(|| "https://api.github.com".to_owned());
    let base = base.trim_end_matches('/');
    let url = Url::parse(&format!("{base}/user/repos?sort=pushed&per_page={PAGE}&page={page}"));
    let url = url.map_err(|_| "GITHUB_API_URL is not an address")?;
    let ask = async {
        let request = smolpaws_http::client_for(&url)?.request(Method::GET, url).bearer_auth(token);
        let request = request.header("User-Agent", "smolpaws").timeout(Duration::from_secs(15));
        request.send().await?.error_for_status()?.json().await
    };
    ask.await.map_err(smolpaws_http::describe)
}
