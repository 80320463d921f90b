//! What the model sees of a log.

use std::collections::HashSet;
use std::sync::Arc;

use serde::Deserialize;
use smolpaws_protocol::{
    ActionEvent, AgentErrorEvent, Body, Event, Source, StateUpdate, UserRejectObservation,
};

use crate::left_out::LeftOut;

/// The events that the model sees, in the order in which it sees them: a pure fold of the log.
///
/// A result follows its call even if a message was logged in between, a summary stands where the
/// events that it replaces stood, and a message follows any response that was written without it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct View(Vec<Arc<Event>>);

impl FromIterator<Arc<Event>> for View {
    fn from_iter<I: IntoIterator<Item = Arc<Event>>>(log: I) -> Self {
        let mut view = Self::default();
        log.into_iter().for_each(|event| view.apply(event));
        view
    }
}

impl View {
    /// Takes up a view from its [`View::events`], so that a long log need not be folded again.
    pub fn resume(events: Vec<Arc<Event>>) -> Self {
        Self(events)
    }

    /// Its events. A `Condensation` among them stands for its summary, and a state update for
    /// something that is left out of the events before it.
    pub fn events(&self) -> &[Arc<Event>] {
        &self.0
    }

    /// Whether `event` can change a view.
    pub fn is_changed_by(event: &Event) -> bool {
        match &event.body {
            Body::StateUpdate(update) => {
                matches!(update.key.as_str(), StateUpdate::OVERTAKEN | StateUpdate::LEFT_OUT)
            }
            Body::SystemPrompt(_) | Body::Message(_) | Body::Action(_) | Body::Condensation(_) => {
                true
            }
            _ => answered_call(event).is_some(),
        }
    }

    /// Folds in the log's next event.
    pub fn apply(&mut self, event: Arc<Event>) {
        if !Self::is_changed_by(&event) {
            return;
        }
        if let Some(left_out) = LeftOut::of(&event) {
            return left_out.place(event, &mut self.0);
        }
        match &event.body {
            Body::Condensation(condensation) => {
                let forgotten: HashSet<_> = condensation.forgotten_event_ids.iter().collect();
                // A marker outlasts its neighbours, since it also covers the start that is kept.
                self.0.retain(|kept| {
                    !forgotten.contains(&kept.id) && !is_summary(kept)
                        || LeftOut::of(kept).is_some()
                });
                if condensation.summary.is_some() {
                    let offset = condensation.summary_offset.unwrap_or(0).min(self.0.len());
                    self.0.insert(offset, event);
                }
            }
            Body::StateUpdate(overtaken) => {
                let ids = Vec::<String>::deserialize(&overtaken.value).unwrap_or_default();
                self.0.sort_by_key(|event| ids.contains(&event.id));
            }
            _ if answered_call(&event).is_some() => self.0.insert(self.end_of_calls(), event),
            _ => self.0.push(event),
        }
    }

    /// Where the messages at its end begin.
    fn end_of_calls(&self) -> usize {
        let waits =
            |event: &Event| matches!(event.body, Body::Message(_)) && event.source != Source::Agent;
        self.0.iter().rposition(|event| !waits(event)).map_or(0, |last| last + 1)
    }

    /// Where the newest calls begin, if nothing but their results and new messages follows them.
    pub(crate) fn start_of_calls(&self) -> usize {
        let calls = &self.0[..self.end_of_calls()];
        let results = calls.iter().rev().take_while(|event| answered_call(event).is_some()).count();
        let calls = &calls[..calls.len() - results];
        calls.len() - calls.iter().rev().take_while(|event| as_call(event).is_some()).count()
    }

    /// The calls that have no result yet, each with the id of its event.
    pub fn open_calls(&self) -> Vec<(&str, &ActionEvent)> {
        let newest = &self.0[self.start_of_calls()..];
        let answered: Vec<_> = newest.iter().filter_map(|event| answered_call(event)).collect();
        let calls = newest.iter().filter_map(|event| Some((event.id.as_str(), as_call(event)?)));
        calls.filter(|(_, call)| !answered.contains(&call.tool_call_id.as_str())).collect()
    }

    /// Results for the open calls of a run that `cause` ended. The first may have been under way.
    pub fn abandon_calls(&self, cause: &str) -> Vec<Event> {
        let fates = std::iter::once("its outcome is unknown. Check before you repeat it")
            .chain(std::iter::repeat("it was not run"));
        let answer =
            |((_, call), fate)| failed(call, &format!("{cause} before this call ended: {fate}."));
        self.open_calls().into_iter().zip(fates).map(answer).collect()
    }

    /// Results for open calls that the user would not confirm.
    pub fn reject_calls(&self, reason: &str) -> Vec<Event> {
        self.open_calls().into_iter().map(|(id, call)| rejected(id, call, reason)).collect()
    }

    /// Whether the model has yet to have the last word.
    pub fn awaits_reply(&self) -> bool {
        self.0.last().is_some_and(|last| {
            last.final_reply().is_none() && !matches!(last.body, Body::SystemPrompt(_))
        })
    }

    /// Whether a person has written since `seen` was taken.
    pub(crate) fn has_news_since(&self, seen: &Self) -> bool {
        self.0
            .iter()
            .rfind(|event| event.is_user_message())
            .is_some_and(|newest| seen.lacks(newest))
    }

    fn lacks(&self, event: &Event) -> bool {
        !self.0.iter().rev().any(|held| held.id == event.id)
    }

    /// The event that marks the messages which came after `seen` was taken, if any did.
    pub(crate) fn overtaken_since(&self, seen: &Self) -> Option<Event> {
        let waiting = self.0[self.end_of_calls()..].iter();
        let ids: Vec<_> =
            waiting.filter(|event| seen.lacks(event)).map(|event| &event.id).collect();
        (!ids.is_empty()).then(|| Event::state_update(StateUpdate::OVERTAKEN, ids))
    }
}

pub(crate) fn as_call(event: &Event) -> Option<&ActionEvent> {
    match &event.body {
        Body::Action(call) => Some(call),
        _ => None,
    }
}

/// The id of the call that `event` is the result of.
pub(crate) fn answered_call(event: &Event) -> Option<&str> {
    match &event.body {
        Body::Observation(result) => Some(&result.tool_call_id),
        Body::UserReject(result) => Some(&result.tool_call_id),
        Body::AgentError(result) => Some(&result.tool_call_id),
        _ => None,
    }
}

pub(crate) fn is_summary(event: &Event) -> bool {
    matches!(event.body, Body::Condensation(_))
}

/// The result of a call that gave no observation.
pub(crate) fn failed(call: &ActionEvent, error: &str) -> Event {
    let error = AgentErrorEvent {
        tool_name: call.tool_name.clone(),
        tool_call_id: call.tool_call_id.clone(),
        error: error.to_owned(),
    };
    Event::new(Source::Agent, Body::AgentError(error))
}

/// The result of a call that someone would not allow.
pub(crate) fn rejected(action_id: &str, call: &ActionEvent, reason: &str) -> Event {
    let rejection = UserRejectObservation {
        tool_name: call.tool_name.clone(),
        tool_call_id: call.tool_call_id.clone(),
        action_id: action_id.to_owned(),
        rejection_reason: reason.to_owned(),
    };
    Event::new(Source::Environment, Body::UserReject(rejection))
}
