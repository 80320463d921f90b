//! Tools that a client carries out when it sees the call in the log.

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::Value;
use smolpaws_protocol::{ClientTool, Object, Observation, ToolDefinition};

use crate::{Call, DynTool, Effect, ToolSpec};

/// Offers a [`ClientTool`] to the model, and answers each call at once.
pub struct Dispatched {
    spec: Arc<ToolSpec>,
    schema: Value,
    effect: Effect,
}

impl From<&ClientTool> for Dispatched {
    fn from(tool: &ClientTool) -> Self {
        let only_reads = tool.annotations.as_ref().is_some_and(|hints| hints.read_only_hint);
        // The client acts on the call's event, so answering it again does nothing twice.
        let effect = if only_reads { Effect::Reads } else { Effect::Idempotent };
        let mut spec =
            ToolSpec::new(&tool.name, &tool.description, tool.parameters.clone(), effect);
        spec.definition = ToolDefinition {
            kind: "ClientTool".to_owned(),
            action_type: format!("ClientAction_{}", tool.name),
            observation_type: Some("ClientToolObservation".to_owned()),
            annotations: tool.annotations.clone(),
            client_tool_name: Some(tool.name.clone()),
            input_schema: Some(tool.parameters.clone()),
            ..spec.definition
        };
        Self { spec: Arc::new(spec), schema: tool.parameters.clone().into(), effect }
    }
}

#[async_trait]
impl DynTool for Dispatched {
    fn spec(&self) -> Arc<ToolSpec> {
        self.spec.clone()
    }

    /// Checks what OpenHands' Python client checks, since it cannot read a log that fails this.
    fn check(&self, mut arguments: Object) -> Result<(Object, Effect), String> {
        arguments.retain(|_, value| !value.is_null());
        let mut required = self.schema["required"].as_array().into_iter().flatten();
        let is_missing = |name: &&str| !arguments.contains_key(*name);
        if let Some(name) = required.find_map(|name| name.as_str().filter(is_missing)) {
            return Err(format!("missing field `{name}`"));
        }
        for (name, value) in &arguments {
            let property = self.schema["properties"].get(name);
            let kind = &property.ok_or_else(|| format!("unknown field `{name}`"))?["type"];
            if !has_type(value, kind) {
                return Err(format!("`{name}` must be of type {kind}"));
            }
        }
        Ok((arguments, self.effect))
    }

    async fn call(&self, _: Object, _: Call<'_>) -> Observation {
        Observation::ok("The call was passed to the client.")
    }
}

fn has_type(value: &Value, kind: &Value) -> bool {
    match kind.as_str() {
        Some("string") => value.is_string(),
        Some("integer") => value.is_i64() || value.is_u64(),
        Some("number") => value.is_number(),
        Some("boolean") => value.is_boolean(),
        Some("array") => value.is_array(),
        Some("object") => value.is_object(),
        Some(_) => false,
        None => kind.as_array().is_none_or(|kinds| kinds.iter().any(|kind| has_type(value, kind))),
    }
}
