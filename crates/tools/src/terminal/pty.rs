//! The way to a bash on this machine.
//!
//! Commands print to a pseudo-terminal and read from it. Bash itself takes its orders from a
//! socket and reports on it, so no output can be mistaken for a report, no input for an order,
//! and a command may be of any length.

use std::collections::VecDeque;
use std::io;
use std::os::fd::OwnedFd;

use rustix::process::{Pid, Signal, kill_process_group};
use rustix::termios::{self, LocalModes, OptionalActions, OutputModes, QueueSelector, Termios};
use smolpaws_sandbox::{Child, Command, Policy, Terminal};
use tokio::io::unix::AsyncFd;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;

use super::bash::{End, MAX_REPORT};
use super::screen::Screen;
use crate::Problem;

/// Defines `__report`.
pub(super) const SETUP: &str = r#"__report() { builtin printf '%s\0' "$1" >&0; }; "#;

/// More than a terminal holds. A background job may print without end, so draining has to stop.
const MAX_DRAINED: usize = 128 << 10;
/// The kernel drops the rest of a longer line, unless the program reads key by key.
const MAX_TYPED_LINE: usize = if cfg!(target_os = "macos") { 1023 } else { 4095 };

pub(super) struct Pty {
    child: Child,
    master: AsyncFd<OwnedFd>,
    slave: OwnedFd,
    modes: Termios,
    /// Bash's own process group.
    group: Option<Pid>,
    /// Gone once bash has replaced itself with `exec`.
    socket: Option<UnixStream>,
    orders: VecDeque<u8>,
    keys: VecDeque<u8>,
}

impl Pty {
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
        Ok(Self {
            child: command.spawn_on(&terminal, theirs.into()).await?,
            master: terminal.master,
            slave: terminal.slave,
            modes,
            group: None,
            socket: Some(UnixStream::from_std(ours)?),
            orders: VecDeque::new(),
            keys: VecDeque::new(),
        })
    }

    /// Notes bash's own process group, while no command runs.
    pub fn find_group(&mut self) {
        self.group = self.foreground();
    }

    pub fn order(&mut self, order: Vec<u8>) {
        // The last command may have left input unread, or the terminal in another mode.
        self.keys.clear();
        let _ = termios::tcflush(&self.slave, QueueSelector::IFlush);
        let _ = termios::tcsetattr(&self.slave, OptionalActions::Now, &self.modes);
        self.orders = order.into();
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

    /// Sends `signal` to the command, and drops what was typed for it.
    pub fn signal(&mut self, signal: Signal) {
        self.keys.clear();
        // Bash gets it too, or it would go on with the command's next line.
        let job = self.foreground().filter(|job| Some(*job) != self.group);
        for (group, signal) in [(self.group, Signal::INT), (job, signal)] {
            let _ = group.map(|group| kill_process_group(group, signal));
        }
    }

    pub async fn end(&mut self) {
        self.child.end().await;
    }

    /// Moves some bytes in one direction, or notices the exit. Cancel safe.
    pub async fn step(
        &mut self,
        screen: &mut Screen,
        reports: &mut Vec<u8>,
        is_running: bool,
    ) -> Option<End> {
        let may_type = !self.keys.is_empty() && is_running;
        tokio::select! {
            Ok(mut ready) = self.master.readable() => {
                if show(ready.get_inner(), screen) == 0 {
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
            Some(moved) = exchange(&mut self.socket, &mut self.orders, reports) => {
                match moved {
                    Ok(1..) if reports.len() <= MAX_REPORT => {}
                    _ => self.socket = None,
                }
            }
            code = self.child.wait() => return Some(End::Exited(code)),
        }
        None
    }

    /// Shows what is in the terminal now.
    pub fn drain(&self, screen: &mut Screen) {
        let mut drained = 0;
        while drained < MAX_DRAINED
            && let shown @ 1.. = show(self.master.get_ref(), screen)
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
