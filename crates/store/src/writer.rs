//! The one thread that writes.

use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc;
use std::time::Duration;

use rusqlite::{Connection, ErrorCode};
use tokio::sync::watch;

use crate::open::explain;
use crate::{Cached, Error, Result, Work};

const BATCH: usize = 512;
const RETRY: Duration = Duration::from_millis(500);

/// How many stores wait for the disk. They share it, so the owner is told once for all.
static HELD_UP: AtomicUsize = AtomicUsize::new(0);

pub fn serve(
    connection: &Connection,
    queue: &mpsc::Receiver<Box<dyn Job>>,
    trouble: &watch::Sender<Option<String>>,
    path: &Path,
) {
    let mut writer = Writer { connection, syncing: true };
    while let Ok(first) = queue.recv() {
        let mut batch: Vec<_> =
            std::iter::once(first).chain(queue.try_iter().take(BATCH)).collect();
        while let Err((culprit, error)) = writer.commit(&mut batch) {
            if !connection.is_autocommit() {
                let _ = connection.execute_batch("ROLLBACK");
            }
            if !may_pass(&error) {
                batch.remove(culprit).finish(Some(error));
                continue;
            }
            if trouble.borrow().is_none() {
                let (path, cause) = (path.display(), explain(&error));
                let message = format!("Cannot write {path}: {cause}; work waits until then.");
                if HELD_UP.fetch_add(1, Ordering::Relaxed) == 0 {
                    tracing::error!("{message}");
                }
                trouble.send_replace(Some(message));
            }
            std::thread::sleep(RETRY);
        }
        if trouble.send_if_modified(|trouble| trouble.take().is_some())
            && HELD_UP.fetch_sub(1, Ordering::Relaxed) == 1
        {
            tracing::info!("The disk can be written again.");
        }
        batch.into_iter().for_each(|job| job.finish(None));
    }
}

struct Writer<'a> {
    connection: &'a Connection,
    syncing: bool,
}

impl Writer<'_> {
    /// Commits the whole batch, or names the job to blame.
    fn commit(
        &mut self,
        batch: &mut [Box<dyn Job>],
    ) -> std::result::Result<(), (usize, rusqlite::Error)> {
        if batch.is_empty() {
            return Ok(());
        }
        let blame_first = |error| (0, error);
        let sync = batch.iter().any(|job| job.needs_sync());
        if sync != self.syncing {
            let level = if sync { "FULL" } else { "NORMAL" };
            self.connection.pragma_update(None, "synchronous", level).map_err(blame_first)?;
            self.syncing = sync;
        }
        self.connection.run("BEGIN IMMEDIATE", ()).map_err(blame_first)?;
        for (index, job) in batch.iter_mut().enumerate() {
            job.run(self.connection).map_err(|error| (index, error))?;
        }
        self.connection.run("COMMIT", ()).map(drop).map_err(blame_first)
    }
}

/// Whether the fault lies with the machine and not with the job.
fn may_pass(error: &rusqlite::Error) -> bool {
    use ErrorCode::{CannotOpen, DatabaseBusy, DiskFull, SystemIoFailure};
    matches!(
        error.sqlite_error_code(),
        Some(DiskFull | SystemIoFailure | DatabaseBusy | CannotOpen)
    )
}

pub trait Job: Send {
    fn needs_sync(&self) -> bool;
    fn run(&mut self, connection: &Connection) -> rusqlite::Result<()>;
    fn finish(self: Box<Self>, failure: Option<rusqlite::Error>);
}

pub struct Write<T, W, Then> {
    pub sync: bool,
    pub work: W,
    pub then: Then,
    pub outcome: Option<T>,
}

impl<T: Send, W: Work<T>, Then: FnOnce(Result<T>) + Send> Job for Write<T, W, Then> {
    fn needs_sync(&self) -> bool {
        self.sync
    }

    fn run(&mut self, connection: &Connection) -> rusqlite::Result<()> {
        self.outcome = Some((self.work)(connection)?);
        Ok(())
    }

    fn finish(self: Box<Self>, failure: Option<rusqlite::Error>) {
        (self.then)(match failure {
            Some(error) => Err(error.into()),
            None => self.outcome.ok_or(Error::Closed),
        });
    }
}
