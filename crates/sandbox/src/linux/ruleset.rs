//! The Landlock rules for a [`Reach`].

use std::fs;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use landlock::{
    ABI, Access as _, AccessFs, BitFlags, PathBeneath, Ruleset, RulesetAttr, RulesetCreatedAttr,
    RulesetError, Scope,
};
use rustix::fs::{CWD, FileType, Mode, OFlags, ResolveFlags};

use crate::reach::{Access, Grant, Reach};

type Rules = Vec<(PathBuf, BitFlags<AccessFs>)>;

const DEVICES: [&str; 6] =
    ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"];
pub(super) const SHARED_MEMORY: &str = "/dev/shm";

pub(super) fn build(
    abi: ABI,
    reach: &Reach,
    terminal: Option<&Path>,
) -> Result<Option<OwnedFd>, RulesetError> {
    let write = AccessFs::from_all(abi) & !(AccessFs::MakeChar | AccessFs::MakeBlock);
    let mut rules = Rules::new();
    for grant in &reach.grants {
        let rights = if grant.access == Access::Write { write } else { AccessFs::from_read(abi) };
        cover(&grant.root, grant, rights, &reach.hidden, &mut rules);
    }
    let devices = DEVICES.iter().map(Path::new).chain(terminal);
    rules.extend(devices.map(|device| (device.to_owned(), write)));
    // Semaphores live here, as for Python's process pools. Others' names cannot be listed.
    if shares_memory(reach) {
        rules.push((SHARED_MEMORY.into(), write & !(AccessFs::ReadDir | AccessFs::Execute)));
    }

    let mut ruleset = Ruleset::default().handle_access(AccessFs::from_all(abi))?;
    if abi >= ABI::V6 {
        ruleset = ruleset.scope(Scope::from_all(abi))?;
    }
    let mut ruleset = ruleset.create()?;
    for (path, rights) in rules {
        // A link here is either an entry that `cover` listed or was swapped in since the check.
        let Ok(fd) = open_real(&path) else { continue };
        let rights = match rustix::fs::fstat(&fd).map(|it| FileType::from_raw_mode(it.st_mode)) {
            Ok(FileType::Directory) => rights,
            Ok(FileType::Symlink) | Err(_) => continue,
            Ok(_) => rights & AccessFs::from_file(abi),
        };
        if !rights.is_empty() {
            ruleset = ruleset.add_rule(PathBeneath::new(fd, rights))?;
        }
    }
    Ok(ruleset.into())
}

pub(super) fn shares_memory(reach: &Reach) -> bool {
    !reach.hidden.iter().any(|hidden| hidden.starts_with(SHARED_MEMORY))
}

/// A handle on what is at `path`, which may be a link but does not lead through any.
pub(super) fn open_real(path: &Path) -> rustix::io::Result<OwnedFd> {
    let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    rustix::fs::openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)
}

/// Landlock has no exceptions, so a folder that holds one is granted entry by entry.
fn cover(
    path: &Path,
    grant: &Grant,
    rights: BitFlags<AccessFs>,
    hidden: &[PathBuf],
    rules: &mut Rules,
) {
    let holds = |places: &[PathBuf]| places.iter().any(|place| place.starts_with(path));
    if !holds(&grant.except) {
        rules.push((path.to_owned(), rights));
    } else if !grant.except.iter().any(|closed| closed == path) {
        // The right to list reaches all the way down, and names in a hidden folder are private.
        if !holds(hidden) {
            rules.push((path.to_owned(), AccessFs::ReadDir.into()));
        }
        for entry in fs::read_dir(path).into_iter().flatten().flatten() {
            cover(&entry.path(), grant, rights, hidden, rules);
        }
    }
}
