//! A reply, from its events. Deltas are only passed on: the finished items make the message.

use serde_json::Value;
use smolpaws_protocol::{CallOrigin, Reasoning, ReasoningItem, StreamingDelta, ToolCall};

use crate::failure::Failed;
use crate::wire::{Assemble, Cut, Progress, assistant, filled, list, parse, said, string, thought};
use crate::{Response, Usage};

#[derive(Default)]
pub(crate) struct Reply {
    /// ChatGPT's endpoint leaves them out of the final response.
    items: Vec<Value>,
    /// The final response.
    response: Value,
    /// The item that was begun last, until it is done.
    unfinished: Option<Value>,
    heard: String,
    progress: Progress,
}

impl Assemble for Reply {
    fn event(&mut self, data: &str) -> Result<StreamingDelta, Failed> {
        let mut event = parse(data)?;
        match string(&event["type"]).as_str() {
            "response.output_text.delta" | "response.refusal.delta" => {
                self.heard.extend(event["delta"].as_str());
                return Ok(said(string(&event["delta"])));
            }
            "response.reasoning_summary_text.delta" | "response.reasoning_text.delta" => {
                return Ok(thought(string(&event["delta"])));
            }
            "response.output_item.added" => self.unfinished = Some(event["item"].take()),
            "response.output_item.done" => {
                self.unfinished = None;
                self.items.push(event["item"].take());
            }
            "response.completed" | "response.incomplete" | "response.failed" => {
                self.end(event["response"].take())?;
            }
            "error" => return Err(Failed::from_report(&event)),
            _ => {}
        }
        Ok(StreamingDelta::default())
    }

    fn whole(&mut self, json: &str) -> Result<StreamingDelta, Failed> {
        let response = parse(json)?;
        if response["output"].is_array() {
            self.end(response)?;
        }
        Ok(said(self.text()))
    }

    fn progress(&self) -> Progress {
        self.progress
    }

    fn cut(&self) -> Option<Cut> {
        (self.response["status"] == "incomplete").then(|| match self.response["incomplete_details"]
            ["reason"]
            .as_str()
        {
            Some("content_filter") => Cut::Filter,
            _ => Cut::Limit,
        })
    }

    fn finish(self) -> Response {
        let calls = self.of_type("function_call").map(|item| ToolCall {
            id: string(&item["call_id"]),
            responses_item_id: filled(string(&item["id"])),
            name: string(&item["name"]),
            arguments: string(&item["arguments"]),
            origin: CallOrigin::Responses,
        });
        let thoughts: Vec<_> = (self.of_type("reasoning"))
            .flat_map(|item| texts(&item["summary"]).chain(texts(&item["content"])))
            .collect();
        let reasoning = Reasoning {
            reasoning_content: filled(thoughts.join("\n\n")),
            // An event has room for one item.
            responses_reasoning_item: self.of_type("reasoning").last().map(|item| ReasoningItem {
                id: filled(string(&item["id"])),
                summary: texts(&item["summary"]).collect(),
                encrypted_content: filled(string(&item["encrypted_content"])),
                ..ReasoningItem::default()
            }),
            ..Reasoning::default()
        };
        let count = |path| self.response["usage"].pointer(path).and_then(Value::as_u64);
        let usage = Usage {
            prompt_tokens: count("/input_tokens"),
            completion_tokens: count("/output_tokens"),
            cache_read_tokens: count("/input_tokens_details/cached_tokens"),
            cache_write_tokens: count("/input_tokens_details/cache_write_tokens"),
            reasoning_tokens: count("/output_tokens_details/reasoning_tokens"),
        };
        let message = assistant(self.text(), reasoning, calls);
        Response { id: string(&self.response["id"]), message, usage, ..Response::default() }
    }
}

impl Reply {
    fn end(&mut self, response: Value) -> Result<(), Failed> {
        self.response = response;
        if self.response["status"] == "failed" {
            return Err(Failed::from_report(&self.response["error"]));
        }
        match self.response.get_mut("output").map(Value::take) {
            Some(Value::Array(all)) if all.len() > self.items.len() => self.items = all,
            // It shows whether the cut fell in a call.
            _ if self.cut().is_some() => self.items.extend(self.unfinished.take()),
            _ => {}
        }
        self.progress = Progress::Ended;
        Ok(())
    }

    fn text(&self) -> String {
        let messages = self.of_type("message").map(|item| texts(&item["content"]).collect());
        let messages: Vec<_> = messages.filter_map(filled).collect();
        filled(messages.join("\n\n")).unwrap_or_else(|| self.heard.clone())
    }

    fn of_type(&self, kind: &str) -> impl Iterator<Item = &Value> {
        self.items.iter().filter(move |item| item["type"] == kind)
    }
}

fn texts(parts: &Value) -> impl Iterator<Item = String> {
    let texts = list(parts).iter().filter_map(|it| it["text"].as_str().or(it["refusal"].as_str()));
    texts.map(str::to_owned)
}
