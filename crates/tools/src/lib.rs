//! Workspaces and the built-in tools.
//!
//! Their names, arguments and observation fields are those of OpenHands.
#![warn(missing_docs)]

mod clip;
mod editor;
mod remote;
mod search;
mod speech;
mod tasks;
mod terminal;
mod tree;
mod workspace;

use std::sync::Arc;

pub use clip::clip;
pub use editor::{EditorCommand, FileEditor, FileEditorAction};
pub use remote::Remote;
pub use search::{Glob, GlobAction, Grep, GrepAction};
use smolpaws_agent::{DynTool, Tool};
pub use smolpaws_sandbox::Policy;
pub use speech::{Finish, FinishAction, SendMessage, SendMessageAction, Think, ThinkAction};
pub use tasks::{Task, TaskCommand, TaskStatus, TaskTracker, TaskTrackerAction};
pub use terminal::{Terminal, TerminalAction};
pub use workspace::{Timeouts, Workspace, Workspaces};

/// The name of every tool that [`by_name`] knows.
pub const NAMES: [&str; 8] = [
    Terminal::NAME,
    FileEditor::NAME,
    Glob::NAME,
    Grep::NAME,
    TaskTracker::NAME,
    Think::NAME,
    Finish::NAME,
    SendMessage::NAME,
];

/// The built-in tool called `name`, working in `workspace`.
pub fn by_name(name: &str, workspace: &Workspace) -> Option<Arc<dyn DynTool>> {
    Some(match name {
        Terminal::NAME => Arc::new(Terminal(workspace.clone())),
        FileEditor::NAME => Arc::new(FileEditor(workspace.clone())),
        Glob::NAME => Arc::new(Glob(workspace.clone())),
        Grep::NAME => Arc::new(Grep(workspace.clone())),
        TaskTracker::NAME => Arc::new(TaskTracker(workspace.clone())),
        Think::NAME => Arc::new(Think),
        Finish::NAME => Arc::new(Finish),
        SendMessage::NAME => Arc::new(SendMessage),
        _ => return None,
    })
}

/// Why a tool could not do its work, in words for the model.
type Problem = Box<dyn std::error::Error + Send + Sync>;
