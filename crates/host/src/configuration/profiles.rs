//! `/api/profiles`: the profiles of `smolpaws profile`. The active one is its default.

use axum::Json;
use axum::extract::Path;
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use smolpaws_llm::{Profiles, Request};
use smolpaws_protocol::{Failure, LlmSpec, Message, Role};
use smolpaws_server::Error;
use smolpaws_server::api::{Answer, Body, Routes, parse};
use smolpaws_server::routes;
use utoipa::ToSchema;

use super::llm::{self, Exposure};
use super::store::Stored;
use super::{Changed, Config, Rename, profile_error};

const TRIAL_SECONDS: u32 = 15;

pub fn routes() -> Routes {
    routes!(
        list_profiles,
        get_profile,
        save_profile,
        delete_profile,
        rename_profile,
        activate_profile,
        validate_profile
    )
}

#[derive(Serialize, ToSchema)]
struct ProfileList {
    profiles: Vec<ProfileInfo>,
    active_profile: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct ProfileInfo {
    name: String,
    model: String,
    base_url: Option<String>,
    /// Whether it has a key, or needs none.
    api_key_set: bool,
}

#[utoipa::path(get, path = "/api/profiles", responses((status = OK, body = ProfileList)))]
async fn list_profiles(config: Config) -> Answer<ProfileList> {
    let list = |profiles: &Profiles| {
        let info = |(name, profile): (String, _)| {
            let (model, base_url) = llm::litellm_name(&profile);
            ProfileInfo { api_key_set: is_usable(profiles, &name), name, model, base_url }
        };
        let all = profiles.list()?.into_iter().map(info).collect();
        Ok(ProfileList { profiles: all, active_profile: profiles.default()? })
    };
    config.run(move |config| list(&config.profiles).map_err(profile_error)).await
}

/// Clients take a profile without a key for unusable, so this is what we say of keys.
pub fn is_usable(profiles: &Profiles, name: &str) -> bool {
    profiles.model(Some(name)).is_ok()
}

#[derive(Serialize, ToSchema)]
struct ProfileDetail {
    name: String,
    config: LlmSpec,
    api_key_set: bool,
}

/// `X-Expose-Secrets` decides what `config.api_key` holds.
#[utoipa::path(get, path = "/api/profiles/{name}", responses((status = OK, body = ProfileDetail)))]
async fn get_profile(
    config: Config,
    Path(name): Path<String>,
    exposure: Exposure,
) -> Answer<ProfileDetail> {
    let work = move |config: &Config| {
        let llm = llm::describe(&config.profiles, &name, exposure).map_err(profile_error)?;
        Ok(ProfileDetail { api_key_set: is_usable(&config.profiles, &name), name, config: llm })
    };
    config.run(work).await
}

#[derive(Deserialize, ToSchema)]
struct SaveProfile {
    #[schema(value_type = LlmSpec)]
    llm: Value,
    /// False saves it without a key.
    include_secrets: Option<bool>,
}

/// Adds or replaces a profile. Given no key, it keeps the one that it has while its address stays.
#[utoipa::path(post, path = "/api/profiles/{name}", request_body = SaveProfile,
    responses((status = CREATED, body = Changed)))]
async fn save_profile(
    config: Config,
    Path(name): Path<String>,
    Body(body): Body<SaveProfile>,
) -> Result<(StatusCode, Json<Changed>), Error> {
    let work = move |config: &Config| {
        let spec = config.completed(&name, &body.llm, "body")?;
        config.save_profile(&name, &spec, body.include_secrets != Some(false))?;
        Ok(Changed::new(name, "saved"))
    };
    Ok((StatusCode::CREATED, config.run(work).await?))
}

impl Config {
    /// Reads the `llm` under `place`. Without a key it gets that of the profile `name`, if it may.
    pub(super) fn completed(&self, name: &str, llm: &Value, place: &str) -> Result<LlmSpec, Error> {
        self.server.check_agent(&json!({"llm": llm}), place)?;
        let mut spec: LlmSpec = parse(llm, place)?;
        spec.api_key.take_if(|key| key.trim().is_empty() || key == llm::HIDDEN);
        spec.base_url.take_if(|url| url.trim().is_empty());
        if spec.api_key.is_none() {
            spec.api_key = Some(llm::token(name));
            if llm::resolve(&spec, &self.profiles).is_err() {
                spec.api_key = None;
            }
        }
        Ok(spec)
    }

    pub(super) fn save_profile(
        &self,
        name: &str,
        spec: &LlmSpec,
        with_key: bool,
    ) -> Result<(), Error> {
        let (profile, key) = llm::resolve(spec, &self.profiles).map_err(profile_error)?;
        self.profiles.put(name, &profile, key.filter(|_| with_key)).map_err(profile_error)?;
        self.host.answer_kept_messages(&self.server)
    }
}

/// 409 while an agent profile names it.
#[utoipa::path(delete, path = "/api/profiles/{name}", responses((status = OK, body = Changed)))]
async fn delete_profile(config: Config, Path(name): Path<String>) -> Answer<Changed> {
    let work = move |config: &Config| {
        let mut agents = Stored::read(&config.home)?.agent_profiles.into_iter();
        if let Some((user, _)) = agents.find(|(_, it)| it.llm_profile_ref.as_ref() == Some(&name)) {
            let problem = format!("The agent profile `{user}` uses `{name}`. Change that first.");
            return Err(Error::Conflict(problem));
        }
        match config.profiles.remove(&name) {
            Ok(()) | Err(smolpaws_llm::Error::NoModel(_)) => Ok(Changed::new(name, "deleted")),
            Err(error) => Err(profile_error(error)),
        }
    };
    config.run(work).await
}

/// Agent profiles follow the new name.
#[utoipa::path(post, path = "/api/profiles/{name}/rename", request_body = Rename,
    responses((status = OK, body = Changed)))]
async fn rename_profile(
    config: Config,
    Path(old): Path<String>,
    Body(Rename { new_name }): Body<Rename>,
) -> Answer<Changed> {
    let work = move |config: &Config| {
        let profiles = &config.profiles;
        let profile = profiles.get(&old).map_err(profile_error)?;
        if old == new_name {
            return Ok(Changed::new(new_name, "left as it is"));
        }
        if profiles.get(&new_name).is_ok() {
            return Err(Error::Conflict(format!("The profile `{new_name}` exists.")));
        }
        // The old one goes last, so a crash in between loses nothing.
        let copy = || {
            profiles.add(&new_name, &profile, profiles.key(&old)?)?;
            let was_default = profiles.default()?.as_ref() == Some(&old);
            if was_default { profiles.set_default(&new_name) } else { Ok(()) }
        };
        Stored::change(&config.home, |stored| {
            let names = stored.agent_profiles.values_mut().flat_map(|it| &mut it.llm_profile_ref);
            names.filter(|name| **name == old).for_each(|name| name.clone_from(&new_name));
            copy().map_err(profile_error)
        })?;
        profiles.remove(&old).map_err(profile_error)?;
        Ok(Changed::new(new_name, "renamed"))
    };
    config.run(work).await
}

#[derive(Serialize, ToSchema)]
struct Activated {
    #[serde(flatten)]
    change: Changed,
    llm_applied: bool,
}

/// Makes it the default, for chats too.
#[utoipa::path(post, path = "/api/profiles/{name}/activate", responses((status = OK, body = Activated)))]
async fn activate_profile(config: Config, Path(name): Path<String>) -> Answer<Activated> {
    let work = move |config: &Config| {
        config.profiles.set_default(&name).map_err(profile_error)?;
        Ok(Activated { change: Changed::new(name, "activated"), llm_applied: true })
    };
    config.run(work).await
}

#[derive(Serialize, ToSchema)]
struct Verdict {
    valid: bool,
    /// `{type, message}`.
    #[schema(value_type = Option<Object>)]
    error: Option<Value>,
}

/// Makes one short call to the model, and saves nothing.
#[utoipa::path(post, path = "/api/profiles/{name}/validate", request_body = SaveProfile,
    responses((status = OK, body = Verdict)))]
async fn validate_profile(
    config: Config,
    Path(name): Path<String>,
    Body(body): Body<SaveProfile>,
) -> Answer<Verdict> {
    let spec = config.completed(&name, &body.llm, "body")?;
    let spec = LlmSpec { num_retries: Some(0), timeout: Some(TRIAL_SECONDS), ..spec };
    let trial = async {
        let messages = &[Message::new(Role::User, "Reply with one word.")];
        let request = Request { messages, ..Request::default() };
        let (profile, key) = llm::resolve(&spec, &config.profiles)?;
        config.profiles.connect(&profile, key)?.complete(request).await
    };
    let error = trial.await.err().map(Failure::from);
    let error = error.map(|failure| json!({"type": failure.code, "message": failure.detail}));
    Ok(Json(Verdict { valid: error.is_none(), error }))
}
