//! The memory and the files of a thread whose call is suspended.

use std::ffi::CStr;
use std::os::fd::{AsFd, OwnedFd};

use libc::{AT_EMPTY_PATH, AT_FDCWD, AT_SYMLINK_NOFOLLOW};
use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};
use rustix::io::{Errno, Result};
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};

/// Opening a file like this has no effect on it, even if it is a device or a pipe.
const HANDLE: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);
/// Where a program finds its own descriptors. To us, these paths would mean ours.
const OWN_DESCRIPTORS: [&str; 3] = ["/proc/self/fd/", "/proc/thread-self/fd/", "/dev/fd/"];

/// A thread, by its id.
pub(super) struct Caller(pub u32);

impl Caller {
    /// The file that it means by a folder's descriptor, the address of a path, and `AT_` flags.
    pub fn open_at(&self, folder: i32, path: u64, flags: i32) -> Result<OwnedFd> {
        if flags & !(AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW) != 0 {
            return Err(Errno::INVAL);
        }
        let mut buffer = [0; libc::PATH_MAX as usize];
        let length = self.read(path, &mut buffer)?;
        let path = CStr::from_bytes_until_nul(&buffer[..length]).map_err(|_| Errno::NAMETOOLONG)?;
        let (folder, path) = match through_descriptor(path.to_bytes()) {
            Some((fd, b"")) => return self.open_held(fd),
            Some(beneath) => beneath,
            None => (folder, path.to_bytes()),
        };
        let how = if flags & AT_SYMLINK_NOFOLLOW == 0 { HANDLE } else { HANDLE | OFlags::NOFOLLOW };
        let open = |start| openat2(start, path, how, Mode::empty(), ResolveFlags::NO_MAGICLINKS);
        let start = match folder {
            _ if path.starts_with(b"/") => return open(CWD),
            AT_FDCWD => self.open("cwd", HANDLE)?,
            _ => self.open_held(folder)?,
        };
        if path.is_empty() && flags & AT_EMPTY_PATH != 0 {
            return Ok(start);
        }
        open(start.as_fd())
    }

    /// The file behind one of its descriptors.
    pub fn open_held(&self, fd: i32) -> Result<OwnedFd> {
        let file = self.open(&format!("fd/{fd}"), HANDLE);
        file.map_err(|error| if error == Errno::NOENT { Errno::BADF } else { error })
    }

    /// Whether [`Self::share`] can work. Containers often forbid it.
    pub fn can_share() -> bool {
        // SAFETY: the call takes no pointer, and fails for want of a descriptor.
        unsafe { libc::syscall(libc::SYS_pidfd_getfd, -1, -1, 0) };
        std::io::Error::last_os_error().raw_os_error() == Some(libc::EBADF)
    }

    /// A copy of one of its descriptors.
    pub fn share(&self, fd: i32) -> Result<OwnedFd> {
        let mut status = [0; 512];
        rustix::io::read(self.open("status", OFlags::CLOEXEC)?, &mut status)?;
        let status = String::from_utf8_lossy(&status);
        let process = status.lines().find_map(|line| line.strip_prefix("Tgid:\t")?.parse().ok());
        let process = process.and_then(Pid::from_raw).ok_or(Errno::SRCH)?;
        pidfd_getfd(pidfd_open(process, PidfdFlags::empty())?, fd, PidfdGetfdFlags::empty())
    }

    /// The numbers at `address`.
    pub fn words<const N: usize>(&self, address: u64) -> Result<[i64; N]> {
        let mut words = [[0; 8]; N];
        let is_whole = self.read(address, words.as_flattened_mut())? == 8 * N;
        is_whole.then(|| words.map(i64::from_ne_bytes)).ok_or(Errno::FAULT)
    }

    /// Stops short where its memory ends.
    fn read(&self, address: u64, buffer: &mut [u8]) -> Result<usize> {
        let memory = self.open("mem", OFlags::CLOEXEC)?;
        rustix::io::pread(memory, buffer, address).map_err(|_| Errno::FAULT)
    }

    fn open(&self, entry: &str, flags: OFlags) -> Result<OwnedFd> {
        rustix::fs::open(format!("/proc/{}/{entry}", self.0), flags, Mode::empty())
    }
}

/// Splits a path such as `/proc/self/fd/3/name` into the descriptor and the rest.
fn through_descriptor(path: &[u8]) -> Option<(i32, &[u8])> {
    let rest = OWN_DESCRIPTORS.iter().find_map(|prefix| path.strip_prefix(prefix.as_bytes()))?;
    let mut parts = rest.splitn(2, |byte| *byte == b'/');
    let fd = str::from_utf8(parts.next()?).ok()?.parse().ok()?;
    Some((fd, parts.next().unwrap_or_default()))
}
