//! Which model serves a conversation's next call.

mod roles;
pub mod routes;
pub mod tools;

use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use serde_json::{Value, json};
use smolpaws_agent::CountedModel;
use smolpaws_llm::{Error, Model, Request, Response};
use smolpaws_protocol::LlmSpec;
use smolpaws_server::{Conversation, Switch};

use crate::models::{self, Models, OURS};
use crate::scopes::Scope;
use crate::{Account, ScopeKey};
pub use roles::Roles;

const AGENT: &str = "agent";
const CONDENSER: &str = "condenser";
const ORACLE: &str = "oracle";

/// Chooses one conversation's models. It looks again before each call.
pub struct Selector {
    models: Arc<Models>,
    conversation: Arc<Conversation>,
    scope: String,
    is_main: bool,
    /// The model that the conversation's agent names.
    own: LlmSpec,
}

/// What a model is wanted for.
enum Role {
    Agent,
    /// With the model that the conversation's condenser names.
    Condenser(Option<Box<LlmSpec>>),
}

impl Selector {
    pub fn new(
        models: &Arc<Models>,
        conversation: &Arc<Conversation>,
        scope: &Scope,
        own: LlmSpec,
    ) -> Arc<Self> {
        let (models, conversation) = (models.clone(), conversation.clone());
        let (scope, is_main) = (scope.key.clone(), scope.is_main);
        Arc::new(Self { models, conversation, scope, is_main, own })
    }

    /// The agent's model. If it cannot be used its calls say why: messages are still taken.
    pub fn agent(self: &Arc<Self>) -> CountedModel {
        self.selected(Role::Agent)
    }

    /// The model for summaries.
    pub fn condenser(self: &Arc<Self>, own: Option<Box<LlmSpec>>) -> CountedModel {
        self.selected(Role::Condenser(own.filter(|llm| llm.model != OURS)))
    }

    fn selected(self: &Arc<Self>, role: Role) -> CountedModel {
        let usage_id = self.usage_id(&role);
        let model = Selected { selector: self.clone(), role, connected: Mutex::default() };
        CountedModel { model: Arc::new(model), usage_id }
    }

    fn usage_id(&self, role: &Role) -> String {
        let (own, default) = match role {
            Role::Agent => (Some(&self.own), "default"),
            Role::Condenser(own) => (own.as_deref(), CONDENSER),
        };
        own.and_then(|llm| llm.usage_id.as_deref()).unwrap_or(default).to_owned()
    }

    fn choose(&self, role: &Role) -> Result<LlmSpec, Error> {
        let Role::Condenser(own) = role else { return self.choose_agent() };
        let assigned = self.assigned(CONDENSER, own.is_none() && self.own.model == OURS);
        match (assigned, own) {
            (Some(name), _) => Ok(models::spec_of(&name)),
            (None, Some(own)) => Ok(LlmSpec::clone(own)),
            (None, None) => Ok(LlmSpec { usage_id: None, ..self.choose_agent()? }),
        }
    }

    fn choose_agent(&self) -> Result<LlmSpec, Error> {
        let assigned = self.assigned_agent()?;
        if let Some(switch) = self.conversation.switch().map_err(|it| Error::Setup(it.detail))? {
            let llm: LlmSpec = serde_json::from_value(switch.llm.clone())
                .map_err(|_| Error::Setup("The model switched to cannot be read.".to_owned()))?;
            if switch.instead_of == assigned && self.may_keep(&llm, switch.by_agent)? {
                return Ok(llm);
            }
            self.conversation.end_switch(&switch);
        }
        Ok(assigned.map_or_else(|| self.own.clone(), |name| models::spec_of(&name)))
    }

    /// A switch ends with its profile, and the agent's own also with its permission.
    fn may_keep(&self, llm: &LlmSpec, by_agent: bool) -> Result<bool, Error> {
        let Some(name) = models::profile_in(llm) else { return Ok(true) };
        let open = if by_agent { self.choices()? } else { self.models.profiles.names()? };
        Ok(open.iter().any(|open| open == name))
    }

    /// The profile that the owner's files give the agent, unless it keeps a model of its own.
    fn assigned_agent(&self) -> Result<Option<String>, Error> {
        let follows_home = self.own.model == OURS;
        match self.assigned(AGENT, follows_home) {
            None if follows_home => self.models.profiles.default(),
            assigned => Ok(assigned),
        }
    }

    fn assigned(&self, role: &str, or_in_common: bool) -> Option<String> {
        let roles = self.models.roles.get();
        let in_common = || roles.in_common(role).filter(|_| or_in_common);
        roles.in_scope(&self.scope, role).or_else(in_common).cloned()
    }

    /// The profiles that the agent may pick: all in `main`, and elsewhere those that the owner
    /// has allowed or assigned there.
    fn choices(&self) -> Result<Vec<String>, Error> {
        let mut names = self.models.profiles.names()?;
        if !self.is_main {
            let mut allowed = self.models.granted(&self.scope);
            allowed.extend(self.assigned_agent()?);
            allowed.extend(models::profile_in(&self.own).map(str::to_owned));
            names.retain(|name| allowed.contains(name));
        }
        Ok(names)
    }

    /// The oracle's profile, if there is one that this scope may ask. `choices` are the agent's.
    fn oracle(&self, choices: &[String]) -> Option<String> {
        self.assigned(ORACLE, false).or_else(|| {
            let name = self.assigned(ORACLE, true).unwrap_or_else(|| ORACLE.to_owned());
            choices.contains(&name).then_some(name)
        })
    }

    /// Makes `llm` the agent's model from its next call on. It ends once that is on disk.
    async fn switch(&self, llm: Value, by_agent: bool) -> Result<(), smolpaws_server::Error> {
        let instead_of = self.assigned_agent().map_err(smolpaws_protocol::Failure::from)?;
        self.conversation.set_switch(Switch { llm, instead_of, by_agent }).await
    }

    /// Switches to a saved profile, if that can be used: one that lacks its key could never switch back.
    pub async fn switch_to_profile(
        &self,
        name: &str,
        by_agent: bool,
    ) -> Result<(), smolpaws_server::Error> {
        self.models.profiles.model(Some(name)).map_err(smolpaws_protocol::Failure::from)?;
        self.switch(llm_of_profile(name), by_agent).await
    }

    /// Says which profile is in use and, `with_others`, which there are.
    pub fn describe(&self, with_others: bool) -> Result<String, Error> {
        let llm = self.choose_agent()?;
        let Some(name) = models::profile_in(&llm) else {
            return Ok("There is no model profile in use.".to_owned());
        };
        let others = with_others.then(|| self.models.profiles.names()).transpose()?;
        let others = others
            .map(|names| format!("\n`/model NAME` switches to one of: {}.", names.join(", ")));
        Ok(format!("Model: `{name}`.{}", others.unwrap_or_default()))
    }

    pub fn models(&self) -> &Models {
        &self.models
    }

    fn account(&self, usage_id: String) -> Account {
        let conversation = Some(self.conversation.record().id);
        Account { scope: self.scope.clone(), conversation, usage_id }
    }
}

impl Models {
    fn granted(&self, scope: &str) -> Vec<String> {
        let (settings, keys) = ((self.settings)(), ScopeKey::covering(scope));
        keys.iter()
            .filter_map(|key| settings.scopes.get(key))
            .flat_map(|it| it.profiles.clone())
            .collect()
    }

    /// Whether the tasks of `scope` may name `profile`, or else which they may.
    pub fn may_use(&self, scope: &str, profile: &str) -> Result<(), String> {
        let mut names = self.profiles.names().map_err(|error| error.to_string())?;
        if !crate::scopes::is_main(scope) {
            let granted = self.granted(scope);
            names.retain(|name| granted.contains(name));
        }
        let refusal = || {
            format!(
                "The profile `{profile}` is not on offer here. Profiles: [{}].",
                names.join(", ")
            )
        };
        names.iter().any(|name| name == profile).then_some(()).ok_or_else(refusal)
    }
}

/// A switch to the profile `name`, counted under the id that OpenHands gives one.
fn llm_of_profile(name: &str) -> Value {
    json!({"model": models::spec_of(name).model, "usage_id": format!("profile:{name}")})
}

/// Whichever model has a role at the time of the call.
struct Selected {
    selector: Arc<Selector>,
    role: Role,
    /// The last choice, which is most often also the next.
    connected: Mutex<Option<(LlmSpec, Arc<dyn Model>)>>,
}

impl Selected {
    fn current(&self) -> Result<Arc<dyn Model>, Error> {
        let Self { selector, role, connected } = self;
        let (llm, mut connected) = (selector.choose(role)?, connected.lock());
        if let Some((_, model)) = connected.as_ref().filter(|(last, _)| *last == llm) {
            return Ok(model.clone());
        }
        let usage_id = llm.usage_id.clone().unwrap_or_else(|| selector.usage_id(role));
        let model = selector.models.connect(&llm, &selector.account(usage_id))?;
        Ok(connected.insert((llm, model)).1.clone())
    }
}

#[async_trait]
impl Model for Selected {
    async fn complete(&self, request: Request<'_>) -> Result<Response, Error> {
        let outcome = self.current()?.complete(request).await;
        if let Err(Error::OverBudget(cap)) = &outcome
            && let Err(error) = self.selector.models.assistant.alert_of_cap(cap).await
        {
            tracing::error!("Could not tell the owner of a cap: {error}");
        }
        outcome
    }

    fn max_input_tokens(&self) -> Option<u64> {
        self.current().ok()?.max_input_tokens()
    }
}
