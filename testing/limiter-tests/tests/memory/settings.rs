//! Each algorithm's own settings, and the edges of time.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Barrier};
use std::time::{Duration, SystemTime};

use limiters::*;

use crate::support::*;

#[test]
fn a_bad_setting_names_its_value_and_range() {
    let q = quota("10/s");
    let errors = [
        (Quota::new(1, Duration::ZERO).err(), "invalid period 0ns: expected 1 ns to 584 years"),
        (bucket("10/s").burst(0).err(), "invalid burst 0: expected at least 1"),
        (
            bucket("10/s").starting_level(11).err(),
            "invalid starting_level 11: expected 0 to the burst, 10",
        ),
        (
            bucket("10/s").starting_level(10).unwrap().burst(4).err(),
            "invalid starting_level 10: expected 0 to the burst, 4",
        ),
        (LeakyBucket::new(q).capacity(0).err(), "invalid capacity 0: expected at least 1"),
        (SlidingWindow::new(q).slots(1_001).err(), "invalid slots 1001: expected 1 to 1000"),
        (SlidingWindow::new(q).slots(0).err(), "invalid slots 0: expected 1 to 1000"),
        (log("10/s").margin(secs(1)).err(), "invalid margin 1s: expected less than the period, 1s"),
        (
            Warmup::new(secs(1)).cold_factor(0.5).err(),
            "invalid cold factor 0.5: expected a finite number of at least 1",
        ),
        (Prefixes::new(33, 64).err(), "invalid IPv4 prefix 33: expected 0 to 32"),
        (Prefixes::new(32, 129).err(), "invalid IPv6 prefix 129: expected 0 to 128"),
    ];
    for (error, message) in errors {
        assert_eq!(error.unwrap().to_string(), message);
    }
}

#[test]
fn an_empty_bucket_that_is_polled_keeps_its_fractions() {
    let (limiter, clock) = paused(bucket("10/s").starting_level(0).unwrap());
    let grants = (1..=35).filter(|_| {
        clock.advance(ms(10));
        limiter.try_acquire().is_ok()
    });
    assert_eq!(grants.collect::<Vec<_>>(), [10, 20, 30]);
}

#[test]
fn a_starting_level_refills_from_the_tables_creation_for_every_key() {
    let clock = ManualClock::new();
    clock.advance(secs(100));
    let table =
        Keyed::<u8, _>::with_clock(bucket("10/10s").starting_level(2).unwrap(), clock.clone());
    assert_eq!(table.try_acquire_n(&1, 2).unwrap().remaining(), 0);
    clock.advance(secs(3));
    assert_eq!([1, 2].map(|key| table.peek(&key, 0).unwrap().remaining()), [3, 5]);
    table.reconfigure(bucket("20/10s"));
    assert_eq!([1, 2].map(|key| table.peek(&key, 0).unwrap().remaining()), [13, 15]);
    table.key(&1).unwrap().reset();
    assert_eq!(table.peek(&1, 0).unwrap().remaining(), 15);
}

#[test]
fn a_leaky_bucket_refuses_a_delay_that_is_too_long_without_charging() {
    let (limiter, _) = paused(LeakyBucket::new(quota("10/s")));
    limiter.try_acquire_n(3).unwrap();
    assert_eq!(refusal(limiter.try_acquire_within(1, ms(299))), (Reason::Limited, Some(ms(1))));
    assert_eq!(refusal(limiter.try_acquire_within(9, ms(50))), (Reason::Limited, Some(ms(250))));
    assert_eq!(limiter.try_acquire_within(1, ms(300)).unwrap().delay(), ms(300));
    assert_eq!(left(&limiter), 6);
}

#[test]
fn a_margin_makes_sliding_limits_forget_later() {
    let (limiter, _) = paused(log("1/s").margin(ms(50)).unwrap());
    assert_eq!(limiter.try_acquire().unwrap().reset_after(), ms(1_050));
    let (limiter, _) =
        paused(SlidingWindow::new(quota("1/s")).margin(ms(200)).unwrap().slots(4).unwrap());
    assert_eq!(limiter.try_acquire().unwrap().reset_after(), ms(1_500));
}

#[test]
fn a_margin_keeps_a_fixed_window_off_its_edges() {
    let window = FixedWindow::new(quota("9/s")).margin(ms(50)).unwrap();
    for (window, reopens_in) in [(window, ms(100)), (window.aligned(), ms(50))] {
        let (limiter, clock) = paused(window);
        limiter.try_acquire().unwrap();
        clock.set(ms(950) - Duration::from_nanos(1));
        limiter.try_acquire().unwrap();
        clock.set(ms(950));
        assert_eq!(refusal(limiter.try_acquire()), (Reason::Limited, Some(reopens_in)));
        clock.advance(reopens_in);
        assert_eq!(limiter.try_acquire().unwrap().remaining(), 8);
    }
}

#[test]
fn the_end_of_time_gives_no_extra_permit() {
    for_each_algorithm!(|new| {
        let (limiter, clock) = paused(new("3/500 years"));
        clock.advance(Duration::MAX);
        assert!(limiter.try_acquire_n(3).is_ok());
        clock.advance(Duration::MAX);
        assert!(limiter.try_acquire().is_err());
    });
}

#[test]
fn the_real_clock_counts_from_the_unix_epoch() {
    let year = quota("1/365days");
    let next_year =
        Limiter::new(FixedWindow::new(year).aligned()).try_acquire().unwrap().reset_after();
    let end = (SystemTime::UNIX_EPOCH.elapsed().unwrap() + next_year).as_secs_f64()
        / year.period().as_secs_f64();
    assert!((end - end.round()).abs() < 1e-6, "{end}");
}

/// The first reading is taken, and then held back until the test has gone ahead.
struct Delayed {
    clock: ManualClock,
    is_armed: Arc<AtomicBool>,
    turns: Arc<Barrier>,
}

impl Clock for Delayed {
    fn now(&self) -> Duration {
        let reading = self.clock.now();
        if self.is_armed.swap(false, SeqCst) {
            self.turns.wait();
            self.turns.wait();
        }
        reading
    }
}

#[test]
fn a_thread_delayed_after_reading_the_clock_is_not_refused() {
    for_each_algorithm!(|new| {
        for is_keyed in [false, true] {
            let (clock, is_armed, turns) =
                (ManualClock::new(), Arc::new(AtomicBool::new(false)), Arc::new(Barrier::new(2)));
            let options = Options::with_clock(Delayed {
                clock: clock.clone(),
                is_armed: is_armed.clone(),
                turns: turns.clone(),
            });
            let (one, table) = (
                Limiter::with_options(new("2/s"), options.clone()),
                Keyed::<u8, _>::with_options(new("2/s"), options),
            );
            let take = || {
                if is_keyed { table.try_acquire(&0) } else { one.try_acquire() }
                    .map(|ok| ok.remaining())
            };
            is_armed.store(true, SeqCst);
            std::thread::scope(|scope| {
                let delayed = scope.spawn(take);
                turns.wait();
                clock.advance(secs(60));
                let prompt = take();
                turns.wait();
                assert_eq!((prompt, delayed.join().unwrap()), (Ok(1), Ok(0)));
            });
            assert!(take().is_err());
        }
    });
}

#[test]
fn decisions_are_small_and_read_well() {
    assert_eq!((size_of::<Allowed>(), size_of::<Denied>()), (32, 24));
    let (limiter, _) = paused(bucket("4/s").burst(1).unwrap());
    let decisions = [1, 1, 2].map(|n| limiter.try_acquire_n(n));
    assert_eq!(decisions[1].unwrap_err().to_string(), "rate limit exceeded; retry in 250ms");
    assert_eq!(
        decisions[2].unwrap_err().to_string(),
        "the cost is more than the limit can ever hold"
    );
    assert_eq!(
        serde_json::to_string(&decisions[..2]).unwrap(),
        r#"[{"Ok":{"remaining":0,"reset_after_secs":0.25,"delay_secs":0.0,"degraded":null,"shadowed":null}},"#.to_owned()
            + r#"{"Err":{"reason":"limited","retry_after_secs":0.25,"limit":0,"degraded":null}}]"#
    );
}

#[test]
fn shadow_mode_counts_refuses_nothing_and_makes_nobody_wait() {
    let options = Options::with_clock(ManualClock::paused()).shadow(true).max_keys(1);
    let table = Keyed::<u8, _>::with_options(bucket("1/s"), options);
    let shadowed = |decision: Decision| decision.unwrap().shadowed();
    assert_eq!(shadowed(table.try_acquire(&1)), None);
    assert_eq!(table.try_acquire(&1).unwrap().reset_after(), secs(1));
    assert_eq!(shadowed(table.acquire(&1)), Some(Reason::Limited));
    assert_eq!(shadowed(table.try_acquire(&2)), Some(Reason::TableFull));
    table.key(&1).unwrap().claim(1).try_reserve().unwrap().cancel();
    table.key(&2).unwrap().acquire().unwrap();
    assert_eq!((table.monitor().shadowed(), table.len()), (5, 1));
    table.monitor().set_shadow(false);
    assert_eq!(refusal(table.try_acquire(&1)), (Reason::Limited, Some(secs(1))));
}

#[test]
fn turning_shadow_mode_on_lets_every_waiter_go() {
    let (limiter, clock) = paused(log("1/hour"));
    let table = Keyed::<u8, _>::with_options(
        log("1/hour"),
        Options::with_clock(clock.clone()).monitor(limiter.monitor()),
    );
    let enforced = Limiter::with_clock(log("1/hour"), clock);
    let claims =
        [limiter.claim(1), table.key(&0).unwrap().claim(1), table.key(&1).unwrap().claim(1)];
    assert!(
        claims.iter().all(|claim| claim.try_acquire().is_ok()) && enforced.try_acquire().is_ok()
    );
    let mut tasks = vec![waiter(limiter.claim(1).and(enforced.claim(1)))];
    tasks.extend(claims.iter().cycle().take(6).cloned().map(waiter));
    assert_eq!(finished(&mut tasks).len(), 0);
    limiter.monitor().set_shadow(true);
    assert_eq!(finished(&mut tasks), [1, 2, 3, 4, 5, 6]);
    assert_eq!(limiter.monitor().shadowed(), 6);
}

#[test]
fn shadow_mode_gives_all_that_is_asked_up_to_and_charges_what_there_is() {
    let limiter = Limiter::with_options(
        bucket("10/s"),
        Options::with_clock(ManualClock::paused()).shadow(true),
    );
    assert_eq!([100, 100].map(|most| limiter.try_acquire_up_to(most)), [Ok(100); 2]);
    assert_eq!((limiter.monitor().shadowed(), refusal(limiter.peek(1)).1), (1, Some(ms(100))));
}
