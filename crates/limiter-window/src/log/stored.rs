use limiter_core::Nanos;

use super::{SlidingLog, SlidingLogState};

impl SlidingLog {
    /// For stores: a charge that counts as if it were made at `at`, which may be after `now`.
    #[doc(hidden)]
    #[inline]
    pub fn charge_as_of(&self, log: &mut SlidingLogState, now: Nanos, at: Nanos, cost: u64) {
        log.forget_expired(self.span, now, cost);
        log.add(at, cost);
    }
}
