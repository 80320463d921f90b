//! A transcript in the shape that every provider accepts. Wire formats only spell it out.

use std::borrow::Cow;
use std::collections::HashSet;

use serde_json::value::RawValue;
use smolpaws_protocol::{Content, Message, Reasoning, Role, ToolCall};

use crate::origin::{Origin, short_hash};

/// Stands where a provider demands a user's turn and the transcript has none.
const GO_ON: &str = "Continue.";
const NO_RESULT: &str = "This call has no result.";
const MAX_NAME_BYTES: usize = 64;
static FOREIGN: Reasoning = Reasoning {
    reasoning_content: None,
    thinking_blocks: Vec::new(),
    responses_reasoning_item: None,
};

/// The turns of `messages` for the model at `origin`.
///
/// None is empty. The model speaks only after the user or after results, and never last. Its
/// reasoning is its own, and call ids are unique and of the shape `ids`. A longer transcript gives
/// the same first turns, so providers can cache them.
pub(crate) fn turns<'a>(messages: &'a [Message], origin: &Origin, ids: CallIds) -> Vec<Turn<'a>> {
    let (mut turns, mut taken) = (Vec::with_capacity(messages.len()), HashSet::new());
    for exchange in messages.chunk_by(|_, next| next.role == Role::Tool) {
        let [message, results @ ..] = exchange else { continue };
        if message.role != Role::Assistant {
            let parts: Vec<_> = parts(&message.content).collect();
            turns.extend((!parts.is_empty()).then_some(Turn::User(parts)));
            continue;
        }
        let call = |call: &'a ToolCall| Call::new(call, ids.fit(&call.id, &mut taken), results);
        let step = Step {
            text: Some(text(&message.content)).filter(|text| !text.trim().is_empty()),
            reasoning: if origin.wrote(message) { &message.reasoning } else { &FOREIGN },
            calls: message.tool_calls.iter().map(call).collect(),
        };
        if step.text.is_some() || !step.calls.is_empty() {
            prompt(&mut turns);
            turns.push(Turn::Model(step));
        }
    }
    prompt(&mut turns);
    turns
}

/// Makes sure that it is the model's turn.
fn prompt(turns: &mut Vec<Turn<'_>>) {
    if turns.last().is_none_or(|last| matches!(last, Turn::Model(step) if step.calls.is_empty())) {
        turns.push(Turn::User(vec![Part::Text(GO_ON)]));
    }
}

pub(crate) enum Turn<'a> {
    User(Vec<Part<'a>>),
    Model(Step<'a>),
}

#[derive(Clone, Copy)]
pub(crate) enum Part<'a> {
    /// Never blank.
    Text(&'a str),
    /// A web address or a `data:` URL.
    Image(&'a str),
}

/// One response, with the results of its calls.
pub(crate) struct Step<'a> {
    pub text: Option<Cow<'a, str>>,
    pub reasoning: &'a Reasoning,
    pub calls: Vec<Call<'a>>,
}

pub(crate) struct Call<'a> {
    pub id: Cow<'a, str>,
    pub name: Cow<'a, str>,
    /// A JSON object.
    pub arguments: Cow<'a, RawValue>,
    /// The text of its result, which may be blank.
    pub output: Cow<'a, str>,
    pub images: Vec<&'a str>,
}

impl<'a> Call<'a> {
    /// A made-up name or broken arguments would get this request refused, and every later one.
    fn new(call: &'a ToolCall, id: Cow<'a, str>, results: &'a [Message]) -> Self {
        let name = match is_plain(&call.name, MAX_NAME_BYTES) {
            true => Cow::from(&call.name),
            false => Cow::from("unknown_tool"),
        };
        let arguments = match serde_json::from_str::<&RawValue>(&call.arguments) {
            Ok(json) if json.get().starts_with('{') => Cow::Borrowed(json),
            _ => Cow::Owned(RawValue::from_string("{}".to_owned()).unwrap_or_default()),
        };
        let result = results.iter().find(|it| it.tool_call_id.as_ref() == Some(&call.id));
        let output = result.map_or(NO_RESULT.into(), |result| text(&result.content));
        let images = result.into_iter().flat_map(|it| &it.content).flat_map(urls).collect();
        Self { id, name, arguments, output, images }
    }
}

impl Step<'_> {
    /// For formats whose results cannot hold images: a user's turn that shows them.
    pub fn images_of_results(&self) -> Option<Vec<Part<'_>>> {
        let mut images = self.calls.iter().flat_map(|call| &call.images).peekable();
        images.peek()?;
        let heading = Part::Text("Images from the tool results above:");
        Some([heading].into_iter().chain(images.map(|url| Part::Image(url))).collect())
    }
}

/// Which call ids a provider takes.
#[derive(Clone, Copy)]
pub(crate) enum CallIds {
    Any,
    /// Up to 40 letters, digits, dashes and underscores.
    Plain,
    /// Exactly nine letters and digits.
    Nine,
}

impl CallIds {
    /// `id`, or a stand-in of the narrowest shape if it does not fit or is taken.
    fn fit<'a>(self, id: &'a str, taken: &mut HashSet<Cow<'a, str>>) -> Cow<'a, str> {
        let fits = match self {
            Self::Any => !id.is_empty(),
            Self::Plain => is_plain(id, 40),
            Self::Nine => id.len() == 9 && id.bytes().all(|byte| byte.is_ascii_alphanumeric()),
        };
        let mut fitted = Cow::from(id);
        if !fits || taken.contains(id) {
            let mut stand_in = short_hash(&[id, &taken.len().to_string()]);
            while taken.contains(stand_in.as_str()) {
                stand_in = short_hash(&[&stand_in]);
            }
            fitted = stand_in.into();
        }
        taken.insert(fitted.clone());
        fitted
    }
}

fn is_plain(word: &str, longest: usize) -> bool {
    (1..=longest).contains(&word.len())
        && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
}

/// The media type and the Base64 text of a `data:` URL.
pub(crate) fn inline_image(url: &str) -> Option<(&str, &str)> {
    url.strip_prefix("data:")?.split_once(";base64,")
}

/// `texts`, one per line. A single one is not copied.
pub(crate) fn lines<'a>(texts: impl Iterator<Item = &'a str>) -> Cow<'a, str> {
    match texts.filter(|text| !text.is_empty()).collect::<Vec<_>>()[..] {
        [text] => text.into(),
        ref texts => texts.join("\n").into(),
    }
}

fn text(content: &[Content]) -> Cow<'_, str> {
    lines(content.iter().filter_map(Content::as_text))
}

fn parts(content: &[Content]) -> impl Iterator<Item = Part<'_>> {
    content.iter().flat_map(|part| {
        let text = part.as_text().filter(|text| !text.trim().is_empty());
        text.map(Part::Text).into_iter().chain(urls(part).map(Part::Image))
    })
}

fn urls(part: &Content) -> impl Iterator<Item = &str> {
    let urls = match part {
        Content::Image { image_urls, .. } => image_urls.as_slice(),
        Content::Text { .. } => &[],
    };
    urls.iter().map(String::as_str)
}
