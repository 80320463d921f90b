//! A server's tool, under a name that every provider accepts.

use std::sync::Arc;

use smolpaws_agent::{Effect, ToolSpec};
use smolpaws_protocol::Object;
use uuid::Uuid;

const NAME_CHARS: usize = 64;
const DESCRIPTION_CHARS: usize = 2048;

pub struct Offer {
    /// The server's own name for it.
    pub name: String,
    pub spec: Arc<ToolSpec>,
    pub effect: Effect,
    schema: Arc<Object>,
}

impl Offer {
    pub fn new(server: &str, tool: rmcp::model::Tool) -> Self {
        let only_reads = tool.annotations.is_some_and(|hints| hints.read_only_hint == Some(true));
        let effect = if only_reads { Effect::Reads } else { Effect::Acts };
        let description = tool.description.unwrap_or_default();
        let description: String = description.trim().chars().take(DESCRIPTION_CHARS).collect();
        let (name, mut parameters) = (name(server, &tool.name), Object::clone(&tool.input_schema));
        // Some servers write `"required": null`.
        parameters.retain(|keyword, value| keyword != "$schema" && !value.is_null());
        let spec = ToolSpec::new(&name, &description, parameters, effect).logged_as("MCPTool");
        Self { name: tool.name.into(), spec: Arc::new(spec), effect, schema: tool.input_schema }
    }

    pub fn takes_null(&self, argument: &str) -> bool {
        let schema = self.schema.get("properties").and_then(|all| all.get(argument));
        schema.is_some_and(|schema| schema.to_string().contains(r#""null""#))
    }
}

/// `SERVER__TOOL`, which no built-in tool resembles. If that has to be changed to fit, or could be
/// read in two ways, a hash of the true names keeps it apart from others.
fn name(server: &str, tool: &str) -> String {
    let joined = format!("{server}__{tool}");
    let mut name = plain(&joined);
    if !name.starts_with(|first: char| first.is_ascii_alphabetic()) {
        name.insert_str(0, "mcp");
    }
    if name == joined && name.len() <= NAME_CHARS && name.find("__") == Some(server.len()) {
        return name;
    }
    let hash = Uuid::new_v5(&Uuid::NAMESPACE_OID, format!("{server}\0{tool}").as_bytes());
    name.truncate(NAME_CHARS - 9);
    format!("{name}_{:08x}", hash.as_fields().0)
}

/// `name` with `_` for all but ASCII letters, digits and `-`.
pub fn plain(name: &str) -> String {
    name.replace(|it: char| !it.is_ascii_alphanumeric() && it != '-', "_")
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn names_fit_and_stay_apart() {
        assert_eq!(name("files", "read-file"), "files__read-file");
        let (long, longer) = ("x".repeat(70), "x".repeat(71));
        let servers = ["a", "a_", "a__b", "a.b", "a_b", "1", "", "é", &long];
        let tools = ["c", "_c", "b__c", "c.d", "c/d", "c_d", "猫", "犬", &long, &longer];
        let mut seen = HashSet::new();
        for name in servers.iter().flat_map(|server| tools.map(|tool| name(server, tool))) {
            assert!(name.len() <= 64 && name == plain(&name), "{name}");
            assert!(name.as_bytes()[0].is_ascii_alphabetic(), "{name}");
            assert!(seen.insert(name.clone()), "{name}");
        }
    }
}
