//! The memory ceiling of one limiter or table.

use core::sync::atomic::Ordering::Relaxed;

use portable_atomic::AtomicUsize;

use crate::Algorithm;

/// A waiter's future, its signal, its alarm and its place in the queue.
pub const WAITER_BYTES: usize = 320;

/// What memory is wanted for. Each may fill so many eighths of the ceiling, which leaves the keys
/// that a table has room to go on working when it takes no more.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Purpose {
    #[cfg(feature = "std")]
    NewKey = 6,
    /// A waiter, or more of a log.
    Growth = 7,
    /// A handle, a receipt, a block or a plan for a key that is known.
    #[cfg(feature = "std")]
    KnownKey = 8,
}

/// Counts bytes. Room is checked before it is taken, so threads that race may pass the ceiling by
/// one allocation each.
#[derive(Debug)]
#[repr(align(64))] // New keys write here; decisions on known keys must not share the line.
pub struct Budget {
    used: AtomicUsize,
    max_bytes: usize,
}

impl Budget {
    pub(crate) fn new(max_bytes: usize) -> Self {
        Self { used: AtomicUsize::new(0), max_bytes }
    }

    #[inline]
    pub(crate) fn used(&self) -> usize {
        self.used.load(Relaxed)
    }

    /// The most that may be in use for `purpose` to get any more.
    #[inline]
    pub(crate) fn limit(&self, purpose: Purpose) -> usize {
        self.max_bytes / 8 * purpose as usize
    }

    #[inline]
    pub(crate) fn has_room(&self, purpose: Purpose, bytes: usize) -> bool {
        self.used().saturating_add(bytes) <= self.limit(purpose)
    }

    /// Counts something that took `old` bytes and now takes `new`.
    #[inline]
    pub fn resize(&self, old: usize, new: usize) {
        self.used.fetch_add(new.wrapping_sub(old), Relaxed);
    }

    /// Counts a state that took `old` bytes, and returns what it takes now. It is compacted if it
    /// has grown and there is no room for that.
    #[cold]
    pub(crate) fn resize_state<A: Algorithm>(
        &self,
        algorithm: &A,
        state: &mut A::State,
        old: usize,
    ) -> usize {
        let growth = algorithm.heap_bytes(state).saturating_sub(old);
        if growth > 0 && !self.has_room(Purpose::Growth, growth) {
            algorithm.compact(state);
        }
        let new = algorithm.heap_bytes(state);
        self.resize(old, new);
        new
    }
}
