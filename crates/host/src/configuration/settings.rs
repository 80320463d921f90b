//! `/api/settings`. Its model is the default profile; the rest is what clients start from.

use std::num::NonZeroU32;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use smolpaws_protocol::{DEFAULT_STEPS, LlmSpec, Object};
use smolpaws_server::Error;
use smolpaws_server::api::unserved::{is_set, refuse};
use smolpaws_server::api::{Answer, Body, Routes, parse};
use smolpaws_server::routes;
use utoipa::ToSchema;
use uuid::Uuid;

use super::llm::{self, Exposure};
use super::store::Stored;
use super::{Config, agent_settings, profile_error, profiles};
use crate::models;

/// The profile that holds a model chosen in the settings, so that no other is overwritten.
const OWN_PROFILE: &str = "settings";
const AGENT_DIFF: &str = "body.agent_settings_diff";

pub fn routes() -> Routes {
    routes!(get_settings, update_settings)
}

#[derive(Serialize, ToSchema)]
struct SettingsInfo {
    #[schema(value_type = Object)]
    agent_settings: Value,
    #[schema(value_type = Object)]
    conversation_settings: Value,
    /// A client's own preferences.
    #[schema(value_type = Object)]
    misc_settings: Object,
    llm_api_key_is_set: bool,
    active_profile: Option<String>,
    active_agent_profile_id: Option<Uuid>,
}

#[derive(Serialize, Deserialize)]
#[serde(default)]
pub struct ConversationSettings {
    max_iterations: NonZeroU32,
    confirmation_mode: bool,
    security_analyzer: Analyzer,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Analyzer {
    Llm,
    None,
}

impl Default for ConversationSettings {
    fn default() -> Self {
        Self {
            max_iterations: NonZeroU32::new(DEFAULT_STEPS).unwrap_or(NonZeroU32::MAX),
            confirmation_mode: false,
            security_analyzer: Analyzer::Llm,
        }
    }
}

/// `X-Expose-Secrets` decides what `agent_settings.llm.api_key` holds.
#[utoipa::path(get, path = "/api/settings", responses((status = OK, body = SettingsInfo)))]
async fn get_settings(config: Config, exposure: Exposure) -> Answer<SettingsInfo> {
    config.run(move |config| config.settings_info(exposure)).await
}

/// Each `diff` is a JSON merge patch: null restores a default.
#[derive(Deserialize, ToSchema)]
struct SettingsUpdate {
    #[schema(value_type = Option<Object>)]
    agent_settings_diff: Option<Object>,
    #[schema(value_type = Option<Object>)]
    conversation_settings_diff: Option<Object>,
    #[schema(value_type = Option<Object>)]
    misc_settings_diff: Option<Object>,
    active_profile: Option<String>,
    active_agent_profile_id: Option<Uuid>,
    /// Not served.
    active_meta_profile: Option<String>,
}

#[utoipa::path(patch, path = "/api/settings", request_body = SettingsUpdate,
    responses((status = OK, body = SettingsInfo)))]
async fn update_settings(
    config: Config,
    Body(update): Body<SettingsUpdate>,
) -> Answer<SettingsInfo> {
    refuse([("`active_meta_profile`", update.active_meta_profile.is_some())])?;
    let work = move |config: &Config| {
        Stored::change(&config.home, |stored| config.apply(stored, update))?;
        config.settings_info(Exposure::Nothing)
    };
    config.run(work).await
}

impl Config {
    fn settings_info(&self, exposure: Exposure) -> Result<SettingsInfo, Error> {
        let stored = Stored::read(&self.home)?;
        let active = self.profiles.default().map_err(profile_error)?;
        let mut agent_settings = patched(agent_settings::defaults(), stored.agent_settings);
        agent_settings["llm"] = self.llm_of(active.as_deref(), exposure)?;
        let conversation = json!(ConversationSettings::default());
        Ok(SettingsInfo {
            agent_settings,
            conversation_settings: patched(conversation, stored.conversation_settings),
            misc_settings: stored.misc_settings,
            llm_api_key_is_set: (active.as_ref())
                .is_some_and(|name| profiles::is_usable(&self.profiles, name)),
            active_profile: active,
            active_agent_profile_id: stored.active_agent_profile_id,
        })
    }

    fn llm_of(&self, profile: Option<&str>, exposure: Exposure) -> Result<Value, Error> {
        Ok(json!(match profile {
            Some(name) => llm::describe(&self.profiles, name, exposure).map_err(profile_error)?,
            None => LlmSpec { model: models::OURS.to_owned(), ..LlmSpec::default() },
        }))
    }

    /// Profiles change last, once all else has passed its checks.
    fn apply(&self, stored: &mut Stored, update: SettingsUpdate) -> Result<(), Error> {
        let mut agent_diff = update.agent_settings_diff.unwrap_or_default();
        let llm_diff = agent_diff.remove("llm").filter(|diff| !diff.is_null());
        patch(&mut stored.agent_settings, agent_diff);
        self.check_agent_settings(stored.agent_settings.clone(), AGENT_DIFF)?;
        let known = agent_settings::defaults();
        stored.agent_settings.retain(|name, _| known.get(name).is_some());
        let kept = json!(stored.agent_settings);
        let secrets = [&kept["agent_context"]["secrets"], &kept["verification"]["critic_api_key"]];
        if secrets.into_iter().any(is_set) {
            return Err(Error::invalid(AGENT_DIFF, "save secrets at /api/settings/secrets"));
        }

        let conversation = &mut stored.conversation_settings;
        patch(conversation, update.conversation_settings_diff.unwrap_or_default());
        parse::<ConversationSettings>(json!(conversation), "body.conversation_settings_diff")?;
        patch(&mut stored.misc_settings, update.misc_settings_diff.unwrap_or_default());
        if let Some(id) = update.active_agent_profile_id {
            stored.active_agent_profile_id = Some(stored.agent_profile(id)?.id);
        }
        self.choose_model(update.active_profile, llm_diff)
    }

    fn choose_model(&self, asked: Option<String>, diff: Option<Value>) -> Result<(), Error> {
        let current = self.profiles.default().map_err(profile_error)?;
        let mut chosen = asked.or(current.clone());
        if let Some(diff) = diff {
            let before = self.llm_of(chosen.as_deref(), Exposure::Nothing)?;
            let mut after = before.clone();
            json_patch::merge(&mut after, &diff);
            let spec = self.completed(chosen.as_deref().unwrap_or_default(), &after, AGENT_DIFF)?;
            let has_new_key = spec.api_key != chosen.as_deref().map(llm::token);
            if has_new_key || json!(LlmSpec { api_key: None, ..spec.clone() }) != before {
                self.save_profile(OWN_PROFILE, &spec, true)?;
                chosen = Some(OWN_PROFILE.to_owned());
            }
        }
        match chosen.filter(|name| Some(name) != current.as_ref()) {
            Some(name) => self.profiles.set_default(&name).map_err(profile_error),
            None => Ok(()),
        }
    }

    /// Refuses settings from which no conversation could start, whatever its model.
    pub(super) fn check_agent_settings(&self, mut all: Object, place: &str) -> Result<(), Error> {
        // Stored settings are not encrypted, and a server's entry holds keys.
        refuse([("A stored `mcp_config`", all.get("mcp_config").is_some_and(is_set))])?;
        all.insert("llm".to_owned(), json!({"model": models::OURS}));
        self.server.check_agent(&agent_settings::agent(all.into(), place)?, place)
    }
}

pub fn patched(mut document: Value, diff: Object) -> Value {
    json_patch::merge(&mut document, &diff.into());
    document
}

fn patch(fields: &mut Object, diff: Object) {
    if let Value::Object(merged) = patched(std::mem::take(fields).into(), diff) {
        *fields = merged;
    }
}
