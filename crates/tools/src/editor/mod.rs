//! Viewing and editing text files.

mod history;
mod text;

use std::path::Path;

pub(crate) use history::History;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use smolpaws_agent::{Call, Effect, Observation, Secrets, Tool};
use smolpaws_sandbox::{Entry, Error, Kind};

use crate::clip::clip;
use crate::{Problem, Workspace};

const MAX_CHARACTERS: usize = 16_000;
/// Larger texts stay out of an observation's fields: clients refuse events above 1 MiB.
const MAX_REPORTED: usize = 64 << 10;
/// How many of a folder's folders are opened to show a second level.
const MAX_SUBFOLDERS: usize = 100;

/// `file_editor`: views, creates and edits files.
pub struct FileEditor(pub Workspace);

/// The arguments of [`FileEditor`].
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FileEditorAction {
    #[allow(missing_docs)]
    pub command: EditorCommand,
    /// An absolute path.
    pub path: String,
    /// For `create`: the content.
    pub file_text: Option<String>,
    /// For `str_replace`: text that occurs exactly once, whitespace included.
    pub old_str: Option<String>,
    /// For `str_replace` and `insert`: the new text.
    pub new_str: Option<String>,
    /// For `insert`: the line to insert after; 0 is the top.
    pub insert_line: Option<usize>,
    /// For `view`: first and last line, from 1; -1 is the end.
    pub view_range: Option<Vec<i64>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum EditorCommand {
    View,
    Create,
    StrReplace,
    Insert,
    UndoEdit,
}

impl Tool for FileEditor {
    const NAME: &str = "file_editor";
    const DESCRIPTION: &str = "View a text file with line numbers, or a folder two levels deep; \
        create a new file; edit one; or undo your last edit of it.";
    type Action = FileEditorAction;

    fn effect(action: &FileEditorAction) -> Effect {
        if action.command == EditorCommand::View { Effect::Reads } else { Self::EFFECT }
    }

    async fn run(&self, action: FileEditorAction, call: Call<'_>) -> Observation {
        let observation = match self.apply(&action, call.secrets).await {
            Ok(Done { message, old, new }) => {
                let small = |text: Option<String>| text.filter(|text| text.len() <= MAX_REPORTED);
                Observation::ok(clip(message, MAX_CHARACTERS, call.secrets))
                    .with("prev_exist", action.command != EditorCommand::Create)
                    .with("old_content", small(old))
                    .with("new_content", small(new))
            }
            Err(problem) => Observation::error(problem.to_string()),
        };
        observation.with("command", json!(action.command)).with("path", action.path)
    }
}

/// What to tell the model, and the file's text before and after.
struct Done {
    message: String,
    old: Option<String>,
    new: Option<String>,
}

impl FileEditor {
    async fn apply(&self, action: &FileEditorAction, secrets: &Secrets) -> Result<Done, Problem> {
        let path = Path::new(&action.path);
        if !path.is_absolute() {
            let meant = self.0.folder().join(path);
            return Err(
                format!("`path` must be absolute. Did you mean {}?", meant.display()).into()
            );
        }
        let _turn = match action.command {
            EditorCommand::View => None,
            _ => Some(self.0.lock(path).await),
        };
        let new_str = action.new_str.as_deref();
        match action.command {
            EditorCommand::View => {
                let message = self.view(path, action.view_range.as_deref(), secrets).await?;
                Ok(Done { message, old: None, new: None })
            }
            EditorCommand::Create => {
                self.create(path, action.file_text.clone().ok_or("`create` needs `file_text`.")?)
                    .await
            }
            EditorCommand::StrReplace => {
                let old_str = action.old_str.as_deref().ok_or("`str_replace` needs `old_str`.")?;
                self.edit(path, secrets, |old| {
                    text::replace(old, old_str, new_str.unwrap_or_default())
                })
                .await
            }
            EditorCommand::Insert => {
                let needed = action.insert_line.zip(new_str);
                let (line, new_str) =
                    needed.ok_or("`insert` needs `insert_line` and `new_str`.")?;
                self.edit(path, secrets, |old| text::insert(old, line, new_str)).await
            }
            EditorCommand::UndoEdit => self.undo(path).await,
        }
    }

    async fn view(
        &self,
        path: &Path,
        range: Option<&[i64]>,
        secrets: &Secrets,
    ) -> Result<String, Problem> {
        if self.0.kind(path).await? == Kind::Folder {
            return self.view_folder(path).await;
        }
        let bytes = self.0.read(path).await?;
        if bytes.contains(&0) {
            return Err(
                format!("{} is not text. Examine it in the terminal.", path.display()).into()
            );
        }
        Ok(text::view(&String::from_utf8_lossy(&bytes), range, secrets)?)
    }

    async fn view_folder(&self, path: &Path) -> Result<String, Problem> {
        let is_folder = |entry: &Entry| entry.metadata.kind == Kind::Folder;
        let line = |folder: &Path, entry: &Entry| {
            let slash = if is_folder(entry) { "/" } else { "" };
            format!("{}{slash}\n", folder.join(&entry.name).display())
        };
        let mut listing = format!("In {}:\n", path.display());
        let mut opened = 0;
        for entry in self.0.list(path).await? {
            listing += &line(Path::new(""), &entry);
            let is_dotted = entry.name.as_encoded_bytes().starts_with(b".");
            if is_folder(&entry) && !is_dotted && opened < MAX_SUBFOLDERS {
                opened += 1;
                let inner = self.0.list(&path.join(&entry.name)).await.unwrap_or_default();
                listing.extend(inner.iter().map(|inner| line(Path::new(&entry.name), inner)));
            }
        }
        Ok(listing)
    }

    async fn create(&self, path: &Path, new: String) -> Result<Done, Problem> {
        let exists = match self.0.kind(path).await {
            // An outage must not pass for a free name.
            Err(error @ Error::Io { .. }) if !error.is_not_found() => return Err(error.into()),
            kind => kind.is_ok(),
        };
        if exists {
            let advice = "Edit it with `str_replace`, or remove it first.";
            return Err(format!("{} exists already. {advice}", path.display()).into());
        }
        self.save(path, None, new, format!("Created {}.", path.display())).await
    }

    async fn edit(
        &self,
        path: &Path,
        secrets: &Secrets,
        change: impl FnOnce(&str) -> Result<text::Edited, String>,
    ) -> Result<Done, Problem> {
        let old = self.read_text(path).await?;
        let edited = change(&old)?;
        let message =
            format!("Edited {}. It now reads:\n{}", path.display(), edited.excerpt(secrets));
        self.save(path, Some(old), edited.text, message).await
    }

    async fn save(
        &self,
        path: &Path,
        old: Option<String>,
        new: String,
        message: String,
    ) -> Result<Done, Problem> {
        self.0.write(path, new.clone()).await?;
        self.0.live(|live, _| live.history.record(path, old.clone(), &new));
        Ok(Done { message, old, new: Some(new) })
    }

    async fn undo(&self, path: &Path) -> Result<Done, Problem> {
        let current = self.read_text(path).await?;
        let earlier = self.0.live(|live, _| live.history.before(path, &current))?;
        match &earlier {
            Some(earlier) => self.0.write(path, earlier.clone()).await?,
            None => self.0.remove(path).await?,
        }
        self.0.live(|live, _| live.history.forget_last(path));
        let undone = if earlier.is_some() { "last edit" } else { "creation" };
        let message = format!("Undid the {undone} of {}.", path.display());
        Ok(Done { message, old: Some(current), new: earlier })
    }

    /// Strict, since writing back a guess at another encoding would damage the file.
    async fn read_text(&self, path: &Path) -> Result<String, Problem> {
        String::from_utf8(self.0.read(path).await?).map_err(|_| {
            format!("{} is not UTF-8 text. Change it in the terminal.", path.display()).into()
        })
    }
}
