//! Running git, confined, in a repository whose every file may be an agent's work.

use std::path::{Path, PathBuf};
use std::time::Duration;

use smolpaws_sandbox::{Command, Files, Output, Policy};

use super::Place;
use crate::{Error, Purpose};

const PATIENCE: Duration = Duration::from_secs(120);

/// Git's own settings for every call. They outrank the repository's.
const SETTINGS: [(&str, &str); 6] = [
    ("GIT_CONFIG_GLOBAL", "/dev/null"),
    ("GIT_CONFIG_NOSYSTEM", "1"),
    ("GIT_OPTIONAL_LOCKS", "0"),
    ("GIT_CONFIG_COUNT", "1"),
    ("GIT_CONFIG_KEY_0", "core.fsmonitor"),
    ("GIT_CONFIG_VALUE_0", "false"),
];

pub struct Repository {
    pub root: PathBuf,
    /// From `root` to the path that was asked for.
    pub inner: PathBuf,
    /// Where its objects and branches are.
    pub git_folder: PathBuf,
    pub policy: Policy,
}

impl Repository {
    /// The nearest repository that holds `path`, which need not exist.
    pub(super) async fn around(place: &Place, path: &Path) -> Result<Option<Self>, Error> {
        let path = place.locate(path)?;
        let found = place.files(move |files| {
            let path = files.real_path(&path)?;
            let root = path.ancestors().find(|it| files.metadata(&it.join(".git")).is_ok());
            Ok(root.map(|root| {
                let inner = path.strip_prefix(root).unwrap_or(&path).to_owned();
                (root.to_owned(), inner, shared_git_folder(files, root))
            }))
        });
        let Some((root, inner, shared)) = found.await? else { return Ok(None) };
        let mut policy = place.policy(Purpose::Git(&root))?;
        policy.annexes.extend(shared.clone().filter(|_| place.record.is_none()));
        let git_folder = shared.unwrap_or_else(|| root.join(".git"));
        Ok(Some(Self { root, inner, git_folder, policy }))
    }

    /// What git prints. A failure is a 400 in git's own words.
    pub async fn git(&self, arguments: &[&str]) -> Result<Vec<u8>, Error> {
        self.run(Command::new(&self.policy, "git").args(arguments)).await
    }

    /// What a shell script prints.
    pub async fn shell(&self, script: &str, arguments: &[&str]) -> Result<Vec<u8>, Error> {
        self.run(Command::new(&self.policy, "sh").args(["-c", script, "sh"]).args(arguments)).await
    }

    /// The one line that a shell script prints.
    pub async fn line(&self, script: &str, arguments: &[&str]) -> Result<String, Error> {
        Ok(String::from_utf8_lossy(&self.shell(script, arguments).await?).trim().to_owned())
    }

    async fn run(&self, command: Command) -> Result<Vec<u8>, Error> {
        // Named outright, so that git does not go looking for another repository.
        let command = command.current_dir(&self.root).env("GIT_DIR", self.root.join(".git"));
        let command = SETTINGS.iter().fold(command, |it, (name, value)| it.env(name, value));
        let Output { code, stdout, stderr } = command.output(PATIENCE).await?;
        let reason = match code {
            Some(0) => return Ok(stdout),
            Some(_) => String::from_utf8_lossy(&stderr).trim().chars().take(2000).collect(),
            None => "it ran out of time".to_owned(),
        };
        Err(Error::BadRequest(format!("git failed: {reason}")))
    }
}

/// The `.git` folder that the worktree at `root` shares with its repository. Anyone can point at
/// a repository, so that has to point back.
pub fn shared_git_folder(files: &Files, root: &Path) -> Option<PathBuf> {
    let follow = |file: &Path, prefix: &str| {
        let text = String::from_utf8(files.read(file, 8192).ok()?).ok()?;
        files.real_path(&file.parent()?.join(text.strip_prefix(prefix)?.trim_end())).ok()
    };
    let pointer = root.join(".git");
    let own = follow(&pointer, "gitdir: ")?;
    let worktrees = own.parent().filter(|folder| folder.ends_with(".git/worktrees"))?;
    (follow(&own.join("gitdir"), "")? == pointer).then_some(worktrees.parent()?.to_owned())
}
