//! Eight processes share a limit while they are killed at random. Then the `cron` example, whose path is
//! the argument, is run 1,050 times and four at once. `cargo xtask stress` runs this.

use std::io::{Read, Write};
use std::path::Path;
use std::process::{Child, Command, ExitCode, Stdio};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use limiter_bucket::{LeakyBucket, TokenBucket};
use limiter_core::{Quota, Reason};
use limiter_sqlite::SqliteOptions;
use limiter_store::{Blocking, OnOutage, Plan};
use limiter_window::{FixedWindow, SlidingLog, SlidingWindow};

const PROCESSES: usize = 8;
const TASKS: usize = 8;
const PERMITS: usize = 60_000;
const LONGEST_RUN: Duration = Duration::from_secs(120);

/// What a worker writes for each decision.
const ADMITTED: u8 = b'+';
const DEGRADED: u8 = b'?';

/// Whether each holds, and what was seen.
type Checks = Vec<(bool, String)>;

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let cron = match arguments.as_slice() {
        [role, url, plan] if role == "--worker" => return work(url, plan),
        [cron] => cron,
        _ => panic!("give the path of the cron example"),
    };
    let each = plans().into_iter().flat_map(|(name, _)| kills(name));
    let (mut passed, mut failed) = (0, 0);
    for (holds, what) in each.chain(std::iter::once_with(|| runs_of_cron(cron))) {
        println!("{} {what}", if holds { "ok  " } else { "FAIL" });
        *(if holds { &mut passed } else { &mut failed }) += 1;
    }
    println!("{passed} passed, {failed} failed");
    if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// None refills a permit during a run.
fn plans() -> [(&'static str, Plan); 6] {
    let years = |n: u64| {
        Quota::new(PERMITS as u64, Duration::from_secs(n * 365 * 86_400)).expect("a quota")
    };
    [
        ("TokenBucket", TokenBucket::new(years(50)).into()),
        ("LeakyBucket", LeakyBucket::new(years(50)).into()),
        ("FixedWindow", FixedWindow::new(years(50)).into()),
        ("SlidingWindow", SlidingWindow::new(years(50)).into()),
        ("SlidingLog", SlidingLog::new(years(50)).into()),
        ("Two limits", Plan::from(TokenBucket::new(years(40))).and(FixedWindow::new(years(50)))),
    ]
}

/// Takes permits until there are none. Each comes with a new key, so that the log and the sweep are busy.
fn work(url: &str, name: &str) -> ExitCode {
    let (_, plan) = plans().into_iter().find(|it| it.0 == name).expect("a plan of that name");
    let engine =
        limiter_sqlite::open(url, SqliteOptions::new()).blocking().expect("the file opens");
    let limiter =
        |name, plan| engine.limiter(name, plan, OnOutage::Deny, engine.options()).expect("a plan");
    let (shared, visitors) =
        (limiter("shared", plan), limiter("visitors", "1/s".parse().expect("a plan")));
    let start = Instant::now();
    let task = async || {
        while start.elapsed() < LONGEST_RUN {
            let claim = shared.key("all").claim(1).and(visitors.key(&fastrand::u64(..)).claim(1));
            let mark = match claim.try_acquire().await {
                Ok(_) => ADMITTED,
                Err(denied) if denied.reason() == Reason::Limited => return,
                Err(_) => DEGRADED,
            };
            let mut output = std::io::stdout().lock();
            output.write_all(&[mark]).and_then(|()| output.flush()).expect("the parent reads");
        }
    };
    futures::executor::block_on(futures::future::join_all((0..TASKS).map(|_| task())));
    ExitCode::SUCCESS
}

fn start_worker(url: &str, plan: &str) -> (Child, JoinHandle<Vec<u8>>) {
    let mut command = Command::new(std::env::current_exe().expect("this program's path"));
    let mut worker =
        command.args(["--worker", url, plan]).stdout(Stdio::piped()).spawn().expect("a process");
    let (mut output, mut marks) = (worker.stdout.take().expect("piped"), Vec::new());
    (worker, thread::spawn(move || output.read_to_end(&mut marks).map(|_| marks).expect("bytes")))
}

fn kills(plan: &str) -> Checks {
    let folder = tempfile::tempdir().expect("a folder");
    let (path, mut random) = (folder.path().join("limits.db"), fastrand::Rng::with_seed(14));
    let url = format!("sqlite:{}", path.display());
    let mut workers: Vec<_> = (0..PROCESSES).map(|_| start_worker(&url, plan)).collect();
    let (mut marks, mut kills, mut crashes, mut longest_log) = (Vec::new(), 0, 0, 0);
    while !workers.is_empty() {
        thread::sleep(Duration::from_micros(random.u64(..40_000)));
        let log = folder.path().join("limits.db-wal").metadata();
        longest_log = longest_log.max(log.map_or(0, |log| log.len() >> 20));
        let (mut worker, output) = workers.swap_remove(random.usize(..workers.len()));
        match worker.try_wait().expect("a status") {
            Some(status) => crashes += usize::from(!status.success()),
            None => {
                worker.kill().and_then(|()| worker.wait()).expect("it dies");
                kills += 1;
                // The rest are left to finish once one has found the limit spent.
                workers.extend((workers.len() + 1 == PROCESSES).then(|| start_worker(&url, plan)));
            }
        }
        marks.extend(output.join().expect("its output"));
    }
    let count = |mark| marks.iter().filter(|&&it| it == mark).count();
    let (admitted, degraded) = (count(ADMITTED), count(DEGRADED));
    // A worker can die between a commit and its report, once for each of its tasks.
    let is_exact = (PERMITS.saturating_sub(kills * TASKS)..=PERMITS).contains(&admitted);
    vec![
        (
            is_exact && kills > 10,
            format!("{plan}: {admitted} of {PERMITS} admitted through {kills} kills"),
        ),
        (
            degraded + crashes == 0,
            format!("{plan}: {degraded} decided without the file, {crashes} crashes"),
        ),
        (
            is_whole(&path) && longest_log < 128,
            format!("{plan}: the file is whole, and its log reached {longest_log} MiB"),
        ),
    ]
}

fn is_whole(path: &Path) -> bool {
    let check =
        |file: rusqlite::Connection| file.query_row("PRAGMA integrity_check", (), |row| row.get(0));
    rusqlite::Connection::open(path).and_then(check) == Ok(String::from("ok"))
}

fn runs_of_cron(program: &str) -> (bool, String) {
    let (folder, started, passed) =
        (tempfile::tempdir().expect("a folder"), AtomicU32::new(0), AtomicU32::new(0));
    let program = std::path::absolute(program).expect("a path");
    let run = || {
        while started.fetch_add(1, Relaxed) < 1_050 {
            let output = Command::new(&program).current_dir(&folder).output().expect("a process");
            passed.fetch_add(output.status.success().into(), Relaxed);
        }
    };
    thread::scope(|scope| (0..4).for_each(|_| _ = scope.spawn(run)));
    let passed = passed.into_inner();
    (passed == 1_000, format!("cron: {passed} of 1050 runs passed a limit of 1000"))
}
