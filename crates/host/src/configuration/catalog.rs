//! What there is to choose from: skills, tools and models.

use std::path::PathBuf;

use axum::Json;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use smolpaws_llm::PROVIDERS;
use smolpaws_protocol::{Skill, Trigger, or_default};
use smolpaws_sandbox::Policy;
use smolpaws_server::api::unserved::refuse;
use smolpaws_server::api::{Answer, Body, Params, Routes};
use smolpaws_server::routes;
use smolpaws_server::{Error, Host};
use utoipa::{IntoParams, ToSchema};

use super::agent_settings::DEFAULT_TOOLS;
use super::{Config, llm, profile_error};
use crate::skills;

pub fn routes() -> Routes {
    routes!(
        load_skills,
        skill_catalog,
        load_hooks,
        list_tools,
        tool_catalog,
        list_providers,
        list_models,
        verified_models,
        provider_connections,
        installed_skills,
        installed_plugins,
        installed_extensions,
        automations
    )
}

#[derive(Deserialize, ToSchema)]
struct SkillsRequest {
    /// On by default: the home's skills.
    load_user: Option<bool>,
    /// On by default: the skills of `project_dir`.
    load_project: Option<bool>,
    #[schema(value_type = Option<String>)]
    project_dir: Option<PathBuf>,
    /// Not served.
    #[serde(default, deserialize_with = "or_default")]
    registered_marketplaces: Vec<Value>,
    /// Not served.
    #[serde(default, deserialize_with = "or_default")]
    org_configs: Vec<Value>,
}

#[derive(Serialize, ToSchema)]
struct SkillList {
    skills: Vec<SkillInfo>,
    /// How many came from `user`, `project` and `public`.
    #[schema(value_type = Object)]
    sources: Value,
}

#[derive(Serialize, ToSchema)]
struct SkillInfo {
    #[serde(flatten)]
    skill: Skill,
    /// `repo`, `knowledge` or `agentskills`.
    r#type: &'static str,
    triggers: Vec<String>,
    /// `user` or `project`.
    origin: &'static str,
}

impl SkillList {
    fn new(project: Vec<Skill>, user: Vec<Skill>) -> Self {
        let sources = json!({"public": 0, "user": user.len(), "project": project.len()});
        let of_project = project.len();
        let info = |(index, skill): (usize, Skill)| SkillInfo {
            r#type: match &skill {
                Skill { is_agentskills_format: true, .. } => "agentskills",
                Skill { trigger: Some(_), .. } => "knowledge",
                Skill { trigger: None, .. } => "repo",
            },
            triggers: skill.trigger.iter().flat_map(Trigger::words).cloned().collect(),
            origin: if index < of_project { "project" } else { "user" },
            skill,
        };
        let skills = skills::distinct([project, user]).into_iter().enumerate().map(info).collect();
        Self { skills, sources }
    }
}

/// Reads skills from disk. None are downloaded, so there are no public ones.
#[utoipa::path(post, path = "/api/skills", request_body = SkillsRequest,
    responses((status = OK, body = SkillList)))]
async fn load_skills(config: Config, Body(request): Body<SkillsRequest>) -> Answer<SkillList> {
    refuse([
        ("`registered_marketplaces`", !request.registered_marketplaces.is_empty()),
        ("`org_configs`", !request.org_configs.is_empty()),
    ])?;
    let folder = request.project_dir.filter(|_| request.load_project != Some(false));
    let folder = folder.and_then(|folder| std::path::absolute(folder).ok());
    let work = move |config: &Config| {
        let project = folder.filter(|folder| folder.is_dir()).map(|folder| {
            let home = config.home.root();
            let policy = Policy::new(&folder, home.join("sandbox/skills"));
            let policy = Policy { hidden: vec![home.to_owned()], ..policy };
            config.skills.of_project(&policy, false)
        });
        let user = (request.load_user != Some(false)).then(|| config.skills.of_home());
        Ok(SkillList::new(project.unwrap_or_default(), user.unwrap_or_default()))
    };
    config.run(work).await
}

/// The home's skills.
#[utoipa::path(get, path = "/api/skills/catalog", responses((status = OK, body = SkillList)))]
async fn skill_catalog(config: Config) -> Answer<SkillList> {
    config.run(|config| Ok(SkillList::new(Vec::new(), config.skills.of_home()))).await
}

#[derive(Deserialize, ToSchema)]
struct HooksRequest {
    #[schema(value_type = Option<String>)]
    project_dir: Option<PathBuf>,
}

/// Says that a project has no hooks. 501 if it has some, since they would not be run.
#[utoipa::path(post, path = "/api/hooks", request_body = HooksRequest, responses((status = OK, body = Object)))]
async fn load_hooks(Body(request): Body<HooksRequest>) -> Answer<Value> {
    let file = request.project_dir.map(|folder| folder.join(".openhands/hooks.json"));
    refuse([("`.openhands/hooks.json`", file.is_some_and(|file| skills::is_there(&file)))])?;
    Ok(Json(json!({"hook_config": null})))
}

#[utoipa::path(get, path = "/api/tools/", responses((status = OK, body = Vec<String>)))]
async fn list_tools(config: Config) -> Json<Vec<&'static str>> {
    Json(config.tools())
}

#[utoipa::path(get, path = "/api/tools/catalog", responses((status = OK, body = Object)))]
async fn tool_catalog(config: Config) -> Json<Value> {
    let entry = |name: &str| {
        json!({
            "name": name, "usable": true, "in_default_set": DEFAULT_TOOLS.contains(&name),
            "user_selectable": !matches!(name, "finish" | "think"),
        })
    };
    Json(json!({"tools": config.tools().into_iter().map(entry).collect::<Value>()}))
}

impl Config {
    /// The `provider/model` names of each provider's first choice and of the home's profiles.
    fn model_names(&self) -> Result<Vec<String>, Error> {
        let suggested = PROVIDERS.iter().filter(|provider| provider.needs_key);
        let suggested = suggested.filter_map(|it| Some(format!("{}/{}", it.id, it.default_model?)));
        let own = self.profiles.list().map_err(profile_error)?;
        let mut names: Vec<_> =
            own.iter().map(|(_, profile)| llm::litellm_name(profile).0).chain(suggested).collect();
        names.sort();
        names.dedup();
        Ok(names)
    }
}

#[utoipa::path(get, path = "/api/llm/providers", responses((status = OK, body = Object)))]
async fn list_providers(config: Config) -> Answer<Value> {
    let names = config.model_names()?;
    let mut providers: Vec<_> = names.iter().filter_map(|name| name.split('/').next()).collect();
    providers.dedup();
    Ok(Json(json!({"providers": providers})))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct ModelQuery {
    provider: Option<String>,
}

/// Suggestions only: any model of a known provider can be named.
#[utoipa::path(get, path = "/api/llm/models", params(ModelQuery), responses((status = OK, body = Object)))]
async fn list_models(config: Config, Params(query): Params<ModelQuery>) -> Answer<Value> {
    let mut names = config.model_names()?;
    names.retain(|name| {
        query.provider.as_deref().is_none_or(|it| name.split('/').next() == Some(it))
    });
    Ok(Json(json!({"models": names})))
}

/// Always empty: smolpaws vouches for no model.
#[utoipa::path(get, path = "/api/llm/models/verified", responses((status = OK, body = Object)))]
async fn verified_models() -> Json<Value> {
    Json(json!({"models": {}}))
}

/// Always empty: each profile has its own key.
#[utoipa::path(get, path = "/api/llm/provider-connections", responses((status = OK, body = Vec<Object>)))]
async fn provider_connections() -> Json<Value> {
    Json(json!([]))
}

/// Always empty: nothing can be installed from a marketplace.
#[utoipa::path(get, path = "/api/skills/installed", responses((status = OK, body = Object)))]
async fn installed_skills() -> Json<Value> {
    Json(json!({"skills": []}))
}

/// Always empty: plugins cannot be installed.
#[utoipa::path(get, path = "/api/plugins/installed", responses((status = OK, body = Object)))]
async fn installed_plugins() -> Json<Value> {
    Json(json!({"plugins": []}))
}

/// Always empty: extensions cannot be installed.
#[utoipa::path(get, path = "/api/canvas-extensions/installed", responses((status = OK, body = Object)))]
async fn installed_extensions() -> Json<Value> {
    Json(json!({"canvas_extensions": []}))
}

/// Always empty. Automations are another OpenHands service, which Agent Canvas expects here.
#[utoipa::path(get, path = "/api/automation/v1", responses((status = OK, body = Object)))]
async fn automations() -> Json<Value> {
    Json(json!({"automations": [], "total": 0}))
}
