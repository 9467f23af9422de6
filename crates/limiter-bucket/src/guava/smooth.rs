//! Guava's rule as an [`Algorithm`]: everything is admitted, after the previous request's price.
//!
//! Guava keeps the stored permits and the next free instant. Without a warm-up one of the two is
//! always empty, so a single instant holds both: in the future it is the next free one, and in the
//! past its distance is what is stored.

use limiter_core::backend::Ticks;
use limiter_core::{Algorithm, Allowed, Charge, Decision, Nanos, Quota};

use super::{Pace, Warmup};

/// How much unused time is stored, without a warm-up.
const STORED_TIME: Nanos = Nanos(1_000_000_000);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Smooth {
    pub(super) pace: Pace,
    pub(super) warmup: Warmup,
}

#[derive(Clone, Copy)]
pub(super) struct Schedule {
    paid_until: Ticks,
    /// With a warm-up, the permits stored at `paid_until`.
    stored: f64,
}

impl Smooth {
    /// Without a warm-up, what `paid_until` is when the store is full at `now`.
    #[inline]
    fn full_store(&self, now: Nanos) -> Ticks {
        self.pace.rate.time_ticks(now - STORED_TIME)
    }

    fn charge_warming(&self, state: &mut Schedule, now: Nanos, cost: u64) {
        let (rate, price) = (self.pace.rate, self.pace.price(cost));
        let stored = self.warmup.cool(state.stored, now - rate.time(state.paid_until));
        let ticks_per_nano = rate.time_ticks(Nanos::TICK) as f64;
        state.stored = (stored - price as f64 / ticks_per_nano).max(0.0);
        let surcharge =
            (self.warmup.surcharge(stored, state.stored) * ticks_per_nano + 0.5) as Ticks;
        state.paid_until = state
            .paid_until
            .max(rate.time_ticks(now))
            .saturating_add(price)
            .saturating_add(surcharge);
    }
}

impl Algorithm for Smooth {
    type State = Schedule;

    const PACKS: bool = true;

    fn quota(&self) -> Quota {
        self.pace.quota
    }

    #[inline]
    fn max_cost(&self) -> u64 {
        u64::MAX
    }

    fn fresh(&self) -> Schedule {
        self.starting(Nanos::ZERO)
    }

    fn starting(&self, created: Nanos) -> Schedule {
        Schedule { paid_until: self.pace.rate.time_ticks(created), stored: self.warmup.coldest() }
    }

    #[inline]
    fn check(&self, state: &Schedule, now: Nanos, _cost: u64) -> Decision {
        let (rate, allowed) = (self.pace.rate, Allowed::new(0, Nanos::ZERO));
        Ok(match rate.time_ticks(now) {
            now if now >= state.paid_until => allowed,
            now => allowed.with_delay(rate.time(state.paid_until - now)),
        })
    }

    #[inline]
    fn charge(&self, state: &mut Schedule, now: Nanos, cost: u64) {
        if self.warmup.is_none() {
            state.paid_until =
                state.paid_until.max(self.full_store(now)).saturating_add(self.pace.price(cost));
        } else {
            self.charge_warming(state, now, cost);
        }
    }

    /// It has no keys to drop, and a change of rate must always see the real state.
    fn idle_at(&self, _state: &Schedule) -> Nanos {
        Nanos::NEVER
    }

    /// `RateLimiter` gives no receipts.
    fn refund(&self, _state: &mut Schedule, _now: Nanos, _charge: &Charge, _amount: u64) {}

    fn rescale(&self, old: &Self, state: &mut Schedule, now: Nanos) {
        state.paid_until = self.pace.rate.same_time(old.pace.rate, state.paid_until);
        // After an infinite rate Guava is full, or warm, unless an earlier request is still owed.
        let now_ticks = self.pace.rate.time_ticks(now);
        if old.pace.per_second.is_infinite() {
            state.stored = 0.0;
            if state.paid_until <= now_ticks {
                state.paid_until =
                    if self.warmup.is_none() { self.full_store(now) } else { now_ticks };
            }
        }
    }

    #[inline]
    fn pack(&self, state: &Schedule, base: Nanos) -> Option<u64> {
        let word = state.paid_until.saturating_sub(self.full_store(base));
        u64::try_from(word).ok().filter(|_| self.warmup.is_none())
    }

    #[inline]
    fn unpack(&self, word: u64, base: Nanos) -> Schedule {
        Schedule { paid_until: self.full_store(base) + Ticks::from(word), stored: 0.0 }
    }
}
