use alloc::boxed::Box;
use alloc::sync::Arc;
use core::fmt;
use core::future::poll_fn;
use core::sync::atomic::Ordering::Relaxed;
use core::task::{Poll, Waker};
use core::time::Duration;

use portable_atomic::AtomicU64;

use super::alarm::Alarm;
use super::source::Clock;
#[cfg(feature = "std")]
use super::system::{SYSTEM, SystemClock};
#[cfg(feature = "std")]
use super::timer::{CLEANER, WAITERS};
use super::wall::WallClock;
use crate::{Algorithm, Nanos};

/// Any clock, as limiters see it: of one type, never going back, and never reaching
/// [`Nanos::NEVER`].
#[derive(Clone)]
pub struct SteadyClock(Source);

#[derive(Clone)]
enum Source {
    #[cfg(feature = "std")]
    System(&'static SystemClock),
    Supplied(Arc<Supplied>),
}

struct Supplied {
    clock: Box<dyn Clock>,
    latest: AtomicU64,
}

impl Supplied {
    #[inline(never)]
    fn now(&self) -> Nanos {
        let reading = Nanos::from(self.clock.now()).min(Nanos::NEVER - Nanos::TICK);
        reading.max(Nanos(self.latest.fetch_max(reading.0, Relaxed)))
    }
}

impl SteadyClock {
    #[cfg(feature = "std")]
    pub(crate) fn system() -> Self {
        Self(Source::System(&SYSTEM))
    }

    pub(crate) fn new(clock: impl Clock) -> Self {
        let supplied = Supplied { clock: Box::new(clock), latest: AtomicU64::new(0) };
        Self(Source::Supplied(Arc::new(supplied)))
    }

    /// The time since the epoch.
    #[inline]
    pub fn now(&self) -> Nanos {
        match &self.0 {
            #[cfg(feature = "std")]
            Source::System(clock) => clock.now(),
            Source::Supplied(clock) => clock.now(),
        }
    }

    /// Whether this is real time, and no supplied clock.
    pub fn is_real(&self) -> bool {
        !matches!(self.0, Source::Supplied(_))
    }

    /// `algorithm`, for use on this clock.
    pub fn adapt<A: Algorithm>(&self, algorithm: A) -> A {
        let wall_clock: Option<&'static WallClock> = match &self.0 {
            #[cfg(feature = "std")]
            Source::System(clock) => Some(&clock.wall),
            Source::Supplied(_) => None,
        };
        algorithm.with_wall_clock(wall_clock)
    }

    /// Brings [`latest`](Self::latest) up to date, before a lock is taken.
    #[inline]
    pub(crate) fn refresh(&self) {
        match &self.0 {
            #[cfg(feature = "std")]
            Source::System(_) => {}
            Source::Supplied(clock) => _ = clock.now(),
        }
    }

    /// A time no earlier than any that was read before. Runs no user code, so it suits a lock.
    #[inline]
    pub(crate) fn latest(&self) -> Nanos {
        match &self.0 {
            #[cfg(feature = "std")]
            Source::System(clock) => clock.now(),
            Source::Supplied(clock) => Nanos(clock.latest.load(Relaxed)),
        }
    }

    /// Waits for `duration`.
    pub async fn sleep(&self, duration: Duration) {
        if duration.is_zero() {
            return;
        }
        let end = self.now() + duration.into();
        let mut alarm = None;
        poll_fn(|cx| {
            if self.now() >= end {
                return Poll::Ready(());
            }
            alarm = self.alarm(end, cx.waker());
            Poll::Pending
        })
        .await;
    }

    /// Blocks the thread for `duration`.
    #[cfg(feature = "std")]
    pub fn block(&self, duration: Duration) {
        if !duration.is_zero() {
            pollster::block_on(self.sleep(duration));
        }
    }

    /// [`Clock::alarm`], or nothing for an instant that never comes.
    pub fn alarm(&self, at: Nanos, waker: &Waker) -> Option<Alarm> {
        (at != Nanos::NEVER).then(|| match &self.0 {
            #[cfg(feature = "std")]
            Source::System(_) => WAITERS.wake_at(at, waker.clone()),
            Source::Supplied(supplied) => supplied.clock.alarm(at.into(), waker.clone()),
        })
    }

    /// [`Clock::chore`].
    #[cfg(feature = "std")]
    pub fn chore(&self, at: Nanos, waker: Waker) -> Alarm {
        match &self.0 {
            Source::System(_) => CLEANER.book(at, waker),
            Source::Supplied(supplied) => supplied.clock.chore(at.into(), waker),
        }
    }

    /// A [`chore`](Self::chore) that is as punctual as an [`alarm`](Self::alarm). Unlike an alarm on real
    /// time, it never wakes inside this call, so it can be booked under a lock that `waker` takes.
    #[cfg(feature = "std")]
    pub fn punctual_chore(&self, at: Nanos, waker: Waker) -> Alarm {
        match &self.0 {
            Source::System(_) => WAITERS.book(at, waker),
            Source::Supplied(_) => self.chore(at, waker),
        }
    }
}

impl fmt::Debug for SteadyClock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SteadyClock").finish_non_exhaustive()
    }
}
