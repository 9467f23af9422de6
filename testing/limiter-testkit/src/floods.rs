//! Floods of keys, waiters and tables. They watch the whole heap, so run one at a time.

use std::alloc::System;
use std::net::Ipv4Addr;
use std::task::{Context, Waker};
use std::time::{Duration, Instant};

use cap::Cap;
use limiter_bucket::TokenBucket;
use limiter_ipcooldown::*;
use limiter_window::SlidingLog;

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
    // Scattered, since one network may not fill the table.
    let visit = |n: u32| ips.try_visit(Ipv4Addr::from_bits(n.wrapping_mul(0x9e37_79b1)).into());
    // A table makes each of its shards when that is first looked at, and keeps it.
    (0..10_000).for_each(|n| _ = ips.peek(Ipv4Addr::from_bits(n).into()));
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
    // A table makes each of its shards when that is first looked at, and keeps it.
    (0..10_000).for_each(|n| _ = table.peek(&Ipv4Addr::from_bits(n).into(), 1));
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

/// Long names, logs that are filled, plans and waiters each try to take several times `max_bytes`,
/// which `None` leaves at its default. The heap is capped just above it. Returns the most bytes that
/// each took.
pub fn bytes(heap: &Heap, max_bytes: Option<usize>) -> [usize; 4] {
    let ceiling = max_bytes.unwrap_or(1 << 30);
    let under_cap = |flood: &dyn Fn(Options, &ManualClock) -> usize| {
        let (clock, before) = (ManualClock::paused(), heap.allocated());
        let options = Options::with_clock(clock.clone());
        heap.set_limit(before + ceiling + ceiling / 16).expect("the cap is above what is in use");
        let most = flood(max_bytes.map_or(options.clone(), |it| options.max_bytes(it)), &clock);
        heap.set_limit(usize::MAX).expect("no cap");
        most - before
    };
    let reason = |denied: Denied| denied.reason();

    let long_names = under_cap(&|options, _| {
        let rule = BanRule::new(Quota::per_hour(nonzero!(2u32)), Duration::from_secs(900));
        let logins = Lockout::<String>::with_options(rule.expect("a rule"), options);
        let attempt = |n: usize| logins.attempt(&format!("{n:04000}")).map(drop).map_err(reason);
        let refused = (0..ceiling / 1_000).filter_map(|n| attempt(n).err());
        assert!(refused.inspect(|&it| assert_eq!(it, Reason::TableFull)).count() > ceiling / 2_000);
        assert_eq!([0, 0].map(attempt), [Ok(()), Err(Reason::Blocked)]);
        heap.allocated()
    });
    let spent_logs = under_cap(&|options, clock| {
        let daily = SlidingLog::new(Quota::per_day(nonzero!(1_000u32)));
        let (table, keys) = (Keyed::<usize, _>::with_options(daily, options), ceiling / 8_000);
        for round in 0..=1_000 {
            assert!((0..keys).all(|key| table.try_acquire(&key).is_ok() == (round < 1_000)));
            clock.advance(Duration::from_secs(1));
        }
        heap.allocated()
    });
    let plans = under_cap(&|options, _| {
        let table = Keyed::<usize, _>::with_options(hourly(), options);
        let take = |key| table.key_with(&key, hourly())?.try_acquire();
        assert!((0..ceiling / 200).filter(|&key| take(key).is_ok()).count() > ceiling / 1_000);
        assert_eq!(take(0).map_err(reason), Err(Reason::Limited));
        heap.allocated()
    });
    let waiters = under_cap(&|options, _| {
        let table = Keyed::<usize, _>::with_options(hourly(), options);
        let wait = |key: usize| {
            let limiter = table.key(&(key % 200)).expect("the key is known");
            let mut waiter = Box::pin(async move { limiter.acquire_async().await });
            let is_waiting =
                waiter.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending();
            is_waiting.then_some(waiter)
        };
        let mut waiting = Vec::with_capacity(ceiling / 300);
        waiting.extend((0..ceiling / 100).filter_map(wait));
        assert!(waiting.len() > ceiling / 500);
        heap.allocated()
    });
    [long_names, spent_logs, plans, waiters]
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
