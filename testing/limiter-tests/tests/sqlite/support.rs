use std::path::PathBuf;

pub(crate) use limiter_testkit::shorthand::*;
use limiters::*;
use rusqlite::Connection;
use tempfile::TempDir;

/// Midnight on Friday, 15 January 2027.
pub(crate) const START: std::time::Duration = secs(1_799_971_200);

pub(crate) fn plan(text: &str) -> Plan {
    text.parse().unwrap()
}

/// A place for a file, and a clock that only the test moves.
pub(crate) struct File {
    pub(crate) path: PathBuf,
    pub(crate) clock: ManualClock,
    pub(crate) folder: TempDir,
}

impl File {
    pub(crate) fn new() -> Self {
        let (folder, clock) = (tempfile::tempdir().unwrap(), ManualClock::paused());
        clock.set(START);
        Self { path: folder.path().join("limits.db"), clock, folder }
    }

    pub(crate) fn url(&self) -> String {
        format!("sqlite:{}", self.path.display())
    }

    pub(crate) fn options(&self) -> StoreOptions {
        StoreOptions::new()
            .deadline(limiter_testservers::deadline())
            .manual_clock(self.clock.clone())
    }

    pub(crate) fn open(&self) -> Store {
        Store::open_with(&self.url(), OnOutage::Deny, self.options()).blocking().unwrap()
    }

    /// The limiter `api`, as a program that has just started has it.
    pub(crate) fn run(&self, plan: impl Into<Plan>) -> PolicyLimiter<str> {
        self.open().limiter("api", plan).unwrap()
    }

    /// The file as another program has it.
    pub(crate) fn sql(&self) -> Connection {
        Connection::open(&self.path).unwrap()
    }

    pub(crate) fn rows(&self) -> u32 {
        self.sql().query_row("SELECT count(*) FROM records", (), |row| row.get(0)).unwrap()
    }
}

/// Asks for a permit of each key, all at once.
pub(crate) async fn each_key(
    api: &PolicyLimiter<str>,
    keys: std::ops::Range<u32>,
) -> Vec<Decision> {
    futures::future::join_all(keys.map(|key| api.try_acquire(&key.to_string()))).await
}
