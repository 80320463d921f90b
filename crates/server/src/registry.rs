//! Finding, creating and deleting conversations.

use std::sync::{Arc, Weak};

use smolpaws_protocol::AgentSpec;
use uuid::Uuid;

use crate::conversation::State;
use crate::record::{Progress, Record};
use crate::{Conversation, Error, Server, api, log};

impl Server {
    /// The conversation, from memory if it is in use and else from disk.
    pub fn get(self: &Arc<Self>, id: Uuid) -> Result<Arc<Conversation>, Error> {
        let (conversation, _) = self.find_or(id, || Err(Error::NotFound("Conversation")))?;
        Ok(conversation)
    }

    /// Stores a new conversation, unless there is one with its id. Answers whether it is new.
    pub async fn create(
        self: &Arc<Self>,
        record: Record,
    ) -> Result<(Arc<Conversation>, bool), Error> {
        self.create_with(record, |_| ()).await
    }

    pub(crate) async fn create_with(
        self: &Arc<Self>,
        mut record: Record,
        prepare: impl FnOnce(&mut State),
    ) -> Result<(Arc<Conversation>, bool), Error> {
        let (conversation, created) = self.find_or(record.id, || {
            self.check_agent(&record.sealed["agent"], "body.agent")?;
            self.vault.seal(&mut record.sealed);
            let mut state = State::new(record, Progress::default(), self.host.clone());
            state.change_record(|_| ());
            prepare(&mut state);
            Ok(state)
        })?;
        conversation.edit(|_| Ok(()))?;
        conversation.synced().await?;
        Ok((conversation, created))
    }

    /// Refuses an agent that could never run, blaming the field at `place`.
    pub fn check_agent(&self, agent: &serde_json::Value, place: &str) -> Result<(), Error> {
        let spec: AgentSpec = api::parse(agent, place)?;
        api::unserved::in_agent(agent)?;
        self.host.check(&spec).map_err(|problem| Error::invalid(place, problem))
    }

    fn find_or(
        self: &Arc<Self>,
        id: Uuid,
        make: impl FnOnce() -> Result<State, Error>,
    ) -> Result<(Arc<Conversation>, bool), Error> {
        let mut in_use = self.in_use.lock();
        if let Some(conversation) = in_use.get(&id).and_then(Weak::upgrade) {
            return Ok((conversation, false));
        }
        // Each write holds its conversation until it commits, so the disk is up to date.
        let (state, created) = match self.log.load(id)? {
            Some((record, progress)) => (State::new(record, progress, self.host.clone()), false),
            None => (make()?, true),
        };
        let conversation = Arc::new(Conversation::new(self.clone(), state));
        in_use.insert(id, Arc::downgrade(&conversation));
        Ok((conversation, created))
    }

    /// Stops handing out `conversation`. A newer one under its id stays.
    pub(crate) fn release(&self, conversation: &Conversation) {
        let mut in_use = self.in_use.lock();
        if in_use
            .get(&conversation.id)
            .is_some_and(|held| std::ptr::eq(held.as_ptr(), conversation))
        {
            in_use.remove(&conversation.id);
        }
    }
}

impl Conversation {
    /// Ends its run and its sockets, and removes it with its events. The workspace stays.
    pub async fn delete(self: Arc<Self>) -> Result<(), Error> {
        let record = self.edit(|state| {
            state.close();
            Ok(state.record.clone())
        })?;
        let (server, id) = (self.server.clone(), self.id);
        server.commands.close(id);
        server.host.deleted(&record);
        let (done, outcome) = tokio::sync::oneshot::channel();
        server.log.store.write_then(
            move |db| log::delete(db, id),
            move |result| {
                self.server.release(&self);
                let _ = done.send(result);
            },
        );
        Ok(outcome.await.unwrap_or(Err(smolpaws_store::Error::Closed))?)
    }
}

impl Drop for Conversation {
    fn drop(&mut self) {
        self.server.release(self);
    }
}
