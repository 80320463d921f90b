//! A policy resolved to real paths: the one answer to "may this be read or written?".

use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Component, Path, PathBuf};
use std::{fs, io};

use crate::toolchains::TOOLCHAINS;
use crate::{Error, Policy};

/// Folders that may be reached. No path in it holds a link.
#[derive(Debug)]
pub(crate) struct Reach {
    pub workspace: PathBuf,
    pub private: PathBuf,
    pub hidden: Vec<PathBuf>,
    pub grants: Vec<Grant>,
}

/// Everything beneath `root`, but for what is beneath `except`.
#[derive(Debug)]
pub(crate) struct Grant {
    pub root: PathBuf,
    pub access: Access,
    pub except: Vec<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(crate) enum Access {
    Read,
    Write,
}

impl Reach {
    /// Makes the policy's own two folders, and resolves the rest as they are now.
    pub fn of(policy: &Policy) -> Result<Self, Error> {
        let hidden: Vec<_> = policy.hidden.iter().map(|path| real(path)).collect();
        let own = [&policy.workspace, &policy.private];
        let changeable: Vec<_> = own.into_iter().chain(&policy.writable).map(|p| real(p)).collect();
        let make = |path: &PathBuf, mode| {
            // No grant opens a hidden folder, so the links that lead into it are the owner's.
            let is_ours = is_beneath(path, &policy.hidden);
            if !is_ours && is_redirected(path, &changeable) {
                return Err(Error::Redirected(path.clone()));
            }
            let found = if policy.distrusts_links { real_within(path)? } else { real(path) };
            // A workspace can lie in another, whose agent could point it at the hidden files.
            let mut holders = hidden.iter().filter(|holder| found.starts_with(holder));
            if holders.any(|holder| found != *path && is_diverted(path, &found, holder)) {
                return Err(Error::Redirected(path.clone()));
            }
            let mut folders = fs::DirBuilder::new();
            folders.recursive(true).mode(mode).create(&found).map_err(Error::at(path))?;
            if is_ours {
                unlock(&found).map_err(Error::at(path))?;
            }
            Ok(found)
        };
        let (private, workspace) = (make(&policy.private, 0o700)?, make(&policy.workspace, 0o777)?);

        let mut grants = Vec::new();
        let annexes = policy.annexes.iter().filter(|path| real(path) == **path);
        let roots = [&workspace, &private].into_iter().chain(annexes);
        for root in roots.filter(|root| !hidden.contains(root)) {
            grants.push(Grant::new(root.clone(), Access::Write, &hidden));
        }
        let revealed = policy.revealed.iter().filter(|path| !is_redirected(path, &changeable));
        for root in revealed.map(|path| real(path)).filter(|root| !hidden.contains(root)) {
            grants.push(Grant::new(root, Access::Read, &hidden));
        }
        let everything = if policy.enforce { vec![] } else { vec![PathBuf::from("/")] };
        let credentials = TOOLCHAINS.credentials.iter().filter(|path| could_be_read(path));
        let secret: Vec<_> = credentials.map(|path| real(path)).chain(hidden.clone()).collect();
        for (paths, access, closed) in [
            (&everything, Access::Write, &hidden),
            (&policy.writable, Access::Write, &hidden),
            (&policy.readable, Access::Read, &hidden),
            (&TOOLCHAINS.readable, Access::Read, &secret),
        ] {
            for path in paths {
                let Ok(root) = fs::canonicalize(path) else { continue };
                let is_safe = root == *path || !is_redirected(path, &changeable);
                let is_new = !grants
                    .iter()
                    .any(|grant| grant.allows(&root, access) && grant.except.is_empty());
                if is_safe && is_new && !is_beneath(&root, closed) {
                    grants.push(Grant::new(root, access, closed));
                }
            }
        }
        Ok(Self { workspace, private, hidden, grants })
    }

    /// Whether the real path `path` may be reached.
    pub fn allows(&self, path: &Path, access: Access) -> bool {
        self.grants.iter().any(|grant| grant.allows(path, access))
    }
}

impl Grant {
    fn new(root: PathBuf, access: Access, closed: &[PathBuf]) -> Self {
        let except = closed.iter().filter(|path| path.starts_with(&root)).cloned().collect();
        Self { root, access, except }
    }

    fn allows(&self, path: &Path, access: Access) -> bool {
        self.access >= access && path.starts_with(&self.root) && !is_beneath(path, &self.except)
    }
}

pub(crate) fn is_beneath(path: &Path, folders: &[impl AsRef<Path>]) -> bool {
    folders.iter().any(|folder| path.starts_with(folder))
}

/// `path` with its links followed, as far as it exists.
pub fn real(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let resolve = |known: &Path| {
        let mut real = fs::canonicalize(known).ok()?;
        real.extend(path.strip_prefix(known).ok()?);
        Some(real)
    };
    path.ancestors().find_map(resolve).unwrap_or_else(|| path.clone())
}

/// Like [`real`], but each link has to stay beneath its own folder. Then, whichever folder an agent
/// had, no link that it made leads out of that.
pub(crate) fn real_within(path: &Path) -> Result<PathBuf, Error> {
    let mut found = PathBuf::new();
    for part in std::path::absolute(path).map_err(Error::at(path))?.components() {
        if part == Component::ParentDir {
            found.pop();
            continue;
        }
        let next = found.join(part);
        let next = if next.is_symlink() { real(&next) } else { next };
        if !next.starts_with(&found) {
            return Err(Error::Redirected(path.to_owned()));
        }
        found = next;
    }
    Ok(found)
}

/// Whether `path`, which really is `found`, gets to its place in `holder` other than by name.
fn is_diverted(path: &Path, found: &Path, holder: &Path) -> bool {
    let Ok(path) = std::path::absolute(path) else { return true };
    let entrance = path.ancestors().filter(|above| real(above) == holder).last();
    entrance.and_then(|it| path.strip_prefix(it).ok()) != found.strip_prefix(holder).ok()
}

/// Whether `path` leads through a link in a folder where an agent could have put it.
fn is_redirected(path: &Path, changeable: &[PathBuf]) -> bool {
    let mut path = path.to_owned();
    // As many links as the kernel follows.
    for _ in 0..40 {
        let links = path.ancestors().filter_map(|link| Some((link, fs::read_link(link).ok()?)));
        let Some((link, target)) = links.last() else { return false };
        let folder = real(link.parent().unwrap_or(link));
        if is_beneath(&folder, changeable) {
            return true;
        }
        let mut followed = folder.join(target);
        followed.extend(path.strip_prefix(link).into_iter().flatten());
        path = followed;
    }
    true
}

/// Undoes a `chmod -R 644 .`, after which no command could start there to undo it.
fn unlock(folder: &Path) -> io::Result<()> {
    let mode = fs::metadata(folder)?.mode();
    if mode & 0o700 == 0o700 {
        return Ok(());
    }
    fs::set_permissions(folder, PermissionsExt::from_mode(mode | 0o700))
}

/// The mode of our own file, or of a folder above it, closes nothing: a command can change it back.
fn could_be_read(path: &Path) -> bool {
    match fs::metadata(path) {
        Ok(file) => {
            file.uid() == rustix::process::geteuid().as_raw()
                || rustix::fs::access(path, rustix::fs::Access::READ_OK).is_ok()
        }
        Err(error) => error.kind() == io::ErrorKind::PermissionDenied,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_credential_that_a_command_made_unreadable_still_counts() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("credentials.toml");
        assert!(!could_be_read(&file));
        fs::write(&file, "").unwrap();
        for closed in [file.as_path(), folder.path()] {
            fs::set_permissions(closed, PermissionsExt::from_mode(0o000)).unwrap();
            assert!(could_be_read(&file));
        }
        unlock(folder.path()).unwrap();
    }
}
