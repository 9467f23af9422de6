use core::time::Duration;

use limiter_core::{Algorithm, Allowed, Charge, ConfigError, Decision, Denied, Nanos, Quota};

use crate::margin::checked_margin;

mod stored;

/// Counts within a window, and starts again when the window closes.
///
/// A window opens at the first admission after the last one closed. Up to twice the quota can pass
/// around the moment between two windows.
///
/// ```
/// use limiter_window::{FixedWindow, Limiter, ManualClock};
/// use std::time::Duration;
///
/// let clock = ManualClock::new();
/// let limiter = Limiter::with_clock(FixedWindow::new("2/min".parse()?).aligned(), clock.clone());
/// clock.advance(Duration::from_secs(50));
/// limiter.try_acquire_n(2)?;
/// assert_eq!(limiter.try_acquire().unwrap_err().retry_after(), Some(Duration::from_secs(10)));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FixedWindow {
    quota: Quota,
    margin: Nanos,
    aligned: bool,
}

/// What a [`FixedWindow`] remembers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct FixedWindowState {
    closes_at: Nanos,
    used: u64,
}

impl FixedWindow {
    /// Windows of `quota`'s period.
    pub fn new(quota: Quota) -> Self {
        Self { quota, margin: Nanos::ZERO, aligned: false }
    }

    /// Opens windows at multiples of the period since the Unix epoch: on the minute, on the hour,
    /// or at midnight UTC.
    #[must_use]
    pub fn aligned(self) -> Self {
        Self { aligned: true, ..self }
    }

    /// Keeps within an upstream's window although requests take up to `margin` to reach it.
    ///
    /// Nothing is admitted in the last `margin` of a period. Unless windows are aligned, the next
    /// one also opens `margin` later.
    ///
    /// # Errors
    ///
    /// If `margin` is not less than the period.
    pub fn margin(self, margin: Duration) -> Result<Self, ConfigError> {
        Ok(Self { margin: checked_margin(margin, self.quota)?, ..self })
    }

    /// How long a window outlasts its period, because the upstream's may have opened late.
    #[inline]
    fn overhang(&self) -> Nanos {
        if self.aligned { Nanos::ZERO } else { self.margin }
    }

    #[inline]
    fn closing_time(&self, opened: Nanos) -> Nanos {
        let period = self.quota.period_nanos();
        let start = if self.aligned { opened - Nanos(opened.0 % period.0) } else { opened };
        start + period + self.overhang()
    }

    /// The open window, or the one that an admission would open.
    #[inline]
    fn window(&self, state: &FixedWindowState, now: Nanos) -> FixedWindowState {
        if now < state.closes_at {
            *state
        } else {
            FixedWindowState { closes_at: self.closing_time(now), used: 0 }
        }
    }

    /// A packed state is its closing time above this many bits of count.
    #[inline]
    fn count_bits(&self) -> u32 {
        (u64::BITS - self.quota.permits().leading_zeros()).min(u64::BITS - 1)
    }
}

impl Algorithm for FixedWindow {
    type State = FixedWindowState;

    const PACKS: bool = true;

    #[inline]
    fn quota(&self) -> Quota {
        self.quota
    }

    fn fresh(&self) -> FixedWindowState {
        FixedWindowState::default()
    }

    #[inline]
    fn check(&self, state: &FixedWindowState, now: Nanos, cost: u64) -> Decision {
        let window = self.window(state, now);
        let time_left = window.closes_at - now;
        match self.quota.permits().saturating_sub(window.used).checked_sub(cost) {
            Some(remaining) if time_left > self.margin + self.overhang() => {
                Ok(Allowed::new(remaining, time_left))
            }
            _ => Err(Denied::limited(time_left)),
        }
    }

    #[inline]
    fn charge(&self, state: &mut FixedWindowState, now: Nanos, cost: u64) {
        *state = self.window(state, now);
        state.used = state.used.saturating_add(cost);
    }

    #[inline]
    fn idle_at(&self, state: &FixedWindowState) -> Nanos {
        state.closes_at
    }

    fn refund(&self, state: &mut FixedWindowState, now: Nanos, charge: &Charge, amount: u64) {
        let is_open = now < charge.at + charge.reset_after;
        // A shorter period may have closed the window early.
        let is_same = state.closes_at <= self.closing_time(charge.at) && !charge.may_have_lapsed();
        if is_open && is_same {
            state.used = state.used.saturating_sub(amount);
            if state.used == 0 {
                *state = self.fresh();
            }
        }
    }

    fn rescale(&self, old: &Self, state: &mut FixedWindowState, now: Nanos) {
        // An aligned window does not know when in its period it was used: it may have been just now.
        let opened = state.closes_at - old.overhang() - old.quota.period_nanos();
        let closes_at = self.closing_time(if old.aligned || self.aligned { now } else { opened });
        state.closes_at =
            if closes_at > now { closes_at } else { state.closes_at.min(self.closing_time(now)) };
    }

    #[inline]
    fn pack(&self, state: &FixedWindowState, base: Nanos) -> Option<u64> {
        let (bits, time) = (self.count_bits(), (state.closes_at - base).0);
        (state.used >> bits == 0 && time <= u64::MAX >> bits).then_some(time << bits | state.used)
    }

    #[inline]
    fn unpack(&self, word: u64, base: Nanos) -> FixedWindowState {
        let bits = self.count_bits();
        FixedWindowState { closes_at: base + Nanos(word >> bits), used: word & ((1 << bits) - 1) }
    }
}
