//! Real time, and the two threads that sleep on it.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::LazyLock;
use std::task::Waker;
use std::thread;
use std::time::{Duration, SystemTime};

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::Alarm;
use super::agenda::{Agenda, Booking};
use crate::Nanos;

pub(super) static SYSTEM: LazyLock<SystemClock> = LazyLock::new(SystemClock::new);

pub(super) static WAITERS: Timer = Timer::new("limiter-timer", Nanos::TICK);

/// Apart from the waiters' thread, so that a long sweep makes nobody late. Its grain lets all the
/// tables of a process share four wake-ups a second.
pub(super) static CLEANER: Timer = Timer::new("limiter-cleaner", Nanos(250_000_000));

/// The wall clock, read once, and then the processor's counter.
#[derive(Debug)]
pub(super) struct SystemClock {
    counter: quanta::Clock,
    started: u64,
    since_epoch: Nanos,
}

impl SystemClock {
    fn new() -> Self {
        let counter = quanta::Clock::new();
        let since_epoch = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().into();
        Self { started: counter.raw(), counter, since_epoch }
    }

    #[inline]
    pub(super) fn now(&self) -> Nanos {
        self.since_epoch + Nanos(self.counter.delta_as_nanos(self.started, self.counter.raw()))
    }
}

/// A thread, started on first use, that sleeps until its earliest alarm.
pub(super) struct Timer {
    name: &'static str,
    /// Alarms are rounded up to a multiple of this.
    grain: Nanos,
    state: Mutex<TimerState>,
    rescheduled: Condvar,
}

struct TimerState {
    agenda: Agenda,
    started: bool,
    sleeps_until: Nanos,
}

impl Timer {
    const fn new(name: &'static str, grain: Nanos) -> Self {
        let state = TimerState { agenda: Agenda::new(), started: false, sleeps_until: Nanos::ZERO };
        Self { name, grain, state: Mutex::new(state), rescheduled: Condvar::new() }
    }

    pub(super) fn alarm_in(&'static self, wait: Duration, waker: Waker) -> Alarm {
        self.alarm(SYSTEM.now() + wait.into(), waker)
    }

    pub(super) fn alarm(&'static self, at: Nanos, waker: Waker) -> Alarm {
        let at = at.0.checked_next_multiple_of(self.grain.0).map_or(Nanos::NEVER, Nanos);
        let mut state = self.state.lock();
        if !state.started {
            let thread = thread::Builder::new().name(self.name.into());
            thread
                .spawn(|| self.run())
                .expect("the system has no thread left for a limiter's timer");
            state.started = true;
        }
        if at < state.sleeps_until {
            self.rescheduled.notify_one();
        }
        Alarm::new(Booked { timer: self, booking: state.agenda.book(at, waker) })
    }

    fn run(&self) {
        let mut state = self.state.lock();
        loop {
            let now = SYSTEM.now();
            state.sleeps_until = state.agenda.next_due().unwrap_or(Nanos::NEVER);
            if state.sleeps_until > now {
                let wait = state.sleeps_until - now;
                self.rescheduled.wait_for(&mut state, wait.into());
                continue;
            }
            let due = state.agenda.take_due(now);
            MutexGuard::unlocked(&mut state, || {
                for waker in due {
                    // The panic hook has reported it, and other limiters still need this thread.
                    let _ = catch_unwind(AssertUnwindSafe(|| waker.wake()));
                }
            });
        }
    }
}

struct Booked {
    timer: &'static Timer,
    booking: Booking,
}

impl Drop for Booked {
    fn drop(&mut self) {
        let waker = self.timer.state.lock().agenda.cancel(self.booking);
        drop(waker);
    }
}
