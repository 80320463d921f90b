//! A request's body.

use std::borrow::Cow;

use serde::Serialize;
use serde_json::value::RawValue;
use smolpaws_protocol::{Object, Role, ThinkingBlock};

use crate::Request;
use crate::history::{Call, Part, Step, Turn, inline_image};
use crate::schema::{Dialect, lower};

#[derive(Serialize)]
pub(super) struct Body<'a> {
    #[serde(flatten)]
    options: Cow<'a, Object>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Tool<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    system: Vec<Marked<'a>>,
    messages: Vec<Message<'a>>,
}

impl<'a> Body<'a> {
    pub fn new(options: &'a Object, request: &Request<'a>, turns: &'a [Turn<'a>]) -> Self {
        let mut messages = Vec::with_capacity(turns.len());
        for turn in turns {
            match turn {
                Turn::User(parts) => {
                    say(&mut messages, Role::User, parts.iter().copied().map(Block::from));
                }
                Turn::Model(step) => {
                    say(&mut messages, Role::Assistant, blocks(step));
                    say(&mut messages, Role::User, step.calls.iter().map(result));
                }
            }
        }
        let mut system: Vec<_> = text(request.system).map(Marked::from).into_iter().collect();

        // Writing to the cache costs extra, and a request without tools is not continued. The mark
        // before the last finds the previous request's entry, however many blocks came since.
        if !request.tools.is_empty() {
            let users = messages.iter_mut().rev().filter(|it| it.role == Role::User).take(2);
            let ends = users.map(|message| &mut message.content).chain([&mut system]);
            for last in ends.filter_map(|blocks| blocks.last_mut()) {
                last.cache_control = Some(Cache::Ephemeral);
            }
        }
        let mut options = Cow::Borrowed(options);
        if options.get("thinking").is_some_and(|it| it["type"] == "enabled") && !may_think(turns) {
            options.to_mut().shift_remove("thinking");
        }
        let tools = request.tools.iter().map(|tool| Tool {
            name: &tool.name,
            description: &tool.description,
            input_schema: lower(&tool.parameters, Dialect::Common),
        });
        Self { options, tools: tools.collect(), system, messages }
    }
}

/// With a budget, a round of calls that did not begin with thinking must end without it.
fn may_think(turns: &[Turn<'_>]) -> bool {
    let calling = turns.iter().rev().map_while(|turn| match turn {
        Turn::User(_) => Some(None),
        Turn::Model(step) => (!step.calls.is_empty()).then_some(Some(step)),
    });
    calling.flatten().last().is_none_or(|first| !first.reasoning.thinking_blocks.is_empty())
}

/// Adds blocks to the last message if that is the same speaker's, since roles must alternate.
fn say<'a>(messages: &mut Vec<Message<'a>>, role: Role, blocks: impl Iterator<Item = Block<'a>>) {
    for block in blocks.map(Marked::from) {
        match messages.last_mut() {
            Some(last) if last.role == role => last.content.push(block),
            _ => messages.push(Message { role, content: vec![block] }),
        }
    }
}

fn blocks<'a>(step: &'a Step<'a>) -> impl Iterator<Item = Block<'a>> {
    let calls = step.calls.iter().map(|call| Block::ToolUse {
        id: &call.id,
        name: &call.name,
        input: &call.arguments,
    });
    let thinking = step.reasoning.thinking_blocks.iter().map(Block::Thought);
    thinking.chain(step.text.as_deref().and_then(text)).chain(calls)
}

fn result<'a>(call: &'a Call<'a>) -> Block<'a> {
    let images = call.images.iter().map(|url| Part::Image(url).into());
    let content = text(&call.output).into_iter().chain(images).collect();
    Block::ToolResult { tool_use_id: &call.id, content }
}

/// A blank block is refused.
fn text(text: &str) -> Option<Block<'_>> {
    (!text.trim().is_empty()).then_some(Block::Text { text })
}

#[derive(Serialize)]
struct Tool<'a> {
    name: &'a str,
    description: &'a str,
    input_schema: Object,
}

#[derive(Serialize)]
struct Message<'a> {
    role: Role,
    content: Vec<Marked<'a>>,
}

#[derive(Serialize)]
struct Marked<'a> {
    #[serde(flatten)]
    block: Block<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cache_control: Option<Cache>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Cache {
    Ephemeral,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Block<'a> {
    Text {
        text: &'a str,
    },
    Image {
        source: Source<'a>,
    },
    ToolUse {
        id: &'a str,
        name: &'a str,
        input: &'a RawValue,
    },
    ToolResult {
        tool_use_id: &'a str,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        content: Vec<Block<'a>>,
    },
    #[serde(untagged)]
    Thought(&'a ThinkingBlock),
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Source<'a> {
    Base64 { media_type: &'a str, data: &'a str },
    Url { url: &'a str },
}

impl<'a> From<Block<'a>> for Marked<'a> {
    fn from(block: Block<'a>) -> Self {
        Self { block, cache_control: None }
    }
}

impl<'a> From<Part<'a>> for Block<'a> {
    fn from(part: Part<'a>) -> Self {
        let inline = |(media_type, data)| Source::Base64 { media_type, data };
        match part {
            Part::Text(text) => Self::Text { text },
            Part::Image(url) => {
                Self::Image { source: inline_image(url).map_or(Source::Url { url }, inline) }
            }
        }
    }
}
