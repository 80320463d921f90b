//! Opening files for an agent, which may change them at any moment.
//!
//! A path is resolved, its real form is checked against the policy, and that form is then opened
//! one name at a time without following any link. A swap in between makes the opening fail.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};
use std::time::SystemTime;

use cap_fs_ext::{DirExt, FollowSymlinks, OpenOptionsFollowExt, OpenOptionsSyncExt};
use cap_std::fs::{Dir, MetadataExt, OpenOptions, Permissions, PermissionsExt};

use crate::reach::{Access, Reach, is_beneath, real, real_within};
use crate::{Error, Policy};

/// Opened by this process, these would show its own memory and keys.
const NEVER: [&str; 3] = ["/proc", "/sys", "/dev/fd"];

/// The files that a [`Policy`] allows. Relative paths start in the workspace. Every call blocks.
#[derive(Debug)]
pub struct Files {
    pub(crate) reach: Reach,
    how_to_grant: String,
    distrusts_links: bool,
}

/// What is known of a file without opening it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Metadata {
    /// What it is.
    pub kind: Kind,
    /// Its length in bytes.
    pub size: u64,
    /// When it was last written.
    pub modified: SystemTime,
}

/// What a name stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A regular file.
    File,
    /// A folder.
    Folder,
    /// A link that was not followed, a pipe, a socket or a device.
    Other,
}

/// One name in a folder.
#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    /// The name alone.
    pub name: OsString,
    /// Of the entry itself, even if it is a link.
    pub metadata: Metadata,
}

impl Files {
    /// Resolves the policy's folders as they are now, making `workspace` and `private` if missing.
    pub fn new(policy: &Policy) -> Result<Self, Error> {
        let (how_to_grant, distrusts_links) = (policy.how_to_grant.clone(), policy.distrusts_links);
        Ok(Self { reach: Reach::of(policy)?, how_to_grant, distrusts_links })
    }

    /// Opens a regular file for reading.
    pub fn open(&self, path: &Path) -> Result<File, Error> {
        let (folder, name) = self.locate(path, Access::Read, false)?;
        let regular = |metadata: io::Result<cap_std::fs::Metadata>| {
            let is_file = metadata.map_err(Error::at(path))?.is_file();
            if is_file { Ok(()) } else { Err(Error::NotAFile(path.to_owned())) }
        };
        // Before, since opening a device can have effects; after, since it may have been swapped.
        regular(folder.symlink_metadata(&name))?;
        let mut options = OpenOptions::new();
        options.read(true).follow(FollowSymlinks::No).nonblock(true);
        let file = folder.open_with(&name, &options).map_err(Error::at(path))?;
        regular(file.metadata())?;
        Ok(file.into_std())
    }

    /// Reads a regular file of at most `limit` bytes.
    pub fn read(&self, path: &Path, limit: u64) -> Result<Vec<u8>, Error> {
        let mut bytes = Vec::new();
        let mut file = self.open(path)?.take(limit.saturating_add(1));
        if file.read_to_end(&mut bytes).map_err(Error::at(path))? as u64 > limit {
            return Err(Error::TooLarge { path: path.to_owned(), limit });
        }
        Ok(bytes)
    }

    /// Makes or replaces a file, keeping its mode and making its folders. After a crash it holds
    /// the old bytes or the new.
    pub fn write(&self, path: &Path, bytes: &[u8]) -> Result<(), Error> {
        self.write_from(path, bytes).map(drop)
    }

    /// Like [`Files::write`], with all that `source` gives. Answers how many bytes that was.
    pub fn write_from(&self, path: &Path, mut source: impl Read) -> Result<u64, Error> {
        let (folder, name) = self.locate(path, Access::Write, true)?;
        let old = folder.symlink_metadata(&name).ok();
        if old.as_ref().is_some_and(|old| !old.is_file()) {
            return Err(Error::NotAFile(path.to_owned()));
        }
        let draft = format!(".smolpaws-{:016x}", fastrand::u64(..));
        let replace = || {
            let mut file =
                folder.open_with(&draft, OpenOptions::new().write(true).create_new(true))?;
            if let Some(old) = old {
                // Only root can keep another user's ownership.
                let _ = std::os::unix::fs::fchown(&file, Some(old.uid()), Some(old.gid()));
                file.set_permissions(Permissions::from_mode(old.mode() & 0o777))?;
            }
            let length = io::copy(&mut source, &mut file)?;
            file.sync_all()?;
            folder.rename(&draft, &folder, &name)?;
            folder.open(".")?.sync_all().map(|()| length)
        };
        replace().map_err(Error::at(path)).inspect_err(|_| drop(folder.remove_file(&draft)))
    }

    /// Removes a file.
    pub fn remove(&self, path: &Path) -> Result<(), Error> {
        let (folder, name) = self.locate(path, Access::Write, false)?;
        folder.remove_file(name).map_err(Error::at(path))
    }

    /// Makes a folder and those above it.
    pub fn create_folder(&self, path: &Path) -> Result<(), Error> {
        descend(&self.resolve(path, Access::Write)?, true).map(drop).map_err(Error::at(path))
    }

    /// Describes what `path` leads to.
    pub fn metadata(&self, path: &Path) -> Result<Metadata, Error> {
        let (folder, name) = self.locate(path, Access::Read, false)?;
        folder.symlink_metadata(name).map(describe).map_err(Error::at(path))
    }

    /// A folder's reachable entries, by name.
    pub fn list(&self, path: &Path) -> Result<Vec<Entry>, Error> {
        let real = self.resolve(path, Access::Read)?;
        let found = descend(&real, false).and_then(|it| it.entries()).map_err(Error::at(path))?;
        let mut entries: Vec<_> = found
            .flatten()
            .filter(|entry| self.allows(&real.join(entry.file_name()), Access::Read))
            .filter_map(|entry| {
                Some(Entry { metadata: describe(entry.metadata().ok()?), name: entry.file_name() })
            })
            .collect();
        entries.sort_by(|one, other| one.name.cmp(&other.name));
        Ok(entries)
    }

    /// Where `path` really is, if that may be read. It need not exist.
    pub fn real_path(&self, path: &Path) -> Result<PathBuf, Error> {
        self.resolve(path, Access::Read)
    }

    /// The open folder that holds what `path` leads to, and its name there.
    fn locate(&self, path: &Path, access: Access, create: bool) -> Result<(Dir, OsString), Error> {
        let real = self.resolve(path, access)?;
        let folder = descend(real.parent().unwrap_or(&real), create).map_err(Error::at(path))?;
        Ok((folder, real.file_name().unwrap_or(OsStr::new(".")).to_owned()))
    }

    fn resolve(&self, path: &Path, access: Access) -> Result<PathBuf, Error> {
        if path.as_os_str().len() > libc::PATH_MAX as usize {
            return Err(Error::at(Path::new("The path"))(rustix::io::Errno::NAMETOOLONG.into()));
        }
        let whole = self.reach.workspace.join(path);
        let real = if self.distrusts_links { real_within(&whole)? } else { real(&whole) };
        // A `..` is left only after a folder that is missing or closed, and could lead anywhere.
        if self.allows(&real, access) && !real.components().any(|it| it == Component::ParentDir) {
            return Ok(real);
        }
        let verb = if access == Access::Write { "writing" } else { "reading" };
        Err(Error::Refused { path: path.to_owned(), verb, how_to_grant: self.how_to_grant.clone() })
    }

    fn allows(&self, real: &Path, access: Access) -> bool {
        self.reach.allows(real, access) && !is_beneath(real, &NEVER)
    }
}

/// Opens the folder at the real path `path`, and fails at any link.
fn descend(path: &Path, create: bool) -> io::Result<Dir> {
    let root = Dir::open_ambient_dir("/", cap_std::ambient_authority())?;
    path.iter().skip(1).try_fold(root, |folder, name| match folder.open_dir_nofollow(name) {
        Err(error) if create && error.kind() == io::ErrorKind::NotFound => {
            let made = folder.create_dir(name);
            folder.open_dir_nofollow(name).map_err(|error| made.err().unwrap_or(error))
        }
        opened => opened,
    })
}

fn describe(metadata: cap_std::fs::Metadata) -> Metadata {
    let kind = match metadata.file_type() {
        kind if kind.is_file() => Kind::File,
        kind if kind.is_dir() => Kind::Folder,
        _ => Kind::Other,
    };
    let modified = metadata.modified().map_or(SystemTime::UNIX_EPOCH, |time| time.into_std());
    Metadata { kind, size: metadata.len(), modified }
}
