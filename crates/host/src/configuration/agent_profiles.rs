//! `/api/agent-profiles`: named agents, each of which names its model profile.

use axum::Json;
use axum::extract::Path;
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use smolpaws_protocol::{Object, or_default};
use smolpaws_server::Error;
use smolpaws_server::api::unserved::refuse;
use smolpaws_server::api::{Answer, Body, Routes, parse};
use smolpaws_server::routes;
use utoipa::ToSchema;
use uuid::Uuid;

use super::settings::patched;
use super::store::Stored;
use super::{Changed, Config, Rename, agent_settings, profile_error};

const DEFAULT: &str = "default";
const MAX_PROFILES: usize = 50;

pub fn routes() -> Routes {
    routes!(
        list_agent_profiles,
        get_agent_profile,
        save_agent_profile,
        delete_agent_profile,
        rename_agent_profile,
        activate_agent_profile
    )
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct AgentProfile {
    pub id: Uuid,
    pub revision: u64,
    /// Without one, it follows the default model profile.
    pub llm_profile_ref: Option<String>,
    /// Without a list, it may use any secret.
    pub secret_refs: Option<Vec<String>>,
    system_message_suffix: Option<String>,
    #[serde(deserialize_with = "or_default")]
    disabled_skills: Vec<String>,
    mcp_server_refs: Option<Vec<String>>,
    /// The fields that it shares with `agent_settings`.
    #[serde(flatten)]
    settings: Object,
}

impl AgentProfile {
    pub fn allows_secret(&self, name: &str) -> bool {
        self.secret_refs.as_ref().is_none_or(|names| names.iter().any(|it| it == name))
    }

    /// Its `agent_settings`, without a model.
    pub fn settings(&self, load_memory: bool) -> Object {
        let context = json!({
            "system_message_suffix": self.system_message_suffix,
            "disabled_skills": self.disabled_skills,
            "load_user_skills": true, "load_project_skills": true, "load_memory": load_memory,
        });
        self.settings.clone().into_iter().chain([("agent_context".to_owned(), context)]).collect()
    }
}

/// Clients count on a profile named `default`, and on one that is active.
pub fn seed(stored: &mut Stored) {
    let profiles = &mut stored.agent_profiles;
    // The id must be the same at each reading, and another than that of a renamed `default`.
    let mut ids = (0..).map(|n: u64| Uuid::new_v5(&Uuid::NAMESPACE_OID, &n.to_be_bytes()));
    let id = ids.find(|id| profiles.values().all(|it| it.id != *id)).unwrap_or_default();
    let fresh = || AgentProfile { id, ..AgentProfile::default() };
    let default = profiles.entry(DEFAULT.to_owned()).or_insert_with(fresh).id;
    let active = stored.active_agent_profile_id.filter(|id| stored.agent_profile(*id).is_ok());
    stored.active_agent_profile_id = active.or(Some(default));
}

impl Stored {
    pub fn agent_profile(&self, id: Uuid) -> Result<&AgentProfile, Error> {
        self.agent_profiles.values().find(|profile| profile.id == id).ok_or_else(missing)
    }

    fn check_new_name(&self, name: &str, place: &str) -> Result<(), Error> {
        if !smolpaws_llm::is_profile_name(name) {
            let rule = "must have up to 64 letters, digits, dots, dashes and underscores";
            return Err(Error::invalid(place, rule));
        }
        if self.agent_profiles.contains_key(name) {
            return Err(Error::Conflict(format!("The agent profile `{name}` exists.")));
        }
        Ok(())
    }
}

fn missing() -> Error {
    Error::NotFound("Agent profile")
}

impl Config {
    fn agent_profile_info(&self, name: &str, profile: &AgentProfile) -> Result<Value, Error> {
        let mut info = json!(profile);
        let mut shared = patched(agent_settings::defaults(), profile.settings.clone());
        for field in ["agent_kind", "tools", "persona", "condenser", "verification"] {
            info[field] = shared[field].take();
        }
        info["name"] = name.into();
        if profile.llm_profile_ref.is_none() {
            let model = self.profiles.default().map_err(profile_error)?;
            info["llm_profile_ref"] = model.as_deref().unwrap_or(DEFAULT).into();
        }
        Ok(info)
    }
}

#[derive(Serialize, ToSchema)]
struct AgentProfileList {
    #[schema(value_type = Vec<Object>)]
    profiles: Vec<Value>,
    active_agent_profile_id: Option<Uuid>,
}

#[utoipa::path(get, path = "/api/agent-profiles", responses((status = OK, body = AgentProfileList)))]
async fn list_agent_profiles(config: Config) -> Answer<AgentProfileList> {
    let work = |config: &Config| {
        let Stored { agent_profiles, active_agent_profile_id, .. } = Stored::read(&config.home)?;
        let infos = agent_profiles.iter().map(|(name, it)| config.agent_profile_info(name, it));
        Ok(AgentProfileList { profiles: infos.collect::<Result<_, _>>()?, active_agent_profile_id })
    };
    config.run(work).await
}

#[derive(Serialize, ToSchema)]
struct AgentProfileDetail {
    name: String,
    #[schema(value_type = Object)]
    profile: Value,
}

#[utoipa::path(get, path = "/api/agent-profiles/{name}", responses((status = OK, body = AgentProfileDetail)))]
async fn get_agent_profile(config: Config, Path(name): Path<String>) -> Answer<AgentProfileDetail> {
    let work = move |config: &Config| {
        let profile =
            Stored::read(&config.home)?.agent_profiles.remove(&name).ok_or_else(missing)?;
        Ok(AgentProfileDetail { profile: config.agent_profile_info(&name, &profile)?, name })
    };
    config.run(work).await
}

/// Adds or replaces an agent profile. Its id stays, and its revision rises.
#[utoipa::path(post, path = "/api/agent-profiles/{name}", request_body = Object,
    responses((status = CREATED, body = Changed)))]
async fn save_agent_profile(
    config: Config,
    Path(name): Path<String>,
    Body(mut body): Body<Object>,
) -> Result<(StatusCode, Json<Changed>), Error> {
    body.retain(|field, _| field != "id" && field != "revision");
    let mut profile: AgentProfile = parse(Value::from(body), "body")?;
    let names_servers = profile.mcp_server_refs.as_ref().is_some_and(|names| !names.is_empty());
    refuse([("`mcp_server_refs`", names_servers)])?;
    config.check_agent_settings(profile.settings(false), "body")?;
    profile.settings.retain(|field, _| ["tools", "persona", "condenser"].contains(&field.as_str()));
    let save = move |stored: &mut Stored| {
        (profile.id, profile.revision) = match stored.agent_profiles.get(&name) {
            Some(old) => (old.id, old.revision.saturating_add(1)),
            None if stored.agent_profiles.len() >= MAX_PROFILES => {
                let problem = format!("There are {MAX_PROFILES} agent profiles. Delete one first.");
                return Err(Error::Conflict(problem));
            }
            None => stored.check_new_name(&name, "path.name").map(|()| (Uuid::new_v4(), 0))?,
        };
        stored.agent_profiles.insert(name.clone(), profile);
        Ok(Changed::new(name, "saved"))
    };
    Ok((StatusCode::CREATED, config.change(save).await?))
}

/// Deleting `default` resets it.
#[utoipa::path(delete, path = "/api/agent-profiles/{name}", responses((status = OK, body = Changed)))]
async fn delete_agent_profile(config: Config, Path(name): Path<String>) -> Answer<Changed> {
    let delete = move |stored: &mut Stored| {
        stored.agent_profiles.remove(&name);
        Ok(Changed::new(name, "deleted"))
    };
    config.change(delete).await
}

#[utoipa::path(post, path = "/api/agent-profiles/{name}/rename", request_body = Rename,
    responses((status = OK, body = Changed)))]
async fn rename_agent_profile(
    config: Config,
    Path(old): Path<String>,
    Body(Rename { new_name }): Body<Rename>,
) -> Answer<Changed> {
    let rename = move |stored: &mut Stored| {
        let profile = stored.agent_profiles.remove(&old).ok_or_else(missing)?;
        stored.check_new_name(&new_name, "body.new_name")?;
        stored.agent_profiles.insert(new_name.clone(), profile);
        Ok(Changed::new(new_name, "renamed"))
    };
    config.change(rename).await
}

#[derive(Serialize, ToSchema)]
struct ActivatedAgent {
    id: Uuid,
    message: &'static str,
    agent_settings_applied: bool,
}

/// Marks the agent profile that clients should start from.
#[utoipa::path(post, path = "/api/agent-profiles/{profile_id}/activate",
    responses((status = OK, body = ActivatedAgent)))]
async fn activate_agent_profile(config: Config, Path(id): Path<String>) -> Answer<ActivatedAgent> {
    let id = id.parse().map_err(|_| missing())?;
    let activate = move |stored: &mut Stored| {
        stored.active_agent_profile_id = Some(stored.agent_profile(id)?.id);
        let message = "The agent profile was activated.";
        Ok(ActivatedAgent { id, message, agent_settings_applied: false })
    };
    config.change(activate).await
}
