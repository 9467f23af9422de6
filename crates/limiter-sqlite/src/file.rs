//! Opening the file, and creating it if there is none. Nothing is written to one that is not ours.

use std::path::Path;
use std::time::Duration;
use std::{fs, io};

use parking_lot::Mutex;
use rusqlite::config::DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE as NO_CHECKPOINT_ON_CLOSE;
use rusqlite::{Connection, OpenFlags};

use crate::error::FileError;
use crate::tables::{SCHEMA, Tables};
use crate::url::Target;

/// In bytes. A log that starts over is cut back to this.
pub(crate) const LONG_LOG: u64 = 8 << 20;

/// "LIMS", in the file's header.
const APPLICATION_ID: i64 = 0x4C49_4D53;
const FORMAT: i64 = 1;

/// A commit writes each page that it has changed, and a decision changes a few bytes of one.
const PAGE_BYTES: u32 = 1_024;
const CACHE_KIB: u32 = 16_384;

pub(crate) fn open(target: &Target) -> Result<Tables, FileError> {
    create_if_missing(&target.path)?;
    let connection = connect(&target.path)?;
    connection.busy_timeout(Duration::ZERO)?;
    leave_as_it_is(&connection, true)?;
    let header = |name| connection.pragma_query_value(None, name, |row| row.get::<_, i64>(0));
    if header("page_count")? == 0 {
        create_tables(&connection, &target.path)?;
    }
    match (header("application_id")?, header("user_version")?) {
        (APPLICATION_ID, FORMAT) => {}
        (APPLICATION_ID, newer @ FORMAT..) => return Err(FileError::Newer(newer)),
        _ => return Err(FileError::Foreign),
    }
    let tables = Tables(connection);
    tables.probe()?;
    let sync = if target.syncs_each_commit { "FULL" } else { "NORMAL" };
    tables.0.execute_batch(&format!(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = {sync}; PRAGMA cache_size = -{CACHE_KIB};
         PRAGMA wal_autocheckpoint = 0; PRAGMA journal_size_limit = {LONG_LOG};"
    ))?;
    leave_as_it_is(&tables.0, false)?;
    Ok(tables)
}

pub(crate) fn connect(path: &Path) -> rusqlite::Result<Connection> {
    Connection::open_with_flags(
        path,
        OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX,
    )
}

/// Otherwise the last connection to close copies the log into the file.
pub(crate) fn leave_as_it_is(connection: &Connection, is_left: bool) -> rusqlite::Result<()> {
    connection.set_db_config(NO_CHECKPOINT_ON_CLOSE, is_left).map(drop)
}

/// SQLite would let everyone read it. It gives its own two files the mode of this one.
fn create_if_missing(path: &Path) -> io::Result<()> {
    // Closing a file drops all of this process's locks on it, so no other thread may open it meanwhile.
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let (_turn, mut options) = (ONE_AT_A_TIME.lock(), fs::File::options());
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    match fs::metadata(path) {
        Ok(found) if found.is_file() => Ok(()),
        Ok(_) => Err(io::Error::other("it is not a file")),
        Err(_) => options.append(true).create(true).open(path).map(drop),
    }
}

/// One transaction, so that other processes see an empty file or a whole one.
fn create_tables(connection: &Connection, path: &Path) -> Result<(), FileError> {
    connection.execute_batch(&format!("PRAGMA page_size = {PAGE_BYTES}; BEGIN IMMEDIATE;"))?;
    // Another process may have been first. And SQLite takes a file of one byte for an empty one.
    if fs::metadata(path)?.len() > 0 {
        return Ok(connection.execute_batch("ROLLBACK")?);
    }
    #[cfg(unix)]
    fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(0o600))?;
    Ok(connection.execute_batch(&format!(
        "PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {FORMAT}; {SCHEMA} COMMIT;"
    ))?)
}
