//! The tools that read the web: [`WebFetch`] and [`WebSearch`].
#![warn(missing_docs)]

mod body;
mod fetch;
mod guard;
mod page;
mod search;

use std::time::Duration;

pub use fetch::{FetchAction, FetchSettings, WebFetch};
pub use guard::PrivateHost;
pub use search::{Provider, SearchAction, SearchSettings, WebSearch};
use smolpaws_agent::Observation;

const PATIENCE: Duration = Duration::from_secs(30);

/// What the model is told when a call fails.
#[derive(Debug, thiserror::Error)]
enum Error {
    #[error("That is not a web address. Give a whole one, starting with https:// or http://.")]
    NotWeb,
    #[error(
        "{0} is not a public address. The owner can list it in `private_hosts` under [fetch] in config.toml."
    )]
    Private(String),
    #[error("The name {0} was not found.")]
    UnknownName(String),
    #[error("The request failed: {0}")]
    Request(String),
    #[error("It redirects more than {} times.", fetch::REDIRECTS)]
    Redirects,
    #[error("It took more than {} seconds.", PATIENCE.as_secs())]
    Slow,
    #[error("It is larger than the limit of {} MB.", body::LIMIT / 1_000_000)]
    Large,
    #[error("It is {0}, which cannot be read as text.")]
    NotText(String),
    #[error("The page could not be converted. It is too complex.")]
    Complex,
    #[error("There is no such part. The last is {0}.")]
    NoPart(usize),
    #[error("The site answered {0}.\n\n{1}")]
    Status(reqwest::StatusCode, String),
    #[error("The search failed: {0}")]
    Search(String),
}

impl From<reqwest::Error> for Error {
    fn from(error: reqwest::Error) -> Self {
        Self::Request(smolpaws_http::describe(error))
    }
}

async fn observe(work: impl Future<Output = Result<String, Error>>) -> Observation {
    match tokio::time::timeout(PATIENCE, work).await.unwrap_or(Err(Error::Slow)) {
        Ok(text) => Observation::ok(text),
        Err(error) => Observation::error(error.to_string()),
    }
}

/// At most `characters` from the start of `text`.
fn start_of(text: &str, characters: usize) -> &str {
    text.char_indices().nth(characters).map_or(text, |(end, _)| &text[..end])
}
