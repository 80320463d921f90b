//! One interactive bash process.
//!
//! Commands print to a pseudo-terminal and read from it. Bash itself takes its orders from a
//! socket and reports on it, so no output can be mistaken for a report, no input for an order,
//! and a command may be of any length.

use std::collections::VecDeque;
use std::fmt::Write;
use std::io;
use std::os::fd::OwnedFd;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};
use rustix::termios::{self, LocalModes, OptionalActions, OutputModes, QueueSelector, Termios};
use smolpaws_sandbox::{Child, Command, Policy, Terminal};
use tokio::io::unix::AsyncFd;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;

use super::screen::Screen;
use crate::Problem;

/// A report ends in a zero byte. It is `+` when a command starts, and the exit code and folder
/// when bash is ready. Options and prompts that a command set must not affect the next order.
const SETUP: &str = concat!(
    r#"set +H +o history; unset HISTFILE MAILCHECK; "#,
    r#"__ready() { builtin printf '%s %s\0' "$?" "${PWD-}" >&0; set +euv; PS0= PS1= PS2=; }; "#,
    r#"__hook() { local code="$?"; set +e; unset PROMPT_COMMAND; "#,
    r#"PROMPT_COMMAND='{ __ready; } 2>/dev/null'; return "$code"; }; "#,
    r#"__begin() { local code="$?"; builtin printf '+\0' >&0; return "$code"; }; "#,
    "__begin; __hook\n"
);

/// More than a terminal holds. A background job may print without end, so draining has to stop.
const MAX_DRAINED: usize = 128 << 10;
const MAX_REPORT: usize = 64 << 10;
/// The kernel drops the rest of a longer line, unless the program reads key by key.
const MAX_TYPED_LINE: usize = if cfg!(target_os = "macos") { 1023 } else { 4095 };
/// How long a command has to obey Ctrl-C.
const GRACE: Duration = Duration::from_millis(500);

pub(super) struct Bash {
    child: Child,
    master: AsyncFd<OwnedFd>,
    slave: OwnedFd,
    modes: Termios,
    /// Bash's own process group.
    group: Option<Pid>,
    /// Gone once bash has replaced itself with `exec`.
    socket: Option<UnixStream>,
    orders: VecDeque<u8>,
    reports: Vec<u8>,
    keys: VecDeque<u8>,
    pub screen: Screen,
    pub state: State,
    pub folder: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum State {
    /// Waiting for a command, the last one having ended with this code.
    Ready(i32),
    /// Reading a command. A signal now would make it drop half of the order.
    Ordered,
    Running,
    Exited(i32),
}

impl Bash {
    pub async fn start(policy: &Policy, folder: &str) -> Result<Self, Problem> {
        let terminal = Terminal::open()?;
        let mut modes = termios::tcgetattr(&terminal.slave)?;
        modes.local_modes.remove(LocalModes::ECHO);
        modes.local_modes.insert(LocalModes::NOFLSH);
        modes.output_modes.remove(OutputModes::OPOST);
        termios::tcsetattr(&terminal.slave, OptionalActions::Now, &modes)?;
        let size = termios::Winsize { ws_row: 200, ws_col: 200, ws_xpixel: 0, ws_ypixel: 0 };
        termios::tcsetwinsize(&terminal.slave, size)?;
        let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
        ours.set_nonblocking(true)?;
        let command = Command::new(policy, "bash").current_dir(folder);
        let command = command.args(["--noprofile", "--norc", "--noediting", "-i"]);
        let mut bash = Self {
            child: command.spawn_on(&terminal, theirs.into()).await?,
            master: terminal.master,
            slave: terminal.slave,
            modes,
            group: None,
            socket: Some(UnixStream::from_std(ours)?),
            orders: SETUP.bytes().collect(),
            reports: Vec::new(),
            keys: VecDeque::new(),
            screen: Screen::default(),
            state: State::Ordered,
            folder: String::new(),
        };
        bash.settle().await;
        let greeting = bash.screen.take();
        if let State::Exited(_) = bash.state {
            return Err(format!("bash could not be started: {}", greeting.trim()).into());
        }
        bash.group = bash.foreground();
        Ok(bash)
    }

    pub fn is_busy(&self) -> bool {
        matches!(self.state, State::Ordered | State::Running)
    }

    /// Starts `command`, after `exports` from [`exports`].
    pub fn order(&mut self, command: &str, exports: &str) {
        // The last command may have left input unread, or the terminal in another mode.
        self.keys.clear();
        let _ = termios::tcflush(&self.slave, QueueSelector::IFlush);
        let _ = termios::tcsetattr(&self.slave, OptionalActions::Now, &self.modes);
        let command = quote(command);
        // After an unclosed quote, bash 5.2 misreads the first word of the next line.
        let order = format!(
            "\n{{ {exports}__begin; }} 2>/dev/null; builtin eval -- {command} </dev/tty; \
             {{ __hook; }} 2>/dev/null\n"
        );
        self.orders = order.into_bytes().into();
        self.state = State::Ordered;
    }

    pub fn press(&mut self, keys: &[u8]) -> Result<(), Problem> {
        let by_line = termios::tcgetattr(&self.slave)?.local_modes.contains(LocalModes::ICANON);
        if by_line && keys.split(|key| *key == b'\n').any(|line| line.len() > MAX_TYPED_LINE) {
            let advice = "Put the text in a file instead.";
            return Err(
                format!("A typed line holds {MAX_TYPED_LINE} bytes at most. {advice}").into()
            );
        }
        self.keys.extend(keys);
        Ok(())
    }

    /// Stops the command, by force if it ignores Ctrl-C. If even that fails, bash ends too.
    pub async fn interrupt(&mut self) {
        self.keys.clear();
        let started = async {
            while self.state == State::Ordered {
                self.step().await;
            }
        };
        let _ = tokio::time::timeout(GRACE, started).await;
        for signal in [Signal::INT, Signal::INT, Signal::KILL] {
            if self.state != State::Running {
                break;
            }
            // Bash gets it too, or it would go on with the command's next line.
            let job = self.foreground().filter(|job| Some(*job) != self.group);
            for (group, signal) in [(self.group, Signal::INT), (job, signal)] {
                let _ = group.map(|group| kill_process_group(group, signal));
            }
            let _ = tokio::time::timeout(GRACE, self.settle()).await;
        }
        if self.is_busy() {
            self.end().await;
        }
    }

    /// Ends bash and all that it started, and waits for that.
    pub async fn end(&mut self) {
        if !matches!(self.state, State::Exited(_)) {
            self.state = State::Exited(128 + Signal::KILL.as_raw());
        }
        // A process that is stuck in the kernel cannot be killed, and must not hold us.
        let _ = tokio::time::timeout(4 * GRACE, self.child.end()).await;
    }

    async fn settle(&mut self) {
        while self.is_busy() {
            self.step().await;
        }
    }

    /// Moves some bytes in one direction, or notices the exit. Cancel safe.
    pub async fn step(&mut self) {
        let may_type = !self.keys.is_empty() && self.state == State::Running;
        let has_exited = matches!(self.state, State::Exited(_));
        tokio::select! {
            Ok(mut ready) = self.master.readable(), if !has_exited => {
                if show(ready.get_inner(), &mut self.screen) == 0 {
                    ready.clear_ready();
                }
                // Waiting for readiness never yields by itself, and output may have no end.
                tokio::task::coop::consume_budget().await;
            }
            Ok(mut ready) = self.master.writable(), if may_type => {
                match rustix::io::write(ready.get_inner(), self.keys.as_slices().0) {
                    Ok(written) => drop(self.keys.drain(..written)),
                    Err(_) => ready.clear_ready(),
                }
            }
            Some(moved) = exchange(&mut self.socket, &mut self.orders, &mut self.reports) => {
                match moved {
                    Ok(1..) if self.reports.len() <= MAX_REPORT => self.take_reports(),
                    _ => self.socket = None,
                }
            }
            code = self.child.wait(), if !has_exited => self.finish(State::Exited(code)),
            else => std::future::pending().await,
        }
    }

    fn take_reports(&mut self) {
        while let Some(end) = self.reports.iter().position(|byte| *byte == 0) {
            let report = String::from_utf8_lossy(&self.reports[..end]).into_owned();
            self.reports.drain(..=end);
            match (self.state, report.split_once(' ')) {
                (State::Ordered, None) => self.state = State::Running,
                (State::Running, Some((code, folder))) => {
                    folder.clone_into(&mut self.folder);
                    self.finish(State::Ready(code.parse().unwrap_or(1)));
                }
                // An empty line, or a signal between commands, makes bash report again.
                _ => {}
            }
        }
    }

    /// All that the command printed is in the terminal by now.
    fn finish(&mut self, state: State) {
        self.state = state;
        let mut drained = 0;
        while drained < MAX_DRAINED
            && let shown @ 1.. = show(self.master.get_ref(), &mut self.screen)
        {
            drained += shown;
        }
    }

    /// From the kernel, which only answers with a group of this terminal's own session.
    fn foreground(&self) -> Option<Pid> {
        termios::tcgetpgrp(self.master.get_ref()).ok().filter(|group| !group.is_init())
    }
}

/// Reads from the terminal once, and answers how many bytes there were.
fn show(master: &OwnedFd, screen: &mut Screen) -> usize {
    let mut bytes = [0; 4096];
    let length = rustix::io::retry_on_intr(|| rustix::io::read(master, &mut bytes)).unwrap_or(0);
    screen.print(&bytes[..length]);
    length
}

/// Sends a part of the order, or else waits for a part of a report.
async fn exchange(
    socket: &mut Option<UnixStream>,
    orders: &mut VecDeque<u8>,
    reports: &mut Vec<u8>,
) -> Option<io::Result<usize>> {
    let socket = socket.as_mut()?;
    if orders.is_empty() {
        orders.shrink_to(0);
        return Some(socket.read_buf(reports).await);
    }
    let written = socket.write(orders.as_slices().0).await;
    Some(written.inspect(|written| drop(orders.drain(..*written))))
}

/// Statements that export `variables`. As builtins, they appear in no process's arguments.
pub(super) fn exports(variables: &[(&str, &str)]) -> String {
    let export =
        |(name, value): &(&str, &str)| format!("export {}; ", quote(&format!("{name}={value}")));
    variables.iter().map(export).collect()
}

/// One word on one line, in ASCII, whatever the text and the locale.
fn quote(text: &str) -> String {
    let mut word = "$'".to_owned();
    for byte in text.bytes() {
        if matches!(byte, b' '..=b'~') && !b"'\\!".contains(&byte) {
            word.push(byte.into());
        } else {
            let _ = write!(word, "\\{byte:03o}");
        }
    }
    word + "'"
}
