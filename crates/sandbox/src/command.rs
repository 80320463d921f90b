//! Running a program under a policy.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::fs::{Mode, OFlags};
use rustix::pty;
use tokio::io::unix::AsyncFd;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::net::unix::pipe;

use crate::keeper::{self, Launch};
use crate::{Confinement, Error, Files, Kind, Policy, environment};

/// How much of each stream [`Command::output`] keeps.
const OUTPUT_LIMIT: u64 = 16 << 20;

/// A program to run confined, in the workspace, with a clean environment.
///
/// ```no_run
/// # use smolpaws_sandbox::*;
/// # async fn example(policy: &Policy) -> Result<(), Error> {
/// let timeout = std::time::Duration::from_secs(30);
/// let output = Command::new(policy, "git").args(["status", "--short"]).output(timeout).await?;
/// # Ok(()) }
/// ```
#[must_use]
pub struct Command {
    policy: Policy,
    arguments: Vec<OsString>,
    variables: Vec<(OsString, OsString)>,
    folder: PathBuf,
}

/// A running program. Dropping it ends the program and all that it started.
#[derive(Debug)]
pub struct Child {
    keeper: tokio::process::Child,
    report: pipe::Receiver,
    code: Option<i32>,
}

/// What a program writes.
#[derive(Debug)]
pub struct Pipes {
    /// Its standard output.
    pub stdout: pipe::Receiver,
    /// Its standard error.
    pub stderr: pipe::Receiver,
}

/// What a program wrote before it ended.
#[derive(Debug, Default, PartialEq)]
pub struct Output {
    /// As from [`Child::wait`], or `None` if it ran out of time.
    pub code: Option<i32>,
    /// The first 16 MiB of its standard output.
    pub stdout: Vec<u8>,
    /// The first 16 MiB of its standard error.
    pub stderr: Vec<u8>,
}

/// A pseudo-terminal.
#[derive(Debug)]
pub struct Terminal {
    /// Our side, which does not block.
    pub master: AsyncFd<OwnedFd>,
    /// The program's side.
    pub slave: OwnedFd,
    path: PathBuf,
}

impl Command {
    /// `program` is looked up in the user's `PATH`. If it is missing, the exit code is 127.
    pub fn new(policy: &Policy, program: impl Into<OsString>) -> Self {
        let arguments = vec![program.into()];
        Self { policy: policy.clone(), arguments, variables: Vec::new(), folder: PathBuf::new() }
    }

    /// Adds arguments.
    pub fn args(mut self, arguments: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        self.arguments.extend(arguments.into_iter().map(Into::into));
        self
    }

    /// Sets a variable.
    pub fn env(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.variables.push((name.into(), value.into()));
        self
    }

    /// Starts in another reachable folder. A relative one starts in the workspace.
    pub fn current_dir(mut self, folder: impl Into<PathBuf>) -> Self {
        self.folder = folder.into();
        self
    }

    /// Runs without input until it ends or `timeout` passes, then ends whatever it left running.
    pub async fn output(self, timeout: Duration) -> Result<Output, Error> {
        let (mut child, pipes) = self.spawn().await?;
        let mut output = Output::default();
        let run = async {
            output.code = Some(child.wait().await);
            drop(child);
        };
        let stdout = collect(pipes.stdout, &mut output.stdout);
        let stderr = collect(pipes.stderr, &mut output.stderr);
        let _ = tokio::time::timeout(timeout, async { tokio::join!(run, stdout, stderr) }).await;
        Ok(output)
    }

    /// Starts it without input. Background processes can hold the pipes open until the
    /// [`Child`] is dropped.
    pub async fn spawn(self) -> Result<(Child, Pipes), Error> {
        let (stdout, out) = channel().map_err(Error::Spawn)?;
        let (stderr, err) = channel().map_err(Error::Spawn)?;
        let nothing = File::open("/dev/null").map_err(Error::Spawn)?;
        Ok((self.start([nothing.into(), out, err], None).await?, Pipes { stdout, stderr }))
    }

    /// Starts it with `terminal` as its output and controlling terminal, reading from `stdin`.
    pub async fn spawn_on(self, terminal: &Terminal, stdin: OwnedFd) -> Result<Child, Error> {
        let slave = || terminal.slave.try_clone().map_err(Error::Spawn);
        self.start([stdin, slave()?, slave()?], Some(terminal.path.clone())).await
    }

    async fn start(self, streams: [OwnedFd; 3], terminal: Option<PathBuf>) -> Result<Child, Error> {
        let start = move || self.start_blocking(streams, terminal.as_deref());
        tokio::task::spawn_blocking(start).await.map_err(|error| Error::Spawn(error.into()))?
    }

    fn start_blocking(
        self,
        streams: [OwnedFd; 3],
        terminal: Option<&Path>,
    ) -> Result<Child, Error> {
        let files = Files::new(&self.policy)?;
        let confine = || Confinement::new(&files.reach, self.policy.network, terminal);
        let confinement = self.policy.enforce.then(confine).transpose()?;
        let folder: PathBuf = self.policy.workspace.join(&self.folder).components().collect();
        let folder = std::path::absolute(&folder).map_err(Error::at(&folder))?;
        if files.metadata(&folder)?.kind != Kind::Folder {
            return Err(Error::at(&folder)(io::ErrorKind::NotADirectory.into()));
        }
        let mut variables = environment::prepare(&files);
        variables.insert("PWD".into(), folder.clone().into());
        variables.extend(self.variables);
        let assignment = |(name, value)| [name, value].join(std::ffi::OsStr::new("="));
        let (report, code) = channel().map_err(Error::Spawn)?;
        let [stdin, stdout, stderr] = streams;
        let launch = Launch {
            arguments: self.arguments,
            environment: variables.into_iter().map(assignment).collect(),
            folder,
            streams: [stdin, stdout, stderr, code],
            on_terminal: terminal.is_some(),
            confinement,
            grace_seconds: 0,
        };
        let keeper = match launch.confinement {
            #[cfg(target_os = "linux")]
            Some(_) => crate::linux::supervise(files.reach, || keeper::spawn(launch)),
            _ => keeper::spawn(launch),
        };
        Ok(Child { keeper: keeper.map_err(Error::Spawn)?, report, code: None })
    }
}

/// Starts one of the owner's own programs, unconfined, with `variables` as its whole environment.
/// Answers its standard input too. Once the [`Child`] is dropped or this process dies, the program
/// has `grace_seconds` to end by itself.
pub fn spawn_unconfined(
    command: &[String],
    variables: &BTreeMap<String, String>,
    folder: &Path,
    grace_seconds: u8,
) -> io::Result<(Child, pipe::Sender, Pipes)> {
    let ((stdout, out), (stderr, err), (report, code)) = (channel()?, channel()?, channel()?);
    let (input, stdin) = io::pipe()?;
    let assignment = |(name, value)| format!("{name}={value}").into();
    let keeper = keeper::spawn(Launch {
        arguments: command.iter().map(Into::into).collect(),
        environment: variables.iter().map(assignment).collect(),
        folder: folder.to_owned(),
        streams: [input.into(), out, err, code],
        on_terminal: false,
        confinement: None,
        grace_seconds,
    })?;
    let stdin = pipe::Sender::from_owned_fd(stdin.into())?;
    Ok((Child { keeper, report, code: None }, stdin, Pipes { stdout, stderr }))
}

impl Child {
    /// Waits for the program's exit code; after a signal, 128 plus its number. Cancel safe.
    pub async fn wait(&mut self) -> i32 {
        if let Some(code) = self.code {
            return code;
        }
        let mut line = [0; 8];
        let length = self.report.read(&mut line).await.unwrap_or(0);
        let code = String::from_utf8_lossy(&line[..length]).trim().parse();
        // No report means that the reporter was killed too.
        *self.code.insert(code.unwrap_or(128 + libc::SIGKILL))
    }

    /// Whether the program, which has ended, left a process running.
    pub async fn has_leftovers(&self) -> bool {
        let Some(keeper) = self.keeper.id() else { return false };
        keeper::has_leftovers(keeper).await
    }

    /// Ends the program and all that it started, and waits until they are gone.
    pub async fn end(&mut self) {
        // Waiting closes the keeper's input first.
        let _ = self.keeper.wait().await;
    }
}

impl Terminal {
    /// Opens a new one.
    pub fn open() -> io::Result<Self> {
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let master = rustix::fs::open("/dev/ptmx", flags, Mode::empty())?;
        pty::grantpt(&master)?;
        pty::unlockpt(&master)?;
        let path = PathBuf::from(OsString::from_vec(pty::ptsname(&master, [])?.into_bytes()));
        let slave = rustix::fs::open(&path, flags, Mode::empty())?;
        rustix::io::ioctl_fionbio(&master, true)?;
        #[allow(unsafe_code)]
        // SAFETY: an `OwnedFd` stays open, as the same file, until it is dropped.
        let master = unsafe { AsyncFd::register(master) }?;
        Ok(Self { master, slave, path })
    }
}

/// A pipe from a program to us.
fn channel() -> io::Result<(pipe::Receiver, OwnedFd)> {
    let (reader, writer) = io::pipe()?;
    Ok((pipe::Receiver::from_owned_fd(reader.into())?, writer.into()))
}

async fn collect(mut stream: impl AsyncRead + Unpin, kept: &mut Vec<u8>) {
    let _ = (&mut stream).take(OUTPUT_LIMIT).read_to_end(kept).await;
    let _ = tokio::io::copy(&mut stream, &mut tokio::io::sink()).await;
}
