//! Floods of keys, waiters and tables. They watch the whole heap, so run one at a time.

use std::alloc::System;
use std::net::Ipv4Addr;
use std::time::{Duration, Instant};

use cap::Cap;
use limiter_bucket::TokenBucket;
use limiter_ipcooldown::*;

use crate::Task;

/// The program's global allocator.
pub type Heap = Cap<System>;

/// What a test harness or a timer thread may allocate on the side.
const NOISE: usize = 16 * 1024;

fn hourly() -> TokenBucket {
    TokenBucket::new(Quota::per_hour(nonzero!(1u32)))
}

/// `addresses` distinct addresses, one each microsecond, hit a table that holds `ceiling`, under a
/// cap on the heap. Returns the mean time of a visit, and the most bytes that the table took.
pub fn addresses(heap: &Heap, addresses: u32, ceiling: u32) -> (Duration, usize) {
    let clock = ManualClock::new();
    let period = Duration::from_micros(u64::from(addresses) / 5);
    let ips = IpCooldown::with_options(
        period,
        Options::with_clock(clock.clone()).max_keys(ceiling as usize),
    )
    .expect("a period");
    let visit = |n: u32| ips.try_visit(Ipv4Addr::from_bits(n).into());
    let empty = heap.allocated();
    heap.set_limit(empty + 64 * ceiling as usize + NOISE).expect("the cap is above what is in use");

    let (start, mut admitted, mut most) = (Instant::now(), 0, 0);
    let mut known = (0, Duration::ZERO);
    for n in 0..addresses {
        if n % 1_000 == 0 {
            clock.advance(Duration::from_millis(1));
            most = most.max(heap.allocated().saturating_sub(empty));
            assert!(ips.len() <= ceiling as usize);
            assert!(
                clock.now() >= known.1
                    || visit(known.0).is_err_and(|denied| denied.reason() == Reason::Limited)
            );
        }
        match visit(n) {
            Ok(allowed) => {
                (admitted, known) = (admitted + 1, (n, clock.now() + allowed.reset_after()))
            }
            Err(denied) => assert_eq!(denied.reason(), Reason::TableFull),
        }
    }
    let each = start.elapsed() / addresses;
    assert_eq!(admitted, 5 * ceiling, "the table fills once in each of five periods");

    clock.advance(Duration::from_secs(3_600));
    assert!(ips.is_empty() && heap.allocated() < empty + NOISE, "the memory did not return");
    heap.set_limit(usize::MAX).expect("no cap");
    (each, most)
}

/// `keys` call once, an hour is quiet, and the memory is back. Returns the bytes that a key took.
pub fn memory_returns(heap: &Heap, keys: u32) -> f64 {
    let clock = ManualClock::new();
    let before = heap.allocated();
    let table = Keyed::<IpKey, _>::with_clock(hourly(), clock.clone());
    let empty = heap.allocated();
    assert!((0..keys).all(|n| table.try_acquire(&Ipv4Addr::from_bits(n).into()).is_ok()));
    let bytes = heap.allocated() - before;
    clock.advance(Duration::from_secs(3_600));
    assert!(table.is_empty() && heap.allocated() < empty + NOISE, "the memory did not return");
    bytes as f64 / f64::from(keys)
}

/// `count` waiters fill a queue, one more is refused, a third leave, and the rest are served in
/// order.
pub fn waiters(heap: &Heap, count: usize) {
    let (before, clock) = (heap.allocated(), ManualClock::paused());
    let limiter =
        Limiter::with_options(hourly(), Options::with_clock(clock.clone()).max_waiters(count));
    limiter.try_acquire().expect("the bucket starts full");
    let wait = |limiter: Limiter<_>| Task::start(async move { limiter.acquire_async().await });
    let tasks: Vec<_> = std::iter::repeat_n(limiter.clone(), count).map(wait).collect();
    assert_eq!(limiter.acquire().map_err(|denied| denied.reason()), Err(Reason::QueueFull));
    let staying: Vec<_> =
        tasks.into_iter().enumerate().filter(|(place, _)| place % 3 != 0).collect();
    for (place, mut task) in staying {
        assert_eq!(task.take(), None, "waiter {place} was served early");
        clock.advance(Duration::from_secs(3_600));
        assert!(
            task.take().is_some_and(|decision| decision.is_ok()),
            "waiter {place} was not served"
        );
    }
    assert!(heap.allocated() < before + NOISE, "the queue's memory did not return");
}

/// `count` tables on real time get a key that outlives them, and are dropped.
pub fn tables(heap: &Heap, count: u32) {
    let use_one = |key| assert!(Keyed::<u32, _>::new(hourly()).try_acquire(&key).is_ok());
    // The first starts the process's one cleaner.
    use_one(0);
    let (bytes, threads) = (heap.allocated(), thread_count());
    (0..count).for_each(use_one);
    assert!(heap.allocated() < bytes + NOISE, "dropped tables left memory behind");
    assert_eq!(thread_count(), threads);
}

/// `None` where there is no `/proc`.
fn thread_count() -> Option<usize> {
    std::fs::read_dir("/proc/self/task").ok().map(Iterator::count)
}
