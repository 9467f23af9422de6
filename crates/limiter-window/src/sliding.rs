use core::time::Duration;

use limiter_core::{Algorithm, Allowed, Charge, ConfigError, Decision, Denied, Nanos, Quota};

use crate::earlier::Earlier;
use crate::margin::checked_margin;

mod slots;

use slots::{Counts, DEFAULT_SLOTS, Slots};

const MAX_SLOTS: u64 = 1_000;

/// Never more than the quota in any period, in fixed memory.
///
/// The period is cut into slots, and a request counts against the current slot and the `slots`
/// before it. An admission is thus forgotten up to one slot late, and under full load the long-run
/// rate is `slots / (slots + 1)` of the quota.
///
/// ```
/// use limiter_window::{Limiter, ManualClock, SlidingWindow};
/// use std::time::Duration;
///
/// let window = SlidingWindow::new("100/min".parse()?).slots(60)?;
/// let limiter = Limiter::with_clock(window, ManualClock::new());
/// limiter.try_acquire_n(100)?;
/// assert_eq!(limiter.try_acquire().unwrap_err().retry_after(), Some(Duration::from_secs(61)));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SlidingWindow {
    slots: Slots,
    quota: Quota,
    margin: Nanos,
}

/// What a [`SlidingWindow`] remembers.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct SlidingWindowState {
    counts: Counts,
    earlier: Earlier<Slots, Counts>,
}

impl SlidingWindow {
    /// A window of `quota`'s period, in 10 slots.
    pub fn new(quota: Quota) -> Self {
        Self::build(quota, DEFAULT_SLOTS as u64, Nanos::ZERO)
    }

    /// Sets the number of slots. Each takes 8 bytes a key.
    ///
    /// ```
    /// # use limiter_window::*;
    /// # use std::time::Duration;
    /// let limiter = Limiter::with_clock(SlidingWindow::new("10/min".parse()?).slots(2)?, ManualClock::new());
    /// assert_eq!(limiter.try_acquire()?.reset_after(), Duration::from_secs(90));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If `slots` is outside 1 to 1,000.
    pub fn slots(self, slots: u64) -> Result<Self, ConfigError> {
        if !(1..=MAX_SLOTS).contains(&slots) {
            return Err(ConfigError::new("slots", slots, format_args!("1 to {MAX_SLOTS}")));
        }
        Ok(Self::build(self.quota, slots, self.margin))
    }

    /// Makes the window `margin` longer, to keep within an upstream's although requests take up to
    /// that long to reach it.
    ///
    /// # Errors
    ///
    /// If `margin` is not less than the period.
    pub fn margin(self, margin: Duration) -> Result<Self, ConfigError> {
        Ok(Self::build(self.quota, self.slots.count as u64, checked_margin(margin, self.quota)?))
    }

    /// The number of [slots](Self::slots).
    pub fn slot_count(&self) -> u64 {
        self.slots.count as u64
    }

    /// The [margin](Self::margin), which is zero by default.
    pub fn margin_time(&self) -> Duration {
        self.margin.into()
    }

    fn build(quota: Quota, slots: u64, margin: Nanos) -> Self {
        Self { slots: Slots::new(slots, quota.period_nanos() + margin), quota, margin }
    }
}

impl Algorithm for SlidingWindow {
    type State = SlidingWindowState;

    #[inline]
    fn quota(&self) -> Quota {
        self.quota
    }

    fn fresh(&self) -> SlidingWindowState {
        SlidingWindowState { counts: self.slots.unused(), earlier: Earlier::NONE }
    }

    #[inline(always)]
    fn check(&self, state: &SlidingWindowState, now: Nanos, cost: u64) -> Decision {
        let fits_up_to = self.quota.permits() - cost;
        match self.slots.used_within(&state.counts, now, fits_up_to) {
            Ok(used) => Ok(Allowed::new(fits_up_to - used, self.slots.expiry_at(now) - now)),
            Err(fits_at) => Err(Denied::limited(fits_at - now)),
        }
    }

    #[inline(always)]
    fn charge(&self, state: &mut SlidingWindowState, now: Nanos, cost: u64) {
        self.slots.charge(&mut state.counts, now, cost);
        state.earlier.charge(now, |slots, counts| slots.charge_while_left(counts, now, cost));
    }

    #[inline]
    fn idle_at(&self, state: &SlidingWindowState) -> Nanos {
        self.slots.idle_at(&state.counts)
    }

    #[inline]
    fn forget_at(&self, state: &SlidingWindowState) -> Nanos {
        self.idle_at(state).max(state.earlier.until())
    }

    fn refund(&self, state: &mut SlidingWindowState, now: Nanos, charge: &Charge, amount: u64) {
        self.slots.refund(&mut state.counts, now, charge.at, amount);
        state
            .earlier
            .each()
            .for_each(|(slots, counts)| slots.refund(counts, now, charge.at, amount));
    }

    fn rescale(&self, old: &Self, state: &mut SlidingWindowState, now: Nanos) {
        let (new, old) = (&self.slots, &old.slots);
        if new == old {
            return;
        }
        let last_charge = state.earlier.last_charge(now);
        let until = old.idle_at(&state.counts).max(new.expiry_at(now));
        let left = (*old, state.counts.clone());
        let counts = state.earlier.exchange(left, |slots| slots == new, now, until);
        state.counts = counts.unwrap_or_else(|| new.refiled(old, &state.counts, now, last_charge));
    }

    #[inline]
    fn heap_bytes(&self, state: &SlidingWindowState) -> usize {
        state.counts.heap_bytes() + state.earlier.heap_bytes(Counts::heap_bytes)
    }
}
