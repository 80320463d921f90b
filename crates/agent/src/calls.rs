//! From a model's response to events, and from calls to results.

use std::mem::take;

use serde_json::Value;
use smolpaws_llm::Response;
use smolpaws_protocol::{
    Action, ActionEvent, Body, Event, FINISH, Failure, MessageEvent, Object, ObservationEvent,
    SecurityRisk, Source, ToolCall,
};

use crate::run::{Next, nudge};
use crate::tool::{RISK, SUMMARY};
use crate::view::{failed, rejected};
use crate::{Agent, Call, Conversation, DynTool, Effect, Gate, Steering};

const EMPTY_REPLY: &str =
    "Your reply had neither text nor a tool call. Go on with the work, or answer.";

/// A call that can be made.
struct Checked<'a> {
    tool: &'a dyn DynTool,
    arguments: Object,
    effect: Effect,
    summary: Option<String>,
    risk: SecurityRisk,
}

impl Agent {
    /// The events that record `response`.
    pub(crate) fn events_of(&self, response: Response, steering: Steering) -> (Vec<Event>, Next) {
        let Response { id, message: mut reply, .. } = response;
        if reply.tool_calls.is_empty() {
            reply.response_id = None;
            let llm_response_id = Some(id);
            let said = MessageEvent { llm_message: reply, llm_response_id, ..Default::default() };
            let said = Event::new(Source::Agent, Body::Message(said));
            let correction = said.final_reply().is_none().then(|| nudge(EMPTY_REPLY));
            return (std::iter::once(said).chain(correction).collect(), Next::Go);
        }

        reply.content.retain(|part| part.as_text().is_some_and(|text| !text.trim().is_empty()));
        let (mut events, mut next) = (Vec::new(), Next::Go);
        let words = reply.text();
        for mut tool_call in take(&mut reply.tool_calls) {
            keep_answer(&mut tool_call, &words);
            let checked = self.check(&tool_call).ok();
            let ends_the_run = checked.is_some() && tool_call.name == FINISH;
            let mut call = ActionEvent {
                thought: take(&mut reply.content),
                reasoning: take(&mut reply.reasoning),
                tool_name: tool_call.name.clone(),
                tool_call_id: tool_call.id.clone(),
                tool_call,
                llm_response_id: id.clone(),
                ..ActionEvent::default()
            };
            if let Some(Checked { tool, arguments, effect, summary, risk }) = checked {
                let kind = tool.spec().definition.action_type.clone();
                call.action = Some(Action { kind, arguments });
                call.summary = summary;
                if steering.rate_risk {
                    // The model is not asked to rate what only reads.
                    let unrated_read = effect == Effect::Reads && risk == SecurityRisk::Unknown;
                    call.security_risk = if unrated_read { SecurityRisk::Low } else { risk };
                }
                let only_words = ends_the_run || call.tool_name == "think";
                if !only_words && steering.confirmation.holds(call.security_risk) {
                    next = Next::Confirm;
                }
            }
            events.push(Event::new(Source::Agent, Body::Action(Box::new(call))));
            if ends_the_run {
                break;
            }
        }
        (events, next)
    }

    /// Makes the calls that have no result yet, in order.
    pub(crate) async fn make_open_calls(&self, conversation: &dyn Conversation) {
        let view = conversation.view();
        for (action_id, call) in view.open_calls() {
            let result = match self.check(&call.tool_call) {
                Ok(checked) => {
                    make(checked, action_id, call, self.gate.as_deref(), conversation).await
                }
                Err(problem) => failed(call, &problem),
            };
            conversation.append(vec![result]);
        }
    }

    /// Call this before the first run after a crash. Calls are made in order, and none that acts
    /// starts before the results ahead of it are synced, so only the first open call can have been
    /// cut off. If it cannot safely be made again, the open calls are answered and the run must park.
    pub fn recover(&self, conversation: &dyn Conversation) -> Result<(), Failure> {
        let view = conversation.view();
        let Some((action_id, cut_off)) = view.open_calls().into_iter().next() else {
            return Ok(());
        };
        let repeatable = self.check(&cut_off.tool_call).is_ok_and(|it| it.effect != Effect::Acts);
        let is_held = self.gate.as_ref().is_some_and(|gate| gate.is_holding(action_id));
        if repeatable || is_held || cut_off.action.is_none() {
            return Ok(());
        }
        conversation.append(view.abandon_calls("The process stopped"));
        let detail =
            format!("`{}` was cut off by a restart; its outcome is unknown.", cut_off.tool_name);
        Err(Failure::new(Failure::OUTCOME_UNKNOWN, detail))
    }

    fn check(&self, call: &ToolCall) -> Result<Checked<'_>, String> {
        let name = &call.name;
        let Some(tool) = self.tools.iter().find(|tool| tool.spec().name() == name) else {
            let known: Vec<_> =
                self.tools.iter().map(|tool| tool.spec().name().to_owned()).collect();
            return Err(format!("There is no tool `{name}`. The tools are: {}.", known.join(", ")));
        };
        let mut arguments = call.parsed_arguments().map_err(|error| {
            format!("The arguments of `{name}` are not a JSON object ({error}). Nothing was run.")
        })?;
        let spec = tool.spec();
        let mut ours =
            |field| spec.added.contains(&field).then(|| arguments.shift_remove(field))?;
        let summary = ours(SUMMARY).as_ref().and_then(Value::as_str).map(str::to_owned);
        let risk =
            ours(RISK).and_then(|risk| serde_json::from_value(risk).ok()).unwrap_or_default();
        let (arguments, effect) = tool.check(arguments).map_err(|problem| {
            format!("Bad arguments for `{name}`: {problem}. Nothing was run.")
        })?;
        Ok(Checked { tool: tool.as_ref(), arguments, effect, summary, risk })
    }
}

/// Some models write their answer beside an empty `finish`. It must not pass for a mere thought.
fn keep_answer(call: &mut ToolCall, words: &str) {
    if call.name == FINISH
        && !words.is_empty()
        && let Ok(mut arguments) = call.parsed_arguments()
        && arguments.get("message").and_then(Value::as_str).is_none_or(|it| it.trim().is_empty())
    {
        arguments.insert("message".to_owned(), words.into());
        call.arguments = Value::Object(arguments).to_string();
    }
}

async fn make(
    checked: Checked<'_>,
    action_id: &str,
    call: &ActionEvent,
    gate: Option<&dyn Gate>,
    conversation: &dyn Conversation,
) -> Event {
    let secrets = conversation.secrets().await;
    if checked.effect != Effect::Reads {
        conversation.sync().await;
        if let Some(gate) = gate
            && let Err(reason) = gate.pass(action_id, call).await
        {
            return rejected(action_id, call, &reason);
        }
    }
    let mut observation =
        checked.tool.call(checked.arguments, Call { action_id, secrets: &secrets }).await;
    secrets.mask_observation(&mut observation);
    observation.kind = checked.tool.spec().definition.observation_type.clone().unwrap_or_default();
    let result = ObservationEvent {
        tool_name: call.tool_name.clone(),
        tool_call_id: call.tool_call_id.clone(),
        action_id: action_id.to_owned(),
        observation,
    };
    Event::new(Source::Environment, Body::Observation(result))
}
