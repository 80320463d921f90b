//! From what a command prints to events.

use std::convert::Infallible;
use std::sync::Arc;

use smolpaws_protocol::{BashBody, BashEvent, BashOutput};
use smolpaws_sandbox::Pipes;
use tokio::io::AsyncReadExt;
use uuid::Uuid;

use super::{History, Owner, event};

const PART: usize = 1 << 20;
const MAX_OUTPUT: usize = 32 << 20;
const READ: usize = 16 << 10;

pub struct Output {
    history: Arc<History>,
    owner: Owner,
    command_id: Uuid,
    /// Standard output and error, as far as they are in no part yet.
    pending: [Vec<u8>; 2],
    printed: usize,
    parts: Vec<Arc<BashEvent>>,
}

impl Output {
    pub fn new(history: Arc<History>, owner: Owner, command_id: Uuid) -> Self {
        Self { history, owner, command_id, pending: <_>::default(), printed: 0, parts: Vec::new() }
    }

    /// Reads for as long as it is awaited. Cancel safe.
    pub async fn follow(&mut self, pipes: &mut Pipes) -> Infallible {
        let (mut out, mut err) = (vec![0; READ], vec![0; READ]);
        loop {
            tokio::select! {
                Ok(length @ 1..) = pipes.stdout.read(&mut out) => self.take(0, &out[..length]),
                Ok(length @ 1..) = pipes.stderr.read(&mut err) => self.take(1, &err[..length]),
                else => return std::future::pending().await,
            }
        }
    }

    /// Reads what is in the pipes now. A background job may keep them full, so it stops in time.
    pub fn drain(&mut self, pipes: &Pipes) {
        let mut bytes = [0; READ];
        for (stream, pipe) in [&pipes.stdout, &pipes.stderr].into_iter().enumerate() {
            for _ in 0..PART / READ {
                // Straight from the kernel: the runtime may not have heard of these bytes yet.
                let Ok(length @ 1..) = rustix::io::read(pipe, &mut bytes) else { break };
                self.take(stream, &bytes[..length]);
            }
        }
    }

    /// Adds a line of our own to standard error.
    pub fn remark(&mut self, text: &str) {
        self.pending[1].extend(text.bytes().chain([b'\n']));
    }

    /// Publishes the last part, and answers all.
    pub fn finish(mut self, code: i32) -> Vec<Arc<BashEvent>> {
        if self.printed > MAX_OUTPUT {
            let limit = MAX_OUTPUT >> 20;
            self.remark(&format!("[Output beyond {limit} MiB was dropped. Write it to a file.]"));
        }
        let rest = std::mem::take(&mut self.pending);
        self.publish(rest, Some(code));
        self.parts
    }

    fn take(&mut self, stream: usize, bytes: &[u8]) {
        let room = MAX_OUTPUT.saturating_sub(self.printed);
        self.printed = self.printed.saturating_add(bytes.len());
        let pending = &mut self.pending[stream];
        pending.extend(&bytes[..bytes.len().min(room)]);
        if pending.len() > PART {
            // A character is not cut in two.
            let end = (PART - 3..=PART).rfind(|at| pending[*at] & 0xc0 != 0x80).unwrap_or(PART);
            let mut part: [Vec<u8>; 2] = <_>::default();
            part[stream] = pending.drain(..end).collect();
            self.publish(part, None);
        }
    }

    fn publish(&mut self, streams: [Vec<u8>; 2], exit_code: Option<i32>) {
        let text = |bytes: Vec<u8>| String::from_utf8_lossy(&bytes).into_owned();
        let [stdout, stderr] = streams.map(|bytes| (!bytes.is_empty()).then(|| text(bytes)));
        let (command_id, order) = (self.command_id, self.parts.len() as u32);
        let part = BashOutput { command_id, order, exit_code, stdout, stderr };
        self.parts.push(self.history.add(self.owner, event(BashBody::Output(part))));
    }
}
