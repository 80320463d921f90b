//! What a suspended call asks for, and whether it may have it.

use std::ffi::OsStr;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use libc::{AT_FDCWD, AT_SYMLINK_NOFOLLOW, c_long};
use rustix::fs::inotify::{self, WatchFlags};
use rustix::fs::{AtFlags, FileType, Gid, Mode, Stat, Timespec, Timestamps, Uid};
use rustix::io::{Errno, Result};

use super::caller::Caller;
use super::ruleset::{self, SHARED_MEMORY};
use super::seccomp::FCHMODAT2;
use crate::reach::{Access, Reach};

/// The calls that [`Request::read`] understands.
pub(super) fn calls() -> Vec<c_long> {
    let mut calls = vec![libc::SYS_fchmod, libc::SYS_fchmodat, FCHMODAT2];
    calls.extend([libc::SYS_fchown, libc::SYS_fchownat, libc::SYS_utimensat]);
    #[cfg(target_arch = "x86_64")]
    {
        calls.extend([libc::SYS_chmod, libc::SYS_chown, libc::SYS_lchown]);
        calls.extend([libc::SYS_utime, libc::SYS_utimes, libc::SYS_futimesat]);
    }
    calls.extend(Caller::can_share().then_some(libc::SYS_inotify_add_watch));
    calls
}

/// Holds nothing that the caller can still change.
pub(super) struct Request {
    file: OwnedFd,
    action: Action,
}

enum Action {
    Mode(u64),
    Owner(u64, u64),
    Times(Timestamps),
    Watch(OwnedFd, WatchFlags),
}

impl Request {
    pub fn read(thread: u32, call: c_long, [a, b, c, d, e, _]: [u64; 6]) -> Result<Self> {
        let caller = Caller(thread);
        let (here, link) = (AT_FDCWD as u64, AT_SYMLINK_NOFOLLOW as u64);
        let at = |folder, path, flags| caller.open_at(folder as i32, path, flags as i32);
        let held = |fd| caller.open_held(fd as i32);
        // In the calls that set times, no path means the descriptor itself.
        let at_or_held = |flags| if b == 0 { held(a) } else { at(a, b, flags) };
        let (file, action) = match call {
            libc::SYS_fchmod => (held(a), Action::Mode(b)),
            libc::SYS_fchmodat => (at(a, b, 0), Action::Mode(c)),
            FCHMODAT2 => (at(a, b, d), Action::Mode(c)),
            libc::SYS_fchown => (held(a), Action::Owner(b, c)),
            libc::SYS_fchownat => (at(a, b, e), Action::Owner(c, d)),
            libc::SYS_utimensat => (at_or_held(d), times(&caller, c, Some(1))?),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_chmod => (at(here, a, 0), Action::Mode(b)),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_chown => (at(here, a, 0), Action::Owner(b, c)),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_lchown => (at(here, a, link), Action::Owner(b, c)),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_utime => (at(here, a, 0), times(&caller, b, None)?),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_utimes => (at(here, a, 0), times(&caller, b, Some(1000))?),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_futimesat => (at_or_held(0), times(&caller, c, Some(1000))?),
            libc::SYS_inotify_add_watch => {
                let events = WatchFlags::from_bits_retain(c as u32);
                let flags = if events.contains(WatchFlags::DONT_FOLLOW) { link } else { 0 };
                let events = events - WatchFlags::DONT_FOLLOW;
                (at(here, b, flags), Action::Watch(caller.share(a as i32)?, events))
            }
            _ => return Err(Errno::NOSYS),
        };
        Ok(Self { file: file?, action })
    }

    /// Answers what the call would.
    pub fn perform(self, reach: &Reach) -> Result<i32> {
        let file = rustix::fs::fstat(&self.file)?;
        // This leads to the open file, whatever has become of its name.
        let handle = format!("/proc/self/fd/{}", self.file.as_raw_fd());
        // An honest rename can spoil one look.
        if !(0..3).any(|_| lies_where(&handle, &file, |path| self.action.is_allowed(path, reach))) {
            return Err(Errno::ACCESS);
        }
        match self.action {
            Action::Mode(_) if FileType::from_raw_mode(file.st_mode).is_symlink() => {
                return Err(Errno::OPNOTSUPP);
            }
            Action::Mode(mode) => rustix::fs::chmod(handle, Mode::from_raw_mode(mode as u32))?,
            Action::Owner(user, group) => {
                let given = |id| Some(id as u32).filter(|id| *id != u32::MAX);
                let (user, group) =
                    (given(user).map(Uid::from_raw), given(group).map(Gid::from_raw));
                rustix::fs::chownat(self.file, "", user, group, AtFlags::EMPTY_PATH)?;
            }
            Action::Times(times) => {
                rustix::fs::utimensat(self.file, "", &times, AtFlags::EMPTY_PATH)?;
            }
            Action::Watch(watcher, events) => return inotify::add_watch(watcher, handle, events),
        }
        Ok(0)
    }
}

impl Action {
    fn is_allowed(&self, path: &Path, reach: &Reach) -> bool {
        let access = if matches!(self, Self::Watch(..)) { Access::Read } else { Access::Write };
        // As for Landlock, a folder that holds a hidden one is not itself granted.
        let holds_hidden = reach.hidden.iter().any(|hidden| hidden.starts_with(path));
        reach.allows(path, access) && !holds_hidden
            || path.parent() == Some(Path::new(SHARED_MEMORY)) && ruleset::shares_memory(reach)
            // Scripts touch their log file, which may be this.
            || matches!(self, Self::Times(_)) && path == Path::new("/dev/null")
    }
}

/// Whether the open `file` has a real path that `is_allowed`, or has none left at all.
fn lies_where(handle: &str, file: &Stat, is_allowed: impl Fn(&Path) -> bool) -> bool {
    let Ok(name) = rustix::fs::readlink(handle, Vec::new()) else { return false };
    if name.as_bytes().ends_with(b" (deleted)")
        && rustix::fs::stat(handle).is_ok_and(|now| now.st_nlink == 0)
    {
        return true;
    }
    // The name only counts if it leads back to the file: one from a detached mount does not.
    let path = Path::new(OsStr::from_bytes(name.as_bytes()));
    let found = || ruleset::open_real(path).and_then(rustix::fs::fstat);
    is_allowed(path) && found().is_ok_and(|it| (it.st_dev, it.st_ino) == (file.st_dev, file.st_ino))
}

/// Reads two times. Each is seconds, then a fraction in a `unit` of nanoseconds if there is one.
fn times(caller: &Caller, address: u64, unit: Option<i64>) -> Result<Action> {
    let words = match unit {
        _ if address == 0 => [0, libc::UTIME_NOW, 0, libc::UTIME_NOW],
        None => caller.words(address).map(|[accessed, modified]| [accessed, 0, modified, 0])?,
        Some(unit) => {
            let [a, b, c, d] = caller.words(address)?;
            [a, b.saturating_mul(unit), c, d.saturating_mul(unit)]
        }
    };
    let time = |at: usize| Timespec { tv_sec: words[at], tv_nsec: words[at + 1] };
    Ok(Action::Times(Timestamps { last_access: time(0), last_modification: time(2) }))
}
