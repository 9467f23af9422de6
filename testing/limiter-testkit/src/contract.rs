//! The promises that every algorithm keeps in every store. [`contract_suite!`] makes each a test.
//!
//! [`contract_suite!`]: crate::contract_suite

use std::time::Duration;

use fastrand::Rng;
use limiter_core::{Quota, Reason};

use crate::{Kind, Model, Subject};

/// Makes an unused limit with default settings, on a clock that reads zero.
pub type Make<'a> = &'a dyn Fn(Quota) -> Box<dyn Subject>;

/// Declares a module `$name` with one test for each promise. `$make` is a [`Make`] closure.
#[macro_export]
macro_rules! contract_suite {
    ($name:ident, $kind:expr, $make:expr) => {
        $crate::contract_suite!(@tests $name, $kind, $make;
            never_admits_more_than_its_bound
            saturated_it_gives_the_whole_rate
            refusals_peeks_and_zero_costs_change_nothing
            the_retry_time_is_exact
            the_reset_time_is_exact
            a_cost_that_can_never_fit_is_refused_at_once
            years_of_idleness_earn_no_extra_permit
            a_clock_that_steps_back_gives_and_takes_nothing
            agrees_with_a_naive_model
        );
    };
    (@tests $name:ident, $kind:expr, $make:expr; $($promise:ident)*) => {
        mod $name {
            use super::*;
            $(
                #[test]
                fn $promise() {
                    $crate::contract::$promise($kind, &$make);
                }
            )*
        }
    };
}

const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);

fn quota(permits: u64, period: Duration) -> Quota {
    Quota::new(permits, period).expect("the suite's quotas are valid")
}

fn per_seconds(permits: u64, seconds: u64) -> Quota {
    quota(permits, Duration::from_secs(seconds))
}

/// Runs `step` 150 times with a random cost, after a random pause, for each of several quotas.
/// `begin` makes the memory that `step` keeps for one quota.
fn on_random_traffic<T>(
    make: Make<'_>,
    begin: impl Fn(Quota) -> T,
    step: impl Fn(&dyn Subject, Quota, u64, &mut T),
) {
    let quotas = [(1, 1), (5, 60), (7, 3), (1_500, 1), (7_919, 3_600), (1_000_003, 86_400)];
    for (seed, (permits, seconds)) in (0..).zip(quotas) {
        let (quota, mut rng) = (per_seconds(permits, seconds), Rng::with_seed(seed));
        let (subject, mut memory) = (make(quota), begin(quota));
        let period_ticks = (quota.period().as_nanos() / subject.tick().as_nanos()) as u64;
        for _ in 0..150 {
            let ticks = match rng.u8(..10) {
                0..3 => 0,
                3..8 => rng.u64(..period_ticks / 8),
                8 => period_ticks / 10 * rng.u64(1..=11),
                _ => rng.u64(..period_ticks * 2),
            };
            subject.clock().advance(Duration::from_nanos(ticks * subject.tick().as_nanos() as u64));
            let largest = if rng.bool() { permits } else { permits.div_ceil(4) };
            step(&*subject, quota, rng.u64(1..=largest), &mut memory);
        }
    }
}

/// Promise: never too many.
pub fn never_admits_more_than_its_bound(kind: Kind, make: Make<'_>) {
    on_random_traffic(
        make,
        |_| Vec::new(),
        |subject, quota, cost, admitted| {
            let now = subject.clock().now();
            while subject.try_acquire_n(cost).is_ok() {
                admitted.push((now, cost));
                admitted.retain(|&(at, _)| now - at < quota.period());
                let in_span: u64 = admitted.iter().map(|&(_, cost)| cost).sum();
                assert!(in_span <= kind.bound(quota.permits()), "{in_span} admitted under {quota}");
                if admitted.len() % 8 == 0 {
                    break;
                }
            }
        },
    );
}

/// Promise: never too few. A caller that comes back exactly when told gets exactly the rate.
pub fn saturated_it_gives_the_whole_rate(kind: Kind, make: Make<'_>) {
    let mut quotas =
        [80_000, 600_000, 300_000_000, 10_000_000_000].map(|n| per_seconds(n, 1)).to_vec();
    quotas.extend([per_seconds(3, 1), per_seconds(7_919, 60), quota(1, YEAR)]);
    for quota in quotas {
        let subject = make(quota);
        let is_bucket = matches!(kind, Kind::TokenBucket | Kind::LeakyBucket);
        let cost = if is_bucket { quota.permits().div_ceil(3) } else { quota.permits() };
        subject.try_acquire_n(quota.permits()).expect("it starts with its whole quota");
        let rounds = 30;
        for _ in 0..rounds {
            let wait = subject.try_acquire_n(cost).expect_err("it is saturated").retry_after();
            subject.clock().advance(wait.expect("waiting helps"));
            subject.try_acquire_n(cost).expect("the retry time has passed");
        }
        let tenths = if kind == Kind::SlidingWindow { 11 } else { 10 };
        let work = quota.period().as_nanos() * u128::from(cost) * rounds * tenths;
        let tick = subject.tick().as_nanos();
        let expected = work.div_ceil(u128::from(quota.permits()) * 10).next_multiple_of(tick);
        assert_eq!(subject.clock().now().as_nanos(), expected, "{quota}");
    }
}

/// Promise: a refusal changes nothing.
pub fn refusals_peeks_and_zero_costs_change_nothing(_: Kind, make: Make<'_>) {
    on_random_traffic(make, make, |pestered, quota, cost, left_alone| {
        left_alone.clock().set(pestered.clock().now());
        let available = pestered.try_acquire_n(0).expect("nothing is always there").remaining();
        assert!(pestered.try_acquire_n(available + 1).is_err());
        let peeked = pestered.peek(cost);
        assert_eq!(pestered.try_acquire_n(cost).is_ok(), peeked.is_ok(), "{quota}");
        if peeked.is_ok() {
            assert_eq!(left_alone.try_acquire_n(cost), peeked, "{quota}");
        }
    });
}

/// Promise: the retry time is exact.
pub fn the_retry_time_is_exact(_: Kind, make: Make<'_>) {
    on_random_traffic(
        make,
        |_| (),
        |subject, quota, cost, ()| {
            if let Err(denied) = subject.try_acquire_n(cost) {
                assert_eq!(denied.reason(), Reason::Limited);
                subject
                    .clock()
                    .advance(denied.retry_after().expect("waiting helps") - subject.tick());
                let early = subject.try_acquire_n(cost).expect_err("one tick early");
                assert_eq!(early.retry_after(), Some(subject.tick()), "{quota}");
                subject.clock().advance(subject.tick());
                subject.try_acquire_n(cost).expect("on time");
            }
        },
    );
}

/// The whole quota is back at `reset_after`, and no sooner.
pub fn the_reset_time_is_exact(_: Kind, make: Make<'_>) {
    on_random_traffic(
        make,
        |_| (),
        |subject, quota, cost, ()| {
            if let (Ok(allowed), 0) = (subject.try_acquire_n(cost), cost % 3) {
                subject.clock().advance(allowed.reset_after() - subject.tick());
                assert!(subject.peek(quota.permits()).is_err(), "{quota}");
                subject.clock().advance(subject.tick());
                let full = subject.peek(0).expect("nothing is always there");
                assert_eq!(
                    (full.remaining(), full.reset_after()),
                    (quota.permits(), Duration::ZERO)
                );
            }
        },
    );
}

/// Promise: "never" is apart from "later", and no cost wraps.
pub fn a_cost_that_can_never_fit_is_refused_at_once(_: Kind, make: Make<'_>) {
    let subject = make(per_seconds(10, 100));
    subject.try_acquire_n(5).expect("half the quota");
    for cost in [11, 100, 1_844_674_409, 1 << 53, 1 << 63, u64::MAX] {
        let denied = subject.try_acquire_n(cost).expect_err("above the quota");
        assert_eq!((denied.reason(), denied.retry_after()), (Reason::TooLarge, None));
    }
    assert_eq!(subject.try_acquire_n(5).map(|allowed| allowed.remaining()), Ok(0));
}

/// Promise: no input breaks it.
pub fn years_of_idleness_earn_no_extra_permit(_: Kind, make: Make<'_>) {
    for permits in [5, 7_919, 10_000_000_000] {
        let subject = make(per_seconds(permits, 1));
        for idle in [Duration::from_secs(2), YEAR, 60 * YEAR, 150 * YEAR] {
            subject.clock().advance(idle);
            assert_eq!(subject.try_acquire_n(permits).map(|allowed| allowed.remaining()), Ok(0));
            assert!(subject.try_acquire_n(1).is_err());
        }
    }
}

/// Promise: no refusal with permits unspent, and no permit earned twice.
pub fn a_clock_that_steps_back_gives_and_takes_nothing(_: Kind, make: Make<'_>) {
    let subject = make(per_seconds(5, 5));
    let remaining_at = |seconds, cost| {
        subject.clock().set(Duration::from_secs(seconds));
        subject.try_acquire_n(cost).ok().map(|allowed| allowed.remaining())
    };
    assert_eq!(remaining_at(100, 2), Some(3));
    assert_eq!(remaining_at(90, 3), Some(0));
    assert_eq!(remaining_at(100, 1), None);
}

/// Every verdict, count and delay is that of [`Model`].
pub fn agrees_with_a_naive_model(kind: Kind, make: Make<'_>) {
    on_random_traffic(
        make,
        |quota| Model::new(kind, quota),
        |subject, quota, cost, model| {
            let now = subject.clock().now().as_nanos();
            let ahead = if kind == Kind::LeakyBucket { model.time_to_drain(now) } else { 0 };
            let delay = ahead.next_multiple_of(subject.tick().as_nanos());
            let expected =
                model.available(now).start().checked_sub(cost).map(|remaining| (remaining, delay));
            let decision = subject.try_acquire_n(cost).ok();
            assert_eq!(
                decision.map(|ok| (ok.remaining(), ok.delay().as_nanos())),
                expected,
                "{quota} at {now}"
            );
            if expected.is_some() {
                model.admit(now, cost);
            }
        },
    );
}
