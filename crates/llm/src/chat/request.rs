//! A request's body. It borrows the transcript, whose text is copied once: into the output.

use serde::{Serialize, Serializer};
use smolpaws_protocol::{Content, Message, Object, Role, ToolCall};

use super::Chat;
use super::calls::is_json_object;
use super::quirks::Echo;
use crate::{Request, ToolSchema};

const IMAGES_FOLLOW: &str = "The image is in the next user message.";
const IMAGES_FROM_TOOLS: &str = "Images from the tool results above:";

#[derive(Serialize)]
pub(super) struct Body<'a> {
    #[serde(flatten)]
    options: &'a Object,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Tool<'a>>,
    messages: Vec<Turn<'a>>,
}

impl<'a> Body<'a> {
    pub fn new(chat: &'a Chat, request: &Request<'a>) -> Self {
        let mut messages = Vec::with_capacity(request.messages.len() + 1);
        if !request.system.is_empty() {
            messages.push(Turn::new(Role::System, Said::Text(request.system)));
        }
        for run in request.messages.chunk_by(|one, next| one.role == next.role) {
            messages.extend(run.iter().filter_map(|message| Turn::of(message, chat.echo)));
            messages.extend(images_of_results(run));
        }
        let tools = request.tools.iter().map(|function| Tool { function }).collect();
        Self { options: &chat.options, tools, messages }
    }
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Tool<'a> {
    function: &'a ToolSchema,
}

#[derive(Default, Serialize)]
struct Turn<'a> {
    role: Role,
    #[serde(skip_serializing_if = "Option::is_none")]
    content: Option<Said<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning_content: Option<&'a str>,
    #[serde(skip_serializing_if = "<[_]>::is_empty", serialize_with = "calls")]
    tool_calls: &'a [ToolCall],
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_call_id: Option<&'a str>,
}

impl<'a> Turn<'a> {
    fn new(role: Role, content: Said<'a>) -> Self {
        Self { role, content: Some(content), ..Self::default() }
    }

    fn of(message: &'a Message, echo: Echo) -> Option<Self> {
        let (role, content) = (message.role, message.content.as_slice());
        let has_text = texts(content).any(|text| !text.trim().is_empty());
        let has_images = images(content).next().is_some();
        let said = match role {
            Role::User if has_images => Said::Parts(content.iter().flat_map(parts).collect()),
            Role::Tool if has_images && !has_text => Said::Text(IMAGES_FOLLOW),
            _ => Said::Lines(content),
        };
        if role != Role::Assistant {
            let tool_call_id = message.tool_call_id.as_deref();
            return Some(Self { tool_call_id, ..Self::new(role, said) });
        }
        let reasoning = message.reasoning.reasoning_content.as_deref();
        // An assistant message with neither text nor calls is refused.
        (has_text || !message.tool_calls.is_empty()).then(|| Self {
            role,
            content: has_text.then_some(said),
            reasoning_content: match echo {
                Echo::Never => None,
                Echo::WherePresent => reasoning,
                Echo::Always => reasoning.or(Some("")),
            },
            tool_calls: &message.tool_calls,
            tool_call_id: None,
        })
    }
}

/// A tool message cannot hold images, and nothing may come between the results of one batch. So
/// their images follow the batch, as the user's.
fn images_of_results(run: &[Message]) -> Option<Turn<'_>> {
    let results = run.iter().filter(|message| message.role == Role::Tool);
    let mut found = results.flat_map(|result| images(&result.content)).peekable();
    found.peek()?;
    let parts = [Part::Text { text: IMAGES_FROM_TOOLS }].into_iter().chain(found).collect();
    Some(Turn::new(Role::User, Said::Parts(parts)))
}

/// Text goes out as one string, which every server takes. Only images need a list of parts.
#[derive(Serialize)]
#[serde(untagged)]
enum Said<'a> {
    Text(&'a str),
    #[serde(serialize_with = "lines")]
    Lines(&'a [Content]),
    Parts(Vec<Part<'a>>),
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Part<'a> {
    Text { text: &'a str },
    ImageUrl { image_url: Image<'a> },
}

#[derive(Serialize)]
struct Image<'a> {
    url: &'a str,
}

fn parts(content: &Content) -> impl Iterator<Item = Part<'_>> {
    let content = std::slice::from_ref(content);
    texts(content).map(|text| Part::Text { text }).chain(images(content))
}

fn texts(content: &[Content]) -> impl Iterator<Item = &str> {
    content.iter().filter_map(Content::as_text).filter(|text| !text.is_empty())
}

fn images(content: &[Content]) -> impl Iterator<Item = Part<'_>> {
    let urls = content.iter().flat_map(|part| match part {
        Content::Image { image_urls, .. } => image_urls.as_slice(),
        Content::Text { .. } => &[],
    });
    urls.map(|url| Part::ImageUrl { image_url: Image { url } })
}

fn lines<S: Serializer>(content: &[Content], out: S) -> Result<S::Ok, S::Error> {
    out.collect_str(&std::fmt::from_fn(|out| {
        texts(content).enumerate().try_for_each(|(index, text)| {
            out.write_str(if index == 0 { "" } else { "\n" })?;
            out.write_str(text)
        })
    }))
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

fn calls<S: Serializer>(calls: &[ToolCall], out: S) -> Result<S::Ok, S::Error> {
    out.collect_seq(calls.iter().map(|call| {
        // Broken arguments would get this request refused, and every later one.
        let arguments = if is_json_object(&call.arguments) { &call.arguments } else { "{}" };
        Call { id: &call.id, function: Function { name: &call.name, arguments } }
    }))
}
