//! A conversation in memory.

use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use smolpaws_llm::Response;
use smolpaws_protocol::{Body, Event, Failure, Role, Source, Stats, StreamingDelta};

use crate::{Agent, Conversation, MakeEvents, Secrets, Steering, Stop, View};

type Listener = Box<dyn Fn(&Event) + Send + Sync>;

/// An agent and its log, in this process. Share it between tasks to write or pause during a run.
pub struct LocalConversation {
    agent: Agent,
    secrets: Secrets,
    listener: Option<Listener>,
    state: Mutex<State>,
    /// Held by the run. True while its last holder has not ended it in good order.
    cut_off: tokio::sync::Mutex<bool>,
}

#[derive(Default)]
struct State {
    log: Vec<Arc<Event>>,
    view: View,
    steering: Steering,
    stats: Stats,
}

impl LocalConversation {
    /// An empty conversation.
    pub fn new(agent: Agent) -> Self {
        let (secrets, state, cut_off) = Default::default();
        Self { agent, secrets, listener: None, state, cut_off }
    }

    /// Continues from the [`LocalConversation::events`] of an earlier conversation.
    #[must_use]
    pub fn with_history(mut self, events: impl IntoIterator<Item = Event>) -> Self {
        *self.cut_off.get_mut() = true;
        self.append(events.into_iter().collect());
        self
    }

    /// Gives its tools secrets.
    #[must_use]
    pub fn with_secrets(self, secrets: Secrets) -> Self {
        Self { secrets, ..self }
    }

    /// Calls `listener` with each new event and each piece of a reply.
    #[must_use]
    pub fn on_event(self, listener: impl Fn(&Event) + Send + Sync + 'static) -> Self {
        Self { listener: Some(Box::new(listener)), ..self }
    }

    /// Sends a message and runs. The reply is `None` if the run paused or waits for confirmation.
    pub async fn ask(&self, text: &str) -> Result<Option<String>, Failure> {
        self.send(text);
        self.run().await?;
        Ok(self.view().events().last().and_then(|last| last.final_reply()))
    }

    /// Appends a message. A run that is under way takes it up at its next step.
    pub fn send(&self, text: &str) {
        let message = Event::message(Source::User, Role::User, text);
        self.append_with(Box::new(|view| self.agent.receive(message, view)));
    }

    /// Runs until every message is answered. This confirms any actions that were waiting.
    /// Dropping the future interrupts the run, and its open calls are not made again.
    pub async fn run(&self) -> Result<Stop, Failure> {
        let mut cut_off = self.cut_off.lock().await;
        if std::mem::replace(&mut *cut_off, true) {
            self.append_with(Box::new(|view| view.abandon_calls("The run was interrupted")));
        }
        let outcome = self.agent.run(self).await;
        *cut_off = false;
        self.steer(|steering| steering.pause = false);
        if let Err(failure) = &outcome {
            let event = Event::new(Source::Environment, Body::ConversationError(failure.clone()));
            self.append(vec![event]);
        }
        outcome
    }

    /// Turns down the actions that wait for confirmation.
    pub fn reject(&self, reason: &str) {
        self.append_with(Box::new(|view| view.reject_calls(reason)));
    }

    /// Asks for a pause, or changes which actions need confirmation.
    pub fn steer(&self, change: impl FnOnce(&mut Steering)) {
        change(&mut self.state.lock().steering);
    }

    /// The whole log.
    pub fn events(&self) -> Vec<Arc<Event>> {
        self.state.lock().log.clone()
    }

    /// What its model calls have used.
    pub fn stats(&self) -> Stats {
        self.state.lock().stats.clone()
    }

    fn tell(&self, event: &Event) {
        self.listener.iter().for_each(|listener| listener(event));
    }
}

#[async_trait]
impl Conversation for LocalConversation {
    fn view(&self) -> View {
        self.state.lock().view.clone()
    }

    fn append_with(&self, make: MakeEvents<'_>) {
        let mut state = self.state.lock();
        let events: Vec<_> = make(&state.view).into_iter().map(Arc::new).collect();
        for event in &events {
            state.log.push(event.clone());
            state.view.apply(event.clone());
        }
        drop(state);
        events.iter().for_each(|event| self.tell(event));
    }

    fn steering(&self) -> Steering {
        self.state.lock().steering
    }

    async fn secrets(&self) -> Secrets {
        self.secrets.clone()
    }

    fn stream(&self, delta: StreamingDelta) {
        self.tell(&Event::new(Source::Agent, Body::StreamingDelta(delta)));
    }

    fn count(&self, usage_id: &str, response: &Response) {
        crate::conversation::add_to_stats(&mut self.state.lock().stats, usage_id, response);
    }
}
