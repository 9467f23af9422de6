use std::time::Duration;

use limiter_core::{Algorithm, Decision, Keyed, Limiter, ManualClock};

/// One limit under test, in any store, on a [`ManualClock`].
pub trait Subject {
    /// The finest step of time that the store tells apart.
    fn tick(&self) -> Duration {
        Duration::from_nanos(1)
    }

    /// The clock that the limit reads.
    fn clock(&self) -> &ManualClock;

    /// Takes `n` permits if they are there.
    fn try_acquire_n(&self, n: u64) -> Decision;

    /// The same answer, without the charge.
    fn peek(&self, n: u64) -> Decision;
}

impl<A: Algorithm> Subject for (Limiter<A>, ManualClock) {
    fn clock(&self) -> &ManualClock {
        &self.1
    }

    fn try_acquire_n(&self, n: u64) -> Decision {
        self.0.try_acquire_n(n)
    }

    fn peek(&self, n: u64) -> Decision {
        self.0.peek(n)
    }
}

impl<A: Algorithm> Subject for (Keyed<String, A>, ManualClock) {
    fn clock(&self) -> &ManualClock {
        &self.1
    }

    fn try_acquire_n(&self, n: u64) -> Decision {
        self.0.try_acquire_n("subject", n)
    }

    fn peek(&self, n: u64) -> Decision {
        self.0.peek("subject", n)
    }
}
