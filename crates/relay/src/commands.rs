//! Words that act without a model call.

use std::sync::Arc;

use crate::intake::Row;
use crate::lanes::Lane;
use crate::{Error, Inbound, Relay};

#[derive(Clone, Copy)]
pub enum Command {
    Stop,
    Resend,
}

impl Command {
    /// A command is the whole message, but for a mention. A forward, a caption or an edit is none.
    pub fn of(message: &Inbound) -> Option<Self> {
        let mut words = message.text.split_whitespace().filter(|word| !word.starts_with('@'));
        let word = words.next().filter(|_| words.next().is_none() && message.notes.is_empty())?;
        let known = [("/stop", Self::Stop), ("/resend", Self::Resend)];
        known
            .into_iter()
            .find(|(name, _)| word.eq_ignore_ascii_case(name))
            .map(|(_, command)| command)
    }
}

impl Relay {
    pub(crate) async fn obey(
        self: &Arc<Self>,
        command: Command,
        row: &Row,
        lane: &Lane,
    ) -> Result<(), Error> {
        let reply = match command {
            Command::Stop => match self.server.conversation(lane.conversation).interrupt().await {
                Ok(true) => "Stopped. Send a message to go on.",
                Err(error) if error.status() != Some(404) => return Err(error.into()),
                Ok(false) | Err(_) => "Nothing is running.",
            },
            Command::Resend => match self.unknown_reply(lane.id, &row.key)? {
                Some(again) => {
                    return self.settle(row, "done", "Sent again.".to_owned(), again).await;
                }
                None => "There is nothing to send again.",
            },
        };
        self.settle(row, "done", reply.to_owned(), self.notice(lane.id, &row.key, reply)).await
    }
}
