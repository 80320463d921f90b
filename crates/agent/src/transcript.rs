//! A view as messages that a provider accepts, whatever the log holds.

use std::sync::Arc;

use smolpaws_protocol::{ActionEvent, Body, Content, Event, Message, Role, ToolCall};

use crate::View;
use crate::left_out::LeftOut;
use crate::view::{answered_call, as_call};

impl View {
    /// The messages for a model: the calls of one response are one message again, each followed by
    /// exactly one result; arguments are valid JSON; no message is empty.
    pub fn transcript(&self) -> Vec<Message> {
        let (mut messages, mut rest) = (Vec::with_capacity(self.events().len()), self.events());
        while let Some(first) = rest.first() {
            let Some(call) = as_call(first) else {
                match LeftOut::of(first) {
                    Some(left_out) => messages.iter_mut().for_each(|it| left_out.strip(it)),
                    None => messages.extend(message_of(first)),
                }
                rest = &rest[1..];
                continue;
            };
            let (step, after) = rest.split_at(step_length(&call.llm_response_id, rest));
            push_step(step, &mut messages);
            rest = after;
        }
        messages
    }
}

/// How many of `events` are the calls of one response, and results.
fn step_length(response_id: &str, events: &[Arc<Event>]) -> usize {
    let mut open = 0;
    let belongs = |(index, event): &(usize, &Arc<Event>)| match as_call(event) {
        // Providers repeat response ids, so a step also ends once all its calls are answered.
        Some(call) => {
            let joins = call.llm_response_id == response_id && (open > 0 || *index == 0);
            open += 1;
            joins
        }
        None => {
            open -= 1;
            answered_call(event).is_some()
        }
    };
    events.iter().enumerate().take_while(belongs).count()
}

fn push_step(step: &[Arc<Event>], messages: &mut Vec<Message>) {
    let mut calls: Vec<&ActionEvent> = Vec::new();
    for call in step.iter().filter_map(|event| as_call(event)) {
        if calls.iter().all(|earlier| earlier.tool_call_id != call.tool_call_id) {
            calls.push(call);
        }
    }
    let Some(first) = calls.first() else { return };
    messages.push(Message {
        role: Role::Assistant,
        content: first.thought.clone(),
        reasoning: first.reasoning.clone(),
        response_id: Some(first.llm_response_id.clone()),
        tool_calls: calls.iter().map(|call| replayable(call)).collect(),
        ..Message::default()
    });
    messages.extend(calls.iter().map(|call| {
        let answers = |event: &&Arc<Event>| answered_call(event) == Some(&call.tool_call_id);
        let result = step.iter().rfind(answers).map(|event| result_content(event));
        Message {
            role: Role::Tool,
            content: result.unwrap_or_else(|| vec![Content::text("This call has no result yet.")]),
            tool_call_id: Some(call.tool_call_id.clone()),
            name: Some(call.tool_name.clone()),
            ..Message::default()
        }
    }));
}

/// Broken arguments, sent back, would fail every later request.
fn replayable(call: &ActionEvent) -> ToolCall {
    let mut replay = call.tool_call.clone();
    let checked = call.action.is_some();
    if replay.arguments.trim().is_empty() || !checked && replay.parsed_arguments().is_err() {
        "{}".clone_into(&mut replay.arguments);
    }
    replay
}

pub(crate) fn result_content(result: &Event) -> Vec<Content> {
    match &result.body {
        Body::Observation(result) => result.observation.content_for_model(),
        Body::AgentError(result) => vec![Content::text(&result.error)],
        Body::UserReject(result) => {
            vec![Content::text(format!("The user rejected this call: {}", result.rejection_reason))]
        }
        _ => Vec::new(),
    }
}

/// The message for an event that is not part of a step. A result without its call has none.
pub(crate) fn message_of(event: &Event) -> Option<Message> {
    match &event.body {
        Body::Message(said) => {
            let mut message = Message { tool_calls: Vec::new(), ..said.llm_message.clone() };
            message.response_id.clone_from(&said.llm_response_id);
            message.content.extend_from_slice(&said.extended_content);
            message
                .content
                .retain(|part| part.as_text().is_none_or(|text| !text.trim().is_empty()));
            match message.role {
                Role::Assistant if message.content.is_empty() => return None,
                Role::Assistant => {}
                _ => message.role = Role::User,
            }
            if message.content.is_empty() {
                message.content.push(Content::text("(an empty message)"));
            }
            Some(message)
        }
        Body::Condensation(condensation) => {
            let summary = condensation.summary.as_deref()?;
            Some(Message::new(Role::User, format!("Your notes on what came before:\n\n{summary}")))
        }
        _ => None,
    }
}
