//! Heap bytes per key, and the longest that one call is held up while a table grows or is swept.

use std::alloc::System;
use std::hint::black_box;
use std::net::IpAddr;
use std::thread;
use std::time::{Duration, Instant};

use cap::Cap;
use governor::clock::FakeRelativeClock;
use limiter_benches::inputs::{address, count, roomy_per_key};
use limiter_benches::{Bench, Case};
use limiters::*;

#[global_allocator]
static HEAP: Cap<System> = Cap::new(System, usize::MAX);

fn main() {
    let mut bench = Bench::from_env();
    let (bucket, quota) = roomy_per_key();
    let sizes = [(1_000_000, 36.0), (10_000_000, 30.0)];
    let sizes = &sizes[..if bench.is_quick() { 1 } else { 2 }];

    for &(clients, most) in sizes {
        bench.case(&format!("Memory: {} addresses", count(clients)), |case| {
            case.unit("bytes a key");
            let ours = bytes_per_key(
                clients,
                || Keyed::<IpKey, _>::new(bucket),
                |table, ip| table.try_acquire(&ip.into()),
            );
            case.figure("ours", most, ours);
            let theirs = bytes_per_key(
                clients,
                || governor::RateLimiter::keyed(quota),
                |table, ip| table.check_key(&ip),
            );
            case.figure("governor", None, theirs);
        });
    }
    bench.case("Memory: 100,000 addresses with a plan each", |case| {
        let (before, clock) = (HEAP.allocated(), ManualClock::new());
        let table = Keyed::<IpKey, _>::with_clock(bucket, clock.clone());
        for client in 0..100_000 {
            let plan = bucket.burst(10 + client as u64 % 5).unwrap();
            table.key_with(&address(client).into(), plan).unwrap().try_acquire().unwrap();
        }
        // A key has a cell until the sweep after its last handle.
        clock.advance(Duration::from_secs(5));
        case.unit("bytes a key");
        case.figure("ours", 100.0, (HEAP.allocated() - before) as f64 / table.len() as f64);
    });
    bench.case("Memory: an empty table", |case| {
        let before = HEAP.allocated();
        let _table = Keyed::<String, _>::new(bucket);
        case.unit("bytes");
        case.figure("ours", 2_048.0, (HEAP.allocated() - before) as f64);
    });

    let clients = sizes[sizes.len() - 1].0;
    bench.case(
        &format!("Memory: kept from the system once {} addresses expire", count(clients)),
        |case| {
            let resident = || memory_stats::memory_stats().unwrap().physical_mem as f64;
            let (before, clock) = (resident(), ManualClock::new());
            let table = Keyed::<IpKey, _>::with_clock(bucket, clock.clone());
            (0..clients).for_each(|client| _ = table.try_acquire(&address(client).into()));
            let full = resident() - before;
            clock.advance(Duration::from_secs(3_600));
            case.unit("% of the peak");
            case.figure("ours", 10.0, 100.0 * (resident() - before).max(0.0) / full);
        },
    );
    bench.case(&format!("Longest call: growing to {} addresses", count(clients)), |case| {
        let ours = || {
            let table = Keyed::<IpKey, _>::new(bucket);
            longest_call(0..clients, |ip| table.try_acquire(&ip.into()))
        };
        let theirs = || {
            let table = governor::RateLimiter::keyed(quota);
            longest_call(0..clients, |ip| table.check_key(&ip))
        };
        compare_stalls(case, ours, theirs);
    });
    bench.case(&format!("Longest call: sweeping {} addresses", count(clients)), |case| {
        let expiry = Duration::from_secs(3_600);
        let ours = || {
            let clock = ManualClock::new();
            let table = Keyed::<IpKey, _>::with_clock(bucket, clock.clone());
            longest_call_during(
                clients,
                |ip| table.try_acquire(&ip.into()),
                || clock.advance(expiry),
            )
        };
        let theirs = || {
            let clock = FakeRelativeClock::default();
            let table = governor::RateLimiter::dashmap_with_clock(quota, clock.clone());
            let sweep = || {
                clock.advance(expiry);
                table.retain_recent();
                table.shrink_to_fit();
            };
            longest_call_during(clients, |ip| table.check_key(&ip), sweep)
        };
        compare_stalls(case, ours, theirs);
    });
}

fn bytes_per_key<T, R>(
    clients: usize,
    new: impl Fn() -> T,
    decide: impl Fn(&T, IpAddr) -> R,
) -> f64 {
    let before = HEAP.allocated();
    let table = new();
    (0..clients).for_each(|client| drop(decide(&table, address(client))));
    (HEAP.allocated() - before) as f64 / clients as f64
}

/// The median of three runs, since one pause of the machine's own can decide a maximum.
fn compare_stalls(case: &mut Case<'_>, ours: impl Fn() -> Duration, theirs: impl Fn() -> Duration) {
    let median = |run: &dyn Fn() -> Duration| {
        let mut runs = [(); 3].map(|()| run());
        runs.sort();
        runs[1].as_secs_f64() * 1e3
    };
    case.unit("ms");
    case.figure("ours", None, median(&ours));
    case.figure("governor", 10.0, median(&theirs));
}

fn longest_call<R>(clients: impl Iterator<Item = usize>, decide: impl Fn(IpAddr) -> R) -> Duration {
    let time = |client| {
        let start = Instant::now();
        black_box(decide(address(client)));
        start.elapsed()
    };
    clients.map(time).max().unwrap_or_default()
}

fn longest_call_during<R>(
    clients: usize,
    decide: impl Fn(IpAddr) -> R,
    sweep: impl FnOnce() + Send,
) -> Duration {
    (0..clients).for_each(|client| drop(decide(address(client))));
    thread::scope(|scope| {
        let sweeper = scope.spawn(sweep);
        longest_call((0..10_000).cycle().take_while(|_| !sweeper.is_finished()), &decide)
    })
}
