//! `chat`: a conversation with `main` in the terminal.

mod grant;
mod link;
mod screen;

use std::io::IsTerminal;
use std::process::ExitCode;

use anyhow::Result;
use dialoguer::console::Term;
use rustix::termios::{self, OptionalActions};
use rustyline::error::ReadlineError;
use rustyline::{DefaultEditor, ExternalPrinter};
use smolpaws_host::Home;
use smolpaws_protocol::{Errand, Status};
use smolpaws_relay::{Mail, Taken};
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::{config, profile};
use link::Link;
pub use screen::Detail;
use screen::Screen;

const MAIL_WAIT: u16 = 300;

#[derive(clap::Args)]
pub struct Options {
    /// Send this one message, print the reply and exit
    #[arg(short, long, allow_hyphen_values = true)]
    message: Option<String>,
}

pub(crate) async fn run(home: &Home, options: Options) -> Result<ExitCode> {
    let at_a_terminal = std::io::stdin().is_terminal();
    let modes = termios::tcgetattr(std::io::stdin()).ok();
    let opening = async {
        first_questions(home.clone(), at_a_terminal && options.message.is_none()).await?;
        Chat::open(home, if options.message.is_some() { Detail::Replies } else { Detail::Work })
            .await
    };
    let opened = tokio::select! {
        biased;
        _ = tokio::signal::ctrl_c() => Err(anyhow::anyhow!("interrupted")),
        opened = opening => opened,
    };
    // A question that is cut off leaves the cursor hidden, or typing unseen.
    if let (Err(_), Some(modes)) = (&opened, modes) {
        let _ = termios::tcsetattr(std::io::stdin(), OptionalActions::Now, &modes);
        if std::io::stderr().is_terminal() {
            let _ = Term::stderr().show_cursor();
        }
    }
    let mut chat = opened?;
    let went_well = match options.message {
        Some(text) => chat.say(&text).await?,
        None => chat.converse(home, at_a_terminal).await.map(|()| true)?,
    };
    chat.link.close().await?;
    Ok(if went_well { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// They block, so they get a thread of their own.
async fn first_questions(home: Home, offer_repository: bool) -> Result<()> {
    let ask = move || {
        tokio::runtime::Handle::current().block_on(profile::ensure_one(&home))?;
        if offer_repository { grant::offer_repository(&home) } else { Ok(()) }
    };
    tokio::task::spawn_blocking(ask).await?
}

/// The terminal's end of its conversation.
pub struct Chat {
    link: Link,
    screen: Screen,
    folder: Option<String>,
    ctrl_c: Signal,
}

impl Chat {
    /// Attaches to the home's host, or starts one that lives as long as this.
    pub async fn open(home: &Home, detail: Detail) -> Result<Self> {
        let config = config::open(home)?;
        let folder = grant::current_folder(&config.get());
        let link = Link::open(home.clone(), config).await?;
        Ok(Self {
            link,
            screen: Screen::new(detail),
            folder,
            ctrl_c: signal(SignalKind::interrupt())?,
        })
    }

    /// Sends a message and shows what follows. Answers whether the run finished.
    pub async fn say(&mut self, text: &str) -> Result<bool> {
        anyhow::ensure!(!text.trim().is_empty(), "the message is empty");
        // A command must stand alone.
        let folder = self.folder.clone().filter(|_| !text.starts_with('/'));
        match self.link.send(text, folder).await? {
            Taken::Answered(reply) => {
                self.screen.line(&reply);
                Ok(true)
            }
            Taken::Appended { event_id, .. } => self.follow(Some(event_id.to_string())).await,
        }
    }

    /// Shows events until the run ends, starting after the event `from` if that is given.
    /// A request for approval ends it early: the owner needs the prompt to answer.
    async fn follow(&mut self, mut from: Option<String>) -> Result<bool> {
        let (mut stopping, mut shown, mut passed) = (false, Vec::new(), 0);
        let mut mail = Box::pin(self.link.mail(Vec::new(), passed, MAIL_WAIT));
        let went_well = loop {
            let event = tokio::select! {
                event = self.link.next_event() => event,
                _ = self.ctrl_c.recv() => {
                    anyhow::ensure!(!std::mem::replace(&mut stopping, true), "interrupted");
                    self.link.send("/stop", None).await?;
                    continue;
                }
                arrived = &mut mail => {
                    // The rest waits: it may be what the log is about to show.
                    let arrived = self.link.mail_or_reconnect(arrived).await?;
                    passed = arrived.last().map_or(passed, |last| last.number);
                    if let Some(request) = arrived.into_iter().find(|it| it.cause.starts_with(Errand::ASKING)) {
                        self.screen.line(&request.text);
                        shown.push(request.cause);
                        break false;
                    }
                    mail = Box::pin(self.link.mail(Vec::new(), passed, MAIL_WAIT));
                    continue;
                }
            };
            let Some(event) = self.link.or_reconnect(event).await? else { continue };
            if from.is_some() {
                from.take_if(|id| *id == event.id);
                continue;
            }
            if self.screen.show(&event) {
                shown.push(event.id.clone());
            }
            if let Some(status) = event.status().filter(|status| *status != Status::Running) {
                break status == Status::Finished;
            }
        };
        self.mark_read(shown).await;
        Ok(went_well)
    }

    /// If this is lost, the next terminal shows it again.
    async fn mark_read(&self, causes: Vec<String>) {
        let _ = self.link.mail(causes, i64::MAX, 0).await;
    }

    async fn converse(&mut self, home: &Home, at_a_terminal: bool) -> Result<()> {
        let (mut editor, history) = (DefaultEditor::new()?, home.state("terminal-history"));
        // There is none at first, and a chat works without it.
        let _ = editor.load_history(&history);
        if at_a_terminal {
            self.screen
                .aside("smolpaws 🐾  /help lists commands, Ctrl-C interrupts, Ctrl-D leaves.");
        }
        if self.link.is_running() {
            self.screen.aside("Going on with your last message.");
            self.follow(None).await?;
        }
        loop {
            let typed;
            (editor, typed) = self.prompt(editor).await?;
            let line = match typed {
                Ok(line) if line.trim().is_empty() => continue,
                Ok(line) => line,
                Err(ReadlineError::Interrupted) => continue,
                Err(ReadlineError::Eof) => return Ok(()),
                Err(error) => return Err(error.into()),
            };
            if matches!(line.trim(), "/exit" | "/quit") {
                return Ok(());
            }
            let _ = editor.add_history_entry(&line).and_then(|_| editor.append_history(&history));
            self.say(&line).await?;
        }
    }

    /// Reads a line, and meanwhile shows reminders and whatever else comes.
    async fn prompt(
        &mut self,
        mut editor: DefaultEditor,
    ) -> Result<(DefaultEditor, rustyline::Result<String>)> {
        let mut above_the_prompt = editor.create_external_printer().ok();
        let mut typing = tokio::task::spawn_blocking(move || {
            let typed = editor.readline("› ");
            (editor, typed)
        });
        loop {
            let arrived = tokio::select! {
                typed = &mut typing => return Ok(typed?),
                arrived = self.link.mail(Vec::new(), 0, MAIL_WAIT) => arrived,
            };
            let mail = self.link.mail_or_reconnect(arrived).await?;
            for Mail { text, .. } in &mail {
                match &mut above_the_prompt {
                    Some(printer) => printer.print(format!("{}\n", crate::printable(text)))?,
                    None => self.screen.line(text),
                }
            }
            self.mark_read(mail.into_iter().map(|it| it.cause).collect()).await;
        }
    }
}
