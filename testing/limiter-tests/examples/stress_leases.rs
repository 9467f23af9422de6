//! Promise 14: four processes share one key with leases on, and one of them is killed while it has stock.
//!
//! `cargo run --release -p limiter-tests --example stress_leases`. It prints a line for each check, and fails
//! if any does.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::process::{Command, ExitCode};
use std::time::{Duration, SystemTime};
use std::{env, thread};

use futures::FutureExt;
use limiter_testservers::Server;
use limiters::*;

const PERMITS: u64 = 16_000;
const PROCESSES: usize = 4;
const TASKS: usize = 8;
const ALGORITHMS: [&str; 4] = ["TokenBucket", "FixedWindow", "SlidingWindow", "SlidingLog"];

// In microseconds from the start, which is the edge of a window. Until the flood, the processes together ask
// for about half of the rate, so that each has stock.
const PERIOD: u64 = 2_000_000;
const KILL_AT: u64 = 400_000;
const FLOOD_AT: u64 = 600_000;
const END: u64 = 3 * PERIOD - 50_000;

/// How far a store's clock may be from the one that admissions are noted by.
const CLOCK_ERROR: u64 = 500;

/// An admission, which happened between these two times.
struct Admission {
    asked: u64,
    answered: u64,
    is_from_stock: bool,
}

fn main() -> ExitCode {
    if let [url, algorithm, start, notes] = &Vec::from_iter(env::args().skip(1))[..] {
        work(url, algorithm, start.parse().unwrap(), File::create(notes).unwrap());
        return ExitCode::SUCCESS;
    }
    let (server, folder) = (Server::start(), tempfile::tempdir().unwrap());
    let (mut passed, mut failed) = (0, 0);
    let file = format!("sqlite:{}/limits.db", folder.path().display());
    for (store, url) in [("Redis", server.url()), ("SQLite", file)] {
        for algorithm in ALGORITHMS {
            for (holds, what) in checks(algorithm, run_fleet(&url, algorithm, folder.path())) {
                println!("{} {store}, {algorithm}: {what}", if holds { "ok  " } else { "FAIL" });
                *(if holds { &mut passed } else { &mut failed }) += 1;
            }
        }
    }
    println!("{passed} passed, {failed} failed");
    if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_micros() as u64
}

fn time_until(instant: u64) -> Duration {
    Duration::from_micros(instant.saturating_sub(now()))
}

fn run_fleet(url: &str, algorithm: &str, folder: &Path) -> Vec<Admission> {
    let start = (now() + PERIOD / 2).next_multiple_of(PERIOD);
    let notes: [_; PROCESSES] = std::array::from_fn(|process| folder.join(process.to_string()));
    let mut workers = notes.each_ref().map(|notes| {
        let mut worker = Command::new(env::current_exe().unwrap());
        worker.args([url, algorithm, &start.to_string()]).arg(notes).spawn().unwrap()
    });
    thread::sleep(time_until(start + KILL_AT));
    workers[0].kill().unwrap();
    let finished = workers.map(|mut worker| worker.wait().unwrap().success());
    assert_eq!(finished, [false, true, true, true]);

    let text = notes.map(|notes| fs::read_to_string(notes).unwrap()).concat();
    let admission = |line: &str| {
        let numbers: Vec<u64> = line.split(' ').map(|number| number.parse().unwrap()).collect();
        Admission { asked: numbers[0], answered: numbers[1], is_from_stock: numbers[2] == 1 }
    };
    text.lines().map(admission).collect()
}

/// Each admission is written at once, so that a kill hides none but the one in hand.
#[tokio::main(flavor = "current_thread")]
async fn work(url: &str, algorithm: &str, start: u64, notes: File) {
    let quota = Quota::new(PERMITS, Duration::from_micros(PERIOD)).unwrap();
    let plan: Plan = match algorithm {
        "TokenBucket" => TokenBucket::new(quota).into(),
        "FixedWindow" => FixedWindow::new(quota).aligned().into(),
        "SlidingWindow" => SlidingWindow::new(quota).into(),
        _ => SlidingLog::new(quota).into(),
    };
    let options = StoreOptions::new().lease(Duration::from_secs(1));
    let store = Store::open_with(url, OnOutage::Deny, options).await.unwrap();
    let api: PolicyLimiter<str> = store.limiter(algorithm, plan).unwrap();
    let task = async |_| {
        tokio::time::sleep(time_until(start)).await;
        while let asked @ ..END = now().saturating_sub(start) {
            let mut call = std::pin::pin!(api.try_acquire("k"));
            let at_once = call.as_mut().now_or_never();
            let decision = if let Some(decision) = at_once { decision } else { call.await };
            if decision.is_ok() {
                let line = format!(
                    "{asked} {} {}\n",
                    now().saturating_sub(start),
                    u8::from(at_once.is_some())
                );
                (&notes).write_all(line.as_bytes()).unwrap();
            }
            if asked < FLOOD_AT {
                tokio::time::sleep(Duration::from_millis(7)).await;
            } else if decision.is_err() {
                tokio::time::sleep(Duration::from_millis(1)).await;
            }
        }
    };
    futures::future::join_all((0..TASKS).map(task)).await;
}

fn checks(algorithm: &str, mut admissions: Vec<Admission>) -> [(bool, String); 3] {
    let bound = |from: u64, to: u64| match algorithm {
        "TokenBucket" => PERMITS + PERMITS * (to - from) / PERIOD,
        "FixedWindow" => PERMITS * (to / PERIOD - from / PERIOD + 1),
        _ => PERMITS * ((to - from) / PERIOD + 1),
    };
    admissions.sort_by_key(|it| it.answered);
    let mut excess = i64::MIN;
    for from in (0..END).step_by(1_000) {
        let later = admissions.iter().filter(|it| it.asked >= from + CLOCK_ERROR);
        for (count, last) in (1..).zip(later) {
            excess = excess.max(count - bound(from, last.answered + CLOCK_ERROR) as i64);
        }
    }

    // A bucket that is full lets its refill go by, so only the flood counts.
    let from = if algorithm == "TokenBucket" { FLOOD_AT } else { 0 };
    let (used, offered) =
        (admissions.iter().filter(|it| it.asked >= from).count(), bound(from, END));
    let share = 100.0 * used as f64 / offered as f64;
    let paced = || admissions.iter().filter(|it| it.asked < KILL_AT);
    let (from_stock, before_kill) =
        (paced().filter(|it| it.is_from_stock).count(), paced().count());
    [
        (excess <= 0, format!("the fullest span is {} under the bound", -excess)),
        (share >= 98.0, format!("{used} of {offered} used, {share:.1}%")),
        (
            2 * from_stock > before_kill,
            format!("{from_stock} of {before_kill} came from stock before the kill"),
        ),
    ]
}
