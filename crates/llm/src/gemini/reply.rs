//! A reply, from its chunks. Each is a small response of its own, and calls arrive whole.

use serde_json::Value;
use smolpaws_protocol::{Reasoning, StreamingDelta, ThinkingBlock, ToolCall};

use crate::failure::{Failed, Kind};
use crate::wire::{Assemble, Cut, Progress, assistant, filled, list, parse, string};
use crate::{Response, Usage};

#[derive(Default)]
pub(crate) struct Reply {
    id: String,
    text: String,
    thoughts: String,
    signature: Option<String>,
    calls: Vec<ToolCall>,
    usage: Value,
    cut: Option<Cut>,
    progress: Progress,
}

impl Assemble for Reply {
    fn event(&mut self, data: &str) -> Result<StreamingDelta, Failed> {
        self.chunk(&parse(data)?)
    }

    /// Without server-sent events, the chunks come as one list.
    fn whole(&mut self, json: &str) -> Result<StreamingDelta, Failed> {
        let all = parse(json)?;
        for chunk in all.as_array().map_or(std::slice::from_ref(&all), Vec::as_slice) {
            self.chunk(chunk)?;
        }
        let reasoning_content = filled(self.thoughts.clone());
        Ok(StreamingDelta { content: filled(self.text.clone()), reasoning_content })
    }

    fn progress(&self) -> Progress {
        self.progress
    }

    fn cut(&self) -> Option<Cut> {
        self.cut
    }

    fn finish(self) -> Response {
        let usage = self.usage();
        let signed = |it| ThinkingBlock::Thinking { thinking: String::new(), signature: Some(it) };
        let reasoning = Reasoning {
            reasoning_content: filled(self.thoughts),
            thinking_blocks: self.signature.map(signed).into_iter().collect(),
            ..Reasoning::default()
        };
        let message = assistant(self.text, reasoning, self.calls);
        Response { id: self.id, message, usage, ..Response::default() }
    }
}

impl Reply {
    fn chunk(&mut self, chunk: &Value) -> Result<StreamingDelta, Failed> {
        if self.id.is_empty() {
            self.id = string(&chunk["responseId"]);
        }
        if chunk["usageMetadata"].is_object() {
            self.usage = chunk["usageMetadata"].clone();
        }
        let candidate = &chunk["candidates"][0];
        let (text_before, thoughts_before) = (self.text.len(), self.thoughts.len());
        list(&candidate["content"]["parts"]).iter().for_each(|part| self.add(part));
        if chunk["promptFeedback"]["blockReason"].is_string() {
            self.stop("SAFETY")?;
        } else if let Some(reason) = candidate["finishReason"].as_str() {
            self.stop(reason)?;
        }
        Ok(StreamingDelta {
            content: filled(self.text[text_before..].to_owned()),
            reasoning_content: filled(self.thoughts[thoughts_before..].to_owned()),
        })
    }

    fn add(&mut self, part: &Value) {
        let text = if part["thought"] == true { &mut self.thoughts } else { &mut self.text };
        text.extend(part["text"].as_str());
        // The first call's signature is the one that is checked.
        if let Some(signature) = filled(string(&part["thoughtSignature"]))
            && (self.calls.is_empty() || self.signature.is_none())
        {
            self.signature = Some(signature);
        }
        self.calls.extend(part.get("functionCall").map(|call| ToolCall {
            id: string(&call["id"]),
            name: string(&call["name"]),
            arguments: call.get("args").map(Value::to_string).unwrap_or_default(),
            ..ToolCall::default()
        }));
    }

    fn stop(&mut self, reason: &str) -> Result<(), Failed> {
        self.cut = match reason {
            "" | "FINISH_REASON_UNSPECIFIED" => return Ok(()),
            // Some compatible servers give the second.
            "STOP" | "FUNCTION_CALL" => None,
            "MAX_TOKENS" | "CONTINUATION" | "TOO_MANY_TOOL_CALLS" => Some(Cut::Limit),
            "MISSING_THOUGHT_SIGNATURE" => {
                return Err(Failed::new(Kind::BadRequest, "stopped early", reason));
            }
            "OTHER" | "MALFORMED_FUNCTION_CALL" | "MALFORMED_RESPONSE" | "UNEXPECTED_TOOL_CALL" => {
                return Err(Failed::new(Kind::Unavailable, "stopped early", reason));
            }
            _ => Some(Cut::Filter),
        };
        self.progress = Progress::Written;
        Ok(())
    }

    fn usage(&self) -> Usage {
        let count = |name: &str| self.usage[name].as_u64();
        // Each side comes in two counts, and one that is zero is left out.
        let sum =
            |names: [&str; 2]| names.into_iter().filter_map(count).reduce(u64::saturating_add);
        Usage {
            prompt_tokens: sum(["promptTokenCount", "toolUsePromptTokenCount"]),
            completion_tokens: sum(["candidatesTokenCount", "thoughtsTokenCount"]),
            cache_read_tokens: count("cachedContentTokenCount"),
            cache_write_tokens: None,
            reasoning_tokens: count("thoughtsTokenCount"),
        }
    }
}
