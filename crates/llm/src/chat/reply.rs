//! A reply, from its chunks. Any field may be missing or null, and unknown ones are ignored.

use serde::Deserialize;
use serde_json::Value;
use smolpaws_protocol::{Content, Message, Reasoning, Role, StreamingDelta};

use super::calls::{Calls, Fragment};
use crate::failure::{Failed, Kind};
use crate::wire::{Assemble, Progress};
use crate::{Response, Usage};

#[derive(Default)]
pub(crate) struct Reply {
    id: String,
    text: String,
    reasoning: String,
    calls: Calls,
    usage: Value,
    begun: bool,
    progress: Progress,
}

#[derive(Deserialize)]
struct Chunk {
    id: Option<String>,
    choices: Option<Vec<Choice>>,
    usage: Option<Value>,
    error: Option<Value>,
}

#[derive(Deserialize)]
struct Choice {
    delta: Option<Delta>,
    message: Option<Delta>,
    finish_reason: Option<String>,
    error: Option<Value>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Delta {
    content: Value,
    refusal: Value,
    reasoning_content: Value,
    reasoning: Value,
    tool_calls: Option<Vec<Fragment>>,
}

impl Assemble for Reply {
    fn event(&mut self, data: &str) -> Result<StreamingDelta, Failed> {
        if data.trim() != "[DONE]" {
            return self.chunk(data);
        }
        self.end()?;
        Ok(StreamingDelta::default())
    }

    fn whole(&mut self, json: &str) -> Result<StreamingDelta, Failed> {
        let delta = self.chunk(json)?;
        self.end()?;
        Ok(delta)
    }

    fn progress(&self) -> Progress {
        self.progress
    }

    fn finish(self) -> Response {
        let message = Message {
            role: Role::Assistant,
            content: filled(self.text).map(Content::text).into_iter().collect(),
            tool_calls: self.calls.finish(),
            reasoning: Reasoning {
                reasoning_content: filled(self.reasoning),
                ..Reasoning::default()
            },
            ..Message::default()
        };
        let count = |path| self.usage.pointer(path).and_then(Value::as_u64);
        let usage = Usage {
            prompt_tokens: count("/prompt_tokens"),
            completion_tokens: count("/completion_tokens"),
            cache_read_tokens: count("/prompt_tokens_details/cached_tokens")
                .or(count("/prompt_cache_hit_tokens")),
            cache_write_tokens: count("/prompt_tokens_details/cache_write_tokens"),
            reasoning_tokens: count("/completion_tokens_details/reasoning_tokens"),
        };
        let cost = self.usage["cost"].as_f64();
        Response { id: self.id, model: String::new(), message, usage, cost }
    }
}

impl Reply {
    fn chunk(&mut self, json: &str) -> Result<StreamingDelta, Failed> {
        let chunk: Chunk = serde_json::from_str(json)
            .map_err(|_| Failed::new(Kind::Unavailable, "sent something unreadable", json))?;
        // A chunk that reports an error may also say what the failure cost.
        if let Some(usage) = chunk.usage {
            self.usage = usage;
        }
        let mut choice = chunk.choices.into_iter().flatten().next();
        if let Some(error) = chunk.error.or_else(|| choice.as_mut()?.error.take()) {
            return Err(Failed::from_report(&error));
        }
        if self.id.is_empty() {
            self.id = chunk.id.unwrap_or_default();
        }
        let Some(choice) = choice else { return Ok(StreamingDelta::default()) };
        match choice.finish_reason.as_deref() {
            None | Some("") => {}
            Some(reason @ ("error" | "abort" | "insufficient_system_resource")) => {
                return Err(Failed::new(Kind::Unavailable, "stopped early", reason));
            }
            Some(_) => self.progress = Progress::Written,
        }
        // Some servers repeat the whole message after its deltas.
        let delta = choice.delta.or(choice.message.filter(|_| !self.begun));
        self.begun = true;
        Ok(self.add(delta.unwrap_or_default()))
    }

    fn add(&mut self, delta: Delta) -> StreamingDelta {
        let content = text_in(delta.content).or_else(|| text_in(delta.refusal));
        // A server that knows both names sends the same text under each.
        let reasoning = text_in(delta.reasoning_content).or_else(|| text_in(delta.reasoning));
        self.text.extend(content.as_deref());
        self.reasoning.extend(reasoning.as_deref());
        for fragment in delta.tool_calls.into_iter().flatten() {
            self.calls.add(fragment);
        }
        StreamingDelta { content, reasoning_content: reasoning }
    }

    fn end(&mut self) -> Result<(), Failed> {
        if !self.begun {
            return Err(Failed::new(Kind::Unavailable, "answered without a reply", ""));
        }
        self.progress = Progress::Ended;
        Ok(())
    }
}

/// The text of a string or of a list of parts, unless it is empty.
fn text_in(value: Value) -> Option<String> {
    match value {
        Value::String(text) => filled(text),
        Value::Array(parts) => filled(parts.iter().filter_map(|it| it["text"].as_str()).collect()),
        _ => None,
    }
}

fn filled(text: String) -> Option<String> {
    (!text.is_empty()).then_some(text)
}
