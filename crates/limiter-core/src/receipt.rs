use core::fmt;

use crate::claim::part::Part;
use crate::{Allowed, Charge};

/// Permits that were charged as an estimate. Settle it or cancel it, once; dropping it keeps the
/// charge.
///
/// A refund goes to the admission that it came from, as far as that still counts, and wakes the
/// first waiter. Settling above the estimate never waits or fails: later requests repay the debt.
///
/// ```
/// use limiter_core::Limiter;
/// use limiter_window::SlidingLog;
///
/// let tokens = Limiter::new(SlidingLog::new("1000/hour".parse()?));
/// let receipt = tokens.claim(800).try_reserve()?;
/// assert_eq!(receipt.allowed().remaining(), 200);
/// receipt.settle(300);
/// assert_eq!(tokens.peek(0)?.remaining(), 700);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Receipt<const N: usize = 1> {
    parts: [Part; N],
    /// `None` once settled, and for a part that shadow mode let through uncharged.
    charges: [Option<Charge>; N],
    allowed: Allowed,
}

impl Receipt {
    /// Replaces the estimate with the true cost.
    ///
    /// ```
    /// # use limiter_bucket::*;
    /// let clock = ManualClock::new();
    /// let limiter = Limiter::with_clock(TokenBucket::new("10/s".parse()?), clock.clone());
    /// limiter.claim(2).try_reserve()?.settle(9);
    /// assert_eq!(limiter.peek(0)?.remaining(), 1);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[inline]
    pub fn settle(mut self, actual: u64) {
        self.close([actual]);
    }
}

impl<const N: usize> Receipt<N> {
    pub(crate) fn new(parts: [Part; N], charges: [Option<Charge>; N], allowed: Allowed) -> Self {
        Self { parts, charges, allowed }
    }

    /// The admission of the estimate.
    pub fn allowed(&self) -> Allowed {
        self.allowed
    }

    /// Gives everything back, because the work was not done.
    ///
    /// ```
    /// # use limiter_bucket::*;
    /// let clock = ManualClock::new();
    /// let limiter = Limiter::with_clock(TokenBucket::new("10/s".parse()?), clock.clone());
    /// limiter.claim(8).try_reserve()?.cancel();
    /// assert_eq!(limiter.peek(0)?.remaining(), 10);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn cancel(mut self) {
        self.close([0; N]);
    }

    pub(crate) fn close(&mut self, actual: [u64; N]) {
        for ((part, charge), actual) in self.parts.iter().zip(&mut self.charges).zip(actual) {
            if let Some(charge) = charge.take() {
                part.cell.settle(&charge, actual);
            }
        }
    }
}

impl<const N: usize> Drop for Receipt<N> {
    fn drop(&mut self) {
        self.close(self.parts.each_ref().map(|part| part.cost));
    }
}

impl<const N: usize> fmt::Debug for Receipt<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Receipt").field("allowed", &self.allowed).finish_non_exhaustive()
    }
}
