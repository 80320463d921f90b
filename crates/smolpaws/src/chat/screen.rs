//! Events as a person in a terminal sees them.

use std::io::{IsTerminal, Write};

use smolpaws_protocol::{ActionEvent, Body, Event, FINISH, SEND_MESSAGE};
use smolpaws_relay::{Outgoing, Turn};

use crate::printable;

const RESULT_LINES: usize = 4;
const LINE_CHARS: usize = 120;

/// How much is shown.
#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    /// What a chat would get.
    Replies,
    /// Also text as it is written, calls and their results.
    Work,
}

pub struct Screen {
    detail: Detail,
    colour: bool,
    turn: Turn,
    /// What has been shown of the response that is being written.
    streamed: String,
}

impl Screen {
    pub fn new(detail: Detail) -> Self {
        let colour = std::io::stdout().is_terminal() && std::env::var_os("NO_COLOR").is_none();
        Self { detail, colour, turn: Turn::default(), streamed: String::new() }
    }

    /// Answers whether the event had words for the chat.
    pub fn show(&mut self, event: &Event) -> bool {
        let (shows_work, words) = (self.detail == Detail::Work, self.turn.hear(event));
        let had_words = words.is_some();
        match (words, &event.body) {
            (Some(Outgoing::Reply(text)), _) if self.streamed.trim() == text => self.end_stream(),
            (Some(Outgoing::Reply(text)), _) => self.line(&text),
            // The owner may see what a chat may not.
            (Some(Outgoing::Notice(notice)), Body::ConversationError(failure)) => {
                self.end_stream();
                let cause = if failure.steps().is_some() {
                    String::new()
                } else {
                    format!("\n{}", failure.detail)
                };
                eprintln!("{notice}{}", printable(&cause));
            }
            (Some(Outgoing::Notice(notice)), _) => self.line(&notice),
            (_, Body::StreamingDelta(delta)) if shows_work => {
                let text = delta.content.as_deref().unwrap_or_default();
                self.streamed += text;
                write(&printable(text));
            }
            (_, Body::Action(call))
                if shows_work && ![FINISH, SEND_MESSAGE].contains(&call.tool_name.as_str()) =>
            {
                self.aside(&format!("● {}", brief(&describe(call), 1).join("")));
            }
            (_, Body::Observation(result)) if shows_work && result.tool_name != FINISH => {
                self.result(&result.observation.text())
            }
            (_, Body::AgentError(failed)) if shows_work => self.result(&failed.error),
            (_, Body::Interrupt) => self.aside("Stopped."),
            (_, Body::Action(_) | Body::Message(_)) => self.end_stream(),
            _ => {}
        }
        had_words
    }

    pub fn line(&mut self, text: &str) {
        self.end_stream();
        write(&format!("{}\n", printable(text)));
    }

    /// A dimmed line that is not the agent's words.
    pub fn aside(&mut self, text: &str) {
        self.end_stream();
        let (dim, reset) = if self.colour { ("\x1b[2m", "\x1b[0m") } else { ("", "") };
        write(&format!("{dim}{}{reset}\n", printable(text)));
    }

    fn result(&mut self, text: &str) {
        for line in brief(text, RESULT_LINES) {
            self.aside(&format!("  {line}"));
        }
    }

    fn end_stream(&mut self) {
        if std::mem::take(&mut self.streamed).ends_with(|last| last != '\n') {
            write("\n");
        }
    }
}

/// A reader that has gone away, as `head` does, is no reason to stop the work.
fn write(text: &str) {
    let mut out = std::io::stdout().lock();
    let _ = out.write_all(text.as_bytes()).and_then(|()| out.flush());
}

fn describe(call: &ActionEvent) -> String {
    let arguments = call.action.iter().flat_map(|action| action.arguments.values());
    let words = arguments.filter_map(|value| value.as_str()).take(2);
    std::iter::once(call.tool_name.as_str()).chain(words).collect::<Vec<_>>().join(" ")
}

/// The start of `text`, with a mark where something is left out.
fn brief(text: &str, most_lines: usize) -> Vec<String> {
    let shorten = |line: &str| match line.char_indices().nth(LINE_CHARS) {
        Some((cut, _)) => format!("{}…", &line[..cut]),
        None => line.to_owned(),
    };
    let mut lines = text.trim_end().lines();
    let mut shown: Vec<_> = lines.by_ref().take(most_lines).map(shorten).collect();
    if let (Some(last), more @ 1..) = (shown.last_mut(), lines.count()) {
        *last += &format!(" … (+{more} lines)");
    }
    shown
}
