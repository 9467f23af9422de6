use alloc::collections::VecDeque;
use core::time::Duration;

use limiter_core::{Algorithm, Allowed, Charge, ConfigError, Decision, Denied, Nanos, Quota};

use crate::margin::checked_margin;

mod stored;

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

/// What a [`SlidingLog`] remembers.
#[derive(Clone, Debug, Default)]
pub struct SlidingLogState {
    /// Oldest first. Each has a cost above zero.
    entries: VecDeque<Entry>,
    /// The running total before the first entry.
    forgotten: u64,
}

/// Running totals in place of costs make the sum of any stretch a subtraction, and the retry time
/// a binary search. They wrap; only differences are used.
#[derive(Clone, Copy, Debug)]
struct Entry {
    at: Nanos,
    total: u64,
}

impl SlidingLogState {
    #[inline]
    fn total_before(&self, index: usize) -> u64 {
        index.checked_sub(1).map_or(self.forgotten, |previous| self.entries[previous].total)
    }

    #[inline]
    fn total(&self) -> u64 {
        self.entries.back().map_or(self.forgotten, |last| last.total)
    }

    /// The first entry from `start` on that `is_past` does not hold for. It is usually near the
    /// start, so the search widens from there, and a long log costs no more than a short one.
    #[inline]
    fn find(&self, start: usize, is_past: impl Fn(&Entry) -> bool) -> usize {
        let (mut low, mut step) = (start, 1);
        while step > 0 {
            if self.entries.get(low + step - 1).is_some_and(&is_past) {
                (low, step) = (low + step, step * 2);
            } else {
                step /= 2;
            }
        }
        low
    }

    #[inline]
    fn first_live(&self, span: Nanos, now: Nanos) -> usize {
        self.find(0, |entry| entry.at + span <= now)
    }

    #[inline]
    fn forget_expired(&mut self, span: Nanos, now: Nanos) {
        let expired = self.first_live(span, now);
        if expired > 0 {
            self.forgotten = self.total_before(expired);
            self.entries.drain(..expired);
            // A key that stays live should not keep the memory of its busiest moment.
            if self.entries.capacity() / 8 > self.entries.len().max(8) {
                self.entries.shrink_to(self.entries.len() * 2);
            }
        }
    }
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
    /// # Errors
    ///
    /// If `margin` is not less than the period.
    pub fn margin(self, margin: Duration) -> Result<Self, ConfigError> {
        Ok(Self { span: self.quota.period_nanos() + checked_margin(margin, self.quota)?, ..self })
    }
}

impl Algorithm for SlidingLog {
    type State = SlidingLogState;

    #[inline]
    fn quota(&self) -> Quota {
        self.quota
    }

    fn fresh(&self) -> SlidingLogState {
        SlidingLogState::default()
    }

    #[inline]
    fn check(&self, log: &SlidingLogState, now: Nanos, cost: u64) -> Decision {
        let (first, total) = (log.first_live(self.span, now), log.total());
        let fits_up_to = self.quota.permits() - cost;
        if let Some(remaining) = fits_up_to.checked_sub(total.wrapping_sub(log.total_before(first)))
        {
            return Ok(Allowed::new(remaining, self.span));
        }
        let last_to_go = log.find(first, |entry| total.wrapping_sub(entry.total) > fits_up_to);
        Err(Denied::limited(log.entries[last_to_go].at + self.span - now))
    }

    #[inline]
    fn charge(&self, log: &mut SlidingLogState, now: Nanos, cost: u64) {
        log.forget_expired(self.span, now);
        let cost = cost.min(u64::MAX - log.total().wrapping_sub(log.forgotten));
        let total = log.total().wrapping_add(cost);
        match log.entries.back_mut() {
            Some(last) if last.at >= now || cost == 0 => last.total = total,
            _ => log.entries.push_back(Entry { at: now, total }),
        }
    }

    #[inline]
    fn idle_at(&self, log: &SlidingLogState) -> Nanos {
        log.entries.back().map_or(Nanos::ZERO, |last| last.at + self.span)
    }

    fn refund(&self, log: &mut SlidingLogState, _now: Nanos, charge: &Charge, amount: u64) {
        let Ok(index) = log.entries.binary_search_by_key(&charge.at, |entry| entry.at) else {
            return;
        };
        let cost = log.entries[index].total.wrapping_sub(log.total_before(index));
        let amount = amount.min(cost);
        log.entries
            .range_mut(index..)
            .for_each(|entry| entry.total = entry.total.wrapping_sub(amount));
        if amount == cost {
            log.entries.remove(index);
        }
    }

    fn rescale(&self, old: &Self, log: &mut SlidingLogState, now: Nanos) {
        log.forget_expired(old.span, now);
    }
}
