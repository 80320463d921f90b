//! `/api/settings/secrets`: named secrets for conversations. They share `secrets.json` with our
//! own keys, under a prefix that keeps those out of reach.

use axum::extract::Path;
use serde::{Deserialize, Serialize};
use smolpaws_llm::{ExposeSecret, SecretStore};
use smolpaws_server::Error;
use smolpaws_server::api::{Answer, Body, Params, Routes};
use smolpaws_server::routes;
use utoipa::{IntoParams, ToSchema};
use uuid::Uuid;

use super::llm::HIDDEN;
use super::store::Stored;
use super::{Config, Deleted, file_error};
use crate::Home;

const PREFIX: &str = "custom:";
const MAX_VALUE_BYTES: usize = 64 << 10;

pub fn routes() -> Routes {
    routes!(list_secrets, save_secret, get_secret, delete_secret)
}

/// The value of the secret `name`.
pub fn value(home: &Home, name: &str) -> Result<String, Error> {
    let value = SecretStore::new(home.root()).get(&key(name, "path.name")?).map_err(file_error)?;
    Ok(value.ok_or(Error::NotFound("Secret"))?.expose_secret().to_owned())
}

fn key(name: &str, place: &str) -> Result<String, Error> {
    let valid = name.len() <= 64
        && name.starts_with(|first: char| first.is_ascii_alphabetic())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    let rule = "must have up to 64 letters, digits and underscores, and start with a letter";
    valid.then(|| format!("{PREFIX}{name}")).ok_or_else(|| Error::invalid(place, rule))
}

#[derive(Serialize, ToSchema)]
struct SecretList {
    secrets: Vec<SecretInfo>,
}

#[derive(Serialize, ToSchema)]
struct SecretInfo {
    name: String,
    description: Option<String>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct SecretQuery {
    /// Only those that this agent profile may use.
    agent_profile_id: Option<Uuid>,
}

#[utoipa::path(get, path = "/api/settings/secrets", params(SecretQuery),
    responses((status = OK, body = SecretList)))]
async fn list_secrets(config: Config, Params(query): Params<SecretQuery>) -> Answer<SecretList> {
    let work = move |config: &Config| {
        let stored = Stored::read(&config.home)?;
        let profile = query.agent_profile_id.map(|id| stored.agent_profile(id)).transpose()?;
        let names = SecretStore::new(config.home.root()).names().map_err(file_error)?;
        let secrets = (names.iter().filter_map(|name| name.strip_prefix(PREFIX)))
            .filter(|name| profile.is_none_or(|profile| profile.allows_secret(name)))
            .map(|name| SecretInfo {
                name: name.to_owned(),
                description: stored.secret_descriptions.get(name).cloned(),
            });
        Ok(SecretList { secrets: secrets.collect() })
    };
    config.run(work).await
}

#[derive(Deserialize, ToSchema)]
struct SaveSecret {
    #[schema(pattern = "^[a-zA-Z][a-zA-Z0-9_]{0,63}$")]
    name: String,
    value: String,
    description: Option<String>,
}

#[utoipa::path(put, path = "/api/settings/secrets", request_body = SaveSecret,
    responses((status = OK, body = SecretInfo)))]
async fn save_secret(config: Config, Body(body): Body<SaveSecret>) -> Answer<SecretInfo> {
    let SaveSecret { name, value, description } = body;
    let key = key(&name, "body.name")?;
    if value.trim().is_empty() || value == HIDDEN || value.len() > MAX_VALUE_BYTES {
        let rule = format!("must be the secret itself, of at most {} KiB", MAX_VALUE_BYTES >> 10);
        return Err(Error::invalid("body.value", rule));
    }
    let work = move |config: &Config| {
        Stored::change(&config.home, |stored| {
            SecretStore::new(config.home.root()).set(&key, &value.into()).map_err(file_error)?;
            stored.secret_descriptions.remove(&name);
            stored.secret_descriptions.extend(description.clone().map(|it| (name.clone(), it)));
            Ok(SecretInfo { name, description })
        })
    };
    config.run(work).await
}

#[utoipa::path(get, path = "/api/settings/secrets/{name}",
    responses((status = OK, body = String, content_type = "text/plain")))]
async fn get_secret(config: Config, Path(name): Path<String>) -> Result<String, Error> {
    value(&config.home, &name)
}

#[utoipa::path(delete, path = "/api/settings/secrets/{name}", responses((status = OK, body = Deleted)))]
async fn delete_secret(config: Config, Path(name): Path<String>) -> Answer<Deleted> {
    let key = key(&name, "path.name")?;
    let work = move |config: &Config| {
        Stored::change(&config.home, |stored| {
            stored.secret_descriptions.remove(&name);
            let deleted = SecretStore::new(config.home.root()).remove(&key).map_err(file_error)?;
            deleted.then_some(Deleted { deleted }).ok_or(Error::NotFound("Secret"))
        })
    };
    config.run(work).await
}
