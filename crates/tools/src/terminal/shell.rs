//! The task that owns a conversation's bash. It reads output between calls too, so that a
//! background job never blocks on a full terminal.

use std::sync::Arc;
use std::time::Duration;

use smolpaws_agent::Secrets;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, timeout_at};
use tokio_util::task::AbortOnDropHandle;

use super::TerminalAction;
use super::bash::{self, Bash, State};
use crate::Problem;
use crate::workspace::{InUse, Place};

/// Without a timeout, a command that never falls silent is reported after this long or this much.
const MAX_WAIT: Duration = Duration::from_mins(10);
const MAX_OUTPUT: usize = 16 << 20;
const MAX_TIMEOUT: Duration = Duration::from_hours(24);
/// A program that answers input with a prompt and then silence is waiting for more.
const PROMPT_SILENCE: Duration = Duration::from_secs(1);

/// Dropping it ends bash and all that it started.
pub(crate) struct Shell {
    pub place: Arc<Place>,
    requests: mpsc::UnboundedSender<Request>,
    _task: AbortOnDropHandle<()>,
}

pub(super) struct Outcome {
    pub output: String,
    /// What was printed between the last call and this command.
    pub earlier: String,
    /// How the command before this one ended, if it was last reported as running.
    pub last_code: Option<i32>,
    /// It ran in a new shell, and the end of the old one was never reported.
    pub state_lost: bool,
    pub status: Status,
    pub folder: String,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Status {
    Finished(i32),
    Running,
    ShellExited(i32),
}

struct Request {
    action: TerminalAction,
    secrets: Secrets,
    answer: oneshot::Sender<Result<Outcome, Problem>>,
    in_use: InUse,
}

impl Shell {
    pub fn new(place: Arc<Place>, silence: Duration, follows_another: bool) -> Self {
        let (requests, inbox) = mpsc::unbounded_channel();
        let owner = Owner {
            place: place.clone(),
            silence,
            bash: None,
            told: None,
            state_lost: follows_another,
        };
        Self { place, requests, _task: AbortOnDropHandle::new(tokio::spawn(owner.serve(inbox))) }
    }

    /// Dropping the receiver interrupts the command.
    pub(super) fn ask(
        &self,
        action: TerminalAction,
        secrets: Secrets,
        in_use: InUse,
    ) -> oneshot::Receiver<Result<Outcome, Problem>> {
        let (answer, receiver) = oneshot::channel();
        let _ = self.requests.send(Request { action, secrets, answer, in_use });
        receiver
    }
}

struct Owner {
    place: Arc<Place>,
    silence: Duration,
    bash: Option<Bash>,
    /// What the caller last heard of this bash.
    told: Option<Status>,
    /// A bash has ended, and the caller has yet to hear of it.
    state_lost: bool,
}

impl Owner {
    async fn serve(mut self, mut inbox: mpsc::UnboundedReceiver<Request>) {
        let mut running = None;
        loop {
            running.take_if(|_| !self.bash.as_ref().is_some_and(Bash::is_busy));
            let request = tokio::select! {
                request = inbox.recv() => request,
                Some(()) = async { self.bash.as_mut()?.step().await; Some(()) } => continue,
            };
            let Some(Request { action, secrets, mut answer, in_use }) = request else { return };
            running = Some(in_use);
            let outcome = tokio::select! {
                biased;
                () = answer.closed() => None,
                outcome = self.perform(&action, &secrets) => Some(outcome),
            };
            if outcome.is_none_or(|outcome| answer.send(outcome).is_err()) {
                self.interrupt().await;
            }
        }
    }

    async fn perform(
        &mut self,
        action: &TerminalAction,
        secrets: &Secrets,
    ) -> Result<Outcome, Problem> {
        let timeout = check(action)?;
        if action.reset {
            (self.told, self.state_lost) = (None, false);
            if let Some(mut bash) = self.bash.take() {
                bash.end().await;
            }
        }
        let unreported = self.told == Some(Status::Running);
        let is_command = !action.is_input && (action.reset || !action.command.trim().is_empty());
        let (mut earlier, mut last_code, mut typed) = (String::new(), None, false);
        let bash = match &mut self.bash {
            Some(bash) if bash.is_busy() && is_command => {
                return Err(
                    "Not run: the last command is still running. Send an empty command to \
                    wait for it, or C-c with is_input to stop it."
                        .into(),
                );
            }
            Some(bash) if bash.is_busy() => {
                let keys = if action.is_input { keys(&action.command) } else { Vec::new() };
                typed = !keys.is_empty();
                bash.press(&keys)?;
                bash
            }
            slot if is_command => {
                if let Some(old) = slot {
                    if let State::Ready(code) | State::Exited(code @ 0..) = old.state {
                        last_code = unreported.then_some(code);
                    }
                    earlier = if let State::Exited(_) = old.state {
                        self.state_lost = !matches!(self.told, Some(Status::ShellExited(_)));
                        old.screen.take()
                    } else {
                        old.screen.take_so_far(secrets)
                    };
                }
                let bash = ready(slot, &self.place).await?;
                bash.order(&action.command, &bash::exports(&secrets.mentioned_in(&action.command)));
                bash
            }
            Some(bash) if unreported || action.command.trim().is_empty() => bash,
            _ => return Err("No command is running. Send one without is_input.".into()),
        };
        wait(bash, timeout, self.silence, typed).await;
        let status = match bash.state {
            State::Ready(code) => Status::Finished(code),
            State::Exited(code) => Status::ShellExited(code),
            State::Ordered | State::Running => Status::Running,
        };
        self.told = Some(status);
        if let Status::ShellExited(_) = status {
            bash.end().await;
        }
        if let Some(reason) = bash.lost.take() {
            let outcome =
                "The command may have run, and was not sent again. The next one gets a new shell";
            return Err(format!("{}. {outcome}.", reason.trim_end_matches('.')).into());
        }
        earlier += &std::mem::take(&mut bash.earlier);
        let output = match status {
            Status::Running => bash.screen.take_so_far(secrets),
            _ => bash.screen.take(),
        };
        let (state_lost, folder) = (std::mem::take(&mut self.state_lost), bash.folder.clone());
        Ok(Outcome { output, earlier, last_code, state_lost, status, folder })
    }

    async fn interrupt(&mut self) {
        self.told = None;
        if let Some(bash) = &mut self.bash {
            bash.interrupt().await;
            bash.screen.take();
        }
    }
}

/// The action's timeout, if its arguments make sense.
fn check(action: &TerminalAction) -> Result<Option<Duration>, Problem> {
    if action.reset && action.is_input {
        return Err("`reset` and `is_input` cannot go together.".into());
    }
    if action.command.contains('\0') {
        return Err("A command cannot hold a zero byte. Write it as printf '\\0'.".into());
    }
    let duration =
        |seconds: f64| Duration::try_from_secs_f64(seconds.min(MAX_TIMEOUT.as_secs_f64()));
    Ok(action.timeout.map(duration).transpose().map_err(|_| "`timeout` must not be negative.")?)
}

/// The bash in `slot`, or a new one: in the old one's folder, if that is still there.
async fn ready<'a>(slot: &'a mut Option<Bash>, place: &Place) -> Result<&'a mut Bash, Problem> {
    let bash = match slot.take() {
        Some(bash) if matches!(bash.state, State::Ready(_)) => bash,
        Some(old) => match Bash::start(place, &old.folder).await {
            Ok(bash) => bash,
            Err(_) => Bash::start(place, "").await?,
        },
        None => Bash::start(place, "").await?,
    };
    Ok(slot.insert(bash))
}

async fn wait(bash: &mut Bash, timeout: Option<Duration>, silence: Duration, typed: bool) {
    let mut heard = Instant::now();
    let limit = heard + timeout.unwrap_or(MAX_WAIT);
    let before = bash.screen.received;
    while bash.is_busy() && Instant::now() < limit {
        let received = bash.screen.received;
        let deadline = match timeout {
            Some(_) => limit,
            None if received - before > MAX_OUTPUT => return,
            None if typed && received > before && bash.screen.shows_prompt() => {
                heard + PROMPT_SILENCE.min(silence)
            }
            None => heard + silence,
        };
        if timeout_at(deadline.min(limit), bash.step()).await.is_err() {
            return;
        }
        if bash.screen.received > received {
            heard = Instant::now();
        }
    }
}

/// What to type for `input`: a named key, nothing, or else a line.
fn keys(input: &str) -> Vec<u8> {
    let key: &[u8] = match input.trim().as_bytes() {
        [b'C', b'-', letter] if letter.is_ascii_alphabetic() => &[letter & 0x1f],
        b"ENTER" => b"\n",
        b"TAB" => b"\t",
        b"ESC" => b"\x1b",
        b"UP" => b"\x1b[A",
        b"DOWN" => b"\x1b[B",
        b"RIGHT" => b"\x1b[C",
        b"LEFT" => b"\x1b[D",
        _ if input.is_empty() || input.ends_with('\n') => input.as_bytes(),
        _ => &[input.as_bytes(), b"\n"].concat(),
    };
    key.to_vec()
}
