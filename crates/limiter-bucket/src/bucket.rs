//! The arithmetic of both buckets.
//!
//! A bucket's level is the permits that are in use: tokens taken, or water not yet drained. Keeping
//! the level and the time it was measured takes two words and a write for every look. Keeping only
//! the instant at which the level reaches zero takes one: the level is the distance from now to
//! then, and a charge pushes that instant further away.

use limiter_core::backend::{Rate, Ticks};
use limiter_core::{Allowed, Charge, ConfigError, Decision, Denied, Nanos, Quota};

/// What a bucket remembers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct BucketState {
    /// When the level reaches zero, counted from `origin`.
    drained_at: Ticks,
    /// A packed state's base. Counting from there keeps the usual arithmetic within one word.
    origin: Nanos,
    /// Usage that did not fit when the bucket was made smaller. Repaying it at the lower rate could
    /// take days, so it counts only if the bucket grows again before `shelved_until`.
    shelved: u64,
    shelved_until: Nanos,
}

impl BucketState {
    /// The state whose level reaches zero at `drained_at`, for a store that keeps that itself.
    #[inline]
    pub fn drained_at(drained_at: Ticks) -> Self {
        Self { drained_at, ..Self::default() }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(C)]
pub(crate) struct Bucket {
    pub(crate) rate: Rate,
    pub(crate) size: u64,
    pub(crate) quota: Quota,
}

impl Bucket {
    pub(crate) fn new(quota: Quota) -> Self {
        Self { rate: Rate::new(quota), size: quota.permits(), quota }
    }

    pub(crate) fn resize(self, setting: &'static str, size: u64) -> Result<Self, ConfigError> {
        match size {
            0 => Err(ConfigError::new(setting, size, "at least 1")),
            _ => Ok(Self { size, ..self }),
        }
    }

    #[inline]
    pub(crate) fn level(&self, state: &BucketState, now: Nanos) -> Ticks {
        state.drained_at.saturating_sub(self.rate.time_ticks(now - state.origin))
    }

    #[inline]
    fn raise_to(&self, state: &mut BucketState, now: Nanos, level: Ticks) {
        state.drained_at =
            state.drained_at.max(self.rate.time_ticks(now - state.origin).saturating_add(level));
    }

    #[inline]
    pub(crate) fn check(&self, state: &BucketState, now: Nanos, cost: u64) -> Decision {
        let level = self.level(state, now).saturating_add(self.rate.permit_ticks(cost));
        let size = self.rate.permit_ticks(self.size);
        match size.checked_sub(level) {
            Some(room) => Ok(Allowed::new(self.rate.permits(room), self.rate.time(level))),
            None => Err(Denied::limited(self.rate.time(level - size))),
        }
    }

    #[inline]
    pub(crate) fn charge(&self, state: &mut BucketState, now: Nanos, cost: u64) {
        self.raise_to(state, now, 0);
        state.drained_at = state.drained_at.saturating_add(self.rate.permit_ticks(cost));
    }

    #[inline]
    pub(crate) fn idle_at(&self, state: &BucketState) -> Nanos {
        (state.origin + self.rate.time(state.drained_at)).max(state.shelved_until)
    }

    /// Without the charge, the level would be lower now by the lowest that it has been since, up
    /// to the amount: below that, the bucket would have stood idle. The lowest level is not kept,
    /// so this uses a figure that cannot be above it.
    pub(crate) fn refund(&self, state: &mut BucketState, now: Nanos, charge: &Charge, amount: u64) {
        let rate = self.rate;
        let drained_since = |then| rate.time_ticks(now - then);
        let lowest_since = |then, reset_after: Nanos, refunded| {
            // `reset_after` was rounded up, by less than a nanosecond.
            let level =
                (rate.time_ticks(reset_after) + 1).saturating_sub(rate.time_ticks(Nanos::TICK));
            level.saturating_sub(rate.permit_ticks(refunded)).saturating_sub(drained_since(then))
        };
        let own = rate.permit_ticks(charge.cost).saturating_sub(drained_since(charge.at));
        let lowest = match charge.change {
            None => own.max(lowest_since(charge.at, charge.reset_after, charge.refunded_since)),
            // The rate may have been higher, or the charge shelved: only what was kept can come back.
            Some(change) => {
                own.min(lowest_since(change.at, change.reset_after, change.refunded_since))
            }
        };
        state.drained_at -= rate.permit_ticks(amount).min(lowest).min(self.level(state, now));
    }

    pub(crate) fn rescale(&self, old: &Self, state: &mut BucketState, now: Nanos) {
        let convert = |ticks| self.rate.same_permits(old.rate, ticks);
        let level = old.level(state, now);
        let debt = convert(level.saturating_sub(old.rate.permit_ticks(old.size)));
        let shelved = if now < state.shelved_until { state.shelved } else { 0 };
        let used = convert(level).saturating_add(self.rate.permit_ticks(shelved));
        let kept = used.min(self.rate.permit_ticks(self.size).saturating_add(debt));
        let shelved =
            self.rate.permits((used - kept).saturating_add(self.rate.permit_ticks(1) - 1));
        let shelved_until = if shelved > 0 { old.idle_at(state) } else { Nanos::ZERO };
        *state = BucketState { drained_at: kept, origin: now, shelved, shelved_until };
    }

    /// Ends the block with the level that it began with, but with room for one permit if the
    /// block was long enough to earn it.
    pub(crate) fn hold(&self, state: &mut BucketState, from: Nanos, until: Nanos) {
        let level = self.level(state, from).min(self.rate.permit_ticks(self.size - 1));
        self.raise_to(state, until, level);
    }

    #[inline]
    pub(crate) fn pack(&self, state: &BucketState, base: Nanos) -> Option<u64> {
        let word =
            self.level(state, base).saturating_add(self.rate.time_ticks(state.origin - base));
        u64::try_from(word).ok().filter(|_| state.shelved_until <= base)
    }

    #[inline]
    pub(crate) fn unpack(&self, word: u64, base: Nanos) -> BucketState {
        BucketState { drained_at: word.into(), origin: base, ..BucketState::default() }
    }
}

/// The methods of `Algorithm` in which the two buckets do not differ.
macro_rules! shared_bucket_methods {
    () => {
        type State = $crate::BucketState;

        const PACKS: bool = true;

        fn quota(&self) -> Quota {
            self.bucket.quota
        }

        #[inline]
        fn max_cost(&self) -> u64 {
            self.bucket.size
        }

        fn fresh(&self) -> Self::State {
            Self::State::default()
        }

        #[inline]
        fn charge(&self, state: &mut Self::State, now: Nanos, cost: u64) {
            self.bucket.charge(state, now, cost);
        }

        #[inline]
        fn idle_at(&self, state: &Self::State) -> Nanos {
            self.bucket.idle_at(state)
        }

        fn refund(
            &self,
            state: &mut Self::State,
            now: Nanos,
            charge: &limiter_core::Charge,
            amount: u64,
        ) {
            self.bucket.refund(state, now, charge, amount);
        }

        fn rescale(&self, old: &Self, state: &mut Self::State, now: Nanos) {
            self.bucket.rescale(&old.bucket, state, now);
        }

        #[inline]
        fn pack(&self, state: &Self::State, base: Nanos) -> Option<u64> {
            self.bucket.pack(state, base)
        }

        #[inline]
        fn unpack(&self, word: u64, base: Nanos) -> Self::State {
            self.bucket.unpack(word, base)
        }
    };
}

pub(crate) use shared_bucket_methods;
