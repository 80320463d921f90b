//! `tasks`.

use std::fmt::Display;

use anyhow::{Context, Result, anyhow};
use serde::Serialize;
use smolpaws_host::{Control, Home, Tasks};

#[derive(clap::Args)]
pub struct Options {
    #[command(subcommand)]
    command: Option<Command>,
    /// Print a list as JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List the tasks of every scope (the default)
    List,
    /// Show a task's last runs; `heartbeat` is one too
    Runs { id: String },
    /// Pause a task
    Pause { id: String },
    /// Resume a paused task
    Resume { id: String },
    /// Cancel a task for good
    Cancel { id: String },
}

pub async fn run(home: &Home, Options { command, json }: Options) -> Result<()> {
    let tasks = Tasks::open(home)?;
    let (id, control) = match command.unwrap_or(Command::List) {
        Command::List => {
            return show(&tasks.list()?, json, "There are no tasks. Ask for one in a chat.");
        }
        Command::Runs { id } => {
            let runs = tasks
                .runs(&id)?
                .with_context(|| format!("there is no task {id}. `smolpaws tasks` lists them."))?;
            return show(&runs, json, "It has not run yet.");
        }
        Command::Pause { id } => (id, Control::Pause),
        Command::Resume { id } => (id, Control::Resume),
        Command::Cancel { id } => (id, Control::Cancel),
    };
    crate::print([tasks.control(id, control).await?.map_err(|refusal| anyhow!(refusal))?])
}

fn show(items: &[impl Display + Serialize], json: bool, if_none: &str) -> Result<()> {
    if json {
        return crate::print([serde_json::to_string_pretty(items)?]);
    }
    if items.is_empty() {
        eprintln!("{if_none}");
    }
    crate::print(items)
}
