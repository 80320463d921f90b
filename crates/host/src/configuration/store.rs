//! `api-settings.json`: what clients save through the API. It never holds a key or a secret.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use smolpaws_files::{read_json, replace_json};
use smolpaws_protocol::Object;
use smolpaws_server::Error;
use uuid::Uuid;

use super::agent_profiles::{self, AgentProfile};
use super::file_error;
use super::workspaces::Bookmarks;
use crate::Home;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Stored {
    pub agent_settings: Object,
    pub conversation_settings: Object,
    pub misc_settings: Object,
    pub secret_descriptions: BTreeMap<String, String>,
    pub agent_profiles: BTreeMap<String, AgentProfile>,
    pub active_agent_profile_id: Option<Uuid>,
    pub bookmarks: Bookmarks,
}

impl Stored {
    pub fn read(home: &Home) -> Result<Self, Error> {
        let mut stored: Self = read_json(&path(home)).map_err(file_error)?.unwrap_or_default();
        agent_profiles::seed(&mut stored);
        Ok(stored)
    }

    /// Saves what `edit` makes of it, unless that fails.
    pub fn change<T>(
        home: &Home,
        edit: impl FnOnce(&mut Self) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let mut stored = Self::read(home)?;
        let outcome = edit(&mut stored)?;
        replace_json(&path(home), &stored).map_err(file_error)?;
        Ok(outcome)
    }
}

fn path(home: &Home) -> PathBuf {
    home.root().join("api-settings.json")
}
