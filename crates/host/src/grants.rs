//! Adding a grant to `config.toml`. The rest of the file stays as the owner wrote it.

use std::fmt;
use std::io;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use smolpaws_files::{self as files, Error, Lock};
use toml_edit::{Array, DocumentMut, Item, Table, value};

use crate::Home;

/// Something that a scope may use beyond its workspace.
#[derive(Serialize, Deserialize)]
pub enum Grant {
    Network,
    Folder(PathBuf),
    ReadOnly(PathBuf),
}

impl Home {
    /// Adds `grant` to the table `[scopes.SCOPE]`, unless it is there.
    pub fn grant(&self, scope: &str, grant: &Grant) -> Result<(), Error> {
        let (path, _lock) = (self.config(), Lock::take(&self.state("config.lock"))?);
        let edited = with_grant(&files::read_text(&path)?.unwrap_or_default(), scope, grant);
        let broken =
            || Error::at(&path)(io::Error::other("it has a mistake, so nothing was added to it"));
        files::replace(&path, edited.ok_or_else(broken)?.as_bytes())
    }
}

fn with_grant(config: &str, scope: &str, grant: &Grant) -> Option<String> {
    let mut document: DocumentMut = config.parse().ok()?;
    let mut item = document.as_item_mut();
    for name in ["scopes", scope] {
        let mut table = Table::new();
        table.set_implicit(true);
        item = item.get_mut(name)?.or_insert(Item::Table(table));
    }
    let (list, folder) = match grant {
        Grant::Folder(folder) => ("folders", folder.to_str()?),
        Grant::ReadOnly(folder) => ("read_only", folder.to_str()?),
        Grant::Network => {
            *item.get_mut("network")? = value(true);
            return Some(document.to_string());
        }
    };
    let list = item.get_mut(list)?.or_insert(value(Array::new())).as_array_mut()?;
    if !list.iter().any(|listed| listed.as_str() == Some(folder)) {
        list.push(folder);
    }
    Some(document.to_string())
}

impl fmt::Display for Grant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Network => f.write_str("Network in its shell"),
            Self::Folder(folder) => write!(f, "To read and change {folder:?}"),
            Self::ReadOnly(folder) => write!(f, "To read {folder:?}"),
        }
    }
}
