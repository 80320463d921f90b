//! Words that act without a model call.

use std::sync::Arc;

use serde::Deserialize;
use serde::de::value::{self, StrDeserializer};
use smolpaws_protocol::{self as protocol, CommandRequest, Status};
use smolpaws_store::{Cached, Connection};
use uuid::Uuid;

use crate::intake::{Row, Step};
use crate::lanes::{self, Lane};
use crate::{Error, Inbound, Relay};

#[derive(Clone, Copy, PartialEq)]
pub enum Command<'a> {
    Stop,
    New,
    Resend,
    /// One for the host, with its argument.
    Host(protocol::Command, &'a str),
}

/// How far ahead of its place in the lane a row may go.
#[derive(Clone, Copy)]
pub enum Urgency {
    InOrder = 0,
    /// Past a `/new` that waits for a run to end.
    WhileBusy = 1,
    First = 2,
}

impl<'a> Command<'a> {
    /// A command is the whole message, but for a mention. A forward, a caption or an edit is none.
    pub fn of(message: &'a Inbound) -> Option<Self> {
        use protocol::Command::{Approve, Deny, Model};
        let mut words = message.text.split_whitespace().filter(|word| !word.starts_with('@'));
        let name = words.next()?.strip_prefix('/')?.to_lowercase();
        let argument = words.next().unwrap_or_default();
        let command = match name.as_str() {
            "stop" => Self::Stop,
            "new" => Self::New,
            "resend" => Self::Resend,
            name => Self::Host(
                Deserialize::deserialize(StrDeserializer::<value::Error>::new(name)).ok()?,
                argument,
            ),
        };
        let fits = argument.is_empty() || matches!(command, Self::Host(Model | Approve | Deny, _));
        (fits && words.next().is_none() && message.notes.is_empty()).then_some(command)
    }

    pub fn urgency(self) -> Urgency {
        use protocol::Command::{Condense, Model, Reload};
        match self {
            Self::Stop => Urgency::First,
            // These are meant for the conversation that a `/new` before them begins.
            Self::New | Self::Host(Condense | Reload, _) => Urgency::InOrder,
            Self::Host(Model, name) if !name.is_empty() => Urgency::InOrder,
            Self::Resend | Self::Host(..) => Urgency::WhileBusy,
        }
    }
}

impl Relay {
    pub(crate) async fn obey(
        self: &Arc<Self>,
        command: Command<'_>,
        sender: &str,
        row: &Row,
        lane: &mut Lane,
    ) -> Result<Step, Error> {
        let reply = match command {
            Command::Stop => self.stop(row, lane).await?.to_owned(),
            Command::New => return self.start_anew(row, lane).await,
            Command::Resend => match self.unknown_reply(lane.id, &row.key)? {
                Some(again) => {
                    return self
                        .settle(row, "done", "Sent again.", again, |_: &Connection| Ok(()))
                        .await;
                }
                None => "There is nothing to send again.".to_owned(),
            },
            Command::Host(command, argument) => {
                self.register_own(lane).await?;
                let by_owner = (self.rules)().owner.is_some_and(|owner| owner.0 == sender);
                let (key, argument) = (row.key.clone(), argument.to_owned());
                let request = CommandRequest {
                    key,
                    conversation_id: lane.conversation,
                    command,
                    argument,
                    by_owner,
                };
                self.server.command(&request).await?
            }
        };
        self.settle(
            row,
            "done",
            &reply,
            self.notice(lane.id, &row.key, &reply),
            |_: &Connection| Ok(()),
        )
        .await
    }

    /// Interrupts the lane's runs. Messages that it has overtaken are still kept, but start none.
    async fn stop(&self, row: &Row, lane: &Lane) -> Result<&'static str, Error> {
        let sql = "UPDATE intake SET stopped = TRUE WHERE lane = ? AND state = 'ready' AND id < ? AND NOT is_prompt";
        let place = (lane.id, row.id);
        let mut stopped = self.store.write(move |db| db.run(sql, place)).await? > 0;
        let sql = "SELECT id FROM conversations WHERE lane = ? AND running UNION SELECT ?";
        for id in
            self.store.read(|db| db.all(sql, (lane.id, lane.conversation), |row| row.get(0)))?
        {
            stopped |=
                unless_gone(self.server.conversation(id).interrupt().await)?.unwrap_or(false);
        }
        Ok(if stopped { "Stopped. Send a message to go on." } else { "Nothing is running." })
    }

    /// Gives the lane a new conversation, once the old one's replies are in the outbox.
    async fn start_anew(self: &Arc<Self>, row: &Row, lane: &Lane) -> Result<Step, Error> {
        const REPLY: &str = "This is a new conversation. My memory and my tasks are still here.";
        // Before looking, so that the feed cannot pass unnoticed.
        self.awaiting_rest.lock().insert(lane.id);
        let info = unless_gone(self.server.conversation(lane.conversation).info().await)?;
        if info.is_some_and(|info| info.execution_status == Status::Running)
            || self.feed_has_more_of(lane.conversation).await?
        {
            return Ok(Step::Waiting);
        }
        self.awaiting_rest.lock().remove(&lane.id);
        let (id, fresh) = (lane.id, Uuid::new_v4());
        let rebind = move |db: &Connection| lanes::bind(db, id, fresh);
        self.settle(row, "done", REPLY, self.notice(id, &row.key, REPLY), rebind).await
    }
}

fn unless_gone<T>(outcome: smolpaws_client::Result<T>) -> Result<Option<T>, Error> {
    match outcome {
        Err(error) if error.status() == Some(404) => Ok(None),
        outcome => Ok(Some(outcome?)),
    }
}
