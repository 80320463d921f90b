//! What the workspace routes ask of the host.

use std::path::{Path, PathBuf};

use smolpaws_sandbox::Policy;
use uuid::Uuid;

use crate::Record;

/// Decides what a client's own commands, files and git calls may touch. A refusal is a sentence.
pub trait Confinement {
    /// The limits of one request.
    fn policy(&self, purpose: Purpose<'_>) -> Result<Policy, String>;

    /// Refuses a folder that no conversation may work in.
    fn check_working_dir(&self, folder: &Path) -> Result<(), String>;

    /// The folder that is to hold a conversation's git worktree.
    fn worktree_folder(&self, conversation: Uuid) -> PathBuf;
}

/// What a policy is wanted for.
#[derive(Clone, Copy)]
pub enum Purpose<'a> {
    /// Anything under a conversation's own routes.
    Conversation(&'a Record),
    /// Opening the files that a client names.
    Files,
    /// A client's command, in the folder that it names if it does.
    Command(Option<&'a Path>),
    /// Running git in this repository.
    Git(&'a Path),
}
