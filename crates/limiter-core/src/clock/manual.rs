use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use parking_lot::Mutex;

use super::agenda::{Agenda, Booking};
use super::alarm::Alarm;
use super::source::Clock;

/// A clock for tests. It starts at zero, and clones share one time.
///
/// ```
/// use limiter_bucket::TokenBucket;
/// use limiter_core::{Limiter, ManualClock};
/// use std::time::Duration;
///
/// let clock = ManualClock::new();
/// let limiter = Limiter::with_clock(TokenBucket::new("1/hour".parse()?), clock.clone());
/// limiter.acquire()?;
/// limiter.acquire()?; // returns at once, an hour later
/// assert_eq!(clock.now(), Duration::from_secs(3600));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct ManualClock {
    shared: Arc<Mutex<Shared>>,
    paused: bool,
}

#[derive(Debug, Default)]
struct Shared {
    now: Duration,
    agenda: Agenda,
}

impl ManualClock {
    /// A clock that a waiter moves to the end of its wait, so that nothing really sleeps.
    pub fn new() -> Self {
        Self::default()
    }

    /// A clock that only [`advance`](Self::advance) and [`set`](Self::set) move. Waiters wait for
    /// that.
    pub fn paused() -> Self {
        Self { paused: true, ..Self::default() }
    }

    /// The time since zero.
    pub fn now(&self) -> Duration {
        self.shared.lock().now
    }

    /// Moves time forward in one jump, wakes the waiters and runs the sweeps that are due.
    pub fn advance(&self, by: Duration) {
        self.move_to(|now| now.saturating_add(by));
    }

    /// Like [`advance`](Self::advance), to any reading, even an earlier one.
    pub fn set(&self, to: Duration) {
        self.move_to(|_| to);
    }

    fn move_to(&self, target: impl FnOnce(Duration) -> Duration) {
        let mut shared = self.shared.lock();
        let now = target(shared.now);
        shared.now = now;
        let due = shared.agenda.take_due(now.into());
        drop(shared);
        due.into_iter().for_each(Waker::wake);
    }
}

impl Clock for ManualClock {
    fn now(&self) -> Duration {
        self.now()
    }

    fn alarm(&self, at: Duration, waker: Waker) -> Alarm {
        let alarm = self.chore(at, waker);
        // When paused, this catches a deadline that passed just before it was booked.
        self.move_to(|now| if self.paused { now } else { now.max(at) });
        alarm
    }

    fn chore(&self, at: Duration, waker: Waker) -> Alarm {
        let booking = self.shared.lock().agenda.book(at.into(), waker);
        Alarm::new(Booked { shared: Arc::clone(&self.shared), booking })
    }
}

struct Booked {
    shared: Arc<Mutex<Shared>>,
    booking: Booking,
}

impl Drop for Booked {
    fn drop(&mut self) {
        let waker = self.shared.lock().agenda.cancel(self.booking);
        drop(waker);
    }
}
