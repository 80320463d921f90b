//! A scope is a chat's boundary. This is where each gets its workspace and its confinement.

use std::path::{Path, PathBuf};

use smolpaws_protocol::{Failure, LaneRegistration};
use smolpaws_server::{Record, Worktree};
use smolpaws_store::{Cached, Connection, Store};
use smolpaws_tools::{Policy, Remote};

use crate::Home;
use crate::settings::{API_PLATFORM, Folder, RemoteSettings, Sandbox, ScopeKey, Settings};

const MAIN: &str = LaneRegistration::MAIN;

/// Which scope has which folder.
#[derive(Clone)]
pub struct Registry {
    home: Home,
    pub store: Store,
}

/// The scope of one conversation.
#[derive(Clone)]
pub struct Scope {
    /// `platform:scopeId`.
    pub key: String,
    /// The platform, if it is a chat's.
    pub platform: Option<String>,
    pub is_main: bool,
    pub workspace: PathBuf,
    pub worktree: Option<Worktree>,
    /// Holds the shell's home and temporary folder.
    pub private: PathBuf,
}

impl Registry {
    pub fn open(home: Home) -> smolpaws_store::Result<Self> {
        Ok(Self { store: crate::schema::open(&home)?, home })
    }

    /// Gives a scope a workspace, named `wanted` if that is free, unless it has one. Answers the workspace.
    pub async fn register(
        &self,
        key: &str,
        wanted: &str,
        chat: &str,
    ) -> smolpaws_store::Result<PathBuf> {
        let folder = match self.folder_of(key)? {
            Some(folder) => folder,
            None => {
                let (key, wanted, chat) = (key.to_owned(), safe_name(wanted), chat.to_owned());
                self.store.write(move |db| allot(db, &key, &wanted, &chat)).await?
            }
        };
        Ok(self.home.root().join("groups").join(folder))
    }

    /// Whether `chat` would find nobody else's files or history under the name `folder`.
    pub fn is_free_for(
        &self,
        folder: &str,
        platform: &str,
        chat: &str,
    ) -> smolpaws_store::Result<bool> {
        let sql = "SELECT min(key = ?1 AND chat IS ?3) FROM scopes WHERE folder = ?2 OR key = ?1 COLLATE NOCASE";
        let values = (format!("{platform}:{folder}"), folder, chat);
        let is_its_own: Option<bool> =
            self.store.read(|db| db.query_row(sql, values, |row| row.get(0)))?;
        let mut on_disk =
            std::fs::read_dir(self.home.root().join("groups")).into_iter().flatten().flatten();
        Ok(is_its_own.unwrap_or_else(|| {
            !on_disk.any(|entry| entry.file_name().eq_ignore_ascii_case(folder))
        }))
    }

    fn folder_of(&self, key: &str) -> smolpaws_store::Result<Option<String>> {
        if is_main(key) {
            Ok(Some(MAIN.to_owned()))
        } else {
            self.store.read(|db| stored_folder(db, key))
        }
    }

    /// It comes from the lane's registration alone, never from a tag or a message.
    pub fn scope_of(&self, record: &Record) -> Result<Scope, Failure> {
        let made_by_api = format!("{API_PLATFORM}:{}", record.origin());
        match &record.binding {
            Some(key) if *key != made_by_api => self.scope(key),
            _ => Ok(Scope {
                key: made_by_api,
                platform: None,
                is_main: false,
                workspace: record.workspace.working_dir.clone(),
                worktree: record.worktree.clone(),
                private: self
                    .home
                    .root()
                    .join("sandbox/conversations")
                    .join(record.origin().to_string()),
            }),
        }
    }

    /// A chat's scope.
    pub fn scope(&self, key: &str) -> Result<Scope, Failure> {
        let root = self.home.root();
        let folder = self.folder_of(key).map_err(|error| Failure::new(Failure::SETUP, error))?;
        let folder = folder.ok_or_else(|| {
            Failure::new(Failure::SETUP, format!("The scope {key} is not known."))
        })?;
        Ok(Scope {
            key: key.to_owned(),
            platform: key.split(':').next().map(str::to_owned),
            is_main: is_main(key),
            workspace: root.join("groups").join(&folder),
            worktree: None,
            private: root.join("sandbox/scopes").join(&folder),
        })
    }
}

impl Scope {
    /// Where API clients work outside any conversation. Those of one `name` share a home.
    pub fn of_clients(home: &Path, workspace: &Path, name: &str) -> Self {
        Self {
            key: format!("{API_PLATFORM}:{name}"),
            platform: None,
            is_main: false,
            workspace: workspace.to_owned(),
            worktree: None,
            private: home.join("sandbox/clients").join(name),
        }
    }

    /// The other server that its tools run on, if it has one.
    pub fn remote<'a>(&self, settings: &'a Settings) -> Option<&'a RemoteSettings> {
        let keys = ScopeKey::covering(&self.key);
        keys.iter().rev().find_map(|key| settings.scopes.get(key)?.remote.as_ref())
    }

    /// Its key, or `main` for each of the owner's own chats, which share all but their conversations.
    pub fn family(&self) -> &str {
        if self.is_main { MAIN } else { &self.key }
    }

    /// What its tools may touch.
    pub fn policy(&self, home: &Path, settings: &Settings) -> Policy {
        let keys = ScopeKey::covering(&self.key);
        let grants: Vec<_> = keys.iter().filter_map(|key| settings.scopes.get(key)).collect();
        let path = |folder: &Folder| folder.0.clone();
        let table = keys.first().map(ToString::to_string).unwrap_or_default();
        Policy {
            workspace: self.workspace.clone(),
            annexes: self
                .worktree
                .iter()
                .flat_map(|it| [&it.root, &it.git_folder])
                .cloned()
                .collect(),
            writable: grants.iter().flat_map(|grants| &grants.folders).map(path).collect(),
            readable: grants.iter().flat_map(|grants| &grants.read_only).map(path).collect(),
            hidden: vec![home.to_owned()],
            revealed: Vec::new(),
            private: self.private.clone(),
            network: grants
                .iter()
                .rev()
                .find_map(|grants| grants.network)
                .unwrap_or(self.is_main || self.platform.is_none()),
            enforce: settings.sandbox == Sandbox::On,
            distrusts_links: false,
            how_to_grant: format!(
                "The owner can grant `folders`, `read_only` or `network = true` under [scopes.\"{table}\"] in config.toml."
            ),
        }
    }
}

impl RemoteSettings {
    pub(crate) fn connect(&self, home: &Home) -> Result<Remote, Failure> {
        let Self { url, key_variable, working_dir } = self;
        let unusable = |why| {
            Failure::new(Failure::SETUP, format!("The remote workspace cannot be used: {why}."))
        };
        // The name stays out of the message, in case a key was written in its place.
        let missing = || {
            unusable(
                "the variable that `key_variable` names is not in the environment or .env"
                    .to_owned(),
            )
        };
        let key = home.var(key_variable).ok_or_else(missing)?;
        Remote::new(url, &key, working_dir).map_err(|error| unusable(error.to_string()))
    }
}

pub fn is_main(key: &str) -> bool {
    key.split_once(':').is_some_and(|(_, id)| id == MAIN)
}

fn stored_folder(db: &Connection, key: &str) -> smolpaws_store::rusqlite::Result<Option<String>> {
    db.first("SELECT folder FROM scopes WHERE key = ?", [key], |row| row.get(0))
}

/// The scope's folder: `wanted`, or that with a number if another scope has it.
fn allot(
    db: &Connection,
    key: &str,
    wanted: &str,
    chat: &str,
) -> smolpaws_store::rusqlite::Result<String> {
    let mut candidates =
        std::iter::once(wanted.to_owned()).chain((2..).map(|n| format!("{wanted}-{n}")));
    loop {
        if let Some(folder) = stored_folder(db, key)? {
            return Ok(folder);
        }
        db.run("INSERT OR IGNORE INTO scopes VALUES (?, ?, ?)", (key, candidates.next(), chat))?;
    }
}

fn safe_name(wanted: &str) -> String {
    let safe = |c: char| if c.is_ascii_alphanumeric() || c == '_' { c } else { '-' };
    let name: String = wanted.chars().map(safe).skip_while(|c| *c == '-').take(64).collect();
    if name.is_empty() { "chat".to_owned() } else { name }
}
