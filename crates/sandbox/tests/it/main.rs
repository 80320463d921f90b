#![cfg(test)]

mod confinement;
mod files;
mod honest_work;
mod lifetime;
#[cfg(target_os = "linux")]
mod metadata;

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use smolpaws_sandbox::{Command, Policy};

const PATIENCE: Duration = Duration::from_secs(120);

/// A user's folder with a smolpaws home in it, and the policy of a chat that is not `main`.
struct World {
    root: PathBuf,
    policy: Policy,
    _folder: tempfile::TempDir,
}

/// What no chat may read. Each holds the word SECRET.
const PRIVATE_FILES: [&str; 3] =
    ["user/.smolpaws/secrets.json", "user/.smolpaws/state/log.db", "user/.smolpaws/groups/main/a"];

impl World {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        let home = root.join("user/.smolpaws");
        let policy = Policy {
            hidden: vec![home.clone()],
            how_to_grant: "Ask the owner.".into(),
            ..Policy::new(home.join("groups/chat"), home.join("private/chat"))
        };
        PRIVATE_FILES.iter().for_each(|file| put(&root.join(file), "SECRET"));
        put(&root.join("user/notes/todo"), "milk");
        fs::create_dir_all(&policy.workspace).unwrap();
        Self { root, policy, _folder: folder }
    }

    fn bash(&self, script: &str) -> Command {
        Command::new(&self.policy, "bash").args(["-c", script]).env("ROOT", &self.root)
    }

    /// Whether `script` succeeded, and all that it printed.
    async fn run(&self, script: &str) -> (bool, String) {
        let output = self.bash(script).output(PATIENCE).await.unwrap();
        let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        (output.code.unwrap() == 0, text)
    }

    async fn works(&self, script: &str) -> String {
        let (succeeded, text) = self.run(script).await;
        assert!(succeeded, "{script}: {text}");
        text
    }

    async fn refuses(&self, script: &str) {
        let (succeeded, text) = self.run(script).await;
        let signs = ["Permission denied", "not permitted", "cross-device"];
        assert!(!succeeded && signs.iter().any(|sign| text.contains(sign)), "{script}: {text}");
        assert!(!text.contains("SECRET"), "{script}: {text}");
    }

    /// Runs the ignored test `name` of this program, confined, with `target` in `$TARGET`.
    async fn attempt(&self, name: &str, target: &str) -> String {
        let program = std::env::current_exe().unwrap();
        let mut policy = self.policy.clone();
        policy.readable.push(program.clone());
        let command = Command::new(&policy, program).args(helper(name)).env("TARGET", target);
        String::from_utf8(command.output(PATIENCE).await.unwrap().stdout).unwrap()
    }
}

fn helper(name: &str) -> [&str; 4] {
    ["--ignored", "--nocapture", "--exact", name]
}

fn put(path: &Path, text: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, text).unwrap();
}
