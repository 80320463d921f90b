//! The owner's files: read with errors that name file, line and key, and replaced atomically.

mod watched;

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;

pub use watched::{Watched, report_bad_edits};

/// Why a file could not be read or written.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{}: the disk is full. Free some space and try again.", .0.display())]
    DiskFull(PathBuf),
    #[error("{}: {cause}", path.display())]
    Io { path: PathBuf, cause: io::Error },
    #[error("{}, line {line}{}: {problem}", path.display(), key_phrase(key))]
    Invalid { path: PathBuf, line: usize, key: String, problem: String },
}

fn key_phrase(key: &str) -> String {
    if matches!(key, "" | "." | "?") { String::new() } else { format!(", key `{key}`") }
}

impl Error {
    /// Names the file that an I/O error is about: `.map_err(Error::at(path))`.
    pub fn at(path: &Path) -> impl Fn(io::Error) -> Self {
        move |cause| match cause.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
                Self::DiskFull(path.to_owned())
            }
            _ => Self::Io { path: path.to_owned(), cause },
        }
    }
}

/// A text file without its byte-order mark, or `None` if there is no such file.
pub fn read_text(path: &Path) -> Result<Option<String>, Error> {
    match fs::read_to_string(path) {
        Ok(text) => Ok(Some(text.trim_start_matches('\u{feff}').to_owned())),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) if error.kind() == io::ErrorKind::InvalidData => {
            Err(Error::at(path)(io::Error::other("it is not UTF-8 text. Save it as UTF-8.")))
        }
        Err(error) => Err(Error::at(path)(error)),
    }
}

/// A JSON file, or `None` if it is missing or blank.
pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<Option<T>, Error> {
    let Some(text) = read_text(path)?.filter(|text| !text.trim().is_empty()) else {
        return Ok(None);
    };
    let invalid = |key: String, error: &serde_json::Error| {
        let place = format!(" at line {} column {}", error.line(), error.column());
        let problem = without_value(&error.to_string().replace(&place, ""));
        Error::Invalid { path: path.to_owned(), line: error.line(), key, problem }
    };
    let mut json = serde_json::Deserializer::from_str(&text);
    let value = serde_path_to_error::deserialize(&mut json)
        .map_err(|error| invalid(error.path().to_string(), error.inner()))?;
    json.end().map_err(|error| invalid(String::new(), &error))?;
    Ok(Some(value))
}

/// A TOML file, or `None` if it is missing.
pub fn read_toml<T: DeserializeOwned>(path: &Path) -> Result<Option<T>, Error> {
    let Some(text) = read_text(path)? else { return Ok(None) };
    // The line itself is never quoted: it might hold a token.
    let invalid = |key: Option<String>, error: &toml::de::Error| {
        let before = text.get(..error.span().map_or(0, |span| span.start)).unwrap_or_default();
        let this_line = before.rsplit('\n').next().unwrap_or_default();
        let assigned = this_line.split_once('=').map_or("", |(key, _)| key.trim());
        Error::Invalid {
            path: path.to_owned(),
            line: before.matches('\n').count() + 1,
            key: key.unwrap_or_else(|| assigned.to_owned()),
            problem: without_value(error.message()),
        }
    };
    let toml = toml::Deserializer::parse(&text).map_err(|error| invalid(None, &error))?;
    serde_path_to_error::deserialize(toml)
        .map(Some)
        .map_err(|error| invalid(Some(error.path().to_string()), error.inner()))
}

/// Serde quotes a string that stands in the wrong place, and that string may be a key.
fn without_value(problem: &str) -> String {
    match (problem.split_once(": string \""), problem.rsplit_once("\", expected ")) {
        (Some((fault, _)), Some((_, wanted))) => format!("{fault}: text, expected {wanted}"),
        _ => problem.to_owned(),
    }
}

/// Creates a folder and its parents, for the owner's eyes only.
pub fn create_private_dir(path: &Path) -> Result<(), Error> {
    fs::DirBuilder::new().recursive(true).mode(0o700).create(path).map_err(Error::at(path))
}

/// Replaces a file, mode 0600. After a crash it holds the old bytes or the new, never a mix.
pub fn replace(path: &Path, bytes: &[u8]) -> Result<(), Error> {
    // A file that is a link, as into a dotfiles repository, stays one.
    let target = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
    let folder = target.parent().unwrap_or(Path::new("."));
    create_private_dir(folder)?;
    let write = || {
        let mut draft = tempfile::NamedTempFile::new_in(folder)?;
        draft.write_all(bytes)?;
        draft.as_file().sync_all()?;
        draft.persist(&target)?;
        File::open(folder)?.sync_all()
    };
    write().map_err(Error::at(path))
}

/// [`replace`] with indented JSON.
pub fn replace_json(path: &Path, value: &impl Serialize) -> Result<(), Error> {
    let json =
        serde_json::to_string_pretty(value).map_err(|error| Error::at(path)(error.into()))?;
    replace(path, format!("{json}\n").as_bytes())
}

/// Held by one process at a time, until it is dropped or the process dies.
#[derive(Debug)]
pub struct Lock(File);

impl Lock {
    /// Takes the lock at `path`, or answers `None` if it is held.
    pub fn try_take(path: &Path) -> Result<Option<Self>, Error> {
        let file = Self::open(path)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Self(file))),
            Err(fs::TryLockError::WouldBlock) => Ok(None),
            Err(fs::TryLockError::Error(error)) => Err(Error::at(path)(error)),
        }
    }

    /// Waits for the lock at `path`.
    pub fn take(path: &Path) -> Result<Self, Error> {
        let file = Self::open(path)?;
        file.lock().map_err(Error::at(path))?;
        Ok(Self(file))
    }

    fn open(path: &Path) -> Result<File, Error> {
        create_private_dir(path.parent().unwrap_or(Path::new(".")))?;
        File::options().create(true).append(true).open(path).map_err(Error::at(path))
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing is not enough while a child that has forked but not yet exec'd shares the file.
        let _ = self.0.unlock();
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    #[test]
    fn a_key_in_the_wrong_place_is_not_quoted() {
        type Tables = HashMap<String, HashMap<String, String>>;
        let file = tempfile::NamedTempFile::new().unwrap();
        let expected = "line 1, key `telegram`: invalid type: text, expected a map";
        fs::write(&file, r#"telegram = "1:SECRET""#).unwrap();
        let error = read_toml::<Tables>(file.path()).unwrap_err().to_string();
        assert!(error.ends_with(expected), "{error}");
        fs::write(&file, r#"{"telegram": "1:SECRET"}"#).unwrap();
        let error = read_json::<Tables>(file.path()).unwrap_err().to_string();
        assert!(error.ends_with(expected), "{error}");
    }
}
