use core::time::Duration;

use limiter_core::backend::Rate;
use limiter_core::{Algorithm, Allowed, Charge, ConfigError, Decision, Denied, Nanos, Quota};
use smallvec::{SmallVec, smallvec};

use crate::margin::checked_margin;

mod stored;

const DEFAULT_SLOTS: usize = 10;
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
    /// The rate at which slots go by.
    pace: Rate,
    slots: usize,
    quota: Quota,
    margin: Nanos,
}

/// What a [`SlidingWindow`] remembers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SlidingWindowState {
    /// The latest slot that holds anything.
    newest: u64,
    total: u64,
    /// By age: `counts[0]` is slot `newest`.
    counts: SmallVec<[u64; DEFAULT_SLOTS + 1]>,
}

impl SlidingWindow {
    /// A window of `quota`'s period, in 10 slots.
    pub fn new(quota: Quota) -> Self {
        Self::build(quota, DEFAULT_SLOTS as u64, Nanos::ZERO)
    }

    /// Sets the number of slots. Each takes 8 bytes a key.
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
        Ok(Self::build(self.quota, self.slots as u64, checked_margin(margin, self.quota)?))
    }

    fn build(quota: Quota, slots: u64, margin: Nanos) -> Self {
        let span = quota.period_nanos() + margin;
        // No slot is shorter than the clock's tick, so slot numbers fit wherever times do.
        let slots = slots.min(span.0);
        let pace = Rate::new(Quota::new(slots, span.into()).expect("neither is zero"));
        Self { pace, slots: slots as usize, quota, margin }
    }

    #[inline]
    fn slot_of(&self, time: Nanos) -> u64 {
        self.pace.permits(self.pace.time_ticks(time))
    }

    #[inline]
    fn start_of(&self, slot: u64) -> Nanos {
        self.pace.time(self.pace.permit_ticks(slot))
    }

    /// When what is in `slot` stops counting.
    #[inline]
    fn expiry_of(&self, slot: u64) -> Nanos {
        self.start_of(slot.saturating_add(self.slots as u64 + 1))
    }

    /// How many of the counts are still inside the window in `slot`, and their sum.
    #[inline]
    fn live(&self, state: &SlidingWindowState, slot: u64) -> (usize, u64) {
        let live =
            (self.slots as u64 + 1).saturating_sub(slot.saturating_sub(state.newest)) as usize;
        (live, state.total - state.counts[live..].iter().sum::<u64>())
    }
}

impl Algorithm for SlidingWindow {
    type State = SlidingWindowState;

    #[inline]
    fn quota(&self) -> Quota {
        self.quota
    }

    fn fresh(&self) -> SlidingWindowState {
        SlidingWindowState { newest: 0, total: 0, counts: smallvec![0; self.slots + 1] }
    }

    #[inline]
    fn check(&self, state: &SlidingWindowState, now: Nanos, cost: u64) -> Decision {
        let slot = self.slot_of(now);
        let (mut live, mut used) = self.live(state, slot);
        let fits_up_to = self.quota.permits() - cost;
        if used <= fits_up_to {
            return Ok(Allowed::new(fits_up_to - used, self.expiry_of(slot) - now));
        }
        while used > fits_up_to {
            live -= 1;
            used -= state.counts[live];
        }
        Err(Denied::limited(self.expiry_of(state.newest - live as u64) - now))
    }

    #[inline]
    fn charge(&self, state: &mut SlidingWindowState, now: Nanos, cost: u64) {
        let slot = self.slot_of(now);
        if slot > state.newest {
            let (live, used) = self.live(state, slot);
            let passed = state.counts.len() - live;
            state.counts.copy_within(..live, passed);
            state.counts[..passed].fill(0);
            (state.newest, state.total) = (slot, used);
        }
        let cost = cost.min(u64::MAX - state.total);
        state.counts[0] += cost;
        state.total += cost;
    }

    #[inline]
    fn idle_at(&self, state: &SlidingWindowState) -> Nanos {
        let youngest = state.counts.iter().position(|&count| count > 0);
        youngest.map_or(Nanos::ZERO, |age| self.expiry_of(state.newest - age as u64))
    }

    fn refund(&self, state: &mut SlidingWindowState, now: Nanos, charge: &Charge, amount: u64) {
        // If the slots have been cut anew since, the admission can no longer be told from others.
        let slot = self.slot_of(charge.at);
        let is_same_slot =
            self.expiry_of(slot) == charge.at + charge.reset_after && now < self.expiry_of(slot);
        let age =
            state.newest.checked_sub(slot).filter(|_| is_same_slot && !charge.may_have_lapsed());
        if let Some(count) = age.and_then(|age| state.counts.get_mut(usize::try_from(age).ok()?)) {
            let amount = amount.min(*count);
            *count -= amount;
            state.total -= amount;
        }
    }

    fn rescale(&self, old: &Self, state: &mut SlidingWindowState, now: Nanos) {
        let (live, _) = old.live(state, old.slot_of(now));
        let before = core::mem::replace(state, self.fresh());
        for (age, &count) in
            before.counts[..live].iter().enumerate().rev().filter(|&(_, &count)| count > 0)
        {
            // The latest that these admissions can have been.
            let slot_end =
                old.start_of((before.newest - age as u64).saturating_add(1)) - Nanos::TICK;
            self.charge(state, slot_end.min(now), count);
        }
    }
}
