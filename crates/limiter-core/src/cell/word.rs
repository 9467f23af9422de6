use alloc::sync::Arc;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use crate::clock::SteadyClock;
use crate::step::Request;
use crate::sync::{AtomicU64, back_off};
use crate::{Algorithm, Decision, Nanos};

/// In place of a state: it is behind the lock, or in a later word.
const CLOSED: u64 = u64::MAX;

/// A limit's word, if that is no longer its first.
pub(super) type LaterWord<A> = Option<Arc<Word<A>>>;

/// A packed state, with the settings and the base that give it meaning. Those never change.
pub(super) struct Word<A> {
    packed: AtomicU64,
    base: Nanos,
    algorithm: A,
}

impl<A: Algorithm> Word<A> {
    pub(super) fn closed(algorithm: A, base: Nanos) -> Self {
        Self { packed: AtomicU64::new(CLOSED), base, algorithm }
    }

    /// Decides without a lock, or returns `None` if the word is closed or the result does not fit.
    #[inline(always)]
    pub(super) fn decide(&self, clock: &SteadyClock, request: Request) -> Option<Decision> {
        loop {
            // The word is read before the clock, so the time is never older than the state.
            let packed = self.packed.load(Acquire);
            if packed == CLOSED {
                return None;
            }
            let now = clock.now();
            let mut state = self.algorithm.unpack(packed, self.base);
            let decision = request.apply(&self.algorithm, &mut state, now);
            if decision.is_err() || !request.charges() {
                return Some(decision);
            }
            let next = self.pack(&state)?;
            if self.packed.compare_exchange(packed, next, AcqRel, Relaxed).is_ok() {
                return Some(decision);
            }
            back_off();
        }
    }

    /// Takes the state out, if it was here. Only called under the cell's lock.
    pub(super) fn close(&self) -> Option<A::State> {
        // Only `open` ends the closed state, and it needs the lock too.
        if self.packed.load(Relaxed) == CLOSED {
            return None;
        }
        Some(self.algorithm.unpack(self.packed.swap(CLOSED, AcqRel), self.base))
    }

    /// Puts `state` in, if it is under this word's settings and fits.
    pub(super) fn open(&self, algorithm: &A, state: &A::State) -> bool {
        let packed = (*algorithm == self.algorithm).then(|| self.pack(state)).flatten();
        packed.inspect(|&packed| self.packed.store(packed, Release)).is_some()
    }

    #[inline]
    fn pack(&self, state: &A::State) -> Option<u64> {
        self.algorithm.pack(state, self.base).filter(|&packed| packed != CLOSED)
    }
}
