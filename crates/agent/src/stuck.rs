//! Notices an agent that goes round in circles.

use serde_json::Value;
use smolpaws_protocol::{Body, Content, Event, Source, StuckThresholds};

use crate::View;
use crate::transcript::result_content;
use crate::view::{answered_call, as_call};

const WINDOW: usize = 20;
const SAME_ERROR: &str = "That call has failed the same way several times, and will again. \
    Change the arguments, try another way, or tell the user what stops you.";

pub enum Verdict {
    Nudge(&'static str),
    Stuck(&'static str),
}

/// A call and its result, without their ids.
#[derive(PartialEq)]
struct Try<'a> {
    tool: &'a str,
    arguments: Result<&'a serde_json::Map<String, Value>, &'a str>,
    result: Vec<Content>,
    failed: bool,
}

/// Judges what happened since the user last wrote.
pub fn judge(view: &View, limits: StuckThresholds) -> Option<Verdict> {
    let [repeats, errors, monologue, alternations] = [
        limits.action_observation,
        limits.action_error,
        limits.monologue,
        limits.alternating_pattern,
    ]
    .map(|limit| usize::from(limit.max(2)));
    let window = WINDOW.max(2 * repeats.max(errors + 2).max(monologue).max(alternations));
    let newest_first = view.events().iter().rev().map(AsRef::as_ref).take(window);
    let recent: Vec<&Event> = newest_first.take_while(|event| !event.is_user_message()).collect();

    let talk = recent.iter().take_while(|event| matches!(event.body, Body::Message(_)));
    if talk.filter(|event| event.source == Source::Agent).count() >= monologue {
        return Some(Verdict::Stuck("The model keeps replying with nothing."));
    }
    let tries = tries(&recent);
    let newest = tries.first()?;
    let streak = tries.iter().take_while(|earlier| *earlier == newest).count();
    if newest.failed && streak == errors && answered_call(recent.first()?).is_some() {
        return Some(Verdict::Nudge(SAME_ERROR));
    }
    if streak >= if newest.failed { errors + 1 } else { repeats } {
        return Some(Verdict::Stuck("The model keeps making one call, with one result."));
    }
    let cycle = tries.get(..alternations)?;
    let alternates = streak == 1 && cycle.iter().zip(&cycle[2..]).all(|(one, other)| one == other);
    alternates.then_some(Verdict::Stuck("The model keeps switching between two calls."))
}

fn tries<'a>(newest_first: &[&'a Event]) -> Vec<Try<'a>> {
    let pair = |(index, result): (usize, &&'a Event)| {
        let call_id = answered_call(result)?;
        let mut calls = newest_first[index..].iter().filter_map(|event| as_call(event));
        let call = calls.find(|call| call.tool_call_id == call_id)?;
        let checked = call.action.as_ref().map(|action| &action.arguments);
        Some(Try {
            tool: &call.tool_name,
            arguments: checked.ok_or(call.tool_call.arguments.as_str()),
            result: result_content(result),
            failed: matches!(result.body, Body::AgentError(_)),
        })
    };
    newest_first.iter().enumerate().filter_map(pair).collect()
}
