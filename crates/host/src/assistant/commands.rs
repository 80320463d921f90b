//! The commands that the host answers. A relay keeps `/stop`, `/new` and `/resend` to itself.

use std::sync::Arc;

use smolpaws_protocol::{Command, CommandRequest, Status};
use smolpaws_server::{Conversation, Error};
use smolpaws_store::Cached;

use super::{Caller, Said, chat_of, verbatim};
use crate::agents::Agents;

const HELP: &str = "\
/status: what I am doing
/stop: stop the work under way
/new: start a new conversation; memory and tasks stay
/reload: read the context files again
/model: show the model
/usage: what this chat has cost
/tasks: the scheduled tasks
/resend: send again a reply that may not have arrived

For my owner:
/model NAME: switch the model
/condense: shorten the history now
/approve CODE, /deny CODE: answer a request";

impl Agents {
    /// Carries out a command, unless it was carried out before, and answers the reply.
    pub(super) async fn obey(
        &self,
        conversation: Arc<Conversation>,
        request: CommandRequest,
    ) -> Result<String, Error> {
        let CommandRequest { key, command, argument, by_owner, .. } = request;
        let scope = self.scopes.scope_of(&conversation.record())?;
        // Paths, providers and other chats' business are for the owner's own chats.
        let (in_private, key) = (by_owner && scope.is_main, format!("command:{key}"));
        let selector = self.selector(&conversation)?;
        let caller = Caller { assistant: self.assistant.clone(), conversation, scope, selector };
        let Caller { assistant, conversation, scope, selector } = &caller;

        let said = match command {
            Command::Help => Ok(HELP.to_owned()),
            Command::Status => Ok(caller.status().await?),
            Command::Tasks => Ok(verbatim(&caller.list_tasks()?)),
            Command::Usage => {
                let report = self.models.ledger.report(None).await?;
                let shown =
                    report.by_scope.iter().filter(|(key, _)| in_private || **key == scope.key);
                let lines: Vec<_> =
                    shown.map(|(key, totals)| format!("`{key}`: {totals}")).collect();
                Ok(if lines.is_empty() {
                    "No model calls this month.".to_owned()
                } else {
                    format!("This month:\n{}", lines.join("\n"))
                })
            }
            Command::Model if argument.is_empty() => Ok(caller.model(in_private)),
            Command::Reload => match assistant.reload(conversation, scope).await {
                Ok(files) => Ok(format!("Reloaded. The context has {files} of the owner's files.")),
                Err(cause) => {
                    tracing::warn!("The context stays as it was: {cause}");
                    Err(format!(
                        "The context stays as it was. {}",
                        if in_private { &cause } else { "The log says why." }
                    ))
                }
            },
            _ if !by_owner => Err("Only my owner can do that.".to_owned()),
            Command::Approve | Command::Deny if argument.is_empty() && !in_private => {
                Err("Name the request's code.".to_owned())
            }
            Command::Approve | Command::Deny => {
                assistant.decide(key, &argument, command == Command::Approve).await?
            }
            Command::Model => match selector.switch_to_profile(&argument, false).await {
                Ok(()) => Ok(format!("Now using `{argument}`.")),
                Err(Error::Agent(failure)) if in_private => Err(failure.detail),
                Err(Error::Agent(_)) => Err("That profile cannot be used.".to_owned()),
                Err(error) => return Err(error),
            },
            Command::Condense => caller.condense(key).await?,
        };
        Ok(said.unwrap_or_else(|refusal| refusal))
    }
}

impl Caller {
    async fn status(&self) -> Result<String, Error> {
        let doing = match self.conversation.info().await?.execution_status {
            Status::Running => "Working.",
            Status::Paused => "Stopped. A message continues.",
            Status::Error | Status::Stuck => "The last run failed. A message continues.",
            _ => "Idle.",
        };
        let model = self.model(false);
        Ok(format!(
            "{doing}\n{model}\nScope: `{}`.\nActive tasks: {}.",
            self.scope.key,
            self.count_tasks()?
        ))
    }

    fn model(&self, with_others: bool) -> String {
        self.selector
            .describe(with_others)
            .unwrap_or_else(|_| "There is no usable model.".to_owned())
    }

    /// A summary takes a model call. Unless that is quick, the chat hears of it later and goes on meanwhile.
    async fn condense(self, key: String) -> Result<Said, Error> {
        const LATER: &str = "Condensing. I will say when it is done.";
        let (sql, marker) = ("INSERT OR IGNORE INTO done (key) VALUES (?)", key.clone());
        if self.assistant.store.write(move |db| db.run(sql, [&marker])).await? == 0 {
            return Ok(Err(
                "I was restarted while condensing. Send /condense to try again.".to_owned()
            ));
        }
        let (quick, outcome) = tokio::sync::oneshot::channel();
        tokio::spawn(async move {
            let outcome = match self.conversation.condense().await {
                Ok(true) => "Condensed.",
                Ok(false) => "There is too little to condense.",
                Err(error) => {
                    tracing::warn!("Could not condense: {error}");
                    "I could not condense. Nothing is lost, and the log says why."
                }
            };
            let (late, chat) = (quick.send(outcome).err()?, chat_of(&self.conversation.record())?);
            self.assistant.notify(format!("{key}:outcome"), chat, late.to_owned()).await.ok()
        });
        let outcome = tokio::time::timeout(std::time::Duration::from_secs(1), outcome).await;
        Ok(Ok(outcome.ok().and_then(Result::ok).unwrap_or(LATER).to_owned()))
    }
}
