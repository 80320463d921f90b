//! One interactive bash process, here or on another server: the orders that it takes and the
//! reports that it gives.

use std::fmt::Write;
use std::time::Duration;

use rustix::process::Signal;

use super::pty::{self, Pty};
use super::relay::Relay;
use super::screen::Screen;
use crate::Problem;
use crate::workspace::Place;

/// A report ends in a zero byte. It is `+` when a command starts, and the exit code and folder
/// when bash is ready. Options and prompts that a command set must not affect the next order.
const SETUP: &str = concat!(
    r#"set +H +o history; unset HISTFILE MAILCHECK; "#,
    r#"__ready() { __report "$? ${PWD-}"; set +euv; PS0= PS1= PS2=; }; "#,
    r#"__hook() { local code="$?"; set +e; unset PROMPT_COMMAND; "#,
    r#"PROMPT_COMMAND='{ __ready; } 2>/dev/null'; return "$code"; }; "#,
    r#"__begin() { local code="$?"; __report +; return "$code"; }; "#,
    "__begin; __hook\n"
);

pub(super) const MAX_REPORT: usize = 64 << 10;

pub(super) struct Bash {
    link: Link,
    reports: Vec<u8>,
    pub screen: Screen,
    /// What was printed before the command, but arrived after it was ordered.
    pub earlier: String,
    pub state: State,
    pub folder: String,
    /// Why it can no longer be reached.
    pub lost: Option<String>,
}

enum Link {
    Local(Box<Pty>),
    Remote(Relay),
}

/// Why there is no more of a bash.
pub(super) enum End {
    Exited(i32),
    Lost(String),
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
    pub async fn start(place: &Place, folder: &str) -> Result<Self, Problem> {
        let (setup, link) = match place {
            Place::Local(policy) => {
                (pty::SETUP.to_owned(), Link::Local(Box::new(Pty::start(policy, folder).await?)))
            }
            Place::Remote(remote) => {
                let relay = Relay::start(remote, folder).await?;
                (relay.setup(), Link::Remote(relay))
            }
        };
        let (screen, folder) = (Screen::default(), String::new());
        let mut bash = Self {
            link,
            reports: Vec::new(),
            screen,
            state: State::Ordered,
            folder,
            earlier: String::new(),
            lost: None,
        };
        bash.send(setup + SETUP);
        bash.settle().await;
        let greeting = std::mem::take(&mut bash.earlier) + &bash.screen.take();
        if let State::Exited(_) = bash.state {
            let reason = bash.lost.unwrap_or(greeting);
            return Err(format!("bash could not be started: {}", reason.trim()).into());
        }
        if let Link::Local(pty) = &mut bash.link {
            pty.find_group();
        }
        Ok(bash)
    }

    pub fn is_busy(&self) -> bool {
        matches!(self.state, State::Ordered | State::Running)
    }

    /// Starts `command`, after `exports` from [`exports`].
    pub fn order(&mut self, command: &str, exports: &str) {
        let input = match self.link {
            Link::Local(_) => "/dev/tty",
            Link::Remote(_) => r#""$__home/in""#,
        };
        let command = quote(command);
        // After an unclosed quote, bash 5.2 misreads the first word of the next line.
        let order = format!(
            "\n{{ {exports}__begin; }} 2>/dev/null; builtin eval -- {command} <{input}; \
             {{ __hook; }} 2>/dev/null\n"
        );
        self.send(order);
    }

    fn send(&mut self, order: String) {
        match &mut self.link {
            Link::Local(pty) => pty.order(order.into()),
            Link::Remote(relay) => relay.tell("order", Some(order.into())),
        }
        self.state = State::Ordered;
    }

    pub fn press(&mut self, keys: &[u8]) -> Result<(), Problem> {
        match &mut self.link {
            Link::Local(pty) => pty.press(keys)?,
            Link::Remote(relay) => relay.press(keys),
        }
        Ok(())
    }

    /// How long a command has to obey Ctrl-C.
    fn grace(&self) -> Duration {
        match self.link {
            Link::Local(_) => Duration::from_millis(500),
            Link::Remote(_) => Duration::from_secs(3),
        }
    }

    /// Stops the command, by force if it ignores Ctrl-C. If even that fails, bash ends too.
    pub async fn interrupt(&mut self) {
        let grace = self.grace();
        let started = async {
            while self.state == State::Ordered {
                self.step().await;
            }
        };
        let _ = tokio::time::timeout(grace, started).await;
        for signal in [Signal::INT, Signal::INT, Signal::KILL] {
            if self.state != State::Running {
                break;
            }
            match &mut self.link {
                Link::Local(pty) => pty.signal(signal),
                Link::Remote(relay) if signal == Signal::KILL => relay.tell("kill", None),
                Link::Remote(relay) => relay.tell("abort", None),
            }
            let _ = tokio::time::timeout(grace, self.settle()).await;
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
        let patience = 4 * self.grace();
        let end = async {
            match &mut self.link {
                Link::Local(pty) => pty.end().await,
                Link::Remote(relay) => relay.end().await,
            }
        };
        let _ = tokio::time::timeout(patience, end).await;
    }

    async fn settle(&mut self) {
        while self.is_busy() {
            self.step().await;
        }
    }

    /// Moves some bytes in one direction, or notices the exit. Cancel safe.
    pub async fn step(&mut self) {
        let Self { screen, reports, .. } = self;
        let end = match &mut self.link {
            _ if matches!(self.state, State::Exited(_)) => std::future::pending().await,
            Link::Local(pty) => pty.step(screen, reports, self.state == State::Running).await,
            Link::Remote(relay) => relay.step(screen, reports).await,
        };
        self.take_reports();
        match end {
            Some(End::Exited(code)) => self.finish(State::Exited(code)),
            Some(End::Lost(reason)) => (self.state, self.lost) = (State::Exited(-1), Some(reason)),
            None => {}
        }
    }

    fn take_reports(&mut self) {
        while let Some(end) = self.reports.iter().position(|byte| *byte == 0) {
            let report = String::from_utf8_lossy(&self.reports[..end]).into_owned();
            self.reports.drain(..=end);
            match (self.state, report.split_once(' ')) {
                (State::Ordered, None) => {
                    self.state = State::Running;
                    if let Link::Remote(_) = self.link {
                        let received = self.screen.received;
                        self.earlier = self.screen.take();
                        self.screen.received = received;
                    }
                }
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
        if let Link::Local(pty) = &self.link {
            pty.drain(&mut self.screen);
        }
    }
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
