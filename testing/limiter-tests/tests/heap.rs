//! What the limiters allocate. One test, because each check watches the whole process's heap.

use std::net::Ipv4Addr;
use std::time::Duration;

use futures::FutureExt;
use limiter_testkit::Kind;
use limiter_testkit::floods::{self, Heap};
use limiter_testkit::for_each_kind;
use limiters::*;

#[global_allocator]
static HEAP: Heap = Heap::new(std::alloc::System, usize::MAX);

#[test]
fn memory_is_small_bounded_and_returned() {
    assert!(floods::memory_returns(&HEAP, 1_000_000) <= 36.0);
    for_each_kind!(decisions_allocate_nothing);
    decisions_of_a_store_in_memory_or_from_a_lease_allocate_nothing();
    a_log_that_stays_live_shrinks();
    an_address_takes_two_words();
    an_unused_table_and_a_key_with_a_plan_are_small();
    keys_are_small_again_after_handles_changes_and_expiry();
    floods::addresses(&HEAP, 200_000, 2_000);
    floods::bytes(&HEAP, Some(2 << 20));
    floods::waiters(&HEAP, 5_000);
    floods::tables(&HEAP, 1_000);
}

fn decisions_allocate_nothing<A: Algorithm>(kind: Kind, new: fn(Quota) -> A) {
    let (quota, clock) = (Quota::per_second(nonzero!(5u32)), ManualClock::new());
    let (one, real) = (
        Limiter::with_clock(new(quota), clock.clone()),
        Limiter::new(new(Quota::per_day(nonzero!(1u32)))),
    );
    let table = Keyed::<String, _>::with_clock(new(Quota::per_day(nonzero!(20u32))), clock.clone());
    let (ips, guava) = (
        IpCooldown::with_clock(Duration::from_secs(999), clock.clone()).unwrap(),
        RateLimiter::create(9).unwrap(),
    );
    let decide = |_| {
        clock.advance(Duration::from_millis(90));
        let decisions = [
            one.try_acquire(),
            one.peek(1),
            real.try_acquire(),
            table.try_acquire("known"),
            ips.try_visit(Ipv4Addr::LOCALHOST.into()),
        ];
        std::hint::black_box(&(decisions, guava.try_acquire()));
    };
    // A log grows until it has held its quota.
    (0..50).for_each(decide);
    let before = HEAP.total_allocated();
    (0..500).for_each(decide);
    assert_eq!(HEAP.total_allocated(), before, "{kind:?}");
}

fn keys_are_small_again_after_handles_changes_and_expiry() {
    const KEYS: u64 = 20_000;
    let bucket =
        |permits| TokenBucket::new(Quota::new(permits, Duration::from_secs(3_600)).unwrap());
    let clock = ManualClock::new();
    let table = Keyed::<u64, _>::with_clock(bucket(10), clock.clone());
    (0..KEYS).for_each(|key| _ = table.peek(&key, 1));
    let empty = HEAP.allocated();
    let bytes_a_key = || (HEAP.allocated() - empty) / table.len();
    for key in 0..KEYS {
        table.key(&key).unwrap().try_acquire_n(if key % 10 == 0 { 10 } else { 1 }).unwrap();
    }
    assert!(bytes_a_key() < 700);
    clock.advance(Duration::from_secs(5));
    assert!(bytes_a_key() < 40);
    table.reconfigure(bucket(20));
    assert!(bytes_a_key() < 40);
    clock.advance(Duration::from_secs(600));
    assert!(table.len() as u64 == KEYS / 10 && bytes_a_key() < 100);
}

fn an_address_takes_two_words() {
    fn bytes_a_key(
        peek: impl Fn(Ipv4Addr) -> Decision,
        visit: impl Fn(Ipv4Addr) -> Decision,
    ) -> usize {
        // The shards themselves are made by now.
        assert!((0..20_000).all(|n| peek(Ipv4Addr::from_bits(n)).is_ok()));
        let before = HEAP.allocated();
        assert!((0..20_000).all(|n| visit(Ipv4Addr::from_bits(n)).is_ok()));
        (HEAP.allocated() - before) / 20_000
    }
    let ips = IpCooldown::with_clock(Duration::from_secs(9), ManualClock::new())
        .unwrap()
        .prefixes(32, 56)
        .unwrap();
    let windows = Keyed::<IpKey, _>::with_clock(
        FixedWindow::new(Quota::per_hour(nonzero!(99u32))),
        ManualClock::new(),
    );
    // Each of 128 shards has 256 buckets, of 16 bytes and one of index.
    assert!(
        bytes_a_key(|address| ips.peek(address.into()), |address| ips.try_visit(address.into()))
            <= 28
    );
    assert!(
        bytes_a_key(
            |address| windows.peek(&address.into(), 1),
            |address| windows.try_acquire_n(&address.into(), 99)
        ) <= 28
    );
}

fn a_log_that_stays_live_shrinks() {
    let clock = ManualClock::new();
    let limiter =
        Limiter::with_clock(SlidingLog::new(Quota::per_second(nonzero!(10_000u32))), clock.clone());
    let before = HEAP.allocated();
    for pause in std::iter::repeat_n(1, 9_000).chain([900_000, 900_000]) {
        clock.advance(Duration::from_micros(pause));
        limiter.try_acquire().unwrap();
    }
    assert!(HEAP.allocated() - before < 1_024);
}

fn decisions_of_a_store_in_memory_or_from_a_lease_allocate_nothing() {
    let folder = tempfile::tempdir().unwrap();
    for url in ["memory".into(), format!("sqlite:{}/limits.db", folder.path().display())] {
        let options =
            StoreOptions::new().manual_clock(ManualClock::paused()).lease(Duration::from_secs(1));
        let store = Store::open_with(&url, OnOutage::Local, options).blocking().unwrap();
        let api: PolicyLimiter<str> =
            store.limiter("api", "1_000_000/hour, 2_000_000/day".parse::<Plan>().unwrap()).unwrap();
        let key = "a long key ".repeat(10);
        (0..8).for_each(|_| assert!(api.try_acquire_n(&key, 100).blocking().is_ok()));
        // The file's own thread allocates, so it has to be left to finish.
        let is_quiet = || {
            let before = HEAP.total_allocated();
            std::thread::sleep(Duration::from_millis(100));
            HEAP.total_allocated() == before
        };
        while !is_quiet() {}
        let before = HEAP.total_allocated();
        for _ in 0..500 {
            assert!(api.try_acquire(&key).now_or_never().unwrap().is_ok());
            assert!(api.key(&key).acquire().now_or_never().unwrap().is_ok());
        }
        assert_eq!(HEAP.total_allocated(), before, "{url}");
    }
}

fn an_unused_table_and_a_key_with_a_plan_are_small() {
    const KEYS: u64 = 20_000;
    let plan =
        |key: u64| TokenBucket::new(Quota::new(10 + key % 3, Duration::from_secs(86_400)).unwrap());
    let (clock, before) = (ManualClock::new(), HEAP.allocated());
    let table = Keyed::<u64, _>::with_clock(
        TokenBucket::new(Quota::per_second(nonzero!(1u32))),
        clock.clone(),
    );
    assert!(HEAP.allocated() - before <= 2_048);

    (0..KEYS).for_each(|key| _ = table.key_with(&key, plan(key)).unwrap().try_acquire().unwrap());
    clock.advance(Duration::from_secs(5));
    assert!((HEAP.allocated() - before) / table.len() <= 100);
    table.reconfigure(plan(0).burst(2).unwrap());
    for key in 0..KEYS {
        assert_eq!(table.try_acquire(&key).unwrap().remaining(), 8 + key % 3);
    }
    clock.advance(Duration::from_secs(5));
    clock.advance(Duration::from_secs(86_400));
    assert!(table.is_empty());
}
