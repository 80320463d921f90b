use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use crate::Error;

type Reader<T> = fn(&Path) -> Result<Option<T>, Error>;

/// Settings that follow their file. A bad edit is logged once, and the last good settings stay.
pub struct Watched<T> {
    path: PathBuf,
    read: Reader<T>,
    current: Mutex<(Option<Version>, Arc<T>)>,
}

static REPORTER: OnceLock<Box<dyn Fn(String) + Send + Sync>> = OnceLock::new();

/// Also tells `report` of each bad edit that any [`Watched`] of this process finds. It must not block.
pub fn report_bad_edits(report: impl Fn(String) + Send + Sync + 'static) {
    REPORTER.get_or_init(|| Box::new(report));
}

/// Inode, size and time of change: an edit alters at least one.
type Version = (u64, u64, i64, i64);

fn version(path: &Path) -> Option<Version> {
    let file = path.metadata().ok()?;
    Some((file.ino(), file.size(), file.ctime(), file.ctime_nsec()))
}

impl<T: Default> Watched<T> {
    /// Reads `path` with `read`. A missing file means the defaults.
    pub fn open(path: PathBuf, read: Reader<T>) -> Result<Self, Error> {
        let current = (version(&path), Arc::new(read(&path)?.unwrap_or_default()));
        Ok(Self { path, read, current: Mutex::new(current) })
    }

    /// The settings as of now, at the cost of one `stat`.
    pub fn get(&self) -> Arc<T> {
        let mut current = self.current.lock();
        let found = version(&self.path);
        if found != current.0 {
            current.0 = found;
            match (self.read)(&self.path) {
                Ok(value) => current.1 = Arc::new(value.unwrap_or_default()),
                Err(error) => {
                    let problem = format!("{error}. The last good settings stay in force.");
                    tracing::error!("{problem}");
                    REPORTER.get().into_iter().for_each(|report| report(problem.clone()));
                }
            }
        }
        current.1.clone()
    }
}
