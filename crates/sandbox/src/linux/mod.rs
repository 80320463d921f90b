//! Confinement on Linux: Landlock for files and signals, seccomp for the rest.
#![allow(unsafe_code)]

mod caller;
mod request;
mod ruleset;
mod seccomp;
mod supervisor;

use std::ffi::OsString;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::Path;

use rustix::thread::{CapabilitySet, CapabilitySets};
use seccompiler::BpfProgram;
pub(crate) use supervisor::supervise;

use crate::Error;
use crate::keeper::{above_streams, check};
use crate::reach::Reach;

/// Prepared in this process, and entered by a child.
pub(crate) struct Confinement {
    ruleset: OwnedFd,
    filters: Vec<BpfProgram>,
}

impl Confinement {
    pub fn probe() -> Result<(), Error> {
        landlock_version().map(drop)
    }

    pub fn new(reach: &Reach, network: bool, terminal: Option<&Path>) -> Result<Self, Error> {
        Self::for_version(landlock_version()?, reach, network, terminal)
    }

    fn for_version(
        version: i32,
        reach: &Reach,
        network: bool,
        terminal: Option<&Path>,
    ) -> Result<Self, Error> {
        let unavailable = |error: &dyn std::error::Error| Error::Unavailable(error.to_string());
        let ruleset = ruleset::build(version.into(), reach, terminal);
        let ruleset = ruleset.map_err(|error| unavailable(&error))?;
        let ruleset = ruleset.ok_or_else(|| Error::Unavailable("Landlock is off".into()))?;
        Ok(Self {
            ruleset: above_streams(&ruleset).map_err(Error::Spawn)?,
            filters: seccomp::filters(version.into(), network).map_err(|it| unavailable(&it))?,
        })
    }

    /// No program has to run first.
    pub fn prefix(&self) -> Vec<OsString> {
        Vec::new()
    }

    /// Confines the calling process for good. It runs after a fork, so it must not allocate.
    pub fn enter(&self) -> io::Result<()> {
        // This also keeps root from getting its capabilities back with the next program.
        rustix::thread::set_no_new_privs(true)?;
        drop_capabilities()?;
        // SAFETY: neither call takes a pointer. The first keeps inherited files from the program.
        unsafe {
            check(libc::syscall(libc::SYS_close_range, 4, u32::MAX, libc::CLOSE_RANGE_CLOEXEC))?;
            check(libc::syscall(libc::SYS_landlock_restrict_self, self.ruleset.as_raw_fd(), 0))?;
        }
        let apply = |filter: &BpfProgram| seccompiler::apply_filter(filter);
        self.filters.iter().try_for_each(apply).map_err(|_| io::Error::last_os_error())
    }
}

/// Of the calling thread alone, for good.
fn drop_capabilities() -> io::Result<()> {
    let none = CapabilitySet::empty();
    let sets = CapabilitySets { effective: none, permitted: none, inheritable: none };
    Ok(rustix::thread::set_capabilities(None, sets)?)
}

fn landlock_version() -> Result<i32, Error> {
    const ASK_VERSION: u32 = 1;
    // SAFETY: with this flag the kernel reads no attributes.
    let answer = unsafe {
        libc::syscall(
            libc::SYS_landlock_create_ruleset,
            std::ptr::null::<u8>(),
            0usize,
            ASK_VERSION,
        )
    };
    let reason = match check(answer).map_err(|error| error.raw_os_error()) {
        Ok(version) => return Ok(version as i32),
        Err(Some(libc::EOPNOTSUPP)) => "Landlock is not in the kernel's `lsm=` boot option",
        Err(_) => "the kernel has no Landlock (Linux 5.13 and later), or a container blocks it",
    };
    Err(Error::Unavailable(reason.to_owned()))
}

#[cfg(test)]
mod tests {
    use rustix::fs::{Mode, OFlags};
    use rustix::io::Errno;

    use super::*;
    use crate::Policy;

    /// Confinement holds for one thread, so a thread can stand in for a process on an old kernel.
    #[test]
    fn seccomp_closes_what_old_landlock_leaves_open() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("read-only");
        std::fs::write(&file, "kept").unwrap();
        let mut policy = Policy::new(folder.path().join("work"), folder.path().join("private"));
        policy.readable.push(file.clone());
        let reach = Reach::of(&policy).unwrap();
        let confinement = Confinement::for_version(1, &reach, false, None).unwrap();
        let attempts = || {
            confinement.enter().unwrap();
            let open = |flags| rustix::fs::open(&file, flags, Mode::empty()).map(drop);
            assert_eq!(open(OFlags::RDONLY), Ok(()));
            assert_eq!(open(OFlags::RDONLY | OFlags::TRUNC), Err(Errno::ACCESS));
            let this = rustix::process::getpid();
            assert_eq!(rustix::process::test_kill_process(this), Err(Errno::ACCESS));
            std::fs::write(policy.workspace.join("new"), "fine").unwrap();
        };
        std::thread::scope(|scope| scope.spawn(attempts).join().unwrap());
        assert_eq!(std::fs::read_to_string(file).unwrap(), "kept");
    }
}
