//! `up` and `serve`.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use smolpaws_files::Watched;
use smolpaws_host::{Home, Stay};
use smolpaws_relay::{Bridge, Groups, Outlet, Relay, Rules, UserId};
use smolpaws_telegram::Telegram;
use tokio::signal::unix::{SignalKind, signal};

use crate::config::{self, Config};

const SHUTDOWN_PATIENCE: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct Options {
    /// The API's port [default: `port` under [server] in config.toml, else 8790]
    #[arg(long)]
    port: Option<u16>,
}

pub enum Channels {
    All,
    None,
}

/// A platform's owner, and the others who are allowed.
type People = (Option<UserId>, Vec<UserId>);

/// A configured platform.
struct Channel {
    bridge: Arc<dyn Bridge>,
    people: fn(&Config) -> Option<People>,
    groups: Watched<Groups>,
}

pub async fn run(home: &Home, options: Options, channels: Channels) -> Result<()> {
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let config = config::open(home)?;
    let channels = match channels {
        Channels::All => configured(home, &config.get())?,
        Channels::None => Vec::new(),
    };
    let claim = home.claim()?.with_context(|| {
        format!(
            "smolpaws is already running on {}, as `up`, `serve` or `chat`. Stop that one, or set SMOLPAWS_HOME to another folder.",
            home.root().display()
        )
    })?;
    let host = config::start_host(home, claim, &config, options.port, Stay::ForGood).await?;
    tracing::info!("Listening on http://{}. `smolpaws key` prints the API key.", host.address);
    if home.profiles().default()?.is_none() {
        tracing::warn!(
            "There is no model yet. Messages are kept until you add one: {}",
            smolpaws_llm::HOW_TO_ADD
        );
    }

    let mut relays = Vec::new();
    for Channel { bridge, people, groups } in channels {
        let (platform, config) = (bridge.platform(), config.clone());
        let rules = move || {
            let (owner, allow) = people(&config.get()).unwrap_or_default();
            Rules { owner, allow, groups: groups.get() }
        };
        let relay = Relay::open(
            &home.database(&format!("relay-{platform}")),
            Outlet::Platform(bridge),
            host.client.clone(),
            rules,
        )?;
        relays.push(relay.clone());
        tokio::spawn(relay.serve());
    }

    tokio::select! {
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    tracing::info!("Stopping.");
    let drain = async {
        for relay in &relays {
            relay.drain().await;
        }
        host.flush().await
    };
    Ok(tokio::time::timeout(SHUTDOWN_PATIENCE, drain).await.unwrap_or(Ok(()))?)
}

fn configured(home: &Home, config: &Config) -> Result<Vec<Channel>> {
    let channel = |bridge: Arc<dyn Bridge>, people| {
        let file = home.registered_groups(bridge.platform());
        anyhow::Ok(Channel {
            bridge,
            people,
            groups: Watched::open(file, smolpaws_files::read_json)?,
        })
    };
    let token = |name: &str| {
        let fix = || {
            format!(
                "{name} is not set. Put `{name}=...` in {}.",
                home.root().join(".env").display()
            )
        };
        home.var(name).with_context(fix)
    };
    let mut channels = Vec::new();
    if let Some(telegram) = &config.telegram {
        let bridge = Telegram::new(telegram, token(smolpaws_telegram::TOKEN_VARIABLE)?.into())?;
        channels.push(channel(Arc::new(bridge), |config| {
            config.telegram.clone().map(|it| (it.owner, it.allow))
        })?);
    }
    if channels.is_empty() {
        tracing::info!(
            "No channel is set up in {}. `smolpaws chat` works without one.",
            home.config().display()
        );
    }
    Ok(channels)
}
