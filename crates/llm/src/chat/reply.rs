//! A reply, from its chunks. Any field may be missing or null, and unknown ones are ignored.

use serde::Deserialize;
use serde_json::Value;
use smolpaws_protocol::{Reasoning, StreamingDelta, ThinkingBlock};

use super::calls::{Calls, Fragment};
use crate::failure::{Failed, Kind};
use crate::wire::{Assemble, Cut, Progress, assistant, filled, list, unreadable};
use crate::{Response, Usage};

#[derive(Default)]
pub(crate) struct Reply {
    id: String,
    text: String,
    reasoning: String,
    /// OpenRouter's form of signed reasoning.
    details: Vec<Value>,
    calls: Calls,
    usage: Value,
    begun: bool,
    cut: Option<Cut>,
    progress: Progress,
}

#[derive(Deserialize)]
struct Chunk {
    id: Option<String>,
    choices: Option<Vec<Choice>>,
    usage: Option<Value>,
    #[serde(default)]
    x_groq: Value,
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
    reasoning_details: Value,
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

    fn cut(&self) -> Option<Cut> {
        self.cut
    }

    fn finish(self) -> Response {
        let is_opaque = |it: &Value| it["signature"].is_string() || it["data"].is_string();
        let details = (self.details.iter().any(is_opaque)).then(|| {
            ThinkingBlock::RedactedThinking { data: Value::from(self.details).to_string() }
        });
        let reasoning = Reasoning {
            reasoning_content: filled(self.reasoning),
            thinking_blocks: details.into_iter().collect(),
            ..Reasoning::default()
        };
        let message = assistant(self.text, reasoning, self.calls.finish());
        let count = |path| self.usage.pointer(path).and_then(Value::as_u64);
        let mut usage = Usage {
            prompt_tokens: count("/prompt_tokens"),
            completion_tokens: count("/completion_tokens"),
            cache_read_tokens: count("/prompt_tokens_details/cached_tokens")
                .or(count("/prompt_cache_hit_tokens")),
            cache_write_tokens: count("/prompt_tokens_details/cache_write_tokens"),
            reasoning_tokens: count("/completion_tokens_details/reasoning_tokens"),
        };
        // xAI counts reasoning beside the completion, as its total shows.
        let output = count("/total_tokens").and_then(|all| all.checked_sub(usage.prompt_tokens?));
        let both = usage.completion_tokens.and_then(|it| it.checked_add(usage.reasoning_tokens?));
        if both.is_some() && both == output {
            usage.completion_tokens = both;
        }
        Response { id: self.id, model: String::new(), message, usage, cost: cost(&self.usage) }
    }
}

/// What the provider says that the call cost.
fn cost(usage: &Value) -> Option<f64> {
    let charged =
        usage["cost"].as_f64().or_else(|| Some(usage["cost_in_usd_ticks"].as_f64()? / 1e10));
    // With the owner's own key behind it, OpenRouter charges only its fee, which may be zero.
    match usage["is_byok"] == true {
        true => Some(charged? + usage["cost_details"]["upstream_inference_cost"].as_f64()?),
        false => charged,
    }
}

impl Reply {
    fn chunk(&mut self, json: &str) -> Result<StreamingDelta, Failed> {
        let chunk: Chunk = serde_json::from_str(json).map_err(|_| unreadable(json))?;
        let groq = chunk.x_groq.get("usage").filter(|usage| usage.is_object());
        // A chunk that reports an error may also say what the failure cost.
        if let Some(usage) = chunk.usage.or(groq.cloned()) {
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
            Some(reason) => {
                self.progress = Progress::Written;
                self.cut = self.cut.or(match reason {
                    "length" | "model_length" => Some(Cut::Limit),
                    "content_filter" => Some(Cut::Filter),
                    _ => None,
                });
            }
        }
        // Some servers repeat the whole message after its deltas.
        let delta = choice.delta.or(choice.message.filter(|_| !self.begun));
        self.begun = true;
        Ok(self.add(delta.unwrap_or_default()))
    }

    fn add(&mut self, delta: Delta) -> StreamingDelta {
        // Mistral's reasoning comes as parts of the content.
        let parts = list(&delta.content).iter().flat_map(|part| list(&part["thinking"]));
        let thinking = filled(parts.filter_map(|it| it["text"].as_str()).collect());
        let content = text_in(delta.content).or_else(|| text_in(delta.refusal));
        // A server that knows both names sends the same text under each.
        let reasoning =
            text_in(delta.reasoning_content).or_else(|| text_in(delta.reasoning)).or(thinking);
        list(&delta.reasoning_details).iter().for_each(|piece| self.add_detail(piece));
        self.text.extend(content.as_deref());
        self.reasoning.extend(reasoning.as_deref());
        for fragment in delta.tool_calls.into_iter().flatten() {
            self.calls.add(fragment);
        }
        StreamingDelta { content, reasoning_content: reasoning }
    }

    /// Text comes in pieces, and its signature holds only for the whole.
    fn add_detail(&mut self, piece: &Value) {
        let continues = |last: &&mut Value| {
            let is_signed = last["signature"].as_str().is_some_and(|it| !it.is_empty());
            ["type", "index"].iter().all(|key| last[key] == piece[key])
                && !is_signed
                && piece["data"].is_null()
        };
        let (Some(Value::Object(last)), Some(fields)) =
            (self.details.last_mut().filter(continues), piece.as_object())
        else {
            return self.details.push(piece.clone());
        };
        for (name, value) in fields.iter().filter(|(_, value)| !value.is_null()) {
            match (name.as_str(), last.get_mut(name), value) {
                ("text" | "summary", Some(Value::String(text)), Value::String(more)) => {
                    text.push_str(more);
                }
                _ => _ = last.insert(name.clone(), value.clone()),
            }
        }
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
