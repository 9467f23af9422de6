use alloc::sync::Arc;
use core::sync::atomic::Ordering::Relaxed;

use super::by_thread::ByThread;
use super::word::{LaterWord, Word};
use crate::clock::SteadyClock;
use crate::step::Request;
use crate::sync::AtomicBool;
use crate::{Algorithm, Decision, Nanos};

/// Where a limit's decisions find its word.
///
/// Settings and state cannot change in one atomic step, so new settings, or a new base, get a new
/// word and the old one stays closed. A slow thread may still be reading that. To count references
/// for it on every decision would double the cost, so the first word is never freed, and each thread
/// keeps a reference of its own to the last later one that it used.
pub(super) struct Words<A: Algorithm> {
    first: Word<A>,
    has_moved: AtomicBool,
    by_thread: ByThread<A>,
}

impl<A: Algorithm> Words<A> {
    pub(super) fn closed(algorithm: A, base: Nanos) -> Self {
        Self {
            first: Word::closed(algorithm, base),
            has_moved: AtomicBool::new(false),
            by_thread: ByThread::new(),
        }
    }

    /// Decides without a lock, or returns `None` if this thread knows of no open word that will do.
    #[inline(always)]
    pub(super) fn decide(&self, clock: &SteadyClock, request: Request) -> Option<Decision> {
        let held;
        let word = if self.has_moved.load(Relaxed) {
            held = self.by_thread.get()?;
            held.as_deref()?
        } else {
            &self.first
        };
        word.decide(clock, request)
    }

    /// Takes the state out of the word in use, if it was there.
    pub(super) fn close(&self, later: &LaterWord<A>) -> Option<A::State> {
        later.as_deref().unwrap_or(&self.first).close()
    }

    /// Puts `state` in a word, if it fits one.
    pub(super) fn open(
        &self,
        later: &mut LaterWord<A>,
        algorithm: &A,
        state: &A::State,
        now: Nanos,
    ) {
        if !later.as_deref().unwrap_or(&self.first).open(algorithm, state) {
            let word = Word::closed(algorithm.clone(), now);
            if !word.open(algorithm, state) {
                return;
            }
            *later = Some(Arc::new(word));
            self.has_moved.store(true, Relaxed);
        }
        if let Some(word) = later {
            self.by_thread.set(word);
        }
    }
}
