#![cfg(test)]

mod editor;
mod search;
mod small_tools;
mod terminal;

use std::path::PathBuf;
use std::time::Duration;

use serde_json::{Value, json};
use smolpaws_agent::{Call, Observation, Secrets};
use smolpaws_tools::{Policy, Timeouts, Workspace, Workspaces, by_name};

const PATIENCE: Duration = Duration::from_secs(60);

/// A conversation's workspace inside a hidden home. Tests touch it through the tools alone.
struct Desk {
    all: Workspaces,
    policy: Policy,
    workspace: Workspace,
    secrets: Secrets,
    home: PathBuf,
    _folder: tempfile::TempDir,
}

impl Desk {
    fn new() -> Self {
        Self::with(Timeouts::default())
    }

    fn with(timeouts: Timeouts) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let home = folder.path().canonicalize().unwrap();
        std::fs::write(home.join("secrets.json"), "SECRET").unwrap();
        let policy = Policy {
            hidden: vec![home.clone()],
            how_to_grant: "Ask the owner.".into(),
            ..Policy::new(home.join("work"), home.join("private"))
        };
        let all = Workspaces::new(timeouts);
        let workspace = all.local("one", policy.clone());
        Self { all, policy, workspace, secrets: Secrets::default(), home, _folder: folder }
    }

    fn path(&self, name: &str) -> String {
        self.policy.workspace.join(name).display().to_string()
    }

    async fn call(&self, tool: &str, arguments: Value) -> Observation {
        let tool = by_name(tool, &self.workspace).unwrap();
        let (arguments, _) = tool.check(serde_json::from_value(arguments).unwrap()).unwrap();
        let call = Call { action_id: "action", secrets: &self.secrets };
        tokio::time::timeout(PATIENCE, tool.call(arguments, call)).await.unwrap()
    }

    async fn run(&self, command: &str) -> Observation {
        self.call("terminal", json!({"command": command})).await
    }

    /// The output of a command that must succeed.
    async fn sh(&self, command: &str) -> String {
        let observation = self.run(command).await;
        assert_eq!(observation.fields.get("exit_code"), Some(&json!(0)), "{observation:?}");
        observation.text()
    }
}
