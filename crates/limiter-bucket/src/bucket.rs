//! The arithmetic of both buckets.
//!
//! A bucket's level is the permits that are in use: tokens taken, or water not yet drained. Keeping
//! the level and the time it was measured takes two words and a write for every look. Keeping only
//! the instant at which the level reaches zero takes one: the level is the distance from now to
//! then, and a charge pushes that instant further away.

use alloc::boxed::Box;

use limiter_core::backend::{Rate, Ticks};
use limiter_core::{Allowed, Charge, ConfigError, Decision, Denied, Nanos, Quota};

use crate::layers::Layers;

/// What a bucket remembers.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct BucketState {
    /// When the level reaches zero, counted from `origin`.
    drained_at: Ticks,
    /// A packed state's base. Counting from there keeps the usual arithmetic within one word.
    origin: Nanos,
    extra: Option<Box<Extra>>,
}

/// What only a bucket with open receipts, or one that has been made smaller, has to remember.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
struct Extra {
    /// Usage that did not fit when the bucket was made smaller. Repaying it first could take days
    /// at the lower rate. So it drains only while the level is zero, and counts only if the bucket
    /// grows again before `shelved_until`.
    shelved: Ticks,
    shelved_until: Nanos,
    /// Their heights count from the bottom of the shelved usage, which lies under the level.
    layers: Layers,
}

impl BucketState {
    /// The state whose level reaches zero at `drained_at`, for a store that keeps that itself.
    #[inline]
    pub fn drained_at(drained_at: Ticks) -> Self {
        Self { drained_at, ..Self::default() }
    }

    #[inline]
    pub(crate) fn heap_bytes(&self) -> usize {
        self.extra.as_ref().map_or(0, |extra| size_of::<Extra>() + extra.layers.heap_bytes())
    }

    pub(crate) fn close_receipt(&mut self, charge: &Charge) {
        if let Some(extra) = &mut self.extra {
            extra.layers.close(charge.receipt);
        }
        self.drop_empty_extra();
    }

    fn drop_empty_extra(&mut self) {
        self.extra.take_if(|extra| extra.shelved == 0 && extra.layers.is_empty());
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
        let fits_up_to = self.rate.permit_ticks(self.size - cost);
        let elapsed = self.rate.time_ticks(now - state.origin);
        // `fits_at` leaves the time out, so that only a comparison has to wait for the clock.
        if let Some(fits_at) = state.drained_at.checked_sub(fits_up_to)
            && elapsed < fits_at
        {
            return Err(Denied::limited(self.rate.time(fits_at - elapsed)));
        }
        let level = self.level(state, now);
        let reset_after = self.rate.time(level + self.rate.permit_ticks(cost));
        Ok(Allowed::new(self.rate.permits(fits_up_to - level), reset_after))
    }

    #[inline]
    pub(crate) fn charge(&self, state: &mut BucketState, now: Nanos, cost: u64) {
        self.catch_up(state, now);
        self.raise_to(state, now, 0);
        state.drained_at = state.drained_at.saturating_add(self.rate.permit_ticks(cost));
    }

    pub(crate) fn next_permit_after(&self, allowed: &Allowed) -> Nanos {
        let later_permits = self.size.saturating_sub(allowed.remaining()).saturating_sub(1);
        Nanos::from(allowed.reset_after()) - self.rate.time(self.rate.permit_ticks(later_permits))
    }

    /// Brings the extra up to `now`. The level is at its lowest just before it rises, so this comes
    /// before every change to it.
    #[inline]
    fn catch_up(&self, state: &mut BucketState, now: Nanos) {
        if let Some(extra) = state.extra.take() {
            let idle = self.rate.time_ticks(now - state.origin).saturating_sub(state.drained_at);
            state.drained_at += idle;
            state.extra = extra.caught_up(self.level(state, now), idle, now);
        }
    }

    #[inline]
    pub(crate) fn idle_at(&self, state: &BucketState) -> Nanos {
        state.origin + self.rate.time(state.drained_at)
    }

    #[inline]
    pub(crate) fn forget_at(&self, state: &BucketState) -> Nanos {
        let shelf = state.extra.as_ref().filter(|extra| extra.shelved > 0);
        self.idle_at(state).max(shelf.map_or(Nanos::ZERO, |extra| extra.shelved_until))
    }

    pub(crate) fn open_receipt(&self, state: &mut BucketState, charge: &Charge) {
        self.catch_up(state, charge.at);
        let level = self.level(state, charge.at);
        let extra = state.extra.get_or_insert_default();
        extra.layers.open(charge.receipt, level.saturating_add(extra.shelved));
    }

    pub(crate) fn refund(&self, state: &mut BucketState, now: Nanos, charge: &Charge, amount: u64) {
        self.catch_up(state, now);
        let Some(extra) = &mut state.extra else { return };
        let ticks = extra.layers.refund(charge.receipt, self.rate.permit_ticks(amount));
        // A smaller charge would have left less to shelve, before it left a lower level.
        let off_shelf = extra.shelved.min(ticks);
        extra.shelved -= off_shelf;
        state.drained_at -= ticks - off_shelf;
    }

    /// Every permit and fraction in use stays in use, as level or on the shelf. So however often
    /// the settings change, usage falls at the rate that is in force.
    pub(crate) fn rescale(&self, old: &Self, state: &mut BucketState, now: Nanos) {
        old.catch_up(state, now);
        let (rate, level, shelved_until) = (self.rate, old.level(state, now), old.forget_at(state));
        let convert = |ticks| rate.same_permits(old.rate, ticks);
        let mut extra = state.extra.take().unwrap_or_default();
        let used = convert(level.saturating_add(extra.shelved));
        let debt = convert(level.saturating_sub(old.rate.permit_ticks(old.size)));
        let excess = used.saturating_sub(rate.permit_ticks(self.size).saturating_add(debt));
        // Whole permits, so that the level keeps its progress towards the next one.
        extra.shelved = excess - excess % rate.permit_ticks(1);
        extra.shelved += rate.permit_ticks(u64::from(extra.shelved < excess));
        extra.shelved_until = shelved_until;
        extra.layers.move_marks(convert);
        let drained_at = used - extra.shelved;
        *state = BucketState { drained_at, origin: now, extra: Some(extra) };
        state.drop_empty_extra();
    }

    /// Ends the block with the level that it began with, but with room for one permit if the
    /// block was long enough to earn it.
    pub(crate) fn hold(&self, state: &mut BucketState, from: Nanos, until: Nanos) {
        self.catch_up(state, from);
        let level = self.level(state, from).min(self.rate.permit_ticks(self.size - 1));
        self.raise_to(state, until, level);
    }

    #[inline]
    pub(crate) fn pack(&self, state: &BucketState, base: Nanos) -> Option<u64> {
        let word =
            self.level(state, base).saturating_add(self.rate.time_ticks(state.origin - base));
        u64::try_from(word).ok().filter(|_| state.extra.as_ref().is_none_or(|it| it.is_over(base)))
    }

    #[inline]
    pub(crate) fn unpack(&self, word: u64, base: Nanos) -> BucketState {
        BucketState { drained_at: word.into(), origin: base, extra: None }
    }
}

impl Extra {
    #[cold]
    fn caught_up(mut self: Box<Self>, level: Ticks, idle: Ticks, now: Nanos) -> Option<Box<Self>> {
        let shelved = self.shelved.saturating_sub(idle);
        self.shelved = shelved;
        self.layers.sink_to(level.saturating_add(shelved));
        if shelved > 0 && self.shelved_until <= now {
            self.layers.move_marks(|height| height.saturating_sub(shelved));
            self.shelved = 0;
        }
        (!self.is_over(now)).then_some(self)
    }

    fn is_over(&self, now: Nanos) -> bool {
        self.layers.is_empty() && (self.shelved == 0 || self.shelved_until <= now)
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

        fn next_permit_after(&self, allowed: &limiter_core::Allowed) -> Option<Nanos> {
            Some(self.bucket.next_permit_after(allowed))
        }

        #[inline]
        fn idle_at(&self, state: &Self::State) -> Nanos {
            self.bucket.idle_at(state)
        }

        #[inline]
        fn forget_at(&self, state: &Self::State) -> Nanos {
            self.bucket.forget_at(state)
        }

        #[inline]
        fn heap_bytes(&self, state: &Self::State) -> usize {
            state.heap_bytes()
        }

        fn open_receipt(&self, state: &mut Self::State, charge: &limiter_core::Charge) {
            self.bucket.open_receipt(state, charge);
        }

        fn close_receipt(&self, state: &mut Self::State, charge: &limiter_core::Charge) {
            state.close_receipt(charge);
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
