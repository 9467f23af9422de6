use limiter_core::Nanos;

use super::SlidingLog;

impl SlidingLog {
    /// For stores: the margin.
    #[doc(hidden)]
    pub fn stored_settings(&self) -> Nanos {
        self.span - self.quota.period_nanos()
    }
}
