use core::task::Waker;
use core::time::Duration;

use super::alarm::Alarm;
#[cfg(feature = "std")]
use super::{system, timer};

/// A source of time. Only [`now`](Clock::now) has to be written.
///
/// A limiter that is given no clock uses the processor's counter, kept in step with the system's
/// clocks.
pub trait Clock: Send + Sync + 'static {
    /// The time since the Unix epoch. Only aligned windows care where zero is.
    ///
    /// If the reading steps back, limiters hold their time still until it has caught up.
    fn now(&self) -> Duration;

    /// Wakes `waker` once the clock reads `at`, on behalf of a caller that is waiting.
    ///
    /// An early wake is harmless. By default this waits in real time; without `std` it wakes at
    /// once, so that waiters poll.
    fn alarm(&self, at: Duration, waker: Waker) -> Alarm {
        #[cfg(feature = "std")]
        return timer::WAITERS.wake_at(real_time_of(at, self), waker);
        #[cfg(not(feature = "std"))]
        {
            let _ = at;
            waker.wake();
            Alarm::new(())
        }
    }

    /// Like [`alarm`](Clock::alarm), for the sweep of a table. Nobody is waiting, so it may be late.
    ///
    /// The sweep runs inside `waker`, which must therefore not be woken before this returns.
    #[cfg(feature = "std")]
    fn chore(&self, at: Duration, waker: Waker) -> Alarm {
        timer::CLEANER.book(real_time_of(at, self), waker)
    }
}

/// When `clock` will read `at`, if it goes at the pace of real time.
#[cfg(feature = "std")]
fn real_time_of(at: Duration, clock: &(impl Clock + ?Sized)) -> crate::Nanos {
    let wait = at.saturating_sub(clock.now());
    system::SYSTEM.now() + wait.into()
}
