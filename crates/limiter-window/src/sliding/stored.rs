use limiter_core::Nanos;

use super::SlidingWindow;

impl SlidingWindow {
    /// For stores: the margin, and the number of slots.
    #[doc(hidden)]
    pub fn stored_settings(&self) -> (Nanos, u64) {
        (self.margin, self.slots.count as u64)
    }
}
