//! Messages to and from a model.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// Who speaks in a [`Message`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    #[default]
    User,
    System,
    Assistant,
    Tool,
}

/// One part of a message.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum Content {
    Text {
        #[serde(default)]
        cache_prompt: bool,
        text: String,
    },
    Image {
        #[serde(default)]
        cache_prompt: bool,
        image_urls: Vec<String>,
    },
}

impl Content {
    /// A text part.
    pub fn text(text: impl Into<String>) -> Self {
        Self::Text { cache_prompt: false, text: text.into() }
    }

    /// An image part, from a web address or a `data:` URL.
    pub fn image(url: impl Into<String>) -> Self {
        Self::Image { cache_prompt: false, image_urls: vec![url.into()] }
    }

    /// The text, if this is a text part.
    pub fn as_text(&self) -> Option<&str> {
        match self {
            Self::Text { text, .. } => Some(text),
            Self::Image { .. } => None,
        }
    }
}

/// The text parts of `content`, one per line.
pub fn text_of(content: &[Content]) -> String {
    content.iter().filter_map(Content::as_text).collect::<Vec<_>>().join("\n")
}

/// One message of a transcript.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Message {
    pub role: Role,
    #[serde(default)]
    pub content: Vec<Content>,
    /// What an assistant message asks to have run.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tool_calls: Vec<ToolCall>,
    /// The call that a tool message answers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool_call_id: Option<String>,
    /// The tool that a tool message comes from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[serde(flatten)]
    pub reasoning: Reasoning,
    /// The response that an assistant message came in, which tells a client whose reasoning it holds.
    /// Events keep it as their `llm_response_id`.
    #[serde(skip)]
    pub response_id: Option<String>,
}

impl Message {
    /// A message of one text part.
    pub fn new(role: Role, text: impl Into<String>) -> Self {
        Self { role, content: vec![Content::text(text)], ..Self::default() }
    }

    /// Its text parts, one per line.
    pub fn text(&self) -> String {
        text_of(&self.content)
    }
}

/// What a model thought before it answered, in each form that providers use.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Reasoning {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reasoning_content: Option<String>,
    #[serde(default)]
    pub thinking_blocks: Vec<ThinkingBlock>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub responses_reasoning_item: Option<ReasoningItem>,
}

/// Signed or encrypted reasoning, which only its origin accepts back.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum ThinkingBlock {
    Thinking {
        thinking: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        signature: Option<String>,
    },
    RedactedThinking {
        data: String,
    },
}

/// A reasoning item of OpenAI's Responses API.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ReasoningItem {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    #[serde(default)]
    pub summary: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub content: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub encrypted_content: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<String>,
}

/// A call as the model wrote it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ToolCall {
    pub id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub responses_item_id: Option<String>,
    pub name: String,
    /// JSON text, which may be broken.
    pub arguments: String,
    pub origin: CallOrigin,
}

impl ToolCall {
    /// Its arguments. Models write nothing at all for a tool that takes none.
    pub fn parsed_arguments(&self) -> serde_json::Result<crate::Object> {
        if self.arguments.trim().is_empty() {
            return Ok(crate::Object::new());
        }
        serde_json::from_str(&self.arguments)
    }
}

/// The kind of API that a [`ToolCall`] came through.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum CallOrigin {
    #[default]
    Completion,
    Responses,
}
