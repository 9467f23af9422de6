use alloc::collections::BTreeMap;
use alloc::sync::Arc;
use core::sync::atomic::Ordering::{AcqRel, Relaxed};
use core::task::Waker;

use atomic_waker::AtomicWaker;

use crate::Nanos;
use crate::context::Context;
use crate::sync::AtomicBool;

/// How far back a waiter may be charged. Timers that are late by up to this cost no throughput,
/// and a longer stall releases no more than this much of the quota on top of a burst.
pub const MAX_LATENESS: Nanos = Nanos(10_000_000);

/// A waiter's place in every queue at once. One order for the whole process means that the oldest
/// waiter is first wherever it goes, so waiters on several limits cannot wait for each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Ticket(pub(crate) u64);

impl Ticket {
    /// The place of a caller that has not queued.
    pub(crate) const LAST: Self = Self(u64::MAX);

    pub(crate) fn draw() -> Self {
        static DRAWN: portable_atomic::AtomicU64 = portable_atomic::AtomicU64::new(0);
        Self(DRAWN.fetch_add(1, Relaxed))
    }
}

/// The way to wake a waiter. Queues hold this and not a `Waker`, whose clone and drop are user code.
#[derive(Debug, Default)]
pub struct Signal {
    waker: AtomicWaker,
    raised: AtomicBool,
}

impl Signal {
    /// Registers `waker`, and says whether the signal was raised since the last call.
    pub fn listen(&self, waker: &Waker) -> bool {
        self.waker.register(waker);
        self.raised.swap(false, AcqRel)
    }

    /// Raises each signal, and wakes whoever listens to it.
    pub fn wake(signals: impl IntoIterator<Item = Arc<Self>>) {
        for signal in signals {
            signal.raised.swap(true, AcqRel);
            signal.waker.wake();
        }
    }
}

/// Who waits for a limit, and what time it is for them.
#[derive(Debug, Default)]
pub(crate) struct Line {
    waiters: BTreeMap<Ticket, Arc<Signal>>,
    now: Nanos,
    /// No charge may be dated before this, so that the state's time never goes back.
    earliest_charge: Nanos,
    pub(super) blocked_until: Nanos,
    /// When the first waiter expects its permits.
    pub(crate) head_due: Nanos,
    /// After a late wake-up, callers that arrive before `catching_up_until` are as far behind as
    /// that waiter was. Without this, one caller in a loop would lose each timer's lateness.
    lateness: Nanos,
    catching_up_until: Nanos,
}

impl Line {
    pub(crate) fn now(&self) -> Nanos {
        self.now
    }

    #[inline]
    pub(super) fn advance(&mut self, now: Nanos) {
        self.now = self.now.max(now);
    }

    /// Marks a change that took effect just now.
    #[inline]
    pub(super) fn forbid_backdating(&mut self) {
        self.earliest_charge = self.now;
    }

    /// The instant at which writes take effect: a block has already taken the state to its end.
    pub(super) fn write_time(&self) -> Nanos {
        self.now.max(self.blocked_until)
    }

    /// Whether plain decisions need nothing but the algorithm's state.
    #[inline]
    pub(crate) fn is_quiet(&self) -> bool {
        self.waiters.is_empty() && self.blocked_until <= self.now && !self.is_catching_up()
    }

    #[inline]
    pub(super) fn is_catching_up(&self) -> bool {
        self.now < self.catching_up_until
    }

    /// The earliest instant, at most `lag` back, as of which a waiter may be charged.
    pub(crate) fn backdate(&self, lag: Nanos) -> Nanos {
        let lag = match (self.waiters.is_empty(), self.is_catching_up()) {
            (false, _) => lag,
            (true, true) => lag.min(self.lateness),
            (true, false) => Nanos::ZERO,
        };
        (self.now - lag).max(self.earliest_charge)
    }

    pub(super) fn record_charge(&mut self, at: Nanos, ticket: Ticket) {
        self.earliest_charge = at;
        if self.waiters.contains_key(&ticket) && at < self.now {
            self.lateness = self.now - at;
            self.catching_up_until = self.now + MAX_LATENESS;
        }
    }

    #[inline]
    pub(crate) fn has_waiter_before(&self, ticket: Ticket) -> bool {
        self.waiters.first_key_value().is_some_and(|(&first, _)| first < ticket)
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.waiters.len()
    }

    /// Whether `ticket` has, or could have, a place.
    pub(crate) fn has_room(&self, ticket: Ticket, context: &Context) -> bool {
        context.has_room_for_waiter(self.len()) || self.waiters.contains_key(&ticket)
    }

    pub(crate) fn join(&mut self, ticket: Ticket, signal: &Arc<Signal>) {
        if self.waiters.is_empty() {
            self.forbid_backdating();
        }
        self.waiters.entry(ticket).or_insert_with(|| Arc::clone(signal));
    }

    /// Leaves after being charged. Returns the waiter that has become first.
    pub(crate) fn leave(&mut self, ticket: Ticket) -> Option<Arc<Signal>> {
        let was_first = self.waiters.remove(&ticket).is_some() && !self.has_waiter_before(ticket);
        was_first.then(|| self.promote_head())?
    }

    /// Leaves with nothing. The next waiter's turn begins now, and not when permits were there.
    pub(crate) fn give_up(&mut self, ticket: Ticket) -> Option<Arc<Signal>> {
        self.leave(ticket).inspect(|_| self.forbid_backdating())
    }

    /// Marks a change that may serve the first waiter sooner, and returns that waiter.
    pub(crate) fn disturb(&mut self) -> Option<Arc<Signal>> {
        self.forbid_backdating();
        self.promote_head()
    }

    fn promote_head(&mut self) -> Option<Arc<Signal>> {
        self.head_due = Nanos::ZERO;
        self.waiters.first_key_value().map(|(_, signal)| Arc::clone(signal))
    }
}
