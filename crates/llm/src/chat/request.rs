//! A request's body. It borrows the transcript, whose text is copied once: into the output.

use std::borrow::Cow;

use serde::Serialize;
use serde_json::value::RawValue;
use smolpaws_protocol::{Object, Role, ThinkingBlock};

use super::Chat;
use super::quirks::Echo;
use crate::Request;
use crate::history::{self, Part, Step, Turn, lines};
use crate::schema::lower;

const IMAGES_FOLLOW: &str = "The image is in the next user message.";
const RESULTS_SEEN: &str = "I have the results.";

#[derive(Serialize)]
pub(super) struct Body<'a> {
    #[serde(flatten)]
    options: &'a Object,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Tool<'a>>,
    messages: Vec<Message<'a>>,
}

impl<'a> Body<'a> {
    pub fn new(chat: &'a Chat, request: &Request<'a>, turns: &'a [Turn<'a>]) -> Self {
        let mut messages = Vec::with_capacity(turns.len() * 2);
        if !request.system.is_empty() {
            messages.push(Message::new(Role::System, request.system));
        }
        let add_user = |messages: &mut Vec<Message<'a>>, parts: &[Part<'a>]| {
            if chat.quirks.answers_results
                && messages.last().is_some_and(|it| it.role == Role::Tool)
            {
                messages.push(Message::new(Role::Assistant, RESULTS_SEEN));
            }
            messages.push(Message::user(parts));
        };
        for turn in turns {
            match turn {
                Turn::User(parts) => add_user(&mut messages, parts),
                Turn::Model(step) => {
                    messages.push(Message::assistant(step, chat.quirks.echo));
                    messages.extend(step.calls.iter().map(Message::result));
                    if let Some(images) = step.images_of_results() {
                        add_user(&mut messages, &images);
                    }
                }
            }
        }
        let tools = request.tools.iter().map(|tool| {
            let parameters = lower(&tool.parameters, chat.quirks.dialect);
            Tool {
                function: Offer { name: &tool.name, description: &tool.description, parameters },
            }
        });
        Self { options: &chat.options, tools: tools.collect(), messages }
    }
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Tool<'a> {
    function: Offer<'a>,
}

#[derive(Serialize)]
struct Offer<'a> {
    name: &'a str,
    description: &'a str,
    parameters: Object,
}

#[derive(Default, Serialize)]
struct Message<'a> {
    role: Role,
    #[serde(skip_serializing_if = "Option::is_none")]
    content: Option<Said<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning_content: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning_details: Option<&'a RawValue>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tool_calls: Vec<Call<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_call_id: Option<&'a str>,
}

impl<'a> Message<'a> {
    fn new(role: Role, text: impl Into<Cow<'a, str>>) -> Self {
        Self { role, content: Some(Said::Text(text.into())), ..Self::default() }
    }

    /// Text goes out as one string, which every server takes. Only images need a list of parts.
    fn user(parts: &[Part<'a>]) -> Self {
        let text = |part: &Part<'a>| if let Part::Text(text) = part { Some(*text) } else { None };
        if parts.iter().all(|part| text(part).is_some()) {
            return Self::new(Role::User, lines(parts.iter().filter_map(text)));
        }
        let parts = parts.iter().map(|part| match *part {
            Part::Text(text) => Piece::Text { text },
            Part::Image(url) => Piece::ImageUrl { image_url: Image { url } },
        });
        Self { role: Role::User, content: Some(Said::Parts(parts.collect())), ..Self::default() }
    }

    fn assistant(step: &'a Step<'a>, echo: Echo) -> Self {
        let reasoning = step.reasoning.reasoning_content.as_deref();
        let call = |call: &'a history::Call| Call {
            id: &call.id,
            function: Function { name: &call.name, arguments: call.arguments.get() },
        };
        Self {
            role: Role::Assistant,
            content: step.text.as_deref().map(|text| Said::Text(text.into())),
            reasoning_content: match echo {
                Echo::Never => None,
                Echo::WherePresent => reasoning,
                Echo::Always => reasoning.or(Some("")),
            },
            reasoning_details: match step.reasoning.thinking_blocks.first() {
                Some(ThinkingBlock::RedactedThinking { data }) => serde_json::from_str(data).ok(),
                _ => None,
            },
            tool_calls: step.calls.iter().map(call).collect(),
            tool_call_id: None,
        }
    }

    fn result(call: &'a history::Call<'a>) -> Self {
        let only_images = call.output.trim().is_empty() && !call.images.is_empty();
        let text = if only_images { IMAGES_FOLLOW } else { &call.output };
        Self { tool_call_id: Some(&call.id), ..Self::new(Role::Tool, text) }
    }
}

#[derive(Serialize)]
#[serde(untagged)]
enum Said<'a> {
    Text(Cow<'a, str>),
    Parts(Vec<Piece<'a>>),
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Piece<'a> {
    Text { text: &'a str },
    ImageUrl { image_url: Image<'a> },
}

#[derive(Serialize)]
struct Image<'a> {
    url: &'a str,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Call<'a> {
    id: &'a str,
    function: Function<'a>,
}

#[derive(Serialize)]
struct Function<'a> {
    name: &'a str,
    arguments: &'a str,
}
