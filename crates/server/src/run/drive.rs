//! The task that carries a run to its end.

use std::panic::AssertUnwindSafe;
use std::time::Duration;

use futures_util::FutureExt;
use smolpaws_agent::{Agent, Conversation as _, Stop};
use smolpaws_protocol::{Body, Event, Failure, Source, Status};
use tokio::time::Instant;

use super::{Attached, Run, reject_for_message};
use crate::conversation::State;

/// Python's client ignores snapshots until it has dealt with the answer to its `/run`.
pub const CLIENT_GETS_READY: Duration = Duration::from_millis(20);

pub enum Start {
    /// With the agent, if it has just been built.
    Fresh(Option<Box<Agent>>),
    AfterCrash,
}

/// How one attempt ended. `None` is an interrupt.
type Outcome = Option<Result<Stop, Failure>>;

pub async fn drive(mut attached: Attached, mut start: Start) {
    attached.is_the_run = true;
    let conversation = attached.conversation.clone();
    let awaited_since = loop {
        let interrupt = conversation.state.lock().run.as_ref().map(|run| run.interrupt.clone());
        let Some(interrupt) = interrupt else { return };
        let attempt = AssertUnwindSafe(attempt(&attached, start)).catch_unwind();
        let panicked = |_| Err(Failure::new(Failure::INTERNAL, "The run panicked; see the log."));
        let outcome: Outcome = tokio::select! {
            biased;
            () = interrupt.cancelled() => None,
            outcome = attached.committing_on_waits(attempt) => Some(outcome.unwrap_or_else(panicked)),
        };
        match conversation.edit(|state| Ok(settle(state, outcome))) {
            Ok(Settled::GoOn) => start = Start::Fresh(None),
            Ok(Settled::SnapshotOwed(awaited_since)) => break awaited_since,
            Ok(Settled::Done) | Err(_) => return,
        }
    };
    drop(attached);
    tokio::time::sleep_until(awaited_since + CLIENT_GETS_READY).await;
    let _ = conversation.edit(|state| {
        // A snapshot from this run would end the client's wait for a later one.
        if state.awaited_since == Some(awaited_since) {
            state.show(State::snapshot);
        }
        Ok(())
    });
}

async fn attempt(attached: &Attached, start: Start) -> Result<Stop, Failure> {
    let agent = match start {
        Start::Fresh(Some(agent)) => *agent,
        Start::Fresh(None) => attached.conversation.build_agent()?,
        Start::AfterCrash => {
            // The count of crashes must be on disk before whatever caused them runs again.
            attached.sync().await;
            let agent = attached.conversation.build_agent()?.with_sourced_tools().await;
            agent.recover(attached)?;
            agent
        }
    };
    agent.run(attached).await
}

enum Settled {
    GoOn,
    Done,
    SnapshotOwed(Instant),
}

/// Ends the run, unless it owes a message an answer. Messages arrive under the same lock, so none
/// can fall between this run and the next.
fn settle(state: &mut State, outcome: Outcome) -> Settled {
    let view = state.view.clone().unwrap_or_default();
    let unseen = state.run.as_ref().is_some_and(|run| run.unseen_message);
    let (status, go_on) = match outcome {
        Some(Ok(Stop::Finished)) if !view.awaits_reply() => (Status::Finished, false),
        Some(Ok(Stop::Finished | Stop::Paused)) => (Status::Paused, true),
        Some(Ok(Stop::WaitingForConfirmation)) if unseen => {
            state.append(reject_for_message(&view));
            (Status::Paused, true)
        }
        Some(Ok(Stop::WaitingForConfirmation)) => (Status::WaitingForConfirmation, false),
        Some(Err(failure)) => {
            let status = if failure.code == Failure::STUCK { Status::Stuck } else { Status::Error };
            let came_during_the_call = failure.code == Failure::OUTCOME_UNKNOWN
                && view.events().last().is_some_and(|last| last.is_user_message());
            state.record_failure(failure);
            (status, unseen || came_during_the_call)
        }
        None => {
            state.append(view.abandon_calls("The user interrupted the run"));
            state.append([Event::new(Source::User, Body::Interrupt)]);
            (Status::Paused, true)
        }
    };
    if go_on && !state.progress.pausing {
        (state.run, state.progress.failure) = (Some(Run::default()), None);
        return Settled::GoOn;
    }
    state.end_run(status);
    match state.awaited_since.filter(|since| since.elapsed() < CLIENT_GETS_READY) {
        Some(since) => Settled::SnapshotOwed(since),
        None => {
            state.show(State::snapshot);
            Settled::Done
        }
    }
}
