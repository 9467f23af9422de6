use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::task::Waker;
use std::time::Duration;

use limiters::parts::*;
use limiters::*;

use crate::support::*;

fn table<A: Algorithm>(
    algorithm: A,
    options: impl Fn(Options) -> Options,
) -> (Keyed<u32, A>, ManualClock) {
    let clock = ManualClock::new();
    (Keyed::with_options(algorithm, options(Options::with_clock(clock.clone()))), clock)
}

#[test]
fn a_key_goes_exactly_when_it_equals_a_fresh_one() {
    for_each_algorithm!(|new| {
        let (table, clock) = table(new("2/s"), |options| options);
        let expiry =
            (0..50).map(|key| table.try_acquire(&key).unwrap().reset_after()).max().unwrap();
        clock.advance(ms(300));
        let later = clock.now() + table.try_acquire(&50).unwrap().reset_after();
        for (time, keys) in [(expiry - Duration::from_nanos(1), 51), (expiry, 1), (later, 0)] {
            clock.set(time);
            assert_eq!((table.len(), table.is_empty()), (keys, keys == 0));
        }
    });
}

#[test]
fn refusals_peeks_and_zero_costs_add_no_key() {
    let (table, _) = table(bucket("2/s"), |options| options);
    assert!(
        table.try_acquire_n(&1, 3).is_err()
            && table.peek(&2, 1).is_ok()
            && table.try_acquire_n(&3, 0).is_ok()
    );
    table.reset(&4);
    assert_eq!(table.len(), 0);
}

#[test]
fn keys_are_borrowed_as_in_a_hash_map() {
    let (boxed, shared) =
        (Keyed::<Box<str>, _>::new(log("1/min")), Keyed::<Arc<[u8]>, _>::new(log("1/min")));
    assert_eq!(["a", "a", "b"].map(|key| boxed.try_acquire(key).is_ok()), [true, false, true]);
    assert_eq!([b"a", b"a"].map(|key| shared.try_acquire(&key[..]).is_ok()), [true, false]);
    boxed.reset("a");
    assert_eq!((boxed.len(), boxed.clone().try_acquire("a").is_ok(), boxed.len()), (1, true, 2));
}

#[test]
fn a_full_table_refuses_new_keys_and_keeps_the_old() {
    for_each_algorithm!(|new| {
        let (table, clock) = table(new("2/10s"), |options| options.max_keys(100));
        let expiry = table.try_acquire_n(&0, 2).unwrap().reset_after();
        clock.advance(secs(1));
        assert_eq!((1..1_000).filter(|key| table.try_acquire_n(key, 2).is_ok()).count(), 99);
        let full = (Reason::TableFull, Some(expiry - secs(1)));
        assert_eq!(
            [table.try_acquire(&500), table.peek(&500, 1), table.acquire(&500)].map(refusal),
            [full; 3]
        );
        assert_eq!((refusal(table.key(&500)), table.peek(&500, 0).is_ok()), (full, true));
        assert_eq!(table.try_acquire(&7).unwrap_err().reason(), Reason::Limited);
        clock.set(expiry);
        assert_eq!([500, 501].map(|key| table.try_acquire(&key).is_ok()), [true, false]);
    });
}

/// A clock whose cleaner never comes, and which counts the calls for it that are outstanding.
#[derive(Clone, Default)]
struct NoCleaner {
    time: ManualClock,
    booked: Arc<()>,
    calls: Arc<AtomicUsize>,
}

impl Clock for NoCleaner {
    fn now(&self) -> Duration {
        self.time.now()
    }

    fn chore(&self, _at: Duration, _waker: Waker) -> Alarm {
        self.calls.fetch_add(1, SeqCst);
        Alarm::new(Arc::clone(&self.booked))
    }
}

#[test]
fn expiry_and_room_do_not_depend_on_the_cleaner() {
    for_each_algorithm!(|new| {
        let clock = NoCleaner::default();
        let table = Keyed::<u32, _>::with_options(
            new("1/s"),
            Options::with_clock(clock.clone()).max_keys(2_000),
        );
        for round in 0..5 {
            assert!((0..2_000).all(|key| table.try_acquire(&(key + round * 1_000)).is_ok()));
            clock.time.advance(secs(2));
        }
    });
}

#[test]
fn a_shard_is_swept_before_it_grows() {
    fn keys_held(take: impl Fn(&Keyed<u32, TokenBucket>, &u32) -> Decision) -> usize {
        let clock = NoCleaner::default();
        let table = Keyed::with_clock(bucket("1/s"), clock.clone());
        for key in 0..20_000 {
            take(&table, &key).unwrap();
            clock.time.advance(ms(100));
        }
        table.len()
    }
    assert!(keys_held(|table, key| table.try_acquire(key)) < 1_000);
    assert!(keys_held(|table, key| table.key_with(key, bucket("2/s"))?.try_acquire()) < 1_000);
}

#[test]
fn the_cleaner_is_booked_once_never_for_an_empty_table_and_not_after_a_drop() {
    let clock = NoCleaner::default();
    let table = Keyed::<u32, _>::with_clock(bucket("1/s"), clock.clone());
    let handles = Arc::strong_count(&clock.booked);
    table.peek(&0, 1).unwrap();
    assert_eq!(clock.calls.load(SeqCst), 0);
    (0..1_000).for_each(|key| assert!(table.try_acquire(&key).is_ok()));
    assert_eq!((clock.calls.load(SeqCst), Arc::strong_count(&clock.booked)), (1, handles + 1));
    drop(table);
    assert_eq!(Arc::strong_count(&clock.booked), 1);
}

#[test]
fn the_real_cleaner_empties_a_table_that_nobody_calls() {
    let table = Keyed::<u32, _>::new(bucket("1/20ms"));
    (0..1_000).for_each(|key| assert!(table.try_acquire(&key).is_ok()));
    let emptied = (0..3_000).any(|_| {
        std::thread::sleep(ms(10));
        table.is_empty()
    });
    assert!(emptied);
}

#[test]
fn a_handle_or_a_block_keeps_a_key_and_then_lets_it_go() {
    let (table, clock) = table(bucket("1/10s"), |options| options);
    let held = table.key(&0).unwrap();
    table.key(&1).unwrap().block_for(secs(100));
    clock.advance(secs(50));
    assert_eq!(
        (table.len(), refusal(table.try_acquire(&1))),
        (2, (Reason::Blocked, Some(secs(50))))
    );
    held.try_acquire().unwrap();
    drop(held);
    clock.advance(secs(1));
    assert_eq!(refusal(table.try_acquire(&0)).1, Some(secs(9)));
    for (time, keys) in [(59, 2), (60, 1), (99, 1), (100, 0)] {
        clock.set(secs(time));
        assert_eq!(table.len(), keys, "{time}");
    }
}

#[test]
fn eviction_forgets_the_key_closest_to_expiry() {
    for_each_algorithm!(|new| {
        let (table, clock) =
            table(new("1/hour"), |options| options.max_keys(500).evict_when_full());
        table.try_acquire(&0).unwrap();
        table.key(&0).unwrap().block_for(secs(9_000));
        for key in 1..3_000 {
            clock.advance(secs(1));
            assert!(table.peek(&key, 1).is_ok() && table.try_acquire(&key).is_ok());
        }
        let is_known = |key: &u32| table.peek(key, 1).is_err();
        assert_eq!((table.len(), is_known(&0)), (500, true));
        assert!(
            (2_900..3_000).filter(is_known).count() > 90
                && (1..1_000).filter(is_known).count() < 10
        );
    });
}

#[test]
fn eviction_spares_a_key_that_has_a_handle() {
    let (table, _) = table(bucket("1/hour"), |options| options.max_keys(1).evict_when_full());
    let held = table.key_with(&0, bucket("2/hour")).unwrap();
    held.try_acquire().unwrap();
    assert_eq!(table.try_acquire(&1).unwrap_err().reason(), Reason::TableFull);
    drop(held);
    assert_eq!((table.try_acquire(&1).is_ok(), table.len()), (true, 1));
}

#[test]
fn a_batch_decides_as_one_call_each_would() {
    fn agrees<A: Algorithm>(algorithm: A) {
        let ((batched, _), (single, _)) =
            [(); 2].map(|()| table(algorithm.clone(), |options| options.max_keys(25_000))).into();
        let mut random = fastrand::Rng::with_seed(1);
        let requests: Vec<_> =
            (0..90_000).map(|_| (random.u32(..40_000), random.u64(..5))).collect();
        let mut decisions = Vec::new();
        batched.try_acquire_batch(requests.iter().map(|(key, cost)| (key, *cost)), &mut decisions);
        let verdict = |decision: Decision| decision.map_err(|denied| denied.reason());
        assert!(
            decisions
                .into_iter()
                .map(verdict)
                .eq(requests.iter().map(|(key, cost)| verdict(single.try_acquire_n(key, *cost))))
        );
    }
    agrees(bucket("3/s"));
    agrees(log("3/s"));
}

#[test]
fn a_large_table_reads_a_supplied_clock() {
    let clock = NoCleaner::default();
    let table = Keyed::<u32, _>::with_clock(bucket("1/s"), clock.clone());
    (0..30_000).for_each(|key| assert!(table.try_acquire(&key).is_ok()));
    clock.time.advance(ms(400));
    assert_eq!(refusal(table.try_acquire(&7)).1, Some(ms(600)));
}

#[test]
fn states_that_outgrow_a_word_stay_exact() {
    // A word holds 18 seconds at this rate, and 17 of a window with a count this wide.
    fn stays_exact(algorithm: impl Algorithm) {
        let (table, clock) = table(algorithm.clone(), |options| options.max_keys(100));
        let reference = Limiter::with_clock(algorithm, clock.clone());
        for step in 0..400 {
            let expected = reference.try_acquire_n(300_000_007);
            assert!(
                (0..20).all(|key| table.try_acquire_n(&key, 300_000_007) == expected),
                "{step}"
            );
            clock.advance(ms(250));
        }
    }
    stays_exact(bucket("999999937/s"));
    stays_exact(FixedWindow::new(quota("999999937/s")));
}

#[test]
fn a_blocked_key_that_is_reset_goes_at_once() {
    let (table, clock) = table(bucket("1/s"), |options| options);
    table.key(&0).unwrap().block_for(secs(86_400));
    clock.advance(secs(5));
    table.reset(&0);
    clock.advance(ms(1));
    assert_eq!(table.len(), 0);
}

#[test]
fn the_cleaner_rests_a_microsecond_for_each_key_that_it_left() {
    let (table, clock) = table(bucket("10000/s"), |options| options);
    for (key, cost) in (0..1_000).map(|key| (key, 10_000)).chain([(1_000, 1), (1_001, 2)]) {
        table.try_acquire_n(&key, cost).unwrap();
    }
    for (micros, keys) in [(100, 1_001), (1_100, 1_001), (1_101, 1_000)] {
        clock.set(Duration::from_micros(micros));
        assert_eq!(table.len(), keys);
    }
}
