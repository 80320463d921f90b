//! Messages in, and the life of a run: start, pause, interrupt, end, and resumption after a crash.

mod attached;
mod drive;

use std::sync::Arc;
use std::time::Duration;

use smolpaws_agent::{Agent, View};
use smolpaws_protocol::{
    Appended, Body, Event, Failure, Message, MessageEvent, Role, SendMessageRequest, Source,
    StateUpdate, Status,
};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::conversation::State;
use crate::{Conversation, Error};
pub use attached::Attached;

/// A run that sees the process die this often, without a step in between, is stopped.
const MOST_CRASHES: u32 = 5;

/// A run under way.
#[derive(Default)]
pub struct Run {
    pub interrupt: CancellationToken,
    /// A message has come that the agent has not looked at.
    unseen_message: bool,
    /// The agent is out of date, and is built again before its next step.
    stale_agent: bool,
}

impl Conversation {
    /// Appends a user's message. It ends when the message is on disk, not when it is answered.
    pub async fn send(self: &Arc<Self>, request: SendMessageRequest) -> Result<Appended, Error> {
        if request.role != Role::User {
            return Err(Error::invalid("body.role", "only `user` messages can be sent"));
        }
        let llm_message = Message { content: request.content, ..Message::default() };
        let said = MessageEvent { llm_message, sender: request.sender, ..MessageEvent::default() };
        let mut message = Event::new(Source::User, Body::Message(said));
        if let Some(chosen) = request.event_id {
            message.id = chosen.to_string();
        }
        let event_id = Some(message.id.clone());
        // If it fails, the message is still kept, and the run reports why.
        let agent = self.build_agent().ok();

        let created = self.edit(|state| {
            if request.if_tags.iter().any(|(key, value)| state.record.tags.get(key) != Some(value))
            {
                return Err(Error::OtherTags);
            }
            let created = request.event_id.is_none() || !self.is_repeat(state, &message)?;
            if created {
                self.take_in(state, message, agent.as_ref(), request.run)?;
            }
            // A repeat starts only a run that never was: it must not undo a stop or redo a failure.
            if request.run && (created || state.progress.status == Status::Idle) {
                self.start(state, agent)?;
            }
            Ok(created)
        })?;
        self.synced().await?;
        Ok(Appended { success: true, event_id, created })
    }

    fn is_repeat(&self, state: &State, message: &Event) -> Result<bool, Error> {
        let earlier = match state.unsaved().find(|event| event.id == message.id) {
            Some(event) => Some(Event::clone(event)),
            None => match self.server.log.event(self.id, &message.id)? {
                Some(json) => serde_json::from_str(&json).ok(),
                None => return Ok(false),
            },
        };
        match (earlier.map(|event| event.body), &message.body) {
            (Some(Body::Message(old)), Body::Message(new))
                if old.llm_message == new.llm_message =>
            {
                Ok(true)
            }
            _ => Err(Error::Conflict(format!("Event {} exists with other content.", message.id))),
        }
    }

    fn take_in(
        self: &Arc<Self>,
        state: &mut State,
        message: Event,
        agent: Option<&Agent>,
        run: bool,
    ) -> Result<(), Error> {
        let status = state.progress.status;
        let view = self.load_view(state)?;
        let (id, opening) = (message.id.clone(), message.clone());
        let mut events = Vec::new();
        if run && status == Status::WaitingForConfirmation {
            events = reject_for_message(view);
        }
        events.extend(match agent {
            Some(agent) => agent.receive(message, view),
            None => vec![message],
        });
        if let Some(Body::Message(said)) = events.last().map(|event| &event.body) {
            let known = &mut state.progress.activated_skills;
            known.retain(|name| !said.activated_skills.contains(name));
            known.extend_from_slice(&said.activated_skills);
        }
        state.append(events);
        state.append([Event::state_update(StateUpdate::LAST_USER_MESSAGE, &id)]);
        // Unless the last run's snapshot is still to come, whoever waited for it has moved on.
        state.awaited_since.take_if(|since| since.elapsed() >= drive::CLIENT_GETS_READY * 2);
        if let Some(run) = &mut state.run {
            run.unseen_message = true;
        } else if !run && matches!(status, Status::Finished | Status::Stuck) {
            state.set_status(Status::Idle);
        }
        let is_first = state.progress.last_user_message_id.replace(id).is_none();
        if let (true, Some(agent), Body::Message(said)) =
            (is_first && state.record.autotitle, agent, opening.body)
        {
            tokio::spawn(
                Attached::new(self, state)?.entitle(agent.clone(), said.llm_message.text()),
            );
        }
        Ok(())
    }

    /// Starts a run, or takes back a pause that has not happened yet.
    fn start(self: &Arc<Self>, state: &mut State, agent: Option<Agent>) -> Result<(), Error> {
        state.progress.pausing = false;
        state.draft();
        if state.run.is_some() {
            return Ok(());
        }
        // Only a run that waited for confirmation leaves calls that the next one should make.
        // Others come with a fork, or with a move to another branch.
        if state.progress.status != Status::WaitingForConfirmation {
            let stale = self.load_view(state)?.abandon_calls("The history was cut");
            state.append(stale);
        }
        self.launch(state, drive::Start::Fresh(agent.map(Box::new)))
    }

    fn launch(self: &Arc<Self>, state: &mut State, start: drive::Start) -> Result<(), Error> {
        let attached = Attached::new(self, state)?;
        state.run = Some(Run::default());
        state.progress.failure = None;
        state.set_status(Status::Running);
        tokio::spawn(drive::drive(attached, start));
        Ok(())
    }

    /// Starts a run. If actions wait for confirmation, this confirms them.
    pub(crate) fn run(self: &Arc<Self>) -> Result<(), Error> {
        self.edit(|state| {
            if state.run.is_some() && !state.progress.pausing {
                return Err(Error::Conflict("The conversation is already running.".to_owned()));
            }
            state.awaited_since = Some(Instant::now());
            self.start(state, None)
        })
    }

    /// Goes on with a run that the last process left unfinished.
    pub(crate) fn resume(self: &Arc<Self>) -> Result<(), Error> {
        self.edit(|state| {
            if state.run.is_some() || state.progress.status != Status::Running {
                return Ok(());
            }
            state.progress.crashes += 1;
            if state.progress.crashes < MOST_CRASHES {
                return self.launch(state, drive::Start::AfterCrash);
            }
            let detail = format!("The process died {MOST_CRASHES} times in one step of this run.");
            self.load_view(state)?;
            state.record_failure(Failure::new(Failure::KEEPS_CRASHING, detail));
            state.end_run(Status::Error);
            Ok(())
        })
    }

    /// Lets the current step end, and then stops the run.
    pub(crate) async fn pause(self: &Arc<Self>) -> Result<(), Error> {
        self.edit(|state| {
            let stoppable = state.run.is_some() || state.progress.status == Status::Idle;
            if stoppable && !state.progress.pausing {
                state.append([Event::new(Source::User, Body::Pause)]);
                match state.run {
                    Some(_) => state.progress.pausing = true,
                    None => state.set_status(Status::Paused),
                }
            }
            state.show(State::snapshot);
            Ok(())
        })?;
        self.synced().await
    }

    /// Stops the run now. It ends once the run has. Answers whether there was one.
    pub(crate) async fn interrupt(self: &Arc<Self>) -> Result<bool, Error> {
        let interrupt = self.edit(|state| {
            let Some(interrupt) = state.run.as_ref().map(|run| run.interrupt.clone()) else {
                return Ok(None);
            };
            state.progress.pausing = true;
            state.draft();
            interrupt.cancel();
            Ok(Some(interrupt))
        })?;
        self.until(|state| !state.run.as_ref().is_some_and(|run| run.interrupt.is_cancelled()))
            .await?;
        self.synced().await.map(|()| interrupt.is_some())
    }

    /// Turns down the actions that wait for confirmation. The run does not go on by itself.
    pub(crate) async fn reject(self: &Arc<Self>, reason: &str) -> Result<(), Error> {
        self.edit(|state| {
            if state.progress.status == Status::WaitingForConfirmation {
                let rejections = self.load_view(state)?.reject_calls(reason);
                state.append(rejections);
                state.set_status(Status::Idle);
            }
            Ok(())
        })?;
        self.synced().await
    }

    /// Python's client asks for the state after a second without the snapshot that ends its run,
    /// but stops waiting only for a snapshot. If it missed that one, it gets another.
    pub(crate) fn repeat_missed_snapshot(self: &Arc<Self>) -> Result<(), Error> {
        self.edit(|state| {
            let overdue = |asked: &mut Instant| asked.elapsed() >= Duration::from_secs(1);
            if state.run.is_none() && state.awaited_since.take_if(overdue).is_some() {
                state.show(State::snapshot);
            }
            Ok(())
        })
    }

    /// Has a run that is under way go on with a newly built agent.
    pub fn renew_agent(&self) {
        self.state.lock().run.iter_mut().for_each(|run| run.stale_agent = true);
    }

    /// Shortens the model's view now. Answers whether there was anything to forget.
    pub async fn condense(self: &Arc<Self>) -> Result<bool, Error> {
        let agent = self.build_agent()?;
        if agent.condenser.is_none() {
            return Err(Error::Conflict("This conversation's agent has no condenser.".to_owned()));
        }
        let attached = self.edit(|state| {
            state.append([Event::new(Source::Environment, Body::CondensationRequest)]);
            Attached::new(self, state)
        })?;
        let condensed = attached.committing(agent.condense(&attached)).await?;
        self.synced().await.map(|()| condensed)
    }

    /// Answers a question about the conversation without adding to it.
    pub(crate) async fn ask_aside(self: &Arc<Self>, question: &str) -> Result<String, Error> {
        let (agent, attached) =
            (self.build_agent()?, self.edit(|state| Attached::new(self, state))?);
        Ok(attached.committing(agent.ask_aside(question, &attached)).await?)
    }
}

/// A message is never taken for a yes: it may well say no.
fn reject_for_message(view: &View) -> Vec<Event> {
    view.reject_calls("The user wrote a message instead of confirming.")
}

impl State {
    /// Logs why a run failed, and answers the calls that it leaves open.
    fn record_failure(&mut self, failure: Failure) {
        tracing::warn!("A run of conversation {} failed. {failure}", self.record.id);
        self.append_from_view(|view| view.abandon_calls("The run failed"));
        self.progress.failure = Some(failure.code.clone());
        self.append([Event::new(Source::Environment, Body::ConversationError(failure))]);
    }

    fn end_run(&mut self, status: Status) {
        (self.run, self.progress.pausing, self.progress.crashes) = (None, false, 0);
        self.set_status(status);
    }

    fn append_from_view(&mut self, make: impl FnOnce(&View) -> Vec<Event>) {
        let events = self.view.as_ref().map(make);
        self.append(events.into_iter().flatten());
    }
}
