//! Where the tool tests work: here, or on the agent-server that the parent module provides.

use std::path::PathBuf;
use std::time::Duration;

use serde_json::{Value, json};
use smolpaws_agent::{Call, Observation, Secrets};
use smolpaws_tools::{Policy, Remote, Timeouts, Workspace, Workspaces, by_name};

/// An agent-server on this machine, and what keeps it running.
pub struct FarSide {
    pub url: String,
    pub key: String,
    pub _guard: Box<dyn Send>,
}

pub const PATIENCE: Duration = Duration::from_secs(60);

/// A conversation's workspace inside a hidden home. Tests touch it through the tools alone.
pub struct Desk {
    pub all: Workspaces,
    pub policy: Policy,
    pub workspace: Workspace,
    pub secrets: Secrets,
    pub home: PathBuf,
    remote: Option<Remote>,
    _server: Option<FarSide>,
    _folder: tempfile::TempDir,
}

impl Desk {
    pub async fn new() -> Self {
        Self::with(Timeouts::default()).await
    }

    pub async fn with(timeouts: Timeouts) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let home = folder.path().canonicalize().unwrap();
        std::fs::write(home.join("secrets.json"), "SECRET").unwrap();
        let policy = Policy {
            hidden: vec![home.clone()],
            how_to_grant: "Ask the owner.".into(),
            ..Policy::new(home.join("work"), home.join("private"))
        };
        let server = super::far_side().await;
        let remote =
            server.as_ref().map(|it| Remote::new(&it.url, &it.key, &policy.workspace).unwrap());
        let (all, secrets) = (Workspaces::new(timeouts), Secrets::default());
        let workspace = all.local("one", policy.clone());
        let mut desk = Self {
            all,
            policy,
            workspace,
            secrets,
            home,
            remote,
            _server: server,
            _folder: folder,
        };
        desk.open("one");
        desk
    }

    /// Turns to the workspace of the conversation `key`.
    pub fn open(&mut self, key: &str) {
        // A remote keeps task lists in one folder for all.
        let key = &format!("{key}{}", self.home.display());
        self.workspace = match &self.remote {
            Some(remote) => self.all.remote(key, remote.clone()),
            None => self.all.local(key, self.policy.clone()),
        };
    }

    pub fn close(&self, key: &str) {
        self.all.close(&format!("{key}{}", self.home.display()));
    }

    /// Only then does the policy hold, and the shell have a terminal.
    pub fn is_local(&self) -> bool {
        self.remote.is_none()
    }

    pub fn path(&self, name: &str) -> String {
        self.policy.workspace.join(name).display().to_string()
    }

    pub async fn call(&self, tool: &str, arguments: Value) -> Observation {
        let tool = by_name(tool, &self.workspace).unwrap();
        let (arguments, _) = tool.check(serde_json::from_value(arguments).unwrap()).unwrap();
        let call = Call { action_id: "action", secrets: &self.secrets };
        tokio::time::timeout(PATIENCE, tool.call(arguments, call)).await.unwrap()
    }

    pub async fn run(&self, command: &str) -> Observation {
        self.call("terminal", json!({"command": command})).await
    }

    /// The output of a command that must succeed.
    pub async fn sh(&self, command: &str) -> String {
        let observation = self.run(command).await;
        assert_eq!(observation.fields.get("exit_code"), Some(&json!(0)), "{observation:?}");
        observation.text()
    }
}
