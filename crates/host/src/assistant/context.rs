//! What an agent knows before anyone writes: the owner's context files.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use smolpaws_files::{self as files, Watched};
use smolpaws_protocol::{Failure, Skill};
use smolpaws_sandbox::{Files, Policy};
use smolpaws_server::Conversation;
use smolpaws_store::{Cached, Connection, rusqlite};
use uuid::Uuid;

use super::{Assistant, words};
use crate::Home;
use crate::home::Version;
use crate::scopes::Scope;

const IDENTITY: &str = "\
You are smolpaws, a small, capable cat. You are curious, calm and exact: you would rather go and \
look than guess, and you say so when you do not know. You do the work yourself and bring back the \
result, without fuss or flattery. A little dry humour suits you; meowing in every line does not.";

/// Far beyond any model's window.
const LARGEST_FILE: u64 = 64 << 20;

/// `context.json`.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Choice {
    #[serde(rename = "version")]
    _version: Version,
    /// `None` means the built-in identity.
    files: Option<Vec<PathBuf>>,
    #[serde(default)]
    scopes: HashMap<ExactKey, Vec<PathBuf>>,
}

/// One scope's key. The `main` of `config.toml` would match no scope here.
#[derive(PartialEq, Eq, Hash, Deserialize)]
#[serde(try_from = "String")]
struct ExactKey(String);

impl TryFrom<String> for ExactKey {
    type Error = &'static str;

    fn try_from(key: String) -> Result<Self, Self::Error> {
        let fix = r#"name a scope with its platform, such as "terminal:main" or "telegram:main""#;
        key.contains(':').then_some(Self(key)).ok_or(fix)
    }
}

pub struct Contexts {
    choice: Watched<Choice>,
    /// Where relative paths start.
    folder: PathBuf,
}

impl Contexts {
    pub fn open(home: &Home) -> Result<Self, files::Error> {
        let path = home.chosen_file("SMOLPAWS_CONTEXT_CONFIG", "context.json")?;
        let folder = path.parent().unwrap_or(home.root()).to_owned();
        Ok(Self { choice: Watched::open(path, files::read_json)?, folder })
    }
}

/// The context files as a conversation found them.
#[derive(Serialize, Deserialize)]
struct Snapshot {
    identity: bool,
    files: Vec<File>,
}

#[derive(Serialize, Deserialize)]
struct File {
    path: PathBuf,
    sha256: String,
    content: String,
}

impl Assistant {
    /// The conversation's snapshot, taken now if it has none or was condensed since.
    pub(super) fn context_of(
        &self,
        conversation: &Conversation,
        scope: &Scope,
    ) -> Result<Vec<Skill>, Failure> {
        let failed = |cause: String| Failure::new(Failure::SETUP, cause);
        let sql = "SELECT condensations, hash, snapshot FROM snapshots LEFT JOIN contexts USING (hash) WHERE conversation = ?";
        let stored = self.store.read(|db| db.first(sql, [conversation.id()], |row| row.try_into()));
        let stored: Option<(u32, String, Option<String>)> =
            stored.map_err(words).map_err(failed)?;
        let snapshot = match stored {
            // Nothing needs to wait for the write: until it lands, the files are read again.
            None => self.take_snapshot(conversation, scope).map_err(failed)?.0,
            Some((condensations, hash, json)) => {
                let is_due = condensations != conversation.condensations();
                match is_due.then(|| self.take_snapshot(conversation, scope)) {
                    Some(Ok((fresh, _))) => fresh,
                    outcome => {
                        if let Some(Err(cause)) = outcome {
                            tracing::warn!("The context stays as it was: {cause}");
                        }
                        let whole = json
                            .filter(|json| sha256(json) == hash)
                            .and_then(|json| serde_json::from_str(&json).ok());
                        whole.ok_or_else(|| failed("The conversation's context snapshot is corrupt. /reload takes a new one.".into()))?
                    }
                }
            }
        };
        let identity = (snapshot.identity && scope.platform.is_some())
            .then(|| always_on("identity".into(), IDENTITY.into()));
        let name =
            |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let files =
            snapshot.files.into_iter().map(|file| always_on(name(&file.path), file.content));
        Ok(identity.into_iter().chain(files).collect())
    }

    /// Takes a new snapshot, or says why the old one stays. Answers how many files it has.
    pub(super) async fn reload(
        &self,
        conversation: &Conversation,
        scope: &Scope,
    ) -> Result<usize, String> {
        let (snapshot, saved) = self.take_snapshot(conversation, scope)?;
        saved.await.map_err(words)?;
        conversation.renew_agent();
        Ok(snapshot.files.len())
    }

    /// Reads the files and queues them for the store.
    fn take_snapshot(
        &self,
        conversation: &Conversation,
        scope: &Scope,
    ) -> Result<(Snapshot, impl Future<Output = smolpaws_store::Result<()>> + use<>), String> {
        let choice = self.contexts.choice.get();
        let mut snapshot = Snapshot { identity: choice.files.is_none(), files: Vec::new() };
        let its_own = choice.scopes.get(&ExactKey(scope.key.clone()));
        for written in choice.files.iter().chain(its_own).flatten() {
            let chosen = self.contexts.folder.join(crate::settings::expand_home(written.clone()));
            let unreadable =
                |cause| format!("The context file {} cannot be read: {cause}", chosen.display());
            let path = chosen.canonicalize().map_err(words).map_err(unreadable)?;
            if snapshot.files.iter().all(|earlier| earlier.path != path) {
                let content = self.read_chosen(&chosen).map_err(unreadable)?;
                snapshot.files.push(File { path, sha256: sha256(&content), content });
            }
        }
        let json = serde_json::to_string(&snapshot).map_err(words)?;
        let (id, condensations, hash) =
            (conversation.id(), conversation.condensations(), sha256(&json));
        // Most conversations have the same files, so snapshots are stored by their hash.
        let saved = self.store.write_unsynced(move |db| {
            forget(db, id)?;
            let sql = "INSERT INTO contexts VALUES (?1, ?2) ON CONFLICT DO UPDATE SET snapshot = ?2 WHERE snapshot <> ?2";
            db.run(sql, (&hash, &json))?;
            db.run("INSERT INTO snapshots VALUES (?, ?, ?)", (id, condensations, &hash)).map(drop)
        });
        Ok((snapshot, saved))
    }

    /// Follows the owner's links until the path enters a folder that an agent can write to. From
    /// there on a link may be the agent's, and must not lead out.
    fn read_chosen(&self, path: &Path) -> Result<String, String> {
        let (home, settings) = (self.home.root(), (self.settings)());
        let granted = settings.scopes.values().flat_map(|grants| &grants.folders);
        let granted: Vec<_> = granted.filter_map(|folder| folder.0.canonicalize().ok()).collect();
        let writable_root = |real: &Path| match real.strip_prefix(home.join("groups")) {
            Ok(inside) => inside.iter().next().map(|folder| home.join("groups").join(folder)),
            // No grant opens the home, or lets an agent change the way there.
            Err(_) if real.starts_with(home) || home.starts_with(real) => None,
            Err(_) => granted.iter().find(|folder| real.starts_with(folder)).cloned(),
        };
        for part in path.ancestors().collect::<Vec<_>>().into_iter().rev() {
            let real = part.canonicalize().map_err(words)?;
            if let Some(root) = writable_root(&real) {
                let rest = path.components().skip(part.components().count());
                return self
                    .read_beneath(&root, &real.components().chain(rest).collect::<PathBuf>());
            }
        }
        files::read_text(path).map_err(words)?.ok_or_else(|| "it is gone".to_owned())
    }

    /// A text file in a folder that an agent can write to. No link leads out of that folder.
    pub(super) fn read_beneath(&self, root: &Path, path: &Path) -> Result<String, String> {
        let policy = Policy {
            hidden: vec![self.home.root().to_owned()],
            ..Policy::new(root, self.home.root().join("sandbox/host"))
        };
        text(Files::new(&policy).and_then(|files| files.read(path, LARGEST_FILE)).map_err(words)?)
    }
}

/// Drops a conversation's snapshot, and its contents if no other has them.
pub fn forget(db: &Connection, conversation: Uuid) -> rusqlite::Result<()> {
    let sql = "DELETE FROM snapshots WHERE conversation = ? RETURNING hash";
    let Some(hash): Option<String> = db.first(sql, [conversation], |row| row.get(0))? else {
        return Ok(());
    };
    db.run("DELETE FROM contexts WHERE hash = ?1 AND NOT EXISTS (SELECT 1 FROM snapshots WHERE hash = ?1)", [hash]).map(drop)
}

pub fn text(bytes: Vec<u8>) -> Result<String, String> {
    let text = String::from_utf8(bytes).map_err(|_| "it is not UTF-8 text".to_owned())?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

pub fn always_on(name: String, content: String) -> Skill {
    Skill { name, content, ..Skill::default() }
}

fn sha256(text: &str) -> String {
    Sha256::digest(text).iter().map(|byte| format!("{byte:02x}")).collect()
}
