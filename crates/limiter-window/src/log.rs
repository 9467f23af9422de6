use core::time::Duration;

use limiter_core::{Algorithm, Allowed, Charge, ConfigError, Decision, Denied, Nanos, Quota};

use crate::margin::checked_margin;

mod entries;
mod stored;

pub use entries::SlidingLogState;

/// Exactly the quota in any period, by remembering each admission.
///
/// An admission takes 16 bytes, whatever its cost, until it is one period old. This is the
/// algorithm for keeping within a strict upstream.
///
/// ```
/// use limiter_window::{Limiter, ManualClock, SlidingLog};
/// use std::time::Duration;
///
/// let clock = ManualClock::new();
/// let limiter = Limiter::with_clock(SlidingLog::new("10/min".parse()?), clock.clone());
/// limiter.try_acquire_n(4)?;
/// clock.advance(Duration::from_secs(45));
/// limiter.try_acquire_n(6)?;
/// let wait = |n| limiter.peek(n).unwrap_err().retry_after().unwrap().as_secs();
/// assert_eq!((wait(4), wait(5)), (15, 60));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SlidingLog {
    quota: Quota,
    /// How long an admission counts: the period and the margin.
    span: Nanos,
}

impl SlidingLog {
    /// A log of `quota`'s period.
    pub fn new(quota: Quota) -> Self {
        Self { quota, span: quota.period_nanos() }
    }

    /// Counts each admission for `margin` longer, to keep within an upstream's window although
    /// requests take up to that long to reach it. A waiter can be charged up to 10 ms before it
    /// wakes, so allow for that too.
    ///
    /// ```
    /// # use limiter_window::*;
    /// # use std::time::Duration;
    /// let limiter = Limiter::new(SlidingLog::new("10/min".parse()?).margin(Duration::from_secs(1))?);
    /// assert_eq!(limiter.try_acquire()?.reset_after(), Duration::from_secs(61));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If `margin` is not less than the period.
    pub fn margin(self, margin: Duration) -> Result<Self, ConfigError> {
        Ok(Self { span: self.quota.period_nanos() + checked_margin(margin, self.quota)?, ..self })
    }

    /// The [margin](Self::margin), which is zero by default.
    pub fn margin_time(&self) -> Duration {
        (self.span - self.quota.period_nanos()).into()
    }
}

impl Algorithm for SlidingLog {
    type State = SlidingLogState;

    const GROWS: bool = true;

    #[inline]
    fn quota(&self) -> Quota {
        self.quota
    }

    fn fresh(&self) -> SlidingLogState {
        SlidingLogState::default()
    }

    #[inline]
    fn check(&self, log: &SlidingLogState, now: Nanos, cost: u64) -> Decision {
        let fits_up_to = self.quota.permits() - cost;
        match log.used_within(self.span, now, fits_up_to) {
            // A lease's entry is dated ahead, and admissions join it until then.
            Ok(used) => Ok(Allowed::new(fits_up_to - used, self.span.max(self.idle_at(log) - now))),
            Err(fits_at) => Err(Denied::limited(fits_at - now)),
        }
    }

    #[inline]
    fn charge(&self, log: &mut SlidingLogState, now: Nanos, cost: u64) {
        self.charge_as_of(log, now, now, cost);
    }

    #[inline]
    fn idle_at(&self, log: &SlidingLogState) -> Nanos {
        log.newest().map_or(Nanos::ZERO, |newest| newest + self.span)
    }

    #[inline]
    fn forget_at(&self, log: &SlidingLogState) -> Nanos {
        self.idle_at(log).max(log.kept_until())
    }

    fn refund(&self, log: &mut SlidingLogState, now: Nanos, charge: &Charge, amount: u64) {
        log.forget_expired(self.span, now, 0);
        log.remove(charge.at, amount);
    }

    fn rescale(&self, old: &Self, log: &mut SlidingLogState, now: Nanos) {
        log.forget_expired(old.span, now, 0);
        if self.span < old.span && old.idle_at(log) > now {
            log.keep_for(old.quota.permits(), old.span, old.idle_at(log));
        }
    }

    #[inline]
    fn heap_bytes(&self, log: &SlidingLogState) -> usize {
        log.heap_bytes()
    }

    fn compact(&self, log: &mut SlidingLogState) {
        log.halve();
    }
}
