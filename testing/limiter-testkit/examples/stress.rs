//! The long in-memory checks of `cargo xtask stress`. Prints a line for each, then a count.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use limiter_testkit::floods::{self, Heap};
use limiter_testkit::histories::{self, Time};
use limiter_testkit::{alternation, for_each_kind, sequences};
use limiters::*;

#[global_allocator]
static HEAP: Heap = Heap::new(std::alloc::System, usize::MAX);

type Check = (&'static str, fn() -> String);

const CHECKS: [Check; 10] = [
    ("240,000 sequences of mixed operations", || {
        for_each_kind!(sequences::check, 1_000..41_000);
        "every promise held".into()
    }),
    ("threaded histories on a manual clock", || {
        for_each_kind!(histories::check, Time::Manual, 150_000);
        "within the bounds".into()
    }),
    ("threaded histories on the real clock", || {
        for_each_kind!(histories::check, Time::Real, 1_000_000);
        "within the bounds".into()
    }),
    ("50 million addresses against a ceiling of 100,000", || {
        let (each, bytes) = floods::addresses(&HEAP, 50_000_000, 100_000);
        format!("{each:?} a visit, at most {:.1} MB", bytes as f64 / 1e6)
    }),
    ("10 million addresses, then a quiet hour", || {
        format!("{:.1} bytes a key, all returned", floods::memory_returns(&HEAP, 10_000_000))
    }),
    ("long names, spent logs, plans and waiters against the default 1 GiB", || {
        let mebibytes = floods::bytes(&HEAP, None).map(|bytes| bytes >> 20);
        format!("{mebibytes:?} MiB")
    }),
    ("25,000 pairs of settings in turn", || {
        fn check<A: alternation::RandomSettings>() {
            let clock = ManualClock::new();
            let unused = |first| -> alternation::Take<A> {
                let table = Keyed::<u8, A>::with_options(
                    first,
                    Options::with_clock(clock.clone()).max_keys(1),
                );
                Box::new(move |it| {
                    table.key_with(&0, it.clone()).is_ok_and(|key| key.try_acquire().is_ok())
                })
            };
            alternation::check(&clock, unused, 1_000..6_000);
        }
        check::<TokenBucket>();
        check::<LeakyBucket>();
        check::<FixedWindow>();
        check::<SlidingWindow>();
        check::<SlidingLog>();
        "between the stricter and the sum".into()
    }),
    ("100,000 waiters", || {
        floods::waiters(&HEAP, 100_000);
        "served in order".into()
    }),
    ("100,000 tables made and dropped", || {
        floods::tables(&HEAP, 100_000);
        "no thread or memory left".into()
    }),
    ("8 tasks paced at 2,000/s with a burst of 2, on the real clock", paced_rate),
];

fn main() -> ExitCode {
    // An argument picks the checks whose names contain it.
    let wanted = std::env::args().nth(1).unwrap_or_default();
    let checks = Vec::from_iter(CHECKS.into_iter().filter(|(name, _)| name.contains(&wanted)));
    let passed = checks.iter().filter(|&&(name, check)| {
        let start = Instant::now();
        let outcome = catch_unwind(AssertUnwindSafe(check));
        match &outcome {
            Ok(finding) => println!("ok     {name}: {finding} ({:.1?})", start.elapsed()),
            Err(_) => println!("FAILED {name}"),
        }
        outcome.is_ok()
    });
    let passed = passed.count();
    println!("{passed} passed, {} failed", checks.len() - passed);
    if passed == checks.len() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

#[tokio::main]
async fn paced_rate() -> String {
    const GRANTS_EACH: u32 = 1_250;
    let bucket = TokenBucket::new(Quota::per_second(nonzero!(2_000u32))).burst(2).expect("a burst");
    let (limiter, start) = (Limiter::new(bucket), Instant::now());
    let task = async |limiter: Limiter<_>| {
        for _ in 0..GRANTS_EACH {
            limiter.acquire_async().await.expect("the queue has room");
        }
    };
    let tasks: tokio::task::JoinSet<_> = std::iter::repeat_n(limiter, 8).map(task).collect();
    tokio::time::timeout(Duration::from_secs(60), tasks.join_all())
        .await
        .expect("the tasks finish");
    let rate = f64::from(8 * GRANTS_EACH) / start.elapsed().as_secs_f64();
    assert!((rate / 2_000.0 - 1.0).abs() < 0.02, "{rate:.1} a second");
    format!("{rate:.1} a second")
}
