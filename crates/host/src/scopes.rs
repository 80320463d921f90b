//! A scope is a chat's boundary. This is where each gets its workspace and its confinement.

use std::path::{Path, PathBuf};

use smolpaws_protocol::{Failure, LaneRegistration};
use smolpaws_server::{Record, Worktree};
use smolpaws_store::{Cached, Connection, Store};
use smolpaws_tools::Policy;

use crate::Home;
use crate::settings::{API_PLATFORM, Folder, RemoteSettings, Sandbox, ScopeKey, Settings};

const MAIN: &str = LaneRegistration::MAIN;

const MIGRATIONS: &[&str] = &["
    -- Some file systems ignore case, so two names that differ only in it are one folder.
    CREATE TABLE scopes (key TEXT PRIMARY KEY, folder TEXT NOT NULL UNIQUE COLLATE NOCASE) WITHOUT ROWID;
    INSERT INTO scopes VALUES ('main', 'main');
"];

/// Which scope has which folder.
pub struct Registry {
    home: Home,
    store: Store,
}

/// The scope of one conversation.
pub struct Scope {
    /// `platform:scopeId`.
    pub key: String,
    /// The platform, if it is a chat's.
    pub platform: Option<String>,
    pub is_main: bool,
    workspace: PathBuf,
    pub worktree: Option<Worktree>,
    /// Holds the shell's home and temporary folder.
    pub private: PathBuf,
}

impl Registry {
    pub fn open(home: Home) -> smolpaws_store::Result<Self> {
        Ok(Self { store: Store::open(&home.database("host"), MIGRATIONS)?, home })
    }

    /// Gives a lane's scope a workspace, if it has none. Answers the scope's key and the workspace.
    pub async fn register(
        &self,
        lane: &LaneRegistration,
    ) -> smolpaws_store::Result<(String, PathBuf)> {
        let key = format!("{}:{}", lane.platform, lane.scope_id);
        let folder = match self.folder_of(&key)? {
            Some(folder) => folder,
            None => {
                let (key, wanted) = (key.clone(), safe_name(&lane.folder));
                self.store.write(move |db| allot(db, &key, &wanted)).await?
            }
        };
        Ok((key, self.home.root().join("groups").join(folder)))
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
        let root = self.home.root();
        let Some(key) = &record.binding else {
            return Ok(Scope {
                key: format!("{API_PLATFORM}:{}", record.id),
                platform: None,
                is_main: false,
                workspace: record.workspace.working_dir.clone(),
                worktree: record.worktree.clone(),
                private: root.join("sandbox/conversations").join(record.id.to_string()),
            });
        };
        let folder = self.folder_of(key).map_err(|error| Failure::new(Failure::SETUP, error))?;
        let folder = folder.ok_or_else(|| {
            Failure::new(Failure::SETUP, format!("The scope {key} is not known."))
        })?;
        Ok(Scope {
            key: key.clone(),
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

fn is_main(key: &str) -> bool {
    key.split_once(':').is_some_and(|(_, id)| id == MAIN)
}

fn stored_folder(db: &Connection, key: &str) -> smolpaws_store::rusqlite::Result<Option<String>> {
    db.first("SELECT folder FROM scopes WHERE key = ?", [key], |row| row.get(0))
}

/// The scope's folder: `wanted`, or that with a number if another scope has it.
fn allot(db: &Connection, key: &str, wanted: &str) -> smolpaws_store::rusqlite::Result<String> {
    let mut candidates =
        std::iter::once(wanted.to_owned()).chain((2..).map(|n| format!("{wanted}-{n}")));
    loop {
        if let Some(folder) = stored_folder(db, key)? {
            return Ok(folder);
        }
        db.run("INSERT OR IGNORE INTO scopes VALUES (?, ?)", (key, candidates.next()))?;
    }
}

fn safe_name(wanted: &str) -> String {
    let safe = |c: char| if c.is_ascii_alphanumeric() || c == '_' { c } else { '-' };
    let name: String = wanted.chars().map(safe).skip_while(|c| *c == '-').take(64).collect();
    if name.is_empty() { "chat".to_owned() } else { name }
}
