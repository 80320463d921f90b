//! What the editor can undo.

use std::collections::VecDeque;
use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};

const MAX_EDITS: usize = 100;
const MAX_BYTES: usize = 16 << 20;

/// One conversation's latest edits, the oldest first.
#[derive(Default)]
pub(crate) struct History {
    edits: VecDeque<Edit>,
    hasher: RandomState,
}

struct Edit {
    path: PathBuf,
    /// `None` if the edit made the file.
    before: Option<String>,
    hash_after: u64,
}

impl History {
    pub fn record(&mut self, path: &Path, before: Option<String>, after: &str) {
        let hash_after = self.hasher.hash_one(after);
        self.edits.push_back(Edit { path: path.to_owned(), before, hash_after });
        while self.edits.len() > MAX_EDITS || self.bytes() > MAX_BYTES {
            self.edits.pop_front();
        }
    }

    /// The file before its last edit, provided that nothing else has changed it since.
    pub fn before(&self, path: &Path, current: &str) -> Result<Option<String>, &'static str> {
        let last = self.edits.iter().rfind(|edit| edit.path == path);
        let last = last.ok_or("There is no recent edit of this file to undo.")?;
        if last.hash_after != self.hasher.hash_one(current) {
            return Err("The file has changed since your last edit, and undoing would lose that.");
        }
        Ok(last.before.clone())
    }

    pub fn forget_last(&mut self, path: &Path) {
        if let Some(last) = self.edits.iter().rposition(|edit| edit.path == path) {
            self.edits.remove(last);
        }
    }

    fn bytes(&self) -> usize {
        self.edits.iter().filter_map(|edit| edit.before.as_ref()).map(String::len).sum()
    }
}
