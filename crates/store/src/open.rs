use std::path::Path;

use rusqlite::{Connection, ErrorCode, OpenFlags};

use crate::{Error, Result};

pub fn for_writing(path: &Path, migrations: &[&str]) -> Result<Connection> {
    let failed =
        |error: rusqlite::Error| Error::Open { path: path.to_owned(), cause: explain(&error) };
    let connection = connect(path, OpenFlags::default()).map_err(failed)?;
    let applied: u32 =
        connection.pragma_query_value(None, "user_version", |row| row.get(0)).map_err(failed)?;
    let due = migrations.get(applied as usize..).ok_or_else(|| Error::Newer(path.to_owned()))?;
    // `fullfsync`: on macOS a plain sync stops at the drive's cache. The checkpoint syncs a commit
    // that the last process wrote and died before syncing, which we are about to show to others.
    let mut script = "PRAGMA fullfsync = ON; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;
        PRAGMA journal_size_limit = 8388608; PRAGMA wal_checkpoint;"
        .to_owned();
    if !due.is_empty() {
        let version = migrations.len();
        script += &format!("BEGIN; {}; PRAGMA user_version = {version}; COMMIT;", due.join(";"));
    }
    connection.execute_batch(&script).map_err(failed)?;
    Ok(connection)
}

pub fn for_reading(path: &Path) -> rusqlite::Result<Connection> {
    connect(path, OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NO_MUTEX)
}

fn connect(path: &Path, flags: OpenFlags) -> rusqlite::Result<Connection> {
    let connection = Connection::open_with_flags(path, flags)?;
    connection.set_prepared_statement_cache_capacity(64);
    // The kernel caches the file already, and can give that memory back.
    connection.execute_batch("PRAGMA cache_size = -512")?;
    Ok(connection)
}

/// SQLite's error, with the fix where the disk is the cause.
pub fn explain(error: &rusqlite::Error) -> String {
    match error.sqlite_error_code() {
        Some(ErrorCode::DiskFull) => "the disk is full. Free some space".to_owned(),
        Some(ErrorCode::SystemIoFailure) => "the disk is full or failing. Check it".to_owned(),
        _ => error.to_string(),
    }
}
