//! The two threads that sleep on real time.
//!
//! The locks here are the standard library's. `parking_lot` keeps a table of sleeping threads, which
//! a forked child would inherit without the threads.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Condvar, Mutex, MutexGuard, OnceLock, PoisonError};
use std::task::Waker;
use std::thread;
use std::time::Duration;

use super::agenda::{Agenda, Booking};
use super::alarm::Alarm;
use super::system::SYSTEM;
use crate::Nanos;

/// Wakes at most once a millisecond, as Tokio's timer does. Waiters lose no permits by that.
pub(super) static WAITERS: Timer = Timer {
    name: "limiter-timer",
    rest: Duration::from_millis(1),
    longest_sleep: Duration::from_secs(1),
    first_worker: OnceLock::new(),
};

/// Apart from the waiters' thread, so that a long sweep makes nobody late. Its rest lets all the
/// tables of a process share four wake-ups a second.
pub(super) static CLEANER: Timer = Timer {
    name: "limiter-cleaner",
    rest: Duration::from_millis(250),
    longest_sleep: Duration::from_secs(60),
    first_worker: OnceLock::new(),
};

/// A thread, started on first use, that sleeps until its earliest alarm.
pub(super) struct Timer {
    name: &'static str,
    /// The least time between two wake-ups, so that close alarms share one.
    rest: Duration,
    /// A sleep does not count a suspend, so with an alarm booked the thread looks this often.
    longest_sleep: Duration,
    first_worker: OnceLock<Box<Worker>>,
}

/// A timer in one process.
struct Worker {
    process: u32,
    has_thread: AtomicBool,
    is_starting: AtomicBool,
    state: Mutex<State>,
    rescheduled: Condvar,
    /// Set only in a forked child, which has no thread of ours and may find `state` locked.
    after_fork: OnceLock<Box<Worker>>,
}

struct State {
    agenda: Agenda,
    sleeps_until: Nanos,
}

impl Timer {
    /// Wakes a caller that is waiting. With no thread to be had, that is at once, so that it polls.
    pub(super) fn wake_at(&'static self, at: Nanos, waker: Waker) -> Alarm {
        let worker = self.worker();
        if self.start(worker) {
            return self.book_with(worker, at, waker);
        }
        thread::yield_now();
        waker.wake();
        Alarm::new(())
    }

    /// Wakes a job that can be late. With no thread to be had, it stays booked until there is one.
    pub(super) fn book(&'static self, at: Nanos, waker: Waker) -> Alarm {
        let worker = self.worker();
        self.start(worker);
        self.book_with(worker, at, waker)
    }

    fn book_with(&'static self, worker: &Worker, at: Nanos, waker: Waker) -> Alarm {
        let mut state = worker.lock();
        if at < state.sleeps_until {
            worker.rescheduled.notify_one();
        }
        Alarm::new(Booked { timer: self, booking: state.agenda.book(at, waker) })
    }

    /// Starts the thread if the timer has been used and has none. Waits for no lock.
    pub(super) fn revive(&'static self) {
        if self.first_worker.get().is_some() {
            self.start(self.worker());
        }
    }

    fn worker(&'static self) -> &'static Worker {
        let process = std::process::id();
        let mut worker = self.first_worker.get_or_init(|| Worker::new(process, Agenda::default()));
        while worker.process != process {
            worker = worker.after_fork.get_or_init(|| {
                let inherited =
                    worker.state.try_lock().map(|mut it| std::mem::take(&mut it.agenda));
                Worker::new(process, inherited.unwrap_or_default())
            });
        }
        worker
    }

    /// Whether there is a thread now.
    fn start(&'static self, worker: &'static Worker) -> bool {
        if !worker.has_thread.load(Relaxed) && !worker.is_starting.swap(true, Acquire) {
            let spawn = || thread::Builder::new().name(self.name.into()).spawn(|| self.run(worker));
            let has_thread = worker.has_thread.load(Relaxed) || spawn().is_ok();
            worker.has_thread.store(has_thread, Relaxed);
            worker.is_starting.store(false, Release);
        }
        worker.has_thread.load(Relaxed)
    }

    fn run(&self, worker: &Worker) {
        loop {
            for waker in self.wait_for_due(worker) {
                // The panic hook has reported it, and other limiters still need this thread.
                let _ = catch_unwind(AssertUnwindSafe(|| waker.wake()));
            }
            thread::sleep(self.rest);
        }
    }

    fn wait_for_due(&self, worker: &Worker) -> Vec<Waker> {
        let mut state = worker.lock();
        loop {
            let now = SYSTEM.now();
            state.sleeps_until = state.agenda.next_due().unwrap_or(Nanos::NEVER);
            let sleep = match state.sleeps_until {
                Nanos::NEVER => Duration::MAX,
                due if due > now => self.longest_sleep.min((due - now).into()),
                _ => {
                    state.sleeps_until = Nanos::ZERO;
                    return state.agenda.take_due(now);
                }
            };
            let woken = worker.rescheduled.wait_timeout(state, sleep);
            state = woken.unwrap_or_else(PoisonError::into_inner).0;
        }
    }
}

impl Worker {
    fn new(process: u32, agenda: Agenda) -> Box<Self> {
        Box::new(Self {
            process,
            has_thread: false.into(),
            is_starting: false.into(),
            state: Mutex::new(State { agenda, sleeps_until: Nanos::ZERO }),
            rescheduled: Condvar::new(),
            after_fork: OnceLock::new(),
        })
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

struct Booked {
    timer: &'static Timer,
    booking: Booking,
}

impl Drop for Booked {
    fn drop(&mut self) {
        let waker = self.timer.worker().lock().agenda.cancel(self.booking);
        drop(waker);
    }
}
