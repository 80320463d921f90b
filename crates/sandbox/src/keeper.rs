//! Starts a process beneath a keeper, which ends it and all its descendants when we let go or die.
//!
//! ```text
//! this process ── keeper (sh, unconfined) ── reporter (sh, confined) ── the program
//! ```
//!
//! The keeper waits for the end of a pipe that only this process writes to. It has to be an
//! ancestor, yet cannot confine a child itself, so both are forked from here. A shell cannot wait
//! for a child that it did not start, which is why a reporter sends the exit code.
#![allow(unsafe_code)]

use std::ffi::{CString, OsString, c_char};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::process::Stdio;

use crate::Confinement;

/// As a subreaper it inherits every orphan, so it kills its children until none is left. They
/// cannot be mistaken: an id is not reused before its parent has waited. Subshells do the waiting.
#[cfg(target_os = "linux")]
const KEEPER: &str = r#"trap '' HUP INT TERM
(read -r _)
[ "$1" = 0 ] || (sleep "$1")
found=1
while [ "$found" ]; do
  found= children=
  if [ -e /proc/$$/task/$$/children ]; then
    read -r children </proc/$$/task/$$/children
  else
    for process in /proc/[0-9]*; do
      while read -r key parent && [ "$key" != PPid: ]; do :; done <"$process/status" &&
        [ "$parent" = $$ ] && children="$children ${process#/proc/}"
    done
  fi
  for child in $children; do kill -s KILL "$child" && found=1; done
  [ "$found" ] && (sleep 0.001)
done"#;

/// Without subreapers, it follows parents and process groups.
#[cfg(target_os = "macos")]
const KEEPER: &str = r#"trap '' HUP INT TERM
read -r _
[ "$1" = 0 ] || sleep "$1"
end() {
  kill -s STOP "$1" || return
  for child in $(pgrep -P "$1"); do end "$child"; done
  kill -s KILL -- "-$1" "$1"
}
for child in $(pgrep -P $$); do end "$child"; done"#;

/// It stays, stopped, so that its id and its group's remain taken until the keeper ends them.
const REPORTER: &str = r#"(exec "$@" 3>&-); echo $? >&3; kill -s STOP $$"#;

/// Everything that the program starts with.
pub(crate) struct Launch {
    pub arguments: Vec<OsString>,
    pub environment: Vec<OsString>,
    pub folder: PathBuf,
    /// Standard input, output and error, then where the exit code goes.
    pub streams: [OwnedFd; 4],
    /// Whether standard output is a terminal, to become the controlling one.
    pub on_terminal: bool,
    pub confinement: Option<Confinement>,
    /// How long it may go on after we have let go.
    pub grace_seconds: u8,
}

/// Answers the keeper. Closing its standard input ends everything.
pub(crate) fn spawn(launch: Launch) -> io::Result<tokio::process::Child> {
    let prefix = launch.confinement.as_ref().map(Confinement::prefix).unwrap_or_default();
    let reporter = ["/bin/sh", "-c", REPORTER, "sh"].map(OsString::from);
    let streams = launch.streams.iter().map(above_streams);
    let program = Program {
        arguments: Strings::new(prefix.into_iter().chain(reporter).chain(launch.arguments))?,
        environment: Strings::new(launch.environment)?,
        folder: CString::new(launch.folder.into_os_string().into_vec())?,
        streams: streams.collect::<Result<_, _>>()?,
        on_terminal: launch.on_terminal,
        confinement: launch.confinement,
    };
    let mut keeper = tokio::process::Command::new("/bin/sh");
    keeper
        .args(["-c", KEEPER, "smolpaws-keeper", &launch.grace_seconds.to_string()])
        .env_clear()
        .env("PATH", "/usr/bin:/bin");
    keeper.current_dir("/").stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
    // SAFETY: `fork` only makes system calls, on data that was prepared above.
    unsafe { keeper.pre_exec(move || program.fork()) };
    keeper.spawn()
}

/// A copy that the child does not overwrite when it gives its streams the numbers 0 to 3.
pub(crate) fn above_streams(fd: &OwnedFd) -> io::Result<OwnedFd> {
    Ok(rustix::io::fcntl_dupfd_cloexec(fd, 4)?)
}

/// Whether anything but the keeper's own helpers runs beneath it. In doubt, something does.
pub(crate) async fn has_leftovers(keeper: u32) -> bool {
    // Orphans become the keeper's children, beside the reporter and the keeper's own subshell.
    if let Ok(children) = std::fs::read_to_string(format!("/proc/{keeper}/task/{keeper}/children"))
    {
        // The subshell may not be there yet, but only it shares the keeper's session.
        let pid = |text: &str| rustix::process::Pid::from_raw(text.parse().ok()?);
        let sessions = children.split_whitespace().filter_map(pid).map(Some);
        let sessions = sessions.filter_map(|child| rustix::process::getsid(child).ok());
        return sessions.filter(|it| it.as_raw_pid() as u32 != keeper).count() > 1;
    }
    // Elsewhere they are found by the reporter's process group, which has the reporter in it.
    let count = r#"for child in $(pgrep -P "$1"); do pgrep -g "$child"; done"#;
    let mut search = tokio::process::Command::new("/bin/sh");
    search.args(["-c", count, "sh", &keeper.to_string()]).env_clear().env("PATH", "/usr/bin:/bin");
    let found = search.output().await.map(|it| String::from_utf8_lossy(&it.stdout).lines().count());
    !matches!(found, Ok(1))
}

/// A [`Launch`] in a form that needs no allocation, which is forbidden after a fork.
struct Program {
    arguments: Strings,
    environment: Strings,
    folder: CString,
    streams: Vec<OwnedFd>,
    on_terminal: bool,
    confinement: Option<Confinement>,
}

impl Program {
    /// Runs in the keeper, just before it becomes `sh`.
    fn fork(&self) -> io::Result<()> {
        rustix::process::setsid()?;
        #[cfg(target_os = "linux")]
        rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
        // SAFETY: this process has one thread, and the child only makes system calls.
        if check(unsafe { libc::fork() })? != 0 {
            return Ok(());
        }
        let message: &[u8] = match self.exec() {
            Err(error) if error.raw_os_error() == Some(libc::E2BIG) => {
                b"The command is too long.\n"
            }
            _ => b"The command could not be started in its folder and sandbox.\n",
        };
        // SAFETY: the buffers are valid for the lengths given.
        unsafe {
            libc::write(2, message.as_ptr().cast(), message.len());
            libc::write(3, c"126\n".as_ptr().cast(), 4);
            libc::_exit(126)
        }
    }

    /// Returns only if it fails.
    fn exec(&self) -> io::Result<()> {
        for (number, stream) in (0..).zip(&self.streams) {
            // SAFETY: nothing in this process will use the descriptor that is replaced.
            check(unsafe { libc::dup2(stream.as_raw_fd(), number) })?;
        }
        rustix::process::setsid()?;
        if self.on_terminal {
            rustix::process::ioctl_tiocsctty(&self.streams[1])?;
        }
        // Under `nohup` or `&` we ignore some signals, and Ctrl-C would not work.
        for signal in 1..32 {
            // SAFETY: the default action runs no code of ours.
            unsafe { libc::signal(signal, libc::SIG_DFL) };
        }
        rustix::process::chdir(self.folder.as_c_str())?;
        if let Some(confinement) = &self.confinement {
            confinement.enter()?;
        }
        let (arguments, environment) = (&self.arguments.pointers, &self.environment.pointers);
        // SAFETY: both arrays end in null and point to strings that `self` keeps alive.
        check(unsafe { libc::execve(arguments[0], arguments.as_ptr(), environment.as_ptr()) })?;
        Ok(())
    }
}

/// An array of strings as `execve` takes it.
struct Strings {
    pointers: Vec<*const c_char>,
    _owned: Vec<CString>,
}

// SAFETY: the pointers lead into `_owned`, which moves with them and is never changed.
unsafe impl Send for Strings {}
// SAFETY: as above.
unsafe impl Sync for Strings {}

impl Strings {
    fn new(strings: impl IntoIterator<Item = OsString>) -> io::Result<Self> {
        let strings = strings.into_iter().map(|string| CString::new(string.into_vec()));
        let owned: Vec<_> = strings.collect::<Result<_, _>>()?;
        let pointers = owned.iter().map(|it| it.as_ptr()).chain([std::ptr::null()]).collect();
        Ok(Self { pointers, _owned: owned })
    }
}

/// The result of a C call, which is negative if it failed.
pub(crate) fn check<T: Default + PartialOrd>(result: T) -> io::Result<T> {
    if result < T::default() { Err(io::Error::last_os_error()) } else { Ok(result) }
}
