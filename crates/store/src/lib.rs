//! SQLite opened one way: one writer, group commit, migrations.
//!
//! Writes queue for one thread, which commits all that wait in one transaction, so a burst shares
//! a sync. While the disk is full or failing, that thread holds the queue and tries again: callers
//! wait, and nothing is acknowledged or lost.

mod open;
mod sql;
mod writer;

use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};

use parking_lot::Mutex;
pub use rusqlite::{self, Connection};
use tokio::sync::{oneshot, watch};

pub use sql::{Cached, Json};
use writer::{Job, Write};

/// A database. Clones share its writer.
#[derive(Clone)]
pub struct Store(Arc<Shared>);

struct Shared {
    path: PathBuf,
    jobs: mpsc::Sender<Box<dyn Job>>,
    readers: Mutex<Vec<Connection>>,
    trouble: watch::Receiver<Option<String>>,
}

/// Why a database could not be opened, read or written.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot open {}: {cause}", path.display())]
    Open { path: PathBuf, cause: String },
    #[error("{} was written by a newer smolpaws. Upgrade this one.", .0.display())]
    Newer(PathBuf),
    #[error("database error: {0}")]
    Sql(#[from] rusqlite::Error),
    #[error("the database is closed")]
    Closed,
}

pub type Result<T> = std::result::Result<T, Error>;

/// Work for the writer. It may run more than once, each time on a transaction that was rolled back.
pub trait Work<T>: FnMut(&Connection) -> rusqlite::Result<T> + Send + 'static {}
impl<T, F: FnMut(&Connection) -> rusqlite::Result<T> + Send + 'static> Work<T> for F {}

const IDLE_READERS: usize = 2;

impl Store {
    /// Opens or creates the database, and applies the `migrations` that it has not seen.
    pub fn open(path: &Path, migrations: &[&str]) -> Result<Self> {
        let connection = open::for_writing(path, migrations)?;
        let (jobs, queue) = mpsc::channel();
        let (report, trouble) = watch::channel(None);
        let name = path.to_owned();
        std::thread::Builder::new()
            .name("store".to_owned())
            .spawn(move || writer::serve(&connection, &queue, &report, &name))
            .map_err(|error| Error::Open { path: path.to_owned(), cause: error.to_string() })?;
        let readers = Mutex::default();
        Ok(Self(Arc::new(Shared { path: path.to_owned(), jobs, readers, trouble })))
    }

    /// Queues `work` now. The future ends once it is synced, with all that was queued before it.
    pub fn write<T: Send + 'static, W: Work<T>>(
        &self,
        work: W,
    ) -> impl Future<Output = Result<T>> + use<T, W> {
        self.awaitable(true, work)
    }

    /// Like [`Store::write`], without waiting for the disk: a kill keeps it, a power cut may not.
    pub fn write_unsynced<T: Send + 'static, W: Work<T>>(
        &self,
        work: W,
    ) -> impl Future<Output = Result<T>> + use<T, W> {
        self.awaitable(false, work)
    }

    /// Queues `work`, and calls `then` on the writer's thread once it is synced, in queue order.
    pub fn write_then<T: Send + 'static>(
        &self,
        work: impl Work<T>,
        then: impl FnOnce(Result<T>) + Send + 'static,
    ) {
        self.queue(Write { sync: true, work, then, outcome: None });
    }

    fn awaitable<T: Send + 'static, W: Work<T>>(
        &self,
        sync: bool,
        work: W,
    ) -> impl Future<Output = Result<T>> + use<T, W> {
        let (done, outcome) = oneshot::channel();
        let then = move |result| drop(done.send(result));
        self.queue(Write { sync, work, then, outcome: None });
        async { outcome.await.unwrap_or(Err(Error::Closed)) }
    }

    fn queue(&self, job: impl Job + 'static) {
        // Only a panic ends the writer early, and the job's waiter then hears `Closed`.
        let _ = self.0.jobs.send(Box::new(job));
    }

    /// Reads what is committed, on this thread. For queries that an index answers.
    pub fn read<T>(&self, query: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        let idle = self.0.readers.lock().pop();
        let reader = idle.map_or_else(|| open::for_reading(&self.0.path), Ok)?;
        let found = query(&reader);
        let mut idle = self.0.readers.lock();
        if idle.len() < IDLE_READERS {
            idle.push(reader);
        }
        Ok(found?)
    }

    /// Reads on a thread of its own. For queries that may take long.
    pub async fn scan<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T> {
        let store = self.clone();
        tokio::task::spawn_blocking(move || store.read(query)).await.unwrap_or(Err(Error::Closed))
    }

    /// Ends when writes are held up by the disk, with a message for the owner.
    pub async fn trouble(&self) -> String {
        match self.0.trouble.clone().wait_for(Option::is_some).await {
            Ok(trouble) => trouble.clone().unwrap_or_default(),
            Err(_) => Error::Closed.to_string(),
        }
    }
}
