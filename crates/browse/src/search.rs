//! `web_search`.

use std::sync::Arc;

use dom_query::Document;
use reqwest::header::ACCEPT;
use reqwest::{RequestBuilder, StatusCode};
use schemars::JsonSchema;
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use smolpaws_agent::{Call, Effect, Observation, Tool};
use url::Url;

use crate::body::{Body, Text};
use crate::page::one_line;
use crate::{Error, observe, start_of};

const RESULTS: usize = 8;

/// Searches the web through the owner's provider.
pub struct WebSearch {
    /// Who is asked.
    pub settings: Arc<SearchSettings>,
    /// The value of [`Provider::key_variable`].
    pub key: Option<SecretString>,
}

/// `[search]` in `config.toml`.
#[derive(Debug, Deserialize)]
#[serde(try_from = "Written")]
pub struct SearchSettings {
    /// Whose API it is.
    pub provider: Provider,
    endpoint: Url,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    provider: Provider,
    url: Option<Url>,
}

/// A search API.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs)]
pub enum Provider {
    Searxng,
    Brave,
    Tavily,
}

impl Provider {
    /// The variable that holds its key, if it needs one.
    pub fn key_variable(self) -> Option<&'static str> {
        match self {
            Self::Searxng => None,
            Self::Brave => Some("BRAVE_API_KEY"),
            Self::Tavily => Some("TAVILY_API_KEY"),
        }
    }
}

impl TryFrom<Written> for SearchSettings {
    type Error = &'static str;

    fn try_from(Written { provider, url }: Written) -> Result<Self, Self::Error> {
        let (usual, path) = match provider {
            Provider::Searxng => ("", "search"),
            Provider::Brave => ("https://api.search.brave.com", "res/v1/web/search"),
            Provider::Tavily => ("https://api.tavily.com", "search"),
        };
        let url = url.or_else(|| usual.parse().ok()).filter(|it| it.scheme().starts_with("http"));
        let mut endpoint = url.ok_or(r#"give a `url`, such as "http://localhost:8888""#)?;
        let base = endpoint.path().trim_end_matches('/').trim_end_matches(&format!("/{path}"));
        endpoint.set_path(&format!("{base}/{path}"));
        Ok(Self { provider, endpoint })
    }
}

/// The arguments of [`WebSearch`].
#[derive(Deserialize, Serialize, JsonSchema)]
#[allow(missing_docs)]
pub struct SearchAction {
    pub query: String,
}

impl Tool for WebSearch {
    const NAME: &str = "web_search";
    const DESCRIPTION: &str = "Search the web. Gives titles, addresses and snippets.";
    const EFFECT: Effect = Effect::Reads;
    type Action = SearchAction;

    async fn run(&self, action: SearchAction, _: Call<'_>) -> Observation {
        observe(self.search(action.query.trim())).await
    }
}

impl WebSearch {
    async fn search(&self, query: &str) -> Result<String, Error> {
        if query.is_empty() {
            return Err(Error::Search("`query` is empty.".to_owned()));
        }
        let response = self.request(query)?.header(ACCEPT, "application/json").send().await?;
        let status = response.status();
        let (Text::Plain(mut body) | Text::Html(mut body)) = Body::read(response).await?.text()?;
        if let Some(key) = &self.key {
            body = body.replace(key.expose_secret(), "<secret-hidden>");
        }
        let provider = self.settings.provider;
        match serde_json::from_str(&body) {
            Ok(answer) if status.is_success() => Ok(results(provider, &answer)),
            _ if provider == Provider::Searxng && status == StatusCode::FORBIDDEN => {
                let fix = "The owner must add `json` to `search.formats` in its settings.yml.";
                Err(Error::Search(format!("SearXNG refuses JSON. {fix}")))
            }
            _ => Err(Error::Search(format!("{status}, {}", one_line(start_of(&body, 300))))),
        }
    }

    fn request(&self, query: &str) -> Result<RequestBuilder, Error> {
        let SearchSettings { provider, endpoint } = &*self.settings;
        if let (Some(variable), None) = (provider.key_variable(), &self.key) {
            return Err(Error::Search(format!("the owner has not set {variable} in .env.")));
        }
        let key = self.key.as_ref().map_or("", |key| key.expose_secret().trim());
        let (client, url) = (smolpaws_http::client_for(endpoint)?, endpoint.clone());
        Ok(match provider {
            Provider::Searxng => client.get(url).query(&json!({"q": query, "format": "json"})),
            Provider::Brave => client
                .get(url)
                .header("X-Subscription-Token", key)
                .query(&json!({"q": query, "count": RESULTS, "text_decorations": false})),
            Provider::Tavily => client
                .post(url)
                .bearer_auth(key)
                .json(&json!({"query": query, "max_results": RESULTS})),
        })
    }
}

fn results(provider: Provider, answer: &Value) -> String {
    let (found, snippet) = match provider {
        Provider::Brave => (&answer["web"]["results"], "description"),
        Provider::Searxng | Provider::Tavily => (&answer["results"], "content"),
    };
    let show = |result: &Value| {
        let words = |field: &str| {
            let text = start_of(result[field].as_str().unwrap_or_default(), 500);
            match provider {
                // Its texts keep HTML's character references.
                Provider::Brave => one_line(&Document::fragment(text).text()),
                Provider::Searxng | Provider::Tavily => one_line(text),
            }
        };
        let url = start_of(result["url"].as_str()?, 1000);
        Some(format!("{}\n{url}\n{}", words("title"), words(snippet)))
    };
    let shown: Vec<_> =
        found.as_array().into_iter().flatten().filter_map(show).take(RESULTS).collect();
    if shown.is_empty() { "Nothing was found.".to_owned() } else { shown.join("\n\n") }
}
