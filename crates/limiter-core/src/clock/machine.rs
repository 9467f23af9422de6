//! The three clocks that real time is made from.

use std::time::SystemTime;

use super::timer::{CLEANER, WAITERS};
use crate::Nanos;

/// What a [`SystemClock`](super::system::SystemClock) reads. Tests have a faulty machine.
pub(super) trait Sources {
    /// The processor's counter: fast, but slightly off, and it may stop or start over in a suspend.
    fn counts(&self) -> u64;

    /// About how long `counts` take.
    fn duration_of(&self, counts: u64) -> Nanos;

    /// The time since boot, suspends included. Nobody sets it.
    fn uptime(&self) -> Nanos;

    /// The time since the epoch, which may be set at any moment.
    fn wall_time(&self) -> Nanos;

    /// Called about ten times a second while the clock is in use.
    fn maintain(&self) {}
}

pub(super) struct Machine {
    counter: quanta::Clock,
}

impl Machine {
    pub(super) fn new() -> Self {
        Self { counter: quanta::Clock::new() }
    }
}

impl Sources for Machine {
    #[inline]
    fn counts(&self) -> u64 {
        self.counter.raw()
    }

    fn duration_of(&self, counts: u64) -> Nanos {
        Nanos(self.counter.delta_as_nanos(0, counts))
    }

    fn uptime(&self) -> Nanos {
        uptime()
    }

    fn wall_time(&self) -> Nanos {
        SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().into()
    }

    /// A decision books no alarm, so this is where it finds that a timer has lost its thread.
    fn maintain(&self) {
        WAITERS.revive();
        CLEANER.revive();
    }
}

/// The time since boot, suspends included. `Instant` leaves those out on Linux and macOS.
#[cfg(unix)]
pub fn uptime() -> Nanos {
    #[cfg(any(target_os = "linux", target_os = "android"))]
    use rustix::time::ClockId::Boottime as Uptime;
    #[cfg(not(any(target_os = "linux", target_os = "android")))]
    use rustix::time::ClockId::Monotonic as Uptime;
    std::time::Duration::try_from(rustix::time::clock_gettime(Uptime)).unwrap_or_default().into()
}

/// The time since this was first called.
#[cfg(not(unix))]
pub fn uptime() -> Nanos {
    use std::time::Instant;
    static FIRST_USE: std::sync::LazyLock<Instant> = std::sync::LazyLock::new(Instant::now);
    FIRST_USE.elapsed().into()
}
