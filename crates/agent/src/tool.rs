//! What an agent can do.

use std::any::TypeId;
use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use async_trait::async_trait;
use parking_lot::Mutex;
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use smolpaws_llm::ToolSchema;
use smolpaws_protocol::{Object, Observation, ToolAnnotations, ToolDefinition};

use crate::Secrets;

/// A tool whose arguments are a Rust type.
pub trait Tool: Send + Sync + 'static {
    /// The name that the model calls, in `snake_case`.
    const NAME: &str;
    /// When and how to use it, for the model.
    const DESCRIPTION: &str;
    /// The most that a call can do.
    const EFFECT: Effect = Effect::Acts;
    /// The arguments. Doc comments on its fields describe them to the model.
    type Action: DeserializeOwned + Serialize + JsonSchema + Send;

    /// What this one call does, if less than [`Tool::EFFECT`].
    fn effect(_action: &Self::Action) -> Effect {
        Self::EFFECT
    }

    /// Does the work. An interrupt drops the future, which must then stop the work.
    fn run(&self, action: Self::Action, call: Call<'_>)
    -> impl Future<Output = Observation> + Send;
}

/// What a call does to the world, which decides what happens if a crash cuts it off.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// Nothing. It is repeated, and the log need not reach the disk first.
    Reads,
    /// The same, however often it runs with one [`Call::action_id`]. It is repeated.
    Idempotent,
    /// Anything. It is never repeated: its outcome is reported as unknown.
    Acts,
}

/// What a tool knows of the call that it serves.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    /// The id of the call's event, the same after a crash.
    pub action_id: &'a str,
    /// The conversation's secrets.
    pub secrets: &'a Secrets,
}

/// A tool whose arguments are known only at run time. Every [`Tool`] is one.
#[async_trait]
pub trait DynTool: Send + Sync {
    /// How it is offered.
    fn spec(&self) -> Arc<ToolSpec>;
    /// The arguments as the log should keep them and what they would do, or what is wrong with them.
    fn check(&self, arguments: Object) -> Result<(Object, Effect), String>;
    /// Runs with arguments that passed [`DynTool::check`].
    async fn call(&self, arguments: Object, call: Call<'_>) -> Observation;
}

/// A tool's description, for the model and for the log.
#[derive(Debug)]
pub struct ToolSpec {
    pub(crate) definition: ToolDefinition,
    plain: Arc<ToolSchema>,
    with_risk: Arc<ToolSchema>,
    /// Of `summary` and `security_risk`, those that are ours and not the tool's own arguments.
    pub(crate) added: Vec<&'static str>,
}

pub(crate) const SUMMARY: &str = "summary";
pub(crate) const RISK: &str = "security_risk";

impl ToolSpec {
    /// Describes a tool whose arguments follow the JSON Schema `parameters`.
    pub fn new(name: &str, description: &str, mut parameters: Object, effect: Effect) -> Self {
        let mut properties = match parameters.remove("properties") {
            Some(Value::Object(properties)) => properties,
            _ => Object::new(),
        };
        let added: Vec<_> =
            [SUMMARY, RISK].into_iter().filter(|name| !properties.contains_key(*name)).collect();
        let schema = |properties: &Object| {
            let mut parameters = parameters.clone();
            parameters.insert("type".into(), "object".into());
            parameters.insert("properties".into(), properties.clone().into());
            let (name, description) = (name.to_owned(), description.to_owned());
            Arc::new(ToolSchema { name, description, parameters: parameters.into() })
        };
        let summary = json!({"type": "string", "description": "This step, in a few words."});
        properties.entry(SUMMARY).or_insert(summary);
        let plain = schema(&properties);
        if effect != Effect::Reads {
            let risk = json!({"type": "string", "enum": ["LOW", "MEDIUM", "HIGH"]});
            properties.entry(RISK).or_insert(risk);
        }
        let stem = pascal_case(name);
        let definition = ToolDefinition {
            kind: format!("{stem}Tool"),
            title: name.to_owned(),
            description: description.to_owned(),
            action_type: format!("{stem}Action"),
            observation_type: Some(format!("{stem}Observation")),
            annotations: Some(ToolAnnotations {
                read_only_hint: effect == Effect::Reads,
                destructive_hint: effect == Effect::Acts,
                idempotent_hint: effect != Effect::Acts,
                open_world_hint: effect != Effect::Reads,
            }),
            client_tool_name: None,
            input_schema: None,
        };
        Self { definition, with_risk: schema(&properties), plain, added }
    }

    /// Logs its calls as `{stem}Action` and `{stem}Observation`, whatever its name.
    #[must_use]
    pub fn logged_as(mut self, stem: &str) -> Self {
        self.definition.action_type = format!("{stem}Action");
        self.definition.observation_type = Some(format!("{stem}Observation"));
        self
    }

    /// The name that the model calls.
    pub fn name(&self) -> &str {
        &self.plain.name
    }

    /// What the model is told, with a `security_risk` argument if it should rate its calls.
    pub fn schema(&self, rate_risk: bool) -> Arc<ToolSchema> {
        if rate_risk { self.with_risk.clone() } else { self.plain.clone() }
    }
}

fn pascal_case(name: &str) -> String {
    let capitalized = |word: &str| {
        let mut letters = word.chars();
        letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect::<String>()
    };
    // OpenHands writes `SwitchLLMAction`.
    name.split('_')
        .map(|word| if word == "llm" { "LLM".to_owned() } else { capitalized(word) })
        .collect()
}

#[async_trait]
impl<T: Tool> DynTool for T {
    fn spec(&self) -> Arc<ToolSpec> {
        // Agents are built for each run, and deriving a schema costs more than the rest together.
        static SPECS: LazyLock<Mutex<HashMap<TypeId, Arc<ToolSpec>>>> =
            LazyLock::new(Mutex::default);
        let derive = || ToolSpec::new(T::NAME, T::DESCRIPTION, schema_of::<T::Action>(), T::EFFECT);
        SPECS.lock().entry(TypeId::of::<T>()).or_insert_with(|| Arc::new(derive())).clone()
    }

    fn check(&self, arguments: Object) -> Result<(Object, Effect), String> {
        let action = parse::<T::Action>(arguments)?;
        let Ok(Value::Object(mut checked)) = serde_json::to_value(&action) else {
            return Err("the arguments are not an object".to_owned());
        };
        checked.retain(|_, value| !value.is_null());
        Ok((checked, T::effect(&action)))
    }

    async fn call(&self, arguments: Object, call: Call<'_>) -> Observation {
        match parse(arguments) {
            Ok(action) => self.run(action, call).await,
            Err(problem) => Observation::error(problem),
        }
    }
}

fn parse<A: DeserializeOwned>(mut arguments: Object) -> Result<A, String> {
    // Models write null for an argument that they mean to leave out.
    arguments.retain(|_, value| !value.is_null());
    serde_path_to_error::deserialize(Value::Object(arguments)).map_err(|error| error.to_string())
}

/// A plain schema without references or nullable types, which every provider reads.
fn schema_of<A: JsonSchema>() -> Object {
    let simplify = schemars::transform::RecursiveTransform(|schema: &mut schemars::Schema| {
        for noise in ["$schema", "title", "format", "default", "additionalProperties"] {
            if !schema.get(noise).is_some_and(Value::is_object) {
                schema.remove(noise);
            }
        }
        if let Some(Value::Array(values)) = schema.get_mut("enum") {
            values.retain(|value| !value.is_null());
        }
        if let Some(kind) = schema.get_mut("type")
            && let Some([only, null]) = kind.as_array().map(Vec::as_slice)
            && null == "null"
        {
            *kind = only.clone();
        }
    });
    let settings = SchemaSettings::draft07().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    let schema = settings.with_transform(simplify).into_generator().into_root_schema_for::<A>();
    let mut schema = schema.as_object().cloned().unwrap_or_default();
    schema.remove("description");
    schema
}
