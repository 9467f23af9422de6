use limiter_core::Nanos;

use super::FixedWindow;

impl FixedWindow {
    /// For stores: the margin, and whether windows are aligned.
    #[doc(hidden)]
    pub fn stored_settings(&self) -> (Nanos, bool) {
        (self.margin, self.aligned)
    }
}
