pub(crate) use limiter_testkit::shorthand::*;
use limiter_testservers::Server;
use limiters::*;
use tempfile::TempDir;

pub(crate) fn plan(text: &str) -> Plan {
    text.parse().unwrap()
}

/// What remains of each limit of a key's plan.
pub(crate) async fn remaining(key: &KeyLimit) -> Vec<u64> {
    key.usage().await.unwrap().limits.iter().map(|limit| limit.remaining).collect()
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum StoreKind {
    Memory,
    Sqlite,
    Redis,
}

/// An unused store, on a clock that only the test moves.
pub(crate) struct Fleet {
    pub(crate) store: Store,
    pub(crate) clock: ManualClock,
    pub(crate) url: String,
    pub(crate) server: Option<Server>,
    _folder: TempDir,
}

impl Fleet {
    pub(crate) async fn start(kind: StoreKind) -> Self {
        let (server, clock) =
            (matches!(kind, StoreKind::Redis).then(Server::start), ManualClock::paused());
        let folder = tempfile::tempdir().unwrap();
        let url = match kind {
            StoreKind::Sqlite => format!("sqlite:{}/limits.db", folder.path().display()),
            _ => server.as_ref().map_or("memory".into(), Server::url),
        };
        Self { store: open(&url, &clock).await, clock, url, server, _folder: folder }
    }

    pub(crate) fn limiter(&self, name: &str, plan: impl Into<Plan>) -> PolicyLimiter<str> {
        self.store.limiter(name, plan).unwrap()
    }

    /// The store as another process has it. Memory has only one process.
    pub(crate) async fn elsewhere(&self) -> Store {
        if self.url == "memory" { self.store.clone() } else { open(&self.url, &self.clock).await }
    }

    /// Lets spawned tasks go as far as they can without the clock. The store answers in order, so a
    /// round trip outlasts each one of theirs.
    pub(crate) async fn let_tasks_run(&self) {
        let probe = self.limiter("probe", quota("1/s"));
        for _ in 0..6 {
            tokio::task::yield_now().await;
            probe.peek("probe", 0).await.unwrap();
        }
    }
}

pub(crate) async fn open(url: &str, clock: &ManualClock) -> Store {
    let options =
        StoreOptions::new().deadline(limiter_testservers::deadline()).manual_clock(clock.clone());
    Store::open_with(url, OnOutage::Deny, options).await.unwrap()
}

/// Makes each `async fn(Fleet)` a test in each store.
macro_rules! in_every_store {
    ($($test:ident),* $(,)?) => {
        in_every_store!(@ memory, Memory, $($test)*);
        in_every_store!(@ sqlite, Sqlite, $($test)*);
        in_every_store!(@ redis, Redis, $($test)*);
    };
    (@ $module:ident, $kind:ident, $($test:ident)*) => {
        mod $module {
            use crate::support::{Fleet, StoreKind};
            $(
                #[tokio::test]
                async fn $test() {
                    super::$test(Fleet::start(StoreKind::$kind).await).await;
                }
            )*
        }
    };
}

/// [`in_every_store`], but for memory.
macro_rules! in_shared_stores {
    ($($test:ident),* $(,)?) => {
        in_every_store!(@ sqlite, Sqlite, $($test)*);
        in_every_store!(@ redis, Redis, $($test)*);
    };
}

pub(crate) use {in_every_store, in_shared_stores};
