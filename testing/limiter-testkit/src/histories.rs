//! Threads race on one limit or on a few keys, and what they were given is checked afterwards.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use fastrand::Rng;
use limiter_core::*;

use crate::Kind;
use crate::bound::{Admitted, LATENESS, assert_within_bound};

const THREADS: u64 = 4;
const KEYS: u8 = 3;

/// Which time a race runs on.
#[derive(Clone, Copy, Debug)]
pub enum Time {
    /// The threads move a manual clock as they go, and so run its sweeps.
    Manual,
    /// The real clock, the real timer and the real cleaner.
    Real,
}

/// Each thread makes `calls` calls of every sort, to one limit and to the keys of a table.
pub fn check<A: Algorithm>(kind: Kind, new: fn(Quota) -> A, time: Time, calls: u64) {
    let (quota, clock, start) = (
        Quota::new(50, Duration::from_millis(40)).expect("a quota"),
        ManualClock::new(),
        Instant::now(),
    );
    let options = match time {
        Time::Manual => Options::with_clock(clock.clone()),
        Time::Real => Options::new(),
    };
    let (one, table) = (
        Limiter::with_options(new(quota), options.clone()),
        Keyed::<u8, _>::with_options(new(quota), options),
    );
    let millis = || match time {
        Time::Manual => clock.now().as_millis(),
        Time::Real => start.elapsed().as_millis(),
    } as u64;
    let granted = AtomicU64::new(0);

    // By key and by the milliseconds in which a call began and ended. Key `KEYS` is the one limit.
    let race = |seed| {
        let (mut random, mut history) = (Rng::with_seed(seed), BTreeMap::<_, u128>::new());
        for _ in 0..calls {
            let (key, cost, began) = (random.u8(..=KEYS), random.u64(1..=5), millis());
            let limiter =
                || if key == KEYS { one.clone() } else { table.key(&key).expect("there is room") };
            let (kept, may_be_late) = match random.u16(..1_000) {
                0 => (
                    limiter().claim(cost).timeout(Duration::from_millis(3)).acquire().map(|_| cost),
                    true,
                ),
                1..50 => (
                    limiter()
                        .claim(cost + 2)
                        .try_reserve()
                        .map(|receipt| receipt.settle(cost))
                        .map(|()| cost),
                    false,
                ),
                50..60 => {
                    (limiter().claim(cost).try_reserve().map(Receipt::cancel).map(|()| 0), false)
                }
                _ if key == KEYS => (one.try_acquire_n(cost).map(|_| cost), false),
                _ => (table.try_acquire_n(&key, cost).map(|_| cost), false),
            };
            if let Ok(kept) = kept {
                granted.fetch_add(kept, Relaxed);
                *history.entry((key, began, millis(), may_be_late)).or_default() +=
                    u128::from(kept);
            }
            if random.u8(..50) == 0 {
                clock.advance(Duration::from_millis(if random.u8(..200) == 0 { 100 } else { 1 }));
            }
        }
        history
    };
    let histories: Vec<_> = thread::scope(|scope| {
        let threads: Vec<_> = (0..THREADS).map(|seed| scope.spawn(move || race(seed))).collect();
        threads.into_iter().flat_map(|thread| thread.join().expect("no call panics")).collect()
    });

    // Readings were rounded down, and real ones come from another clock than the limiter's.
    let slack = Duration::from_millis(if matches!(time, Time::Real) { 2 } else { 1 });
    for key in 0..=KEYS {
        let admitted = histories.iter().filter(|((owner, ..), _)| *owner == key).map(
            |&((_, began, ended, may_be_late), permits)| {
                let earliest =
                    Duration::from_millis(began).saturating_sub(LATENESS * may_be_late.into());
                Admitted { earliest, latest: Duration::from_millis(ended) + slack, permits }
            },
        );
        assert_within_bound(kind, quota, &admitted.collect::<Vec<_>>());
    }
    assert!(
        granted.into_inner() > quota.permits() * u64::from(KEYS),
        "the race admitted next to nothing"
    );
}
