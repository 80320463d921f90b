//! Running a process confined, and opening workspace files safely.
//!
//! A [`Policy`] says what may be reached. [`Command`] holds a process to it, and [`Files`] holds
//! this process to it while it opens files on an agent's behalf.
#![warn(missing_docs)]

mod command;
mod environment;
mod files;
mod keeper;
#[cfg(target_os = "linux")]
mod linux;
mod reach;
#[cfg(any(target_os = "macos", test))]
mod seatbelt;
mod toolchains;

use std::io;
use std::path::{Path, PathBuf};

pub use command::{Child, Command, Output, Pipes, Terminal, spawn_unconfined};
pub use files::{Entry, Files, Kind, Metadata};
#[cfg(target_os = "linux")]
use linux::Confinement;
pub use reach::real;
#[cfg(target_os = "macos")]
use seatbelt::Confinement;

/// What one scope's tools may reach, besides system folders and toolchains.
#[derive(Clone, Debug, PartialEq)]
pub struct Policy {
    /// Where work happens. It is made on first use.
    pub workspace: PathBuf,
    /// Real paths that count as a part of the workspace, even inside a hidden folder.
    pub annexes: Vec<PathBuf>,
    /// Further folders to read and write.
    pub writable: Vec<PathBuf>,
    /// Further folders to read.
    pub readable: Vec<PathBuf>,
    /// Folders that no grant opens. Only `workspace`, `private` and `revealed` reach into one.
    pub hidden: Vec<PathBuf>,
    /// Folders to read although they are inside a hidden one.
    pub revealed: Vec<PathBuf>,
    /// The scope's own folder, made on first use, which holds `HOME` and `TMPDIR`.
    pub private: PathBuf,
    /// Whether processes may use the network, loopback included.
    pub network: bool,
    /// False runs processes unconfined, and lets [`Files`] reach all but the hidden folders.
    pub enforce: bool,
    /// For work in folders that any agent may have had: neither the way to the workspace nor
    /// [`Files`] follows a link that leads out of the folder it is in.
    pub distrusts_links: bool,
    /// A sentence that ends each refusal.
    pub how_to_grant: String,
}

impl Policy {
    /// Confines to these two folders, without network.
    pub fn new(workspace: impl Into<PathBuf>, private: impl Into<PathBuf>) -> Self {
        Self {
            workspace: workspace.into(),
            annexes: Vec::new(),
            writable: Vec::new(),
            readable: Vec::new(),
            hidden: Vec::new(),
            revealed: Vec::new(),
            private: private.into(),
            network: false,
            enforce: true,
            distrusts_links: false,
            how_to_grant: String::new(),
        }
    }
}

/// Checks that this system can confine a process. [`Command`] does so by itself.
pub fn probe() -> Result<(), Error> {
    Confinement::probe()
}

/// Why a process was not started or a file not opened.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum Error {
    #[error(
        "Commands cannot run, because no sandbox works here: {0}. To run them unconfined, the \
         owner can write `sandbox = \"off\"` in config.toml."
    )]
    Unavailable(String),
    #[error("The sandbox does not allow {verb} {}. {how_to_grant}", path.display())]
    Refused { path: PathBuf, verb: &'static str, how_to_grant: String },
    #[error("{} leads through a link that commands could change. Name its real path.", .0.display())]
    Redirected(PathBuf),
    #[error("{} is not a regular file.", .0.display())]
    NotAFile(PathBuf),
    #[error("{} is larger than the limit of {limit} bytes.", path.display())]
    TooLarge { path: PathBuf, limit: u64 },
    #[error("{}: {cause}", path.display())]
    Io { path: PathBuf, cause: io::Error },
    #[error("The command could not be started: {0}")]
    Spawn(#[source] io::Error),
}

impl Error {
    /// Whether a file or folder is missing.
    pub fn is_not_found(&self) -> bool {
        matches!(self, Self::Io { cause, .. } if cause.kind() == io::ErrorKind::NotFound)
    }

    fn at(path: &Path) -> impl Fn(io::Error) -> Self {
        move |cause| Self::Io { path: path.to_owned(), cause }
    }
}
