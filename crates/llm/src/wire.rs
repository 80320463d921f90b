//! What a wire format supplies, and what all of them share. The client does the rest: HTTP,
//! timeouts, retries and errors.

use std::collections::HashSet;

use serde_json::Value;
use smolpaws_protocol::{Content, Message, Object, Reasoning, Role, StreamingDelta, ToolCall};
use uuid::Uuid;

use crate::failure::{Failed, Kind};
use crate::history::{CallIds, Turn};
use crate::{Material, Profile, Request, Response};

/// One API's way of writing requests and replies. It does no I/O.
pub(crate) trait Wire: Send + Sync + 'static {
    /// Headers that each request needs, unless the profile gives its own.
    const HEADERS: &[(&str, &str)] = &[];
    const QUERY: &[(&str, &str)] = &[];

    type Reply: Assemble;

    /// Where requests go, given the base URL's path without a final slash.
    fn path(&self, base: &str) -> String;

    /// The header that carries `key`: its name and its value.
    fn key_header(key: &str) -> (&'static str, String) {
        ("authorization", format!("Bearer {key}"))
    }

    fn call_ids(&self) -> CallIds {
        CallIds::Plain
    }

    /// The JSON body, with `turns` in place of the request's messages. The same request gives the
    /// same bytes, so that providers can cache it.
    fn body(&self, request: &Request<'_>, turns: &[Turn<'_>]) -> serde_json::Result<Vec<u8>>;
}

/// A reply being put together.
pub(crate) trait Assemble: Default + Send {
    /// Takes the data of one server-sent event, and answers with the text that it adds.
    fn event(&mut self, data: &str) -> Result<StreamingDelta, Failed>;

    /// Takes the body of an answer that was not streamed.
    fn whole(&mut self, json: &str) -> Result<StreamingDelta, Failed>;

    fn progress(&self) -> Progress;

    /// What stopped the model before it was done, if anything did.
    fn cut(&self) -> Option<Cut>;

    /// The response. The client fills in the model, and a missing id or cost.
    fn finish(self) -> Response;
}

/// How much of a reply has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Progress {
    #[default]
    Partial,
    /// The message is whole. Usage may follow.
    Written,
    /// Nothing follows.
    Ended,
}

/// Why a provider ended a reply that the model had not.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cut {
    Limit,
    Filter,
    /// A filter that goes on refusing for as long as the history stays as it is.
    Refusal,
}

impl Cut {
    /// Plain text is kept, with a note that is also the answer. Calls fail: one may be a half.
    pub fn settle(self, reply: &mut Message) -> Result<StreamingDelta, Failed> {
        let cause = match self {
            Self::Limit => "the output limit",
            Self::Filter | Self::Refusal => "the provider's content filter",
        };
        // Then it is the request that the filter minds, and asking for less would not help.
        let is_empty = reply.content.is_empty() && reply.tool_calls.is_empty();
        if self == Self::Refusal || self == Self::Filter && is_empty {
            return Err(Failed::new(Kind::Rejected(Material::Text), "withheld its reply", cause));
        }
        match reply.content.last_mut() {
            Some(Content::Text { text, .. }) if reply.tool_calls.is_empty() => {
                let note = format!("\n\n[Cut off by {cause}.]");
                text.push_str(&note);
                Ok(said(note))
            }
            _ => Err(Failed::new(Kind::CutOff(self), format!("cut off the reply at {cause}"), "")),
        }
    }
}

/// `base` with `end` after it. People also paste the whole endpoint as the base URL.
pub(crate) fn below(base: &str, end: &str) -> String {
    format!("{}{end}", base.trim_end_matches(end))
}

/// The fields of each request: `ours`, and over them the profile's own. Nulls are left out.
pub(crate) fn options<'a>(
    profile: &Profile,
    ours: impl IntoIterator<Item = (&'a str, Value)>,
) -> Object {
    let mut options: Object = ours.into_iter().map(|(name, it)| (name.to_owned(), it)).collect();
    options.extend(profile.extra_body.clone());
    options.retain(|_, value| !value.is_null());
    options
}

/// A reply's message. Each call gets a name, arguments and an id of its own.
pub(crate) fn assistant(
    text: String,
    reasoning: Reasoning,
    calls: impl IntoIterator<Item = ToolCall>,
) -> Message {
    let mut ids = HashSet::new();
    let complete = |mut call: ToolCall| {
        if call.id.is_empty() || !ids.insert(call.id.clone()) {
            call.id = format!("call_{}", Uuid::new_v4().simple());
        }
        if call.name.is_empty() {
            "unnamed".clone_into(&mut call.name);
        }
        if call.arguments.trim().is_empty() {
            "{}".clone_into(&mut call.arguments);
        }
        call
    };
    Message {
        role: Role::Assistant,
        content: filled(text).map(Content::text).into_iter().collect(),
        tool_calls: calls.into_iter().map(complete).collect(),
        reasoning,
        ..Message::default()
    }
}

/// The JSON of an event, unless it reports an error.
pub(crate) fn parse(json: &str) -> Result<Value, Failed> {
    let event: Value = serde_json::from_str(json).map_err(|_| unreadable(json))?;
    match &event["error"] {
        Value::Null if event.is_object() || event.is_array() => Ok(event),
        Value::Null => Err(unreadable(json)),
        error => Err(Failed::from_report(error)),
    }
}

pub(crate) fn unreadable(json: &str) -> Failed {
    Failed::new(Kind::Unavailable, "sent something unreadable", json)
}

pub(crate) fn said(text: String) -> StreamingDelta {
    StreamingDelta { content: filled(text), reasoning_content: None }
}

pub(crate) fn thought(text: String) -> StreamingDelta {
    StreamingDelta { content: None, reasoning_content: filled(text) }
}

pub(crate) fn filled(text: String) -> Option<String> {
    (!text.is_empty()).then_some(text)
}

/// A string's text. Any field of a reply may be missing or null, and then it is empty.
pub(crate) fn string(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

pub(crate) fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
