//! A file, beside the usual way: one transaction of one UPSERT for each decision, with the same
//! durability. The peer's async callers go through `spawn_blocking`, so that neither side blocks the runtime.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

use limiter_benches::{Bench, each, in_tasks, inputs};
use limiters::*;
use rusqlite::Connection;
use tempfile::TempDir;
use tokio::runtime::Runtime;

/// At one permit a minute no key expires during a run, and with this burst none is refused.
const ROOMY: u64 = 100_000_000;
const INTERVAL_MICROS: i64 = 60_000_000;

fn main() {
    let (mut bench, runtime) = (Bench::from_env(), Runtime::new().unwrap());
    for (sync, suffix) in [("normal", ""), ("full", ", sync=full")] {
        for (name, tasks, keys, goal) in [
            ("100,000 keys, 256 tasks", 256, 100_000, 10.0),
            ("1,000 keys, 256 tasks", 256, 1_000, 10.0),
            ("one hot key, 256 tasks", 256, 1, 10.0),
            ("a lone task", 1, 1_000, 0.9),
        ] {
            bench.case(&format!("SQLite: {name}{suffix}"), |case| {
                let (folder, keys) = (folder(), inputs::names(keys));
                let api = filled(&url(&folder, sync), bucket(), &keys);
                case.ours(in_tasks(&runtime, tasks, shuffled(&keys), move |key| {
                    let decision = api.try_acquire(key);
                    async move { by_file(decision.await) }
                }));
                let plain = Arc::new(Mutex::new(Plain::filled(&folder, sync, &keys)));
                let routine = in_tasks(&runtime, tasks, shuffled(&keys), move |key| {
                    let (plain, key) = (Arc::clone(&plain), key.to_owned());
                    tokio::task::spawn_blocking(move || plain.lock().unwrap().decide(&key))
                });
                case.peer("one UPSERT", goal, routine);
            });
        }
        bench.case(&format!("SQLite: a lone blocking caller{suffix}"), |case| {
            let (folder, keys) = (folder(), inputs::names(1_000));
            let (api, order) = (filled(&url(&folder, sync), bucket(), &keys), shuffled(&keys));
            let mut next = order.iter().cycle();
            case.ours(each(|| by_file(api.try_acquire(next.next().unwrap()).blocking())));
            let plain = Plain::filled(&folder, sync, &keys);
            case.peer("one UPSERT", 0.9, each(|| plain.decide(next.next().unwrap())));
        });
    }
    other_calls(&mut bench, &runtime);

    let many = if bench.is_quick() { 100_000 } else { 1_000_000 };
    bench.case("SQLite: open a million keys, decide and close", |case| {
        let time = |keys| {
            let folder = folder();
            drop(filled(&url(&folder, "normal"), bucket(), &inputs::names(keys)));
            move |runs| {
                let start = Instant::now();
                for _ in 0..runs {
                    let api = filled(&url(&folder, "normal"), bucket(), &[]);
                    _ = by_file(api.try_acquire("job").blocking());
                }
                start.elapsed()
            }
        };
        case.ours(time(many));
        case.peer("an empty file", 0.8, time(0));
    });
}

fn other_calls(bench: &mut Bench, runtime: &Runtime) {
    let keys = inputs::names(1_000);
    let roomy = |period| Quota::new(ROOMY, Duration::from_secs(period)).unwrap();
    let three = Plan::from(bucket())
        .and(FixedWindow::new(roomy(86_400)).aligned())
        .and(SlidingWindow::new(roomy(3_600)));
    bench.case("SQLite: a plan of three limits, 1,000 keys, 256 tasks", |case| {
        let folder = folder();
        let api = filled(&url(&folder, "normal"), three, &keys);
        case.ours(in_tasks(runtime, 256, shuffled(&keys), move |key| {
            let decision = api.try_acquire(key);
            async move { by_file(decision.await) }
        }));
    });
    bench.case("SQLite: receipt, reserve and settle, 256 tasks", |case| {
        let folder = folder();
        let api = filled(&url(&folder, "normal"), bucket(), &keys);
        case.ours(in_tasks(runtime, 256, shuffled(&keys), move |key| {
            let claim = api.key(key).claim(4);
            async move { claim.try_reserve().await.unwrap().settle(2).await.unwrap() }
        }));
    });
    for entries in [100, 10_000] {
        bench.case(
            &format!("SQLite: a lone blocking caller, a log of {entries} entries"),
            |case| {
                let (folder, clock) = (folder(), ManualClock::paused());
                let options = StoreOptions::new().manual_clock(clock.clone());
                let store = Store::open_with(&url(&folder, "normal"), OnOutage::Deny, options)
                    .blocking()
                    .unwrap();
                let log =
                    SlidingLog::new(Quota::new(entries, Duration::from_secs(entries)).unwrap());
                let key = store.limiter::<str>("bench", log).unwrap().key("job");
                let mut routine = each(|| {
                    clock.advance(Duration::from_secs(1));
                    key.try_acquire().blocking().unwrap()
                });
                routine(entries);
                case.ours(routine);
            },
        );
    }
}

/// On the disk that the build is on, since the system's temporary folder may be in memory.
fn folder() -> TempDir {
    tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap()
}

fn url(folder: &TempDir, sync: &str) -> String {
    format!("sqlite:{}/ours.db?sync={sync}", folder.path().display())
}

fn bucket() -> TokenBucket {
    TokenBucket::new("1/min".parse().unwrap()).burst(ROOMY).unwrap()
}

/// Rows that were added together share a page, so the keys must not come in that order.
fn shuffled(keys: &[String]) -> Arc<[String]> {
    let mut keys = keys.to_vec();
    fastrand::Rng::with_seed(1).shuffle(&mut keys);
    keys.into()
}

fn filled(url: &str, plan: impl Into<Plan>, keys: &[String]) -> PolicyLimiter<str> {
    let options = StoreOptions::new().deadline(Duration::from_secs(10));
    let store = Store::open_with(url, OnOutage::Deny, options).blocking().unwrap();
    let api = store.limiter("bench", plan).unwrap();
    for keys in keys.chunks(4_096) {
        let each = keys.iter().map(|key| api.try_acquire_n(key.as_str(), 60));
        futures::executor::block_on(futures::future::try_join_all(each)).unwrap();
    }
    api
}

/// A decision that an outage made would be fast for the wrong reason.
fn by_file(decision: Decision) -> Allowed {
    decision.expect("only an outage refuses")
}

/// GCRA in one statement.
struct Plain(Connection);

impl Plain {
    fn filled(folder: &TempDir, sync: &str, keys: &[String]) -> Self {
        let plain = Self(Connection::open(folder.path().join("plain.db")).unwrap());
        let setup = format!(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = {sync};
             CREATE TABLE limits (key TEXT PRIMARY KEY, drained_at INTEGER NOT NULL) WITHOUT ROWID; BEGIN;"
        );
        plain.0.execute_batch(&setup).unwrap();
        keys.iter().for_each(|key| _ = plain.decide(key));
        plain.0.execute_batch("COMMIT").unwrap();
        plain
    }

    fn decide(&self, key: &str) -> i64 {
        let upsert = "INSERT INTO limits VALUES (?1, ?2 + ?3) ON CONFLICT DO UPDATE
            SET drained_at = max(drained_at, ?2) + ?3 WHERE drained_at + ?3 <= ?2 + ?4 RETURNING drained_at";
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_micros() as i64;
        let parameters = (key, now, INTERVAL_MICROS, INTERVAL_MICROS * ROOMY as i64);
        self.0.prepare_cached(upsert).unwrap().query_row(parameters, |row| row.get(0)).unwrap()
    }
}
