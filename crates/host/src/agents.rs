//! Builds a conversation's agent, inside its scope.

use std::fmt::Write;
use std::sync::Arc;

use regex::Regex;
use smolpaws_agent::{Agent, Condenser, Dispatched};
use smolpaws_llm::Profiles;
use smolpaws_protocol::{
    AgentSpec, CondenserSpec, DEFAULT_STEPS, Failure, LlmSpec, SEND_MESSAGE,
    StartConversationRequest, Stats, ToolRef,
};
use smolpaws_server::{Conversation, Record};
use smolpaws_tools::{Policy, Workspaces};
use uuid::Uuid;

use crate::assistant::{Assistant, tasks};
use crate::models::{self, Models};
use crate::reach::Reach;
use crate::scopes::{Registry, Scope};
use crate::selection::{self, Selector};
use crate::skills::Skills;
use crate::{Error, Home, RemoteSettings, Settings, configuration};

const CHAT: &str = "\
You are a personal assistant. Each message comes in a <message> tag that says who sent it \
and when. Your final reply goes to the chat as it is, in Markdown: keep it short, and leave out \
the tags. Use `send_message` only for an update during long work.";

pub struct Agents {
    pub home: Home,
    pub skills: Skills,
    pub settings: Arc<dyn Fn() -> Settings + Send + Sync>,
    pub profiles: Profiles,
    pub models: Arc<Models>,
    pub assistant: Arc<Assistant>,
    pub scopes: Registry,
    workspaces: Workspaces,
    reach: Reach,
}

impl Agents {
    pub fn open(
        home: Home,
        settings: Arc<dyn Fn() -> Settings + Send + Sync>,
    ) -> Result<Self, Error> {
        let (profiles, scopes) = (home.profiles(), Registry::open(home.clone())?);
        let assistant = Assistant::open(&home, settings.clone(), scopes.clone())?;
        let models = Arc::new(Models::open(&home, settings.clone(), assistant.clone())?);
        let skills = Skills::new(home.root());
        Ok(Self {
            reach: Reach::new(home.clone()),
            home,
            skills,
            settings,
            profiles,
            assistant,
            models,
            scopes,
            workspaces: Workspaces::default(),
        })
    }

    /// What chooses a conversation's models.
    pub fn selector(&self, conversation: &Arc<Conversation>) -> Result<Arc<Selector>, Failure> {
        let scope = self.scopes.scope_of(&conversation.record())?;
        Ok(Selector::new(&self.models, conversation, &scope, conversation.spec()?.llm))
    }
}

/// The agent of every chat. It is not read from the conversation, so that old chats gain what is new.
pub fn chat_agent() -> AgentSpec {
    let tools = ["terminal", "file_editor", "glob", "grep"];
    // A chat goes on for years, and its first message is no more its subject than any other.
    let condenser = CondenserSpec::Summarizing {
        llm: None,
        max_size: None,
        max_tokens: None,
        keep_first: Some(1),
    };
    AgentSpec {
        llm: LlmSpec {
            model: models::OURS.to_owned(),
            usage_id: Some("agent".to_owned()),
            stream: true,
            ..LlmSpec::default()
        },
        tools: tools.map(|name| ToolRef { name: name.to_owned() }).into(),
        condenser: Some(condenser),
        ..AgentSpec::default()
    }
}

#[async_trait::async_trait]
impl smolpaws_server::Host for Agents {
    fn tools(&self) -> Vec<&'static str> {
        served().collect()
    }

    fn complete(
        &self,
        request: &mut StartConversationRequest,
    ) -> Result<(), smolpaws_server::Error> {
        configuration::launch::complete(self, request)
    }

    fn secret(&self, name: &str) -> Result<String, smolpaws_server::Error> {
        configuration::secrets::value(&self.home, name)
    }

    fn check(&self, spec: &AgentSpec) -> Result<(), String> {
        smolpaws_mcp::from_openhands(&spec.mcp_config)?;
        tool_names(spec).map(drop)
    }

    fn agent(&self, conversation: &Arc<Conversation>, stored: AgentSpec) -> Result<Agent, Failure> {
        let record = &conversation.record();
        let (scope, settings) = (self.scopes.scope_of(record)?, (self.settings)());
        let in_chat = scope.platform.is_some();
        let mut spec = if in_chat { chat_agent() } else { stored };
        let mut policy = scope.policy(self.home.root(), &settings);
        let mut context = spec.agent_context.take().unwrap_or_default();
        if in_chat {
            (context.load_project_skills, context.load_user_skills) = (true, scope.is_main);
        }
        // A chat's workspace is in the home, and what lies above that is none of its business.
        let mut skills = self.assistant.knowledge(conversation, &scope)?;
        skills.extend(self.skills.for_agent(&mut context, &mut policy, !in_chat));

        let selector = Selector::new(&self.models, conversation, &scope, spec.llm.clone());
        let model = selector.agent();
        let mut agent = Agent::new(model.model);
        (agent.model.usage_id, agent.stream) = (model.usage_id, spec.llm.stream);
        agent.max_steps = match in_chat {
            true => settings.agent.max_steps.map_or(DEFAULT_STEPS, Into::into),
            false => record.max_iterations,
        };
        agent.context = surroundings(&scope, &policy, scope.remote(&settings));
        if context.load_memory {
            let _ = write!(agent.context, "\n\n{}", self.skills.memory(&policy));
        }
        agent.condenser = spec.condenser.as_ref().and_then(|spec| condenser(spec, &selector));

        let workspace = match scope.remote(&settings) {
            Some(remote) => {
                self.workspaces.remote(&record.id.to_string(), remote.connect(&self.home)?)
            }
            None => self.workspaces.local(&record.id.to_string(), policy),
        };
        let names = tool_names(&spec).map_err(|problem| Failure::new(Failure::SETUP, problem))?;
        selector.equip(&mut agent, &names, in_chat);
        names
            .iter()
            .copied()
            .chain(in_chat.then_some(SEND_MESSAGE))
            .filter_map(|name| smolpaws_tools::by_name(name, &workspace))
            .for_each(|tool| agent.add_tool(tool));
        record
            .client_tools
            .iter()
            .for_each(|tool| agent.add_tool(Arc::new(Dispatched::from(tool))));
        self.reach.equip(&mut agent, record.id, &spec, &scope, &settings)?;

        if let Some(instructions) = spec.system_prompt {
            agent.instructions = instructions;
        }
        if let Some(persona) = spec.persona {
            agent.instructions.insert_str(0, &format!("{persona}\n\n"));
        }
        if let Some(time) = context.current_datetime {
            let _ = write!(agent.context, "\n\nThis conversation began at {time}.");
        }
        if let Some(suffix) = context.system_message_suffix {
            let _ = write!(agent.context, "\n\n{suffix}");
        }
        agent.message_suffix = context.user_message_suffix;
        let mut agent = agent.with_skills(skills);
        self.assistant.equip(&mut agent, conversation, scope, selector, &names);
        Ok(agent)
    }

    fn stats(&self, conversation: Uuid) -> Stats {
        let stats = self.models.ledger.stats(conversation);
        stats.inspect_err(|error| tracing::error!("Cannot read usage: {error}")).unwrap_or_default()
    }

    async fn copy_stats(&self, source: Uuid, fork: Uuid) -> Result<(), smolpaws_server::Error> {
        Ok(self.models.ledger.copy_stats(source, fork).await?)
    }

    fn forked(&self, source: &Record, fork: &mut Record) {
        // A chat's workspace holds its memory.
        if self.scopes.scope_of(source).is_ok_and(|scope| scope.platform.is_some()) {
            fork.workspace.working_dir =
                self.home.root().join("workspaces").join(fork.id.to_string());
        }
    }

    fn deleted(&self, record: &Record) {
        self.models.ledger.forget_stats(record.id);
        self.workspaces.close(&record.id.to_string());
        self.reach.forget(record.id);
        self.assistant.forget(record.id);
        // A chat's scope outlives its conversations.
        if let (None, Ok(Scope { private, .. })) = (&record.binding, self.scopes.scope_of(record)) {
            tokio::task::spawn_blocking(move || std::fs::remove_dir_all(private));
        }
    }
}

fn condenser(spec: &CondenserSpec, selector: &Arc<Selector>) -> Option<Condenser> {
    let CondenserSpec::Summarizing { llm, max_size, max_tokens, keep_first } = spec else {
        return None;
    };
    let default = Condenser::default();
    Some(Condenser {
        model: Some(selector.condenser(llm.clone())),
        max_size: max_size.unwrap_or(default.max_size),
        max_tokens: *max_tokens,
        keep_first: keep_first.unwrap_or(default.keep_first),
    })
}

/// The tools that an API agent can ask for.
fn served() -> impl Iterator<Item = &'static str> {
    smolpaws_tools::NAMES
        .into_iter()
        .chain(selection::tools::NAMES)
        .chain(tasks::NAMES)
        .filter(|name| *name != SEND_MESSAGE)
}

/// The tools that `spec` asks for, by the names that the model calls.
fn tool_names(spec: &AgentSpec) -> Result<Vec<&'static str>, String> {
    // Clients also write a tool's class: `FileEditorTool` for `file_editor`.
    let find = |asked: &str| {
        let class = asked.strip_suffix("Tool").unwrap_or(asked);
        let found = served()
            .find(|name| *name == asked || name.replace('_', "").eq_ignore_ascii_case(class));
        found.ok_or_else(|| {
            format!(
                "There is no tool `{asked}`. The tools are: {}.",
                served().collect::<Vec<_>>().join(", ")
            )
        })
    };
    let mut names: Vec<_> =
        spec.tools.iter().map(|tool| find(&tool.name)).collect::<Result<_, _>>()?;
    if let Some(filter) = tool_filter(spec)? {
        names.retain(|name| filter.is_match(name));
    }
    match &spec.include_default_tools {
        Some(classes) => {
            classes.iter().try_for_each(|class| find(class).map(|name| names.push(name)))?
        }
        None => names.extend(["finish", "think"]),
    }
    Ok(names)
}

/// What the names of `spec`'s tools must match.
pub fn tool_filter(spec: &AgentSpec) -> Result<Option<Regex>, String> {
    let filter = spec.filter_tools_regex.as_ref().map(|it| Regex::new(&format!("^(?:{it})")));
    filter.transpose().map_err(|error| format!("`filter_tools_regex`: {error}"))
}

/// Where the agent is, and what it may touch there.
fn surroundings(scope: &Scope, policy: &Policy, remote: Option<&RemoteSettings>) -> String {
    let mut text = String::new();
    if let Some(platform) = &scope.platform {
        let who = if scope.is_main { "with your owner" } else { "not your owner's private one" };
        let _ = write!(text, "{CHAT}\nThis chat is on {platform}, and is {who}.\n\n");
    }
    if let Some(remote) = remote {
        let folder = remote.working_dir.display();
        return format!(
            "{text}Your workspace is {folder}, on another machine. Its shell has no tty."
        );
    }
    let _ = write!(text, "Your workspace is {}.", policy.workspace.display());
    if let Some(worktree) = &scope.worktree {
        let _ = write!(text, " It is in a git worktree of its own, on branch {}.", worktree.branch);
    }
    if policy.enforce {
        let granted = [("change", &policy.writable), ("read", &policy.readable)];
        for (verb, folder) in
            granted.iter().flat_map(|(verb, all)| all.iter().map(move |one| (verb, one)))
        {
            let _ = write!(text, " You may also {verb} {}.", folder.display());
        }
        let network = if policy.network { "has" } else { "has no" };
        let _ = write!(
            text,
            " A sandbox keeps you out of other folders; use $TMPDIR for scratch files. The shell {network} network."
        );
    }
    text
}
