//! Outgoing HTTP, set up one way: shared connection pools, no hidden retries and no redirects,
//! which could carry a key to another host.

use std::sync::OnceLock;
use std::time::Duration;

pub use reqwest::Client;
use url::{Host, Url};

/// The process-wide client for addresses like `url`.
///
/// Loading the system's certificates takes milliseconds and memory, so it waits for the first
/// address that is not plain loopback. Loopback never goes through a proxy.
pub fn client_for(url: &Url) -> reqwest::Result<Client> {
    static CLIENTS: [[OnceLock<Client>; 2]; 2] = [const { [const { OnceLock::new() }; 2] }; 2];
    let (local, secure) = (is_loopback(url), url.scheme() == "https");
    let slot = &CLIENTS[usize::from(local)][usize::from(secure)];
    if let Some(client) = slot.get() {
        return Ok(client.clone());
    }
    let mut builder = builder_for(url);
    if local {
        builder = builder.no_proxy();
    }
    let client = builder.build()?;
    Ok(slot.get_or_init(|| client).clone())
}

/// The settings of [`client_for`], for a client that needs more.
pub fn builder_for(url: &Url) -> reqwest::ClientBuilder {
    let builder = Client::builder();
    let builder = if url.scheme() == "https" { builder } else { builder.tls_certs_only([]) };
    builder
        .user_agent(concat!("smolpaws/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(Duration::from_secs(15))
        .pool_idle_timeout(Duration::from_secs(50))
        .pool_max_idle_per_host(16)
        .redirect(reqwest::redirect::Policy::none())
        .retry(reqwest::retry::never())
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

/// The root cause of a failed request, without the address, which may hold a token.
pub fn describe(error: reqwest::Error) -> String {
    let error = error.without_url();
    let mut cause: &dyn std::error::Error = &error;
    while let Some(deeper) = cause.source() {
        cause = deeper;
    }
    cause.to_string()
}

/// Waits that double up to a cap, each shortened by up to a quarter so that callers spread out.
#[derive(Clone, Debug)]
pub struct Backoff {
    next: Duration,
    cap: Duration,
}

impl Backoff {
    /// Waits from `first` up to `cap`.
    pub fn new(first: Duration, cap: Duration) -> Self {
        Self { next: first, cap }
    }

    /// How long to wait this time.
    pub fn step(&mut self) -> Duration {
        let wait = self.next.min(self.cap);
        self.next = wait.saturating_mul(2);
        wait.mul_f64(1.0 - fastrand::f64() / 4.0)
    }
}
