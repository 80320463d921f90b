//! From a request to start a conversation to its record.

use serde_json::{Value, json};
use smolpaws_protocol::{AgentSpec, LaunchAdditions, StartConversationRequest, Tags};

use super::{parse, unserved};
use crate::{Error, Host, Record};

const SUFFIX_CHARS: usize = 32_768;
const TAG_CHARS: usize = 256;

pub fn record(host: &dyn Host, mut request: StartConversationRequest) -> Result<Record, Error> {
    check_tags(&request.tags)?;
    unserved::in_request(&request)?;
    host.complete(&mut request)?;
    let folder = &mut request.workspace.working_dir;
    *folder = std::path::absolute(&*folder)
        .map_err(|error| Error::invalid("body.workspace.working_dir", error))?;

    let agent = request
        .agent
        .as_mut()
        .ok_or_else(|| Error::invalid("body.agent", "missing field `agent`"))?;
    if !agent.is_object() {
        return Err(Error::invalid("body.agent", "must be an object"));
    }
    if agent["kind"].as_str().is_some_and(|kind| kind != "Agent") {
        return Err(Error::NotServed(format!("The agent kind {}", agent["kind"])));
    }
    agent["kind"] = "Agent".into();
    // We download no skills, and the agent that we echo says so. Python's client sends its own.
    if let Some(asked) = agent.pointer_mut("/agent_context/load_public_skills") {
        *asked = false.into();
    }
    let spec: AgentSpec = parse(&*agent, "body.agent")?;
    add_to_agent(agent, spec, std::mem::take(&mut request.agent_launch_additions))?;
    Ok(Record::new(request, None))
}

fn add_to_agent(
    agent: &mut Value,
    spec: AgentSpec,
    additions: LaunchAdditions,
) -> Result<(), Error> {
    let suffix = additions.system_message_suffix_append.filter(|suffix| !suffix.trim().is_empty());
    if suffix.is_none() && additions.skills.is_empty() {
        return Ok(());
    }
    let (context, known) = (&mut agent["agent_context"], spec.agent_context.unwrap_or_default());
    if !context.is_object() {
        *context = json!({});
    }
    if let Some(suffix) = suffix {
        if suffix.chars().count() > SUFFIX_CHARS {
            let place = "body.agent_launch_additions.system_message_suffix_append";
            return Err(Error::invalid(
                place,
                format!("must have at most {SUFFIX_CHARS} characters"),
            ));
        }
        let parts: Vec<_> = known.system_message_suffix.into_iter().chain([suffix]).collect();
        context["system_message_suffix"] = parts.join("\n\n").into();
    }
    if !additions.skills.is_empty() {
        let kept = known
            .skills
            .into_iter()
            .filter(|old| additions.skills.iter().all(|new| new.name != old.name));
        context["skills"] = json!(kept.chain(additions.skills.clone()).collect::<Vec<_>>());
    }
    Ok(())
}

/// Python's client refuses a conversation whose tags break these rules.
pub fn check_tags(tags: &Tags) -> Result<(), Error> {
    let plain = |key: &str| {
        !key.is_empty() && key.bytes().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit())
    };
    if tags.iter().all(|(key, value)| plain(key) && value.chars().count() <= TAG_CHARS) {
        return Ok(());
    }
    let rule = format!("keys must be of a-z and 0-9, and values at most {TAG_CHARS} characters");
    Err(Error::invalid("body.tags", rule))
}
