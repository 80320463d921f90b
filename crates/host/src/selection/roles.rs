//! `models.json`: which profile has which role.

use std::collections::HashMap;

use serde::Deserialize;
use smolpaws_files::{self as files, Error, Watched};

use crate::Home;
use crate::home::Version;

const OVERRIDE: &str = "SMOLPAWS_MODELS_CONFIG";

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Roles {
    #[serde(rename = "version")]
    _version: Version,
    #[serde(default)]
    roles: HashMap<RoleName, String>,
    #[serde(default)]
    scopes: HashMap<ExactScope, HashMap<RoleName, String>>,
}

impl Roles {
    /// Follows the home's file, which may be missing, or the one that the environment names.
    pub fn watch(home: &Home) -> Result<Watched<Self>, Error> {
        Watched::open(home.chosen_file(OVERRIDE, "models.json")?, files::read_json)
    }

    /// The profile that has `role` in exactly this scope.
    pub fn in_scope(&self, scope: &str, role: &str) -> Option<&String> {
        self.scopes.get(&ExactScope(scope.to_owned()))?.get(&RoleName(role.to_owned()))
    }

    /// The profile that has `role` wherever no scope says otherwise.
    pub fn in_common(&self, role: &str) -> Option<&String> {
        self.roles.get(&RoleName(role.to_owned()))
    }
}

/// Files of the TypeScript SmolPaws may name roles that mean nothing here.
#[derive(PartialEq, Eq, Hash, Deserialize)]
#[serde(try_from = "String")]
struct RoleName(String);

impl TryFrom<String> for RoleName {
    type Error = &'static str;

    fn try_from(name: String) -> Result<Self, Self::Error> {
        let valid = name.starts_with(|first: char| first.is_ascii_lowercase())
            && name.bytes().all(|it| matches!(it, b'a'..=b'z' | b'0'..=b'9' | b'_' | b'-'));
        valid.then_some(Self(name)).ok_or("write a role in lower case: agent, condenser or oracle")
    }
}

#[derive(PartialEq, Eq, Hash, Deserialize)]
#[serde(try_from = "String")]
struct ExactScope(String);

impl TryFrom<String> for ExactScope {
    type Error = &'static str;

    fn try_from(key: String) -> Result<Self, Self::Error> {
        let valid = key.contains(':') && !key.contains('*');
        valid.then_some(Self(key)).ok_or("write one scope's whole key, such as `telegram:main`")
    }
}
