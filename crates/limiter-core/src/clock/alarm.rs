use alloc::boxed::Box;
use core::fmt;

/// A wake-up that a [`Clock`](crate::Clock) owes. Dropping it calls the wake-up off.
#[must_use = "dropping an alarm cancels it"]
pub struct Alarm {
    _guard: Box<dyn Send + Sync>,
}

impl Alarm {
    /// An alarm that is called off by dropping `guard`.
    pub fn new(guard: impl Send + Sync + 'static) -> Self {
        Self { _guard: Box::new(guard) }
    }
}

impl fmt::Debug for Alarm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Alarm").finish_non_exhaustive()
    }
}
