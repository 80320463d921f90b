//! The commands that clients run by themselves, and their events. All of it lives in memory.

mod history;
mod output;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use smolpaws_protocol::{BashBody, BashEvent, BashOutput, ExecuteBashRequest};
use smolpaws_sandbox::{Child, Command, Pipes};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use uuid::Uuid;

use crate::Error;
pub use history::{History, event};
use output::Output;

const MAX_RUNNING: usize = 256;
/// How long the jobs that a command leaves behind may still add to its output.
const LAST_WORDS: Duration = Duration::from_millis(100);
const UNFINISHED: i32 = -1;
/// Upstream's way to say that SIGKILL ended it.
const KILLED: i32 = -9;

/// The conversation under whose routes a command was started, if any.
pub type Owner = Option<Uuid>;

/// A command's parts of output, once it has ended.
pub type Parts = JoinHandle<Vec<Arc<BashEvent>>>;

#[derive(Default)]
pub struct Commands {
    pub history: Arc<History>,
    running: Mutex<HashMap<Uuid, (Owner, CancellationToken)>>,
    background: Mutex<Vec<Background>>,
}

/// What an ended command left running, such as a server. Dropping it ends that.
struct Background {
    owner: Owner,
    child: Child,
    _reader: AbortOnDropHandle<()>,
}

impl Commands {
    /// Starts `command`. If there is none, the reason becomes the output.
    pub fn start(
        self: &Arc<Self>,
        owner: Owner,
        request: ExecuteBashRequest,
        command: Result<Command, Error>,
    ) -> Result<(Arc<BashEvent>, Parts), Error> {
        let timeout = Duration::from_secs(request.timeout.into());
        let (started, stop) = (event(BashBody::Command(request)), CancellationToken::new());
        let id = started.id;
        let mut running = self.running.lock();
        if running.len() >= MAX_RUNNING {
            let problem = format!("{MAX_RUNNING} commands are running. Stop one, or wait.");
            return Err(Error::Conflict(problem));
        }
        running.insert(id, (owner, stop.clone()));
        let started = self.history.add(owner, started);
        let this = self.clone();
        let task = tokio::spawn(async move {
            let mut output = Output::new(this.history.clone(), owner, id);
            let code = match async { Ok::<_, Error>(command?.spawn().await?) }.await {
                Ok(process) => this.watch(owner, process, &mut output, timeout, stop).await,
                Err(error) => {
                    output.remark(&error.to_string());
                    UNFINISHED
                }
            };
            this.running.lock().remove(&id);
            output.finish(code)
        });
        Ok((started, task))
    }

    /// Collects the output, and answers the exit code.
    async fn watch(
        &self,
        owner: Owner,
        (mut child, mut pipes): (Child, Pipes),
        output: &mut Output,
        timeout: Duration,
        stop: CancellationToken,
    ) -> i32 {
        let ended = tokio::select! {
            code = child.wait() => Ok(code),
            () = stop.cancelled() => Err(KILLED),
            () = tokio::time::sleep(timeout) => Err(UNFINISHED),
            never = output.follow(&mut pipes) => match never {},
        };
        if ended.is_ok() && child.has_leftovers().await {
            let _ = tokio::time::timeout(LAST_WORDS, output.follow(&mut pipes)).await;
            output.drain(&pipes);
            self.keep(owner, child, pipes).await;
        } else {
            if ended.is_err() {
                // A process that is stuck in the kernel cannot be killed.
                let _ = tokio::time::timeout(Duration::from_secs(2), child.end()).await;
            }
            output.drain(&pipes);
        }
        ended.unwrap_or_else(|code| code)
    }

    /// Lets a command's jobs go on, and lets go of earlier commands whose jobs have all ended.
    async fn keep(&self, owner: Owner, child: Child, mut pipes: Pipes) {
        let reader = tokio::spawn(async move {
            let (mut one, mut other) = (tokio::io::sink(), tokio::io::sink());
            let stdout = tokio::io::copy(&mut pipes.stdout, &mut one);
            let _ = tokio::join!(stdout, tokio::io::copy(&mut pipes.stderr, &mut other));
        });
        let earlier = std::mem::take(&mut *self.background.lock());
        let mut kept = vec![Background { owner, child, _reader: AbortOnDropHandle::new(reader) }];
        for jobs in earlier {
            if jobs.child.has_leftovers().await {
                kept.push(jobs);
            }
        }
        self.background.lock().append(&mut kept);
    }

    /// Ends a command with all that it started. Answers whether it is known.
    pub fn stop(&self, owner: Owner, id: Uuid) -> bool {
        let running = self.running.lock();
        let found = running.get(&id).filter(|(its, _)| *its == owner);
        found.map(|(_, stop)| stop.cancel()).is_some() || self.history.get(owner, id).is_some()
    }

    /// Ends and forgets all of a conversation's commands.
    pub fn close(&self, conversation: Uuid) {
        let owner = Some(conversation);
        let running = self.running.lock();
        running.values().filter(|(its, _)| *its == owner).for_each(|(_, stop)| stop.cancel());
        self.background.lock().retain(|jobs| jobs.owner != owner);
        self.history.clear(owner);
    }
}

/// A command's whole output as one event.
pub fn joined(parts: &[Arc<BashEvent>]) -> Option<BashEvent> {
    let mut whole = BashOutput::default();
    for part in parts {
        let BashBody::Output(part) = &part.body else { continue };
        for (all, more) in [(&mut whole.stdout, &part.stdout), (&mut whole.stderr, &part.stderr)] {
            more.iter().for_each(|more| all.get_or_insert_default().push_str(more));
        }
        (whole.command_id, whole.order) = (part.command_id, part.order);
        whole.exit_code = part.exit_code;
    }
    let last = parts.last()?;
    Some(BashEvent { id: last.id, timestamp: last.timestamp, body: BashBody::Output(whole) })
}
