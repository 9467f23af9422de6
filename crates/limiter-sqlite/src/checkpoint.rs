//! Copying the write-ahead log into the file, on a thread of its own.
//!
//! Left to itself SQLite does that inside a commit, whose callers then wait for the disk. And its log can
//! only start over in a pause, which busy processes never leave, so it would grow without end.

use std::path::{Path, PathBuf};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use crate::file::{self, LONG_LOG};

const LOOK_INTERVAL: Duration = Duration::from_millis(10);

pub(crate) struct Checkpoints {
    file: PathBuf,
    log: PathBuf,
    next_look: Instant,
    running: Option<JoinHandle<rusqlite::Result<()>>>,
}

impl Checkpoints {
    /// `file` must have no link at its end, since the log is beside the link's target.
    pub(crate) fn new(file: PathBuf) -> Self {
        let mut log = file.clone().into_os_string();
        log.push("-wal");
        Self { file, log: log.into(), next_look: Instant::now(), running: None }
    }

    /// Starts one if the log is long, or if the disk is full and the log could use its room again. One that
    /// fails is tried again after a later commit.
    pub(crate) fn after_commit(&mut self, is_disk_full: bool) {
        let now = Instant::now();
        if now < self.next_look || self.running.as_ref().is_some_and(|it| !it.is_finished()) {
            return;
        }
        self.next_look = now + LOOK_INTERVAL;
        if is_disk_full || self.log.metadata().is_ok_and(|log| log.len() > LONG_LOG) {
            let (file, thread) =
                (self.file.clone(), thread::Builder::new().name("limiter-wal".into()));
            self.running = thread.spawn(move || checkpoint(&file)).ok();
        }
    }
}

impl Drop for Checkpoints {
    fn drop(&mut self) {
        _ = self.running.take().map(JoinHandle::join);
    }
}

/// Each pass has less to copy than the one before, and only the last keeps writers out.
fn checkpoint(file: &Path) -> rusqlite::Result<()> {
    let mut connection = file::connect(file)?;
    file::leave_as_it_is(&connection, true)?;
    // It holds the write lock while it waits for readers, so it must not wait for long.
    connection.busy_handler(Some(|tries| {
        thread::sleep(Duration::from_micros(50));
        tries < 200
    }))?;
    for mode in ["PASSIVE", "PASSIVE", "RESTART"] {
        let is_busy =
            connection
                .query_row(&format!("PRAGMA wal_checkpoint({mode})"), (), |row| row.get(0))?;
        if is_busy {
            break;
        }
    }
    Ok(())
}
