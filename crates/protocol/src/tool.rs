//! How tools, their actions and their results appear in events.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::{Content, Object, text_of};

/// A tool as a `SystemPromptEvent` lists it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ToolDefinition {
    pub kind: String,
    pub title: String,
    pub description: String,
    pub action_type: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observation_type: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub annotations: Option<ToolAnnotations>,
    /// Only a `ClientTool` has this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client_tool_name: Option<String>,
    /// Only a `ClientTool` has this.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Object>)]
    pub input_schema: Option<Object>,
}

/// Hints about what a tool does, named as in MCP.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ToolAnnotations {
    pub read_only_hint: bool,
    pub destructive_hint: bool,
    pub idempotent_hint: bool,
    pub open_world_hint: bool,
}

/// The checked arguments of a call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Action {
    /// Such as `TerminalAction`.
    pub kind: String,
    #[serde(flatten)]
    #[schema(value_type = std::collections::HashMap<String, Value>)]
    pub arguments: Object,
}

/// The result of a call.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Observation {
    /// Such as `TerminalObservation`. The agent fills it in from the tool's name.
    pub kind: String,
    #[serde(default)]
    pub content: Vec<Content>,
    #[serde(default)]
    pub is_error: bool,
    /// What the tool reports to programs, such as `exit_code`.
    #[serde(flatten)]
    #[schema(value_type = std::collections::HashMap<String, Value>)]
    pub fields: Object,
}

impl Observation {
    /// A result that shows the model `text`.
    pub fn ok(text: impl Into<String>) -> Self {
        Self { content: vec![Content::text(text)], ..Self::default() }
    }

    /// A failure that the model can read and recover from.
    pub fn error(text: impl Into<String>) -> Self {
        Self { is_error: true, ..Self::ok(text) }
    }

    /// Adds a field for programs. A null is left out, as upstream does.
    #[must_use]
    pub fn with(mut self, name: &str, value: impl Into<Value>) -> Self {
        let value = value.into();
        if !value.is_null() {
            self.fields.insert(name.to_owned(), value);
        }
        self
    }

    /// Its text parts, one per line.
    pub fn text(&self) -> String {
        text_of(&self.content)
    }

    /// What the model reads: the content, between `metadata.prefix` and `metadata.suffix`.
    /// A terminal keeps its exit code there, so that `content` is the command's output alone.
    pub fn content_for_model(&self) -> Vec<Content> {
        let note = |name| self.fields.get("metadata")?.get(name)?.as_str();
        let text = [note("prefix").unwrap_or(""), &self.text(), note("suffix").unwrap_or("")];
        let images = self.content.iter().filter(|part| part.as_text().is_none()).cloned();
        std::iter::once(Content::text(text.concat())).chain(images).collect()
    }
}

/// How dangerous the model judged an action to be.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema,
)]
#[serde(rename_all = "UPPERCASE")]
pub enum SecurityRisk {
    #[default]
    Unknown,
    Low,
    Medium,
    High,
}
