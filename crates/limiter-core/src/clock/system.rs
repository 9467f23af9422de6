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

/// Wakes at most once a millisecond, as Tokio's timer does. Waiters lose no permits by that.
pub(super) static WAITERS: Timer = Timer::new("limiter-timer", Nanos(1_000_000));

/// Apart from the waiters' thread, so that a long sweep makes nobody late. Its rest lets all the
/// tables of a process share four wake-ups a second.
pub(super) static CLEANER: Timer = Timer::new("limiter-cleaner", Nanos(250_000_000));

/// The wall clock, read once, and then the processor's counter.
#[derive(Debug)]
pub(super) struct SystemClock {
    counter: quanta::Clock,
    /// The nanoseconds in one count, as `quanta` measured them: the whole ones, and the rest in
    /// units of 2^-64. In this form a reading needs no shift.
    whole: u64,
    fraction: u64,
    /// Added, wrapping, to count from the epoch.
    offset: u64,
}

impl SystemClock {
    fn new() -> Self {
        const BITS: u32 = 48;
        let counter = quanta::Clock::new();
        let scale = counter.delta_as_nanos(0, 1 << BITS);
        let unset = Self {
            counter,
            whole: scale >> BITS,
            fraction: scale << (u64::BITS - BITS),
            offset: 0,
        };
        let since_epoch = Nanos::from(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default());
        Self { offset: since_epoch.0.wrapping_sub(unset.now().0), ..unset }
    }

    #[inline]
    pub(super) fn now(&self) -> Nanos {
        let counts = self.counter.raw();
        let fraction = ((u128::from(counts) * u128::from(self.fraction)) >> u64::BITS) as u64;
        Nanos(counts.wrapping_mul(self.whole).wrapping_add(self.offset).wrapping_add(fraction))
    }
}

/// A thread, started on first use, that sleeps until its earliest alarm.
pub(super) struct Timer {
    name: &'static str,
    /// The least time between two wake-ups, so that close alarms share one.
    rest: Nanos,
    state: Mutex<TimerState>,
    rescheduled: Condvar,
}

struct TimerState {
    agenda: Agenda,
    started: bool,
    sleeps_until: Nanos,
}

impl Timer {
    const fn new(name: &'static str, rest: Nanos) -> Self {
        let state = TimerState { agenda: Agenda::new(), started: false, sleeps_until: Nanos::ZERO };
        Self { name, rest, state: Mutex::new(state), rescheduled: Condvar::new() }
    }

    pub(super) fn alarm_in(&'static self, wait: Duration, waker: Waker) -> Alarm {
        self.alarm(SYSTEM.now() + wait.into(), waker)
    }

    pub(super) fn alarm(&'static self, at: Nanos, waker: Waker) -> Alarm {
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
            state.sleeps_until = Nanos::ZERO;
            MutexGuard::unlocked(&mut state, || {
                for waker in due {
                    // The panic hook has reported it, and other limiters still need this thread.
                    let _ = catch_unwind(AssertUnwindSafe(|| waker.wake()));
                }
                thread::sleep(self.rest.into());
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
