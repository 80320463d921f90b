//! A reply, from its events.

use std::collections::BTreeMap;

use serde_json::Value;
use smolpaws_protocol::{Object, Reasoning, StreamingDelta, ThinkingBlock, ToolCall};

use crate::failure::Failed;
use crate::wire::{Assemble, Cut, Progress, assistant, filled, list, parse, said, string, thought};
use crate::{Response, Usage};

#[derive(Default)]
pub(crate) struct Reply {
    id: String,
    /// By index. Each delta is added to the field of its own name.
    blocks: BTreeMap<u64, Value>,
    usage: Object,
    stop_reason: String,
    progress: Progress,
}

impl Assemble for Reply {
    fn event(&mut self, data: &str) -> Result<StreamingDelta, Failed> {
        let mut event = parse(data)?;
        let index = event["index"].as_u64().unwrap_or_default();
        match string(&event["type"]).as_str() {
            "message_start" => self.start(&event["message"]),
            "content_block_start" => {
                let block = self.blocks.entry(index).or_insert(event["content_block"].take());
                return Ok(said(string(&block["text"])));
            }
            "content_block_delta" => return Ok(self.extend(index, &event["delta"])),
            "message_delta" => {
                self.count(&event["usage"]);
                self.stop(&event["delta"]);
            }
            "message_stop" if self.progress == Progress::Written => self.progress = Progress::Ended,
            _ => {}
        }
        Ok(StreamingDelta::default())
    }

    fn whole(&mut self, json: &str) -> Result<StreamingDelta, Failed> {
        let message = parse(json)?;
        self.start(&message);
        self.stop(&message);
        Ok(said(self.joined("text")))
    }

    fn progress(&self) -> Progress {
        self.progress
    }

    fn cut(&self) -> Option<Cut> {
        match self.stop_reason.as_str() {
            "max_tokens" | "model_context_window_exceeded" => Some(Cut::Limit),
            "refusal" => Some(Cut::Refusal),
            _ => None,
        }
    }

    fn finish(self) -> Response {
        let calls = self.blocks.values().filter(|it| it["type"] == "tool_use").map(|block| {
            let whole = || block.get("input").map(Value::to_string);
            let arguments = filled(string(&block["partial_json"])).or_else(whole);
            let (id, name) = (string(&block["id"]), string(&block["name"]));
            ToolCall { id, name, arguments: arguments.unwrap_or_default(), ..ToolCall::default() }
        });
        let signed = |block: &Value| match block["type"].as_str()? {
            "thinking" => Some(ThinkingBlock::Thinking {
                thinking: string(&block["thinking"]),
                signature: Some(string(&block["signature"])),
            }),
            "redacted_thinking" => {
                Some(ThinkingBlock::RedactedThinking { data: string(&block["data"]) })
            }
            _ => None,
        };
        let reasoning = Reasoning {
            reasoning_content: filled(self.joined("thinking")),
            thinking_blocks: self.blocks.values().filter_map(signed).collect(),
            ..Reasoning::default()
        };
        let message = assistant(self.joined("text"), reasoning, calls);
        Response { usage: self.usage(), id: self.id, message, ..Response::default() }
    }
}

impl Reply {
    fn start(&mut self, message: &Value) {
        self.id = string(&message["id"]);
        self.blocks.extend((0..).zip(list(&message["content"]).iter().cloned()));
        self.count(&message["usage"]);
    }

    fn extend(&mut self, index: u64, delta: &Value) -> StreamingDelta {
        let Some(Value::Object(block)) = self.blocks.get_mut(&index) else {
            return StreamingDelta::default();
        };
        for field in ["text", "thinking", "signature", "partial_json"] {
            let Some(piece) = delta[field].as_str() else { continue };
            match block.get_mut(field) {
                Some(Value::String(so_far)) => so_far.push_str(piece),
                _ => _ = block.insert(field.to_owned(), piece.into()),
            }
        }
        let content = filled(string(&delta["text"]));
        StreamingDelta { content, ..thought(string(&delta["thinking"])) }
    }

    /// Counts are cumulative, and a later event may leave some out.
    fn count(&mut self, usage: &Value) {
        let given = usage.as_object().into_iter().flatten().filter(|(_, count)| !count.is_null());
        self.usage.extend(given.map(|(name, count)| (name.clone(), count.clone())));
    }

    fn stop(&mut self, said: &Value) {
        if let Some(reason) = filled(string(&said["stop_reason"])) {
            (self.stop_reason, self.progress) = (reason, Progress::Written);
        }
    }

    fn joined(&self, field: &str) -> String {
        self.blocks.values().filter_map(|block| block[field].as_str()).collect()
    }

    fn usage(&self) -> Usage {
        let count = |name| self.usage.get(name).and_then(Value::as_u64);
        let (read, written) =
            (count("cache_read_input_tokens"), count("cache_creation_input_tokens"));
        let details = self.usage.get("output_tokens_details");
        // `input_tokens` is only what the cache had no part in.
        let with_cache =
            |rest: u64| read.into_iter().chain(written).fold(rest, u64::saturating_add);
        Usage {
            prompt_tokens: count("input_tokens").map(with_cache),
            // Until the message is whole, the count is that of its first moment.
            completion_tokens: count("output_tokens").filter(|_| self.progress > Progress::Partial),
            cache_read_tokens: read,
            cache_write_tokens: written,
            reasoning_tokens: details.and_then(|it| it["thinking_tokens"].as_u64()),
        }
    }
}
