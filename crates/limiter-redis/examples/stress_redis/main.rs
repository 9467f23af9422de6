//! Several processes under load while Redis is killed, frozen, failed over, resharded and run out
//! of memory, and replies are lost, on Redis 7, Redis 8 and Valkey.
//!
//! `cargo run --release -p limiter-redis --example stress_redis [FILTER]`. It prints a line for
//! each check, and fails if any does.

mod faults;
mod fleet;
mod worker;

use std::process::ExitCode;
use std::{env, panic};

use limiter_testservers::{Flavour, Program};

use faults::{FAULTS, Loss, Run};
use worker::DEADLINE;

/// What the scheduler of a busy machine may add to a deadline.
const SLACK_MS: u64 = 150;

fn main() -> ExitCode {
    let arguments: Vec<_> = env::args().skip(1).collect();
    if let [role, url] = arguments.as_slice()
        && role == "--worker"
    {
        worker::work(url);
        return ExitCode::SUCCESS;
    }

    let filter = arguments.first().map_or(String::new(), |filter| filter.to_lowercase());
    let (mut passed, mut failed) = (0, 0);
    for flavour in Flavour::ALL {
        for (fault, scenario, loss) in FAULTS {
            let name = format!("{flavour}, {fault}");
            if !name.to_lowercase().contains(&filter) {
                continue;
            }
            let run = Program::of(flavour).and_then(|program| {
                panic::catch_unwind(|| scenario(&program)).map_err(|_| "it did not finish".into())
            });
            for (holds, what) in run.map_or_else(|why| vec![(false, why)], |run| checks(&run, loss))
            {
                println!("{} {name}: {what}", if holds { "ok  " } else { "FAIL" });
                *(if holds { &mut passed } else { &mut failed }) += 1;
            }
        }
    }
    println!("{passed} passed, {failed} failed");
    if failed == 0 && passed > 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn checks(Run { tally, keys, keys_without_ttl, seconds }: &Run, loss: Loss) -> Vec<(bool, String)> {
    let rate = tally.admitted as f64 / seconds;
    let forgotten = format!(
        "{} admissions forgotten and so given again, {:.0} ms of the traffic",
        tally.forgotten,
        tally.forgotten as f64 * 1e3 / rate
    );
    let recovered = format!(
        "{} tasks left stranded after {} degraded decisions; longest outage {} ms",
        tally.stranded, tally.degraded, tally.longest_outage_ms
    );
    let mut checks = vec![
        (
            tally.charged_twice == 0 && tally.admitted > 0,
            format!("{} of {} charged twice", tally.charged_twice, tally.admitted),
        ),
        (
            tally.slowest_ms <= DEADLINE.as_millis() as u64 + SLACK_MS,
            format!("slowest decision {} ms, deadline {DEADLINE:?}", tally.slowest_ms),
        ),
        (tally.stranded == 0, recovered),
        (
            *keys_without_ttl == 0 && *keys > 0,
            format!("{keys_without_ttl} of {keys} keys lack a TTL"),
        ),
    ];
    match loss {
        Loss::Nothing => checks.push((tally.forgotten == 0, forgotten)),
        Loss::Unreplicated => checks.push(((tally.forgotten as f64) < 3.0 * rate, forgotten)),
        Loss::Everything => {}
    }
    checks
}
