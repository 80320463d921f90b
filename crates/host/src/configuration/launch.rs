//! Gives a request to start a conversation its agent, from settings or from an agent profile.

use std::collections::HashSet;

use serde_json::{Value, json};
use smolpaws_protocol::{
    ClientTool, LlmSpec, STORED_SECRETS, SecretSource, StartConversationRequest,
};
use smolpaws_server::api::parse;
use smolpaws_server::{Error, Host};
use uuid::Uuid;

use super::llm::{self, Exposure};
use super::store::Stored;
use super::{agent_settings, profile_error};
use crate::agents::Agents;
use crate::models;

/// How upstream's encrypted values start.
const FERNET: &str = "gAAAAA";

pub fn complete(agents: &Agents, request: &mut StartConversationRequest) -> Result<(), Error> {
    check_client_tools(&mut request.client_tools, &agents.tools())?;
    let other_model = request.agent_launch_additions.llm_profile_ref.take();
    match (request.agent_profile_id, request.agent_settings.take()) {
        (Some(id), None) if request.agent.is_none() => {
            return from_profile(agents, id, other_model, request);
        }
        (Some(_), _) => {
            let rule = "cannot go with `agent` or `agent_settings`";
            return Err(Error::invalid("body.agent_profile_id", rule));
        }
        (None, _) if other_model.is_some() => {
            let place = "body.agent_launch_additions.llm_profile_ref";
            return Err(Error::invalid(place, "needs `agent_profile_id`"));
        }
        (None, Some(mut settings)) if request.agent.is_none() => {
            if let Some(fields) = settings.as_object_mut() {
                fields.entry("llm").or_insert_with(|| json!({"model": models::OURS}));
            }
            request.agent = Some(agent_settings::agent(settings, "body.agent_settings")?);
        }
        (None, _) => {}
    }
    if let Some(Value::Array(tools)) = request.agent.as_mut().and_then(|it| it.get_mut("tools")) {
        agent_settings::leave_out_browser(tools);
    }
    let llm = request.agent.as_ref().and_then(|agent| agent.get("llm"));
    llm.map_or(Ok(()), |llm| check_key(agents, llm, request.secrets_encrypted))
}

fn from_profile(
    agents: &Agents,
    id: Uuid,
    other_model: Option<String>,
    request: &mut StartConversationRequest,
) -> Result<(), Error> {
    let stored = Stored::read(&agents.home)?;
    let profile = stored.agent_profile(id)?;
    let model = other_model.or(profile.llm_profile_ref.clone());
    let llm = match &model {
        Some(name) => llm::describe(&agents.profiles, name, Exposure::Token)
            .map_err(|error| Error::invalid("body.agent_profile_id", error))?,
        None => LlmSpec { model: models::OURS.to_owned(), ..LlmSpec::default() },
    };
    let context = stored.agent_settings.get("agent_context");
    let mut settings = profile.settings(context.is_some_and(|it| it["load_memory"] == true));
    settings.insert("llm".to_owned(), json!(LlmSpec { stream: true, ..llm }));
    request.agent = Some(agent_settings::agent(settings.into(), "body.agent_profile_id")?);

    request.secrets.retain(|name, _| profile.allows_secret(name));
    for name in profile.secret_refs.iter().flatten() {
        request.secrets.entry(name.clone()).or_insert_with(|| SecretSource::Lookup {
            url: format!("{STORED_SECRETS}{name}"),
            headers: Default::default(),
            description: None,
        });
    }
    request.launched_agent_profile = Some(json!({
        "agent_profile_id": id, "revision": profile.revision,
        "secret_refs": profile.secret_refs, "llm_profile_ref": model,
    }));
    Ok(())
}

/// Refuses now a key that could never be used, rather than at the first run.
fn check_key(agents: &Agents, llm: &Value, is_encrypted: bool) -> Result<(), Error> {
    let Some(key) = llm["api_key"].as_str() else { return Ok(()) };
    if is_encrypted && key.starts_with(FERNET) {
        let problem = "was encrypted by another server. Read the settings again";
        return Err(Error::invalid("body.agent.llm.api_key", problem));
    }
    let spec = parse(llm, "body.agent.llm")?;
    match llm::lender(&spec) {
        Some(_) => llm::resolve(&spec, &agents.profiles).map(drop).map_err(profile_error),
        None => Ok(()),
    }
}

fn check_client_tools(tools: &mut [ClientTool], ours: &[&str]) -> Result<(), Error> {
    let mut taken: HashSet<&str> = HashSet::new();
    for ClientTool { name, parameters, .. } in tools {
        let fail = |rule| Err(Error::invalid("body.client_tools", format!("`{name}` {rule}")));
        let plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
        if !plain || !(1..=64).contains(&name.len()) {
            return fail("must have 1 to 64 letters, digits, dashes and underscores");
        }
        let is_ours = ours.contains(&name.as_str()) || name == "invoke_skill";
        if is_ours || taken.contains(name.as_str()) {
            return fail("is the name of another tool");
        }
        if *parameters.entry("type").or_insert("object".into()) != "object" {
            return fail("must have `parameters` of type `object`");
        }
        if parameters.get("properties").is_some_and(|known| known.get("kind").is_some()) {
            return fail("cannot have a parameter `kind`, since each action has that field");
        }
        taken.insert(name);
    }
    Ok(())
}
