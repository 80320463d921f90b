//! A request's body.

use serde::Serialize;
use smolpaws_protocol::Object;

use super::Responses;
use crate::Request;
use crate::history::{Call, Part, Step, Turn};
use crate::origin::short_hash;
use crate::schema::{Dialect, lower};

const BRIEF_INSTRUCTIONS: &str = "You are an agent. Follow the instructions in the first message.";

#[derive(Serialize)]
pub(super) struct Body<'a> {
    #[serde(flatten)]
    options: &'a Object,
    #[serde(skip_serializing_if = "Option::is_none")]
    prompt_cache_key: Option<String>,
    #[serde(skip_serializing_if = "str::is_empty")]
    instructions: &'a str,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Tool<'a>>,
    input: Vec<Item<'a>>,
}

impl<'a> Body<'a> {
    pub fn new(wire: &'a Responses, request: &Request<'a>, turns: &'a [Turn<'a>]) -> Self {
        let mut input = Vec::with_capacity(turns.len());
        for turn in turns {
            match turn {
                Turn::User(parts) => input.push(Item::Message {
                    role: "user",
                    content: parts.iter().copied().map(Said::from).collect(),
                }),
                Turn::Model(step) => {
                    input.extend(reasoning(step).filter(|_| !wire.subscription));
                    input.extend(items(step));
                }
            }
        }
        let mut instructions = request.system;
        if wire.subscription {
            if let Some(Item::Message { content, .. }) = input.first_mut()
                && !instructions.is_empty()
            {
                content.insert(0, Said::InputText { text: instructions });
            }
            instructions = BRIEF_INSTRUCTIONS;
        }
        let tools = request.tools.iter().map(|tool| Tool {
            name: &tool.name,
            description: &tool.description,
            parameters: lower(&tool.parameters, Dialect::Common),
            // Strict mode is the default here, and makes every argument required.
            strict: false,
        });
        let prompt_cache_key = wire.cache_key.then(|| short_hash(&[request.system]));
        let tools = tools.collect();
        Self { options: &wire.options, prompt_cache_key, instructions, tools, input }
    }
}

fn reasoning<'a>(step: &Step<'a>) -> Option<Item<'a>> {
    let item = step.reasoning.responses_reasoning_item.as_ref()?;
    Some(Item::Reasoning {
        id: item.id.as_deref()?,
        summary: item.summary.iter().map(|text| Said::SummaryText { text }).collect(),
        encrypted_content: item.encrypted_content.as_deref()?,
    })
}

/// Items go without their ids: one with an id is refused unless all its old neighbours are there.
fn items<'a>(step: &'a Step<'a>) -> impl Iterator<Item = Item<'a>> {
    let said = step
        .text
        .as_deref()
        .map(|text| Item::Message { role: "assistant", content: vec![Said::OutputText { text }] });
    let calls = step.calls.iter().map(|call| Item::FunctionCall {
        call_id: &call.id,
        name: &call.name,
        arguments: call.arguments.get(),
    });
    let result =
        |call: &'a Call| Item::FunctionCallOutput { call_id: &call.id, output: output(call) };
    said.into_iter().chain(calls).chain(step.calls.iter().map(result))
}

fn output<'a>(call: &'a Call<'a>) -> Output<'a> {
    if call.images.is_empty() {
        return Output::Text(&call.output);
    }
    let images = call.images.iter().map(|url| Part::Image(url));
    Output::Parts([Part::Text(&call.output)].into_iter().chain(images).map(Said::from).collect())
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Tool<'a> {
    name: &'a str,
    description: &'a str,
    parameters: Object,
    strict: bool,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Item<'a> {
    Message { role: &'a str, content: Vec<Said<'a>> },
    Reasoning { id: &'a str, summary: Vec<Said<'a>>, encrypted_content: &'a str },
    FunctionCall { call_id: &'a str, name: &'a str, arguments: &'a str },
    FunctionCallOutput { call_id: &'a str, output: Output<'a> },
}

#[derive(Serialize)]
#[serde(untagged)]
enum Output<'a> {
    Text(&'a str),
    Parts(Vec<Said<'a>>),
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Said<'a> {
    InputText { text: &'a str },
    InputImage { image_url: &'a str, detail: &'a str },
    OutputText { text: &'a str },
    SummaryText { text: &'a str },
}

impl<'a> From<Part<'a>> for Said<'a> {
    fn from(part: Part<'a>) -> Self {
        match part {
            Part::Text(text) => Self::InputText { text },
            Part::Image(image_url) => Self::InputImage { image_url, detail: "auto" },
        }
    }
}
