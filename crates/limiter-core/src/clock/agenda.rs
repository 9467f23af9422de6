use std::collections::BTreeMap;
use std::task::Waker;

use crate::Nanos;

/// Names one entry of an [`Agenda`].
pub(super) type Booking = (Nanos, u64);

/// Wakers in the order in which they are due.
///
/// Wakers are handed back, never woken or dropped here, because the caller holds a lock.
#[derive(Debug, Default)]
pub(super) struct Agenda {
    entries: BTreeMap<Booking, Waker>,
    booked: u64,
}

impl Agenda {
    pub(super) fn book(&mut self, at: Nanos, waker: Waker) -> Booking {
        self.booked += 1;
        self.entries.insert((at, self.booked), waker);
        (at, self.booked)
    }

    pub(super) fn cancel(&mut self, booking: Booking) -> Option<Waker> {
        self.entries.remove(&booking)
    }

    pub(super) fn next_due(&self) -> Option<Nanos> {
        self.entries.first_key_value().map(|(&(at, _), _)| at)
    }

    pub(super) fn take_due(&mut self, now: Nanos) -> Vec<Waker> {
        let next =
            || Some(self.entries.first_entry().filter(|first| first.key().0 <= now)?.remove());
        std::iter::from_fn(next).collect()
    }
}
