//! A stored conversation as an agent sees it.

use std::pin::pin;
use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use serde::Deserialize;
use smolpaws_agent::{Agent, MakeEvents, Secrets, Steering, View};
use smolpaws_llm::Response;
use smolpaws_protocol::{AgentSpec, Body, Event, Failure, Source, StateUpdate, StreamingDelta};

use crate::conversation::State;
use crate::secrets::{self, Sources};
use crate::{Conversation, Error, Record};

/// Keeps the model's view in memory for as long as it lives.
pub struct Attached {
    pub conversation: Arc<Conversation>,
    pub is_the_run: bool,
    /// The secrets, and the settings that they were fetched for.
    secrets: Mutex<Option<(Arc<Record>, Secrets)>>,
}

impl Attached {
    pub fn new(conversation: &Arc<Conversation>, state: &mut State) -> Result<Self, Error> {
        conversation.load_view(state)?;
        state.viewers += 1;
        Ok(Self {
            conversation: conversation.clone(),
            is_the_run: false,
            secrets: Mutex::default(),
        })
    }

    /// Drives `work`. What it appends between two waits goes into one commit, and what it appends
    /// after its last wait is left for the caller's next edit.
    pub async fn committing_on_waits<T>(&self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        std::future::poll_fn(|context| {
            let poll = work.as_mut().poll(context);
            if poll.is_pending() {
                self.commit();
            }
            poll
        })
        .await
    }

    /// Drives `work`, and commits all that it appends.
    pub async fn committing<T>(&self, work: impl Future<Output = T>) -> T {
        let outcome = self.committing_on_waits(work).await;
        self.commit();
        outcome
    }

    fn commit(&self) {
        // A conversation that is closed has nothing to commit.
        let _ = self.conversation.edit(|_| Ok(()));
    }

    /// Names the conversation, unless the user does so first.
    pub async fn entitle(self, agent: Agent, opening: String) {
        let title = self.committing(agent.title(&opening, &self)).await;
        let _ = self.conversation.update(|record| _ = record.title.get_or_insert(title)).await;
    }
}

impl Drop for Attached {
    fn drop(&mut self) {
        self.conversation.state.lock().viewers -= 1;
        self.commit();
    }
}

#[async_trait]
impl smolpaws_agent::Conversation for Attached {
    fn view(&self) -> View {
        let mut state = self.conversation.state.lock();
        if let Some(run) = state.run.as_mut().filter(|_| self.is_the_run) {
            run.unseen_message = false;
        }
        state.view.clone().unwrap_or_default()
    }

    fn append_with(&self, make: MakeEvents<'_>) {
        let mut state = self.conversation.state.lock();
        state.append_from_view(make);
        state.progress.crashes = 0;
    }

    async fn sync(&self) {
        self.commit();
        if self.conversation.synced().await.is_err() {
            // The log is gone, so no effect may follow. Closing it has interrupted this run.
            std::future::pending().await
        }
    }

    fn steering(&self) -> Steering {
        let state = self.conversation.state.lock();
        Steering {
            pause: state.progress.pausing || state.run.as_ref().is_some_and(|run| run.stale_agent),
            confirmation: state.record.confirmation_policy,
            rate_risk: state.record.security_analyzer.is_some(),
        }
    }

    async fn secrets(&self) -> Secrets {
        let record = self.conversation.record();
        if let Some((fetched_for, secrets)) = &*self.secrets.lock()
            && Arc::ptr_eq(fetched_for, &record)
        {
            return secrets.clone();
        }
        let sources = self.conversation.unseal(&record).map(|(_, sources)| sources);
        let secrets =
            secrets::resolve(sources.unwrap_or_default(), &*self.conversation.server.host).await;
        self.secrets.lock().insert((record, secrets)).1.clone()
    }

    fn stream(&self, delta: StreamingDelta) {
        self.conversation
            .state
            .lock()
            .show(|_| Event::new(Source::Agent, Body::StreamingDelta(delta)));
    }

    /// The host has the call on record already. Clients that keep a copy of the stats are told.
    fn count(&self, _: &str, _: &Response) {
        let Conversation { id, server, state, .. } = &*self.conversation;
        let mut state = state.lock();
        state.append([Event::state_update(StateUpdate::STATS, server.host.stats(*id))]);
    }
}

impl Conversation {
    pub(super) fn build_agent(self: &Arc<Self>) -> Result<Agent, Failure> {
        let record = self.record();
        let (spec, secrets) = self.unseal(&record)?;
        let mut agent = self.server.host.agent(self, spec)?;
        agent.stuck = record.stuck;
        if !secrets.is_empty() {
            let names: Vec<_> = secrets.keys().map(|name| format!("${name}")).collect();
            let rule = "A command that names one gets it, and its value is hidden from you";
            agent.context += &format!("\n\nSecrets: {}. {rule}.", names.join(", "));
        }
        Ok(agent)
    }

    /// Its agent as it was created, with its keys in the clear.
    pub fn spec(&self) -> Result<AgentSpec, Failure> {
        self.unseal(&self.record()).map(|(spec, _)| spec)
    }

    fn unseal(&self, record: &Record) -> Result<(AgentSpec, Sources), Failure> {
        #[derive(Deserialize)]
        struct Opened {
            agent: AgentSpec,
            secrets: Sources,
        }
        let Opened { mut agent, secrets } =
            serde_json::from_value(self.server.vault.open(&record.sealed)?).map_err(|_| {
                Failure::new(Failure::SETUP, "The conversation's agent cannot be read.")
            })?;
        let of_agent = agent.agent_context.as_mut().and_then(|context| context.secrets.take());
        Ok((agent, of_agent.into_iter().flatten().chain(secrets).collect()))
    }
}
