//! Where tools work, and what they keep in memory between calls.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use smolpaws_sandbox::{Entry, Error, Files, Kind, Policy};
use tokio::sync::{Mutex as Turns, OwnedMutexGuard, watch};

use crate::Remote;
use crate::editor::History;
use crate::terminal::Shell;
use crate::tree::Tree;

/// The shells and undo histories of all conversations. Clones share them, and they end with the
/// last clone and the last [`Workspace`].
#[derive(Clone, Default)]
pub struct Workspaces {
    live: Arc<Registry>,
    /// The conversations that have had a shell. It outlasts their [`Live`].
    had_shell: Arc<Mutex<HashSet<Arc<str>>>>,
    /// The files that are being edited.
    edited: Arc<Mutex<HashMap<PathBuf, Weak<Turns<()>>>>>,
    timeouts: Timeouts,
}

type Registry = Mutex<HashMap<Arc<str>, Live>>;

/// How long things may stay quiet.
#[derive(Clone, Copy, Debug)]
pub struct Timeouts {
    /// Until an unused shell and undo history end: 30 minutes.
    pub idle: Duration,
    /// Until a silent command without a timeout is reported as still running: 30 seconds.
    pub silence: Duration,
}

impl Default for Timeouts {
    fn default() -> Self {
        Self { idle: Duration::from_mins(30), silence: Duration::from_secs(30) }
    }
}

/// One conversation's place to work. It is cheap to make and to clone.
#[derive(Clone)]
pub struct Workspace {
    all: Workspaces,
    pub(crate) key: Arc<str>,
    pub(crate) place: Arc<Place>,
}

#[derive(PartialEq)]
pub(crate) enum Place {
    Local(Policy),
    Remote(Remote),
}

/// What a conversation holds while it is in use.
#[derive(Default)]
pub(crate) struct Live {
    pub shell: Option<Shell>,
    pub history: History,
    uses: watch::Sender<usize>,
}

/// Keeps a [`Live`] from ending as idle.
pub(crate) struct InUse(watch::Sender<usize>);

impl Workspaces {
    /// With other timeouts than the default ones.
    pub fn new(timeouts: Timeouts) -> Self {
        Self { timeouts, ..Self::default() }
    }

    /// The workspace of conversation `key` on this machine. A shell that was started under
    /// another policy ends now, with its background processes.
    pub fn local(&self, key: &str, policy: Policy) -> Workspace {
        self.at(key, Place::Local(policy))
    }

    /// The workspace of conversation `key` on another server. A shell elsewhere ends now.
    pub fn remote(&self, key: &str, remote: Remote) -> Workspace {
        self.at(key, Place::Remote(remote))
    }

    fn at(&self, key: &str, place: Place) -> Workspace {
        if let Some(live) = self.live.lock().get_mut(key) {
            live.shell.take_if(|shell| *shell.place != place);
        }
        Workspace { all: self.clone(), key: key.into(), place: Arc::new(place) }
    }

    /// Ends the conversation's shell, with all that it started, and forgets its undo history.
    pub fn close(&self, key: &str) {
        self.live.lock().remove(key);
        self.had_shell.lock().remove(key);
    }
}

impl Workspace {
    /// One conversation's workspace on the agent-server at `url`. Nothing is sent yet.
    ///
    /// ```
    /// # use smolpaws_tools::{Terminal, Workspace};
    /// let workspace = Workspace::remote("http://127.0.0.1:8000", "its API key", "/workspace")?;
    /// let terminal = Terminal(workspace);
    /// # Ok::<(), smolpaws_client::Error>(())
    /// ```
    pub fn remote(
        url: &str,
        key: &str,
        working_dir: impl Into<PathBuf>,
    ) -> Result<Self, smolpaws_client::Error> {
        let conversation = uuid::Uuid::new_v4().to_string();
        Ok(Workspaces::default().remote(&conversation, Remote::new(url, key, working_dir)?))
    }

    /// The folder that its tools start in.
    pub fn folder(&self) -> &Path {
        match &*self.place {
            Place::Local(policy) => &policy.workspace,
            Place::Remote(remote) => &remote.folder,
        }
    }

    pub(crate) fn new_shell(&self) -> Shell {
        let follows_another = !self.all.had_shell.lock().insert(self.key.clone());
        Shell::new(self.place.clone(), self.all.timeouts.silence, follows_another)
    }

    /// Waits until no other conversation is editing the file, and keeps them from it.
    pub(crate) async fn lock(&self, path: &Path) -> OwnedMutexGuard<()> {
        let real = match &*self.place {
            Place::Local(policy) => local(policy, path, Files::real_path).await.ok(),
            Place::Remote(_) => None,
        };
        let turns = {
            let mut edited = self.all.edited.lock();
            edited.retain(|_, turns| turns.strong_count() > 0);
            let known = edited.entry(real.unwrap_or_else(|| path.to_owned())).or_default();
            let turns = known.upgrade().unwrap_or_default();
            *known = Arc::downgrade(&turns);
            turns
        };
        turns.lock_owned().await
    }

    /// Works on the conversation's live state, which is made if there is none.
    pub(crate) fn live<T>(&self, work: impl FnOnce(&mut Live, InUse) -> T) -> T {
        let mut registry = self.all.live.lock();
        let live = registry.entry(self.key.clone()).or_insert_with(|| {
            let live = Live::default();
            let (registry, idle) = (Arc::downgrade(&self.all.live), self.all.timeouts.idle);
            tokio::spawn(end_when_idle(registry, self.key.clone(), live.uses.subscribe(), idle));
            live
        });
        live.uses.send_modify(|uses| *uses += 1);
        let in_use = InUse(live.uses.clone());
        work(live, in_use)
    }

    /// Works on the files in reach, on a thread that may block.
    pub(crate) async fn tree<T: Send + 'static>(
        &self,
        path: &Path,
        work: impl FnOnce(&dyn Tree, &Path) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        match &*self.place {
            Place::Local(policy) => local(policy, path, |files, path| work(files, path)).await,
            Place::Remote(remote) => {
                let remote = remote.clone();
                blocking(path, move |path| work(&remote, path)).await
            }
        }
    }
}

/// All that the editor and the task tracker need of a file system.
impl Workspace {
    pub(crate) async fn kind(&self, path: &Path) -> Result<Kind, Error> {
        self.tree(path, |tree, path| Ok(tree.describe(path)?.kind)).await
    }

    pub(crate) async fn list(&self, path: &Path) -> Result<Vec<Entry>, Error> {
        match &*self.place {
            Place::Local(policy) => local(policy, path, Files::list).await,
            Place::Remote(remote) => Ok(remote.list_each(&[path.to_owned()]).await?.concat()),
        }
    }

    pub(crate) async fn read(&self, path: &Path) -> Result<Vec<u8>, Error> {
        match &*self.place {
            Place::Local(policy) => {
                local(policy, path, |files, path| files.read(path, MAX_FILE_SIZE as u64)).await
            }
            Place::Remote(remote) => remote.read(path, MAX_FILE_SIZE).await,
        }
    }

    pub(crate) async fn write(&self, path: &Path, text: String) -> Result<(), Error> {
        if text.len() > MAX_FILE_SIZE {
            return Err(Error::TooLarge { path: path.to_owned(), limit: MAX_FILE_SIZE as u64 });
        }
        match &*self.place {
            Place::Local(policy) => {
                local(policy, path, move |files, path| files.write(path, text.as_bytes())).await
            }
            Place::Remote(remote) => remote.write(path, text.into()).await,
        }
    }

    pub(crate) async fn remove(&self, path: &Path) -> Result<(), Error> {
        match &*self.place {
            Place::Local(policy) => local(policy, path, Files::remove).await,
            Place::Remote(remote) => remote.remove(path).await,
        }
    }

    /// Where a file of the tools' own is kept, outside the workspace.
    pub(crate) fn private(&self, name: &str) -> std::io::Result<PathBuf> {
        match &*self.place {
            Place::Local(policy) => std::path::absolute(policy.private.join(name)),
            Place::Remote(_) => Ok(Path::new("~/.local/state/smolpaws").join(name)),
        }
    }
}

async fn local<T: Send + 'static>(
    policy: &Policy,
    path: &Path,
    work: impl FnOnce(&Files, &Path) -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    let policy = policy.clone();
    blocking(path, move |path| work(&Files::new(&policy)?, path)).await
}

async fn blocking<T: Send + 'static>(
    path: &Path,
    work: impl FnOnce(&Path) -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    let owned = path.to_owned();
    let done = tokio::task::spawn_blocking(move || work(&owned)).await;
    done.map_err(|error| Error::Io { path: path.to_owned(), cause: error.into() })?
}

const MAX_FILE_SIZE: usize = 10 << 20;

impl Drop for InUse {
    fn drop(&mut self) {
        self.0.send_modify(|uses| *uses -= 1);
    }
}

async fn end_when_idle(
    registry: Weak<Registry>,
    key: Arc<str>,
    mut uses: watch::Receiver<usize>,
    idle: Duration,
) {
    while uses.wait_for(|uses| *uses == 0).await.is_ok() {
        match tokio::time::timeout(idle, uses.changed()).await {
            Ok(Ok(())) => {}
            Ok(Err(_closed)) => return,
            Err(_idle) => {
                let Some(registry) = registry.upgrade() else { return };
                let mut registry = registry.lock();
                // A use begins under this lock, so none can slip in after the check.
                if matches!(uses.has_changed(), Ok(false)) {
                    registry.remove(&key);
                    return;
                }
            }
        }
    }
}
