//! Which model an agent's description means.

use std::sync::Arc;

use async_trait::async_trait;
use smolpaws_files::Watched;
use smolpaws_llm::{Error, Failover, Model, Outages, Profiles, Request, Response};
use smolpaws_protocol::LlmSpec;

use crate::assistant::Assistant;
use crate::configuration::llm;
use crate::selection::Roles;
use crate::{Account, Home, Ledger, Settings};

/// As a model's name, whichever profile the owner has chosen. `smolpaws/NAME` is the profile NAME.
pub const OURS: &str = "smolpaws";

/// The home's models, and what governs their use.
pub struct Models {
    pub profiles: Profiles,
    pub roles: Watched<Roles>,
    pub ledger: Ledger,
    pub settings: Arc<dyn Fn() -> Settings + Send + Sync>,
    pub assistant: Arc<Assistant>,
    outages: Arc<Outages>,
}

impl Models {
    pub fn open(
        home: &Home,
        settings: Arc<dyn Fn() -> Settings + Send + Sync>,
        assistant: Arc<Assistant>,
    ) -> Result<Self, crate::Error> {
        let (roles, ledger) = (Roles::watch(home)?, Ledger::open(home, settings.clone())?);
        Ok(Self {
            profiles: home.profiles(),
            roles,
            ledger,
            settings,
            assistant,
            outages: Arc::default(),
        })
    }

    /// The model that `spec` names, metered on `account`.
    pub fn connect(&self, spec: &LlmSpec, account: &Account) -> Result<Arc<dyn Model>, Error> {
        if spec.model == OURS {
            return self.with_fallbacks(&self.profiles.require_default()?, account);
        }
        if let Some(name) = profile_in(spec) {
            return self.with_fallbacks(name, account);
        }
        let (profile, key) = llm::resolve(spec, &self.profiles)?;
        // A client that sends a profile back unchanged means that profile, fallbacks and all.
        if let Some(name) = llm::lender(spec)
            && self.profiles.get(name)? == profile
        {
            return self.with_fallbacks(name, account);
        }
        let model = self.profiles.connect(&profile, key)?;
        Ok(self.ledger.meter(model, None, profile, account.clone()))
    }

    /// The fallbacks' own fallbacks are not followed, so there can be no cycle.
    fn with_fallbacks(&self, name: &str, account: &Account) -> Result<Arc<dyn Model>, Error> {
        let metered = |name: &str, profile| -> Result<_, Error> {
            let model = self.profiles.model(Some(name))?;
            Ok(self.ledger.meter(model, Some(name), profile, account.clone()))
        };
        let profile = self.profiles.get(name)?;
        let fallback = |name: &String| {
            let model = self.profiles.get(name).and_then(|profile| metered(name, profile));
            (name.clone(), model.unwrap_or_else(|error| Arc::new(Unusable(error))))
        };
        let fallbacks: Vec<_> =
            profile.fallbacks.iter().filter(|other| *other != name).map(fallback).collect();
        let model = metered(name, profile)?;
        if fallbacks.is_empty() {
            return Ok(model);
        }
        let (first, outages) = ((name.to_owned(), model), self.outages.clone());
        Ok(Arc::new(Failover { first, fallbacks, outages }))
    }
}

/// The profile that `spec` names, if it names one.
pub fn profile_in(spec: &LlmSpec) -> Option<&str> {
    spec.model.strip_prefix(OURS)?.strip_prefix('/')
}

/// The profile `name`, as an agent names it.
pub fn spec_of(name: &str) -> LlmSpec {
    LlmSpec { model: format!("{OURS}/{name}"), ..LlmSpec::default() }
}

/// A fallback that cannot be used. It says why when it is needed.
struct Unusable(Error);

#[async_trait]
impl Model for Unusable {
    async fn complete(&self, _: Request<'_>) -> Result<Response, Error> {
        Err(self.0.clone())
    }
}
