//! `web_fetch`.

use std::num::NonZeroUsize;
use std::sync::Arc;

use reqwest::Response;
use reqwest::header::{ACCEPT, ACCEPT_ENCODING, LOCATION};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smolpaws_agent::{Call, Effect, Observation, Tool};
use url::Url;

use crate::body::{Body, Text};
use crate::{Error, PrivateHost, guard, observe, page, start_of};

pub const REDIRECTS: usize = 10;
const PART_CHARS: usize = 20_000;
const WANTED: &str = "text/markdown, text/html;q=0.9, */*;q=0.8";

/// Reads a page from a public address.
#[derive(Default)]
pub struct WebFetch(pub Arc<FetchSettings>);

/// `[fetch]` in `config.toml`.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct FetchSettings {
    /// Hosts that may be fetched though they are not public.
    pub private_hosts: Vec<PrivateHost>,
}

/// The arguments of [`WebFetch`].
#[derive(Deserialize, Serialize, JsonSchema)]
#[allow(missing_docs)]
pub struct FetchAction {
    pub url: String,
    /// Of a long page, from 1.
    pub part: Option<NonZeroUsize>,
    /// Also menus, comments and all else around the article.
    pub full: Option<bool>,
}

impl Tool for WebFetch {
    const NAME: &str = "web_fetch";
    const DESCRIPTION: &str = "Read a public web page as Markdown, or text or JSON as it is. \
        Runs no scripts.";
    // An address can carry data away, so the call is rated for risk like one that acts.
    const EFFECT: Effect = Effect::Idempotent;
    type Action = FetchAction;

    async fn run(&self, action: FetchAction, call: Call<'_>) -> Observation {
        observe(async {
            let response = self.get(action.url.parse().map_err(|_| Error::NotWeb)?).await?;
            let (status, url) = (response.status(), response.url().clone());
            let text = readable(response, action.full == Some(true)).await.map(|mut text| {
                call.secrets.mask(&mut text);
                text
            });
            if !status.is_success() {
                let words = start_of(text.as_deref().unwrap_or_default(), 1000);
                return Err(Error::Status(status, words.to_owned()));
            }
            let part = part(&text?, action.part.map_or(1, Into::into))?;
            Ok(format!("{}\n{part}", start_of(url.as_str(), 1000)))
        })
        .await
    }
}

impl WebFetch {
    async fn get(&self, mut url: Url) -> Result<Response, Error> {
        for _ in 0..=REDIRECTS {
            let addresses = guard::addresses(&url, &self.0.private_hosts).await?;
            // A proxy would look the name up for itself.
            let client = smolpaws_http::builder_for(&url).no_proxy();
            let client = client.resolve_to_addrs(url.host_str().unwrap_or_default(), &addresses);
            let request = client.build()?.get(url.clone());
            let response =
                request.header(ACCEPT, WANTED).header(ACCEPT_ENCODING, "gzip").send().await?;
            match response.headers().get(LOCATION).filter(|_| response.status().is_redirection()) {
                Some(next) => {
                    let next = url.join(&String::from_utf8_lossy(next.as_bytes()));
                    url = next.map_err(|_| Error::NotWeb)?;
                }
                None => return Ok(response),
            }
        }
        Err(Error::Redirects)
    }
}

async fn readable(response: Response, full: bool) -> Result<String, Error> {
    let (url, body) = (response.url().clone(), Body::read(response).await?);
    let convert = move || match body.text()? {
        Text::Html(html) => page::markdown(&html, &url, full),
        Text::Plain(text) => Ok(text),
    };
    tokio::task::spawn_blocking(convert).await.map_err(|_| Error::Complex)?
}

/// One of the parts of `text`. They end with a line where one ends late enough.
fn part(mut text: &str, number: usize) -> Result<String, Error> {
    let mut parts = Vec::new();
    while !text.is_empty() {
        let most = start_of(text, PART_CHARS);
        let line_end =
            most.rfind('\n').filter(|at| most.len() < text.len() && *at > most.len() / 2);
        let (part, rest) = text.split_at(line_end.map_or(most.len(), |at| at + 1));
        parts.push(part);
        text = rest;
    }
    match (parts.get(number - 1), parts.len()) {
        (_, 0) => Ok("The page has no text. It may need a browser.".to_owned()),
        (Some(part), 1) => Ok((*part).to_owned()),
        (Some(part), count) => Ok(format!("{part}\n[Part {number} of {count}]")),
        (None, count) => Err(Error::NoPart(count)),
    }
}
