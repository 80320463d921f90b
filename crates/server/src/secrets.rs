//! A conversation's secrets, fetched when a tool first needs them.

use std::collections::BTreeMap;
use std::time::Duration;

use smolpaws_agent::Secrets;
use smolpaws_protocol::{STORED_SECRETS, SecretSource};

use crate::Host;

const PATIENCE: Duration = Duration::from_secs(30);

pub type Sources = BTreeMap<String, SecretSource>;

/// Their values. One that cannot be fetched is left out, so that only commands that need it fail.
pub async fn resolve(sources: Sources, host: &dyn Host) -> Secrets {
    let one = async |(name, source): (String, SecretSource)| {
        let value = match source {
            SecretSource::Plain(value) => value,
            SecretSource::Static { value, .. } => value?,
            SecretSource::Lookup { url, headers, .. } => look_up(&url, headers, host)
                .await
                .inspect_err(|cause| tracing::warn!("Could not fetch the secret {name}: {cause}"))
                .ok()?,
        };
        Some((name, value))
    };
    futures_util::future::join_all(sources.into_iter().map(one))
        .await
        .into_iter()
        .flatten()
        .collect()
}

async fn look_up(
    url: &str,
    headers: BTreeMap<String, String>,
    host: &dyn Host,
) -> Result<String, String> {
    if let Some(name) = url.strip_prefix(STORED_SECRETS) {
        return host.secret(name).map_err(|error| error.to_string());
    }
    let url = url::Url::parse(url).map_err(|error| error.to_string())?;
    let fetch = async {
        let request = smolpaws_http::client_for(&url)?.get(url).timeout(PATIENCE);
        let request =
            headers.into_iter().fold(request, |request, (name, value)| request.header(name, value));
        request.send().await?.error_for_status()?.text().await
    };
    fetch.await.map_err(smolpaws_http::describe)
}
