//! A request's body.

use serde::Serialize;
use serde_json::value::RawValue;
use smolpaws_protocol::{Object, ThinkingBlock};

use super::Gemini;
use crate::Request;
use crate::history::{Part, Step, Turn, inline_image};
use crate::schema::{Dialect, lower};

/// What Google asks for in place of a signature, on calls that another model made.
const UNSIGNED: &str = "skip_thought_signature_validator";

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Body<'a> {
    #[serde(flatten)]
    options: &'a Object,
    #[serde(skip_serializing_if = "Option::is_none")]
    system_instruction: Option<Content<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tools: Option<[Tools<'a>; 1]>,
    contents: Vec<Content<'a>>,
}

impl<'a> Body<'a> {
    pub fn new(gemini: &'a Gemini, request: &Request<'a>, turns: &'a [Turn<'a>]) -> Self {
        let mut contents = Vec::with_capacity(turns.len());
        for turn in turns {
            match turn {
                Turn::User(parts) => contents.push(user(parts.iter().copied())),
                Turn::Model(step) => {
                    contents.push(model(step, gemini.demands_signatures));
                    // A turn of results holds nothing else.
                    let results = step.calls.iter().map(|call| Data::FunctionResponse {
                        id: &call.id,
                        name: &call.name,
                        response: Output { output: &call.output },
                    });
                    contents.extend((!step.calls.is_empty()).then(|| user(results)));
                    contents.extend(step.images_of_results().map(user));
                }
            }
        }
        let functions = request.tools.iter().map(|tool| Function {
            name: &tool.name,
            description: &tool.description,
            parameters_json_schema: lower(&tool.parameters, Dialect::Gemini),
        });
        let tools = || [Tools { function_declarations: functions.collect() }];
        Self {
            options: &gemini.options,
            system_instruction: (!request.system.is_empty())
                .then(|| user([Data::Text(request.system)])),
            tools: (!request.tools.is_empty()).then(tools),
            contents,
        }
    }
}

fn user<'a>(parts: impl IntoIterator<Item = impl Into<Data<'a>>>) -> Content<'a> {
    Content { role: "user", parts: parts.into_iter().map(|it| unsigned(it.into())).collect() }
}

/// The signature goes back where it came: on the first call, or else on the text.
fn model<'a>(step: &'a Step<'a>, demands_signatures: bool) -> Content<'a> {
    let calls = step.calls.iter().map(|call| {
        Data::FunctionCall(Call { id: &call.id, name: &call.name, args: &call.arguments })
    });
    let text = step.text.as_deref().map(Data::Text);
    let mut parts: Vec<_> = text.into_iter().chain(calls).map(unsigned).collect();
    let own = match step.reasoning.thinking_blocks.first() {
        Some(ThinkingBlock::Thinking { signature, .. }) => signature.as_deref(),
        _ => None,
    };
    let signed = parts.len().saturating_sub(step.calls.len().max(1));
    if let Some(part) = parts.get_mut(signed) {
        let stand_in = (demands_signatures && !step.calls.is_empty()).then_some(UNSIGNED);
        part.thought_signature = own.or(stand_in);
    }
    Content { role: "model", parts }
}

fn unsigned(data: Data<'_>) -> Signed<'_> {
    Signed { data, thought_signature: None }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Tools<'a> {
    function_declarations: Vec<Function<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Function<'a> {
    name: &'a str,
    description: &'a str,
    parameters_json_schema: Object,
}

#[derive(Serialize)]
struct Content<'a> {
    role: &'a str,
    parts: Vec<Signed<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Signed<'a> {
    #[serde(flatten)]
    data: Data<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    thought_signature: Option<&'a str>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
enum Data<'a> {
    Text(&'a str),
    #[serde(rename = "inlineData", rename_all = "camelCase")]
    Inline {
        mime_type: &'a str,
        data: &'a str,
    },
    #[serde(rename = "fileData", rename_all = "camelCase")]
    File {
        file_uri: &'a str,
    },
    FunctionCall(Call<'a>),
    FunctionResponse {
        id: &'a str,
        name: &'a str,
        response: Output<'a>,
    },
}

#[derive(Serialize)]
struct Call<'a> {
    id: &'a str,
    name: &'a str,
    args: &'a RawValue,
}

#[derive(Serialize)]
struct Output<'a> {
    output: &'a str,
}

impl<'a> From<Part<'a>> for Data<'a> {
    fn from(part: Part<'a>) -> Self {
        let inline = |(mime_type, data)| Self::Inline { mime_type, data };
        match part {
            Part::Text(text) => Self::Text(text),
            Part::Image(url) => inline_image(url).map_or(Self::File { file_uri: url }, inline),
        }
    }
}
