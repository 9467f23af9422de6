//! A limit goes back to deciding without its lock, whatever has happened to it.

use core::time::Duration;

use crate::step::Request;
use crate::{Algorithm, Allowed, Charge, Decision, Limiter, ManualClock, Nanos, Quota};

/// Admits everything and counts it. A state fits a word for a second after the word's base.
#[derive(Clone, Debug, PartialEq)]
struct Tally(Quota);

impl Algorithm for Tally {
    type State = (Nanos, u64);

    const PACKS: bool = true;

    fn quota(&self) -> Quota {
        self.0
    }

    fn fresh(&self) -> Self::State {
        (Nanos::ZERO, 0)
    }

    fn check(&self, &(_, used): &Self::State, _now: Nanos, cost: u64) -> Decision {
        Ok(Allowed::new(self.0.permits() - used - cost, Nanos::ZERO))
    }

    fn charge(&self, state: &mut Self::State, now: Nanos, cost: u64) {
        *state = (now, state.1 + cost);
    }

    fn idle_at(&self, _state: &Self::State) -> Nanos {
        Nanos::NEVER
    }

    fn refund(&self, _state: &mut Self::State, _now: Nanos, _charge: &Charge, _amount: u64) {}

    fn rescale(&self, _old: &Self, _state: &mut Self::State, _now: Nanos) {}

    fn pack(&self, &(at, used): &Self::State, base: Nanos) -> Option<u64> {
        (at - base < Nanos(1_000_000_000)).then_some(used)
    }

    fn unpack(&self, used: u64, base: Nanos) -> Self::State {
        (base, used)
    }
}

#[test]
fn no_number_of_changes_or_new_bases_leaves_a_limit_under_its_lock() {
    let tally = |permits| Tally(Quota::new(permits, Duration::from_secs(1)).unwrap());
    let clock = ManualClock::new();
    let limiter = Limiter::with_clock(tally(1_000_000), clock.clone());
    let without_lock = || {
        let cell = &limiter.cell;
        cell.words.decide(&cell.context.clock, Request::take(1)).map(|it| it.unwrap().remaining())
    };
    for round in 1..=1_000 {
        limiter.reconfigure(tally(1_000_000 + 3 * round));
        assert_eq!(without_lock(), Some(1_000_002));
        clock.advance(Duration::from_secs(2));
        limiter.try_acquire().unwrap();
        assert_eq!(without_lock(), Some(1_000_000));
    }
    // Another thread takes the lock once, to learn of the word.
    let decisions = std::thread::scope(|scope| {
        scope
            .spawn(|| (without_lock(), limiter.try_acquire().is_ok(), without_lock()))
            .join()
            .unwrap()
    });
    assert_eq!(decisions, (None, true, Some(999_998)));
}
