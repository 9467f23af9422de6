use std::sync::atomic::Ordering::{AcqRel, Acquire};
use std::sync::{Arc, Weak};
use std::task::{Wake, Waker};

use crate::Nanos;
use crate::clock::{Alarm, SteadyClock};
use crate::sync::{AtomicU64, Mutex};

/// A table, as the thread that cleans it knows it.
pub(super) trait Sweep: Send + Sync {
    fn sweep(&self);
}

/// A table's one appointment with its clock. An empty table has none, and a dropped table's is
/// called off.
pub(super) struct Cleaner {
    table: Weak<dyn Sweep>,
    due: AtomicU64,
    appointment: Mutex<Appointment>,
}

#[derive(Default)]
struct Appointment {
    alarm: Option<Alarm>,
    sweeps: u64,
}

impl Cleaner {
    pub(super) fn new(table: Weak<dyn Sweep>) -> Self {
        Self {
            table,
            due: AtomicU64::new(Nanos::NEVER.0),
            appointment: Mutex::new(Appointment::default()),
        }
    }

    /// Asks for a sweep at `at`, unless one comes by then anyway.
    #[inline]
    pub(super) fn call_at(&self, at: Nanos, clock: &SteadyClock) {
        if at.0 < self.due.load(Acquire) {
            self.book(at, clock);
        }
    }

    fn book(&self, at: Nanos, clock: &SteadyClock) {
        // A supplied clock is user code, so alarms are booked and called off outside the lock.
        let sweeps = self.appointment.lock().sweeps;
        let mut alarm = Some(clock.chore(at, Waker::from(Arc::new(Visit(self.table.clone())))));
        let mut appointment = self.appointment.lock();
        // A sweep that has begun meanwhile sees the caller's keys, and may have been this alarm's.
        if appointment.sweeps == sweeps && at.0 < self.due.fetch_min(at.0, AcqRel) {
            std::mem::swap(&mut appointment.alarm, &mut alarm);
        }
        drop(appointment);
    }

    /// Called before the shards are visited, so that a key added behind the sweep books the next.
    pub(super) fn begin_sweep(&self) {
        let mut appointment = self.appointment.lock();
        appointment.sweeps += 1;
        self.due.swap(Nanos::NEVER.0, AcqRel);
    }
}

struct Visit(Weak<dyn Sweep>);

impl Wake for Visit {
    fn wake(self: Arc<Self>) {
        if let Some(table) = self.0.upgrade() {
            table.sweep();
        }
    }
}
