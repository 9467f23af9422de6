use std::time::Duration;

use limiters::*;

use crate::support::*;

fn guava(rate: f64, warmup: impl Into<Warmup>) -> (RateLimiter, ManualClock) {
    let clock = ManualClock::new();
    (RateLimiter::with_clock(rate, warmup, clock.clone()).unwrap(), clock)
}

#[test]
fn gives_guavas_recorded_answers() {
    let (mut limiter, mut clock) = guava(1.0, Duration::ZERO);
    let mut calls = 0;
    for (number, line) in (1..).zip(include_str!("../../vectors/guava.txt").lines()) {
        let words: Vec<_> = line.split(' ').collect();
        let micros = |word: &str| Duration::from_micros(word.parse().unwrap());
        let before = clock.now();
        match words[..] {
            ["create", rate, warmup] => {
                (limiter, clock) = guava(rate.parse().unwrap(), micros(warmup))
            }
            ["idle", time] => clock.advance(micros(time)),
            ["set_rate", rate] => limiter.set_rate(rate.parse::<f64>().unwrap()).unwrap(),
            ["acquire", permits, _] => {
                assert_eq!(limiter.acquire_n(permits.parse().unwrap()), clock.now() - before)
            }
            ["try", permits, timeout, granted, _] => {
                let verdict = limiter.try_acquire_for(permits.parse().unwrap(), micros(timeout));
                assert_eq!(verdict.to_string(), granted, "line {number}");
            }
            _ => panic!("line {number} is not a call"),
        }
        if let ["acquire" | "try", .., wait] = words[..] {
            let waited = clock.now() - before;
            assert!(
                waited.abs_diff(micros(wait)) <= Duration::from_micros(5),
                "line {number}: {waited:?}"
            );
            calls += 1;
        }
    }
    assert_eq!(calls, 2_422);
}

#[test]
fn high_and_fractional_rates_are_not_truncated() {
    for (rate, permits) in
        [(80_000.0, 80_000), (600_000.0, 600_000), (3e8, 300_000_000), (1e10, 10_000_000_000)]
    {
        let (limiter, clock) = guava(rate, Duration::ZERO);
        (0..=1_000).for_each(|_| _ = limiter.acquire_n(permits / 1_000));
        assert_eq!(clock.now(), secs(1), "{rate}");
    }
    for (rate, permits, time) in [(3.0, 3, secs(1)), (7.5, 15, secs(2)), (1.0 / 60.0, 1, secs(60))]
    {
        let (limiter, clock) = guava(rate, Duration::ZERO);
        (0..=permits).for_each(|_| _ = limiter.acquire());
        assert_eq!((clock.now(), limiter.rate()), (time, rate));
    }
}

#[test]
fn the_smallest_rate_grants_once() {
    for warmup in [Duration::ZERO, secs(1)] {
        let (limiter, clock) = guava(f64::from_bits(1), warmup);
        assert!(limiter.try_acquire());
        clock.advance(secs(200 * 365 * 86_400));
        assert!(!limiter.try_acquire() && !limiter.try_acquire_for(1, secs(86_400)));
    }
}

#[test]
fn a_warmup_of_zero_or_less_than_a_microsecond_still_limits() {
    for warmup in [0, 999].map(Duration::from_nanos) {
        let (limiter, _) = guava(1.0, warmup);
        let total: Duration = (0..5).map(|_| limiter.acquire()).sum();
        assert_eq!(total.as_micros(), 4_000_000);
    }
}

#[test]
fn the_cold_factor_sets_the_first_price() {
    let waits = |factor| {
        let (limiter, _) = guava(5.0, Warmup::new(secs(4)).cold_factor(factor).unwrap());
        [(); 6].map(|()| (limiter.acquire().as_secs_f64() * 100.0).round() as u32)
    };
    assert_eq!(waits(1.0), [0, 20, 20, 20, 20, 20]);
    assert_eq!(waits(10.0), [0, 175, 126, 76, 30, 20]);
}

#[test]
fn an_infinite_rate_never_waits_and_leaves_a_full_store() {
    let (limiter, clock) = guava(f64::INFINITY, Duration::ZERO);
    clock.advance(secs(5));
    assert_eq!([u64::MAX, u64::MAX, 1].map(|n| limiter.acquire_n(n)), [Duration::ZERO; 3]);
    limiter.set_rate(2).unwrap();
    assert_eq!([(); 4].map(|()| limiter.acquire()), [0, 0, 0, 500].map(ms));
    limiter.set_rate(f64::INFINITY).unwrap();
    assert_eq!([(); 2].map(|()| limiter.acquire()), [500, 0].map(ms));
    limiter.set_rate(2).unwrap();
    assert_eq!([(); 4].map(|()| limiter.acquire()), [0, 0, 0, 500].map(ms));

    let (warming, _) = guava(f64::INFINITY, secs(10));
    warming.set_rate(1).unwrap();
    assert_eq!([(); 3].map(|()| warming.acquire()), [0, 1, 1].map(secs));
}

#[test]
fn the_largest_request_does_not_wrap() {
    let (limiter, clock) = guava(1.0, Duration::ZERO);
    assert!(limiter.try_acquire_n(u64::MAX));
    clock.advance(secs(1_000_000_000));
    assert!(!limiter.try_acquire() && limiter.try_acquire_n(0));
}

#[test]
fn an_async_acquire_waits_its_reserved_time() {
    let clock = ManualClock::paused();
    let limiter = RateLimiter::with_clock(4, Duration::ZERO, clock.clone()).unwrap();
    let mut tasks = [(); 3]
        .map(|()| limiter.clone())
        .map(|limiter| Task::start(async move { limiter.acquire_async().await }));
    clock.advance(ms(499));
    assert_eq!(finished(&mut tasks), [0, 1]);
    clock.advance(ms(1));
    assert_eq!(tasks[2].take(), Some(ms(500)));
}

#[test]
fn a_rate_must_be_above_zero() {
    let limiter = RateLimiter::create(5).unwrap();
    for rate in [0.0, -1.0, f64::NAN] {
        assert_eq!(RateLimiter::create(rate).unwrap_err().setting(), "rate");
        assert_eq!(limiter.set_rate(rate).unwrap_err().setting(), "rate");
    }
    assert_eq!(limiter.rate(), 5.0);
}
