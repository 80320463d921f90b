//! The command line, and the wiring behind it.

pub mod chat;
mod config;
mod login;
mod profile;
mod tasks;
mod trial;
mod up;
mod usage;

use std::io::{ErrorKind, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{Parser, Subcommand};
use smolpaws_host::Home;
use tracing::Level;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

/// A personal AI agent that answers once, whatever crashes.
#[derive(Parser)]
#[command(version, args_conflicts_with_subcommands = true)]
pub struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    chat: chat::Options,
}

#[derive(Subcommand)]
enum Command {
    /// Talk to the agent in this terminal (the default)
    Chat(chat::Options),
    /// Run the host and every configured channel
    Up(up::Options),
    /// Run the host alone: the agent-server API, without channels
    Serve(up::Options),
    /// Add, list, test and remove models
    #[command(subcommand)]
    Profile(profile::Command),
    /// Show what model calls have used and cost, and the budgets
    Usage(usage::Options),
    /// Use a subscription in place of a key
    Login(login::Options),
    /// Forget a subscription's login
    Logout { service: login::Service },
    /// List, pause, resume and cancel scheduled tasks
    Tasks(tasks::Options),
    /// Print the API key
    Key,
}

impl Cli {
    /// Carries out the command.
    pub async fn run(self) -> Result<ExitCode> {
        let command = self.command.unwrap_or(Command::Chat(self.chat));
        let is_service = matches!(command, Command::Up(_) | Command::Serve(_));
        let log = tracing_subscriber::fmt().with_writer(std::io::stderr).with_target(false);
        let level = if is_service { Level::INFO } else { Level::ERROR };
        // The MCP library's own lines quote addresses, which may hold keys.
        let wanted = Targets::new().with_default(level).with_target("rmcp", LevelFilter::OFF);
        log.log_internal_errors(false).finish().with(wanted).init();

        let home = Home::open(&home_folder()?, |name| std::env::var(name).ok())?;
        match command {
            Command::Chat(options) => return chat::run(&home, options).await,
            Command::Up(options) => up::run(&home, options, up::Channels::All).await?,
            Command::Serve(options) => up::run(&home, options, up::Channels::None).await?,
            Command::Profile(command) => command.run(&home).await?,
            Command::Usage(options) => usage::run(&home, options).await?,
            Command::Login(options) => login::log_in(&home, options).await?,
            Command::Logout { service } => login::log_out(&home, service).await?,
            Command::Tasks(options) => tasks::run(&home, options).await?,
            Command::Key => println!("{}", home.api_key()?),
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// Prints lines that may hold a model's words, which must not steer the terminal.
fn print(lines: impl IntoIterator<Item = impl std::fmt::Display>) -> Result<()> {
    let mut out = std::io::stdout().lock();
    match lines.into_iter().try_for_each(|line| writeln!(out, "{}", printable(&line.to_string()))) {
        // The reader, such as `head`, has seen enough.
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => Ok(written?),
    }
}

fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() && c != '\n' && c != '\t', "")
}

fn home_folder() -> Result<PathBuf> {
    let chosen =
        std::env::var_os("SMOLPAWS_HOME").filter(|path| !path.is_empty()).map(PathBuf::from);
    let default = || Some(std::env::home_dir()?.join(".smolpaws"));
    chosen.or_else(default).context("there is no home folder. Set SMOLPAWS_HOME.")
}
