//! The storage of one limit.
//!
//! The state lives in one of two places. While nothing but plain decisions happen and it packs, it
//! is in an atomic word. Everything else takes the lock, moves the state into the [`Contents`], and
//! puts it back in a word once the cell is quiet again.

use alloc::sync::Arc;

use crate::budget::{Budget, WAITER_BYTES};
use crate::context::Context;
use crate::monitor::HasWaiters;
use crate::step::{Request, Verb};
use crate::sync::Mutex;
use crate::{Algorithm, Allowed, Charge, Decision, Denied, Nanos};

mod by_thread;
mod contents;
mod ledger;
mod line;
#[cfg(all(test, feature = "std"))]
mod tests;
mod word;
mod words;

pub(crate) use contents::{AnyContents, Contents, LimitState};
pub(crate) use line::Ticket;
pub use line::{MAX_LATENESS, Signal};
use word::LaterWord;
use words::Words;

pub(crate) struct Cell<A: Algorithm> {
    /// Closed for good if the state never packs, and for a key: it is behind its table's lock anyway.
    words: Words<A>,
    pub(crate) context: Arc<Context>,
    locked: Mutex<Locked<A>>,
    is_key: bool,
}

struct Locked<A: Algorithm> {
    contents: Contents<LimitState<A>>,
    later_word: LaterWord<A>,
    /// What the budget has been told of.
    state_bytes: usize,
    waiters: usize,
}

impl<A: Algorithm> Locked<A> {
    #[inline(always)]
    fn recount(&mut self, budget: &Budget) {
        let LimitState { algorithm, state, .. } = &mut self.contents.limit;
        if algorithm.heap_bytes(state) != self.state_bytes {
            self.state_bytes = budget.resize_state(algorithm, state, self.state_bytes);
        }
        let waiters = self.contents.line.len();
        if waiters != self.waiters {
            budget.resize(self.waiters * WAITER_BYTES, waiters * WAITER_BYTES);
            self.waiters = waiters;
        }
    }
}

impl<A: Algorithm> Drop for Cell<A> {
    fn drop(&mut self) {
        let Locked { state_bytes, waiters, .. } = *self.locked.get_mut();
        self.context.budget.resize(Self::BYTES + state_bytes + waiters * WAITER_BYTES, 0);
    }
}

impl<A: Algorithm> Cell<A> {
    /// With its reference counts, and what an allocator adds.
    pub(crate) const BYTES: usize = size_of::<Self>() + 32;

    pub(crate) fn new(
        limit: LimitState<A>,
        context: Arc<Context>,
        now: Nanos,
        is_key: bool,
    ) -> Self {
        let (words, mut later_word) = (Words::closed(limit.algorithm.clone(), now), None);
        if A::PACKS && !is_key {
            words.open(&mut later_word, &limit.algorithm, &limit.state, now);
        }
        let state_bytes = limit.algorithm.heap_bytes(&limit.state);
        context.budget.resize(0, Self::BYTES + state_bytes);
        let locked =
            Locked { contents: Contents::new(limit, now), later_word, state_bytes, waiters: 0 };
        Self { words, context, locked: Mutex::new(locked), is_key }
    }

    /// Decides, and reports the decision if it is final.
    #[inline(always)]
    pub(crate) fn decide(&self, request: Request) -> Decision {
        if !A::PACKS {
            return self.decide_locked(request);
        }
        if let Some(decision) = self.words.decide(&self.context.clock, request) {
            return request.conclude(&self.context, decision);
        }
        self.decide_outside_word(request.cost, request.max_delay, request.verb)
    }

    /// Takes the request in pieces: whole, it would be put in memory, where its constants no longer
    /// fold into the inlined path.
    #[inline(never)]
    fn decide_outside_word(&self, cost: u64, max_delay: Nanos, verb: Verb) -> Decision {
        self.decide_locked(Request { cost, max_delay, verb })
    }

    #[inline(always)]
    fn decide_locked(&self, request: Request) -> Decision {
        request.conclude(&self.context, self.with_contents(|contents| contents.decide(request)))
    }

    /// Takes `cost` with a receipt, and reports the decision. `now` is as for
    /// [`with_contents_at`](Self::with_contents_at).
    #[inline(always)]
    pub(crate) fn reserve_at(&self, now: impl FnOnce() -> Nanos, cost: u64) -> Reservation {
        let (decision, charge) = self.with_contents_at(now, |contents| {
            let decision = contents.decide(Request::take(cost));
            (
                decision,
                decision
                    .ok()
                    .map(|passed| contents.open_receipt(contents.line.now(), cost, passed)),
            )
        });
        Ok((self.context.report(decision)?, charge))
    }

    /// Runs `work` under the lock.
    #[inline(always)]
    pub(crate) fn with_contents<R>(
        &self,
        work: impl FnOnce(&mut Contents<LimitState<A>>) -> R,
    ) -> R {
        self.context.clock.refresh();
        self.with_contents_at(|| self.context.clock.latest(), work)
    }

    /// Like [`with_contents`](Self::with_contents), for a table that has read the time already.
    #[cfg(feature = "std")]
    pub(crate) fn with_key_contents<R>(
        &self,
        now: Nanos,
        work: impl FnOnce(&mut Contents<LimitState<A>>) -> R,
    ) -> R {
        self.with_contents_at(|| now, work)
    }

    /// `now` is called once the word is closed, so that no charge in it can be later.
    #[inline(always)]
    fn with_contents_at<R>(
        &self,
        now: impl FnOnce() -> Nanos,
        work: impl FnOnce(&mut Contents<LimitState<A>>) -> R,
    ) -> R {
        let words = (A::PACKS && !self.is_key).then_some(&self.words);
        let locked = &mut *self.locked.lock();
        let Locked { contents, later_word, .. } = locked;
        let taken = words
            .and_then(|words| words.close(later_word))
            .map(|state| contents.limit.state = state);
        contents.line.advance(now());
        if taken.is_some() {
            contents.line.forbid_backdating();
        }
        let result = work(contents);
        if let Some(words) = words.filter(|_| contents.line.is_quiet()) {
            words.open(
                later_word,
                &contents.limit.algorithm,
                &contents.limit.state,
                contents.line.now(),
            );
        }
        locked.recount(&self.context.budget);
        result
    }
}

impl<A: Algorithm> HasWaiters for Cell<A> {
    fn wake_first_waiters(&self) {
        Signal::wake(self.with_contents(|contents| contents.line.disturb()));
    }
}

/// An admission, with its charge unless shadow mode let it through.
pub(crate) type Reservation = Result<(Allowed, Option<Charge>), Denied>;

/// A [`Cell`] of any algorithm, so that a claim can hold different ones.
pub(crate) trait AnyCell: Send + Sync {
    fn context(&self) -> &Context;
    fn is_key(&self) -> bool;

    /// Runs `work` under the lock. The caller has refreshed the clock, before taking any lock.
    fn visit(&self, work: &mut dyn FnMut(&mut AnyContents));

    /// These three are for a claim on this limit alone, which then needs no `Attempt`.
    fn take(&self, cost: u64) -> Decision;

    fn reserve(&self, cost: u64) -> Reservation;

    fn settle(&self, charge: &Charge, actual: u64);
}

impl<A: Algorithm> AnyCell for Cell<A> {
    fn context(&self) -> &Context {
        &self.context
    }

    fn is_key(&self) -> bool {
        self.is_key
    }

    fn visit(&self, work: &mut dyn FnMut(&mut AnyContents)) {
        self.with_contents_at(|| self.context.clock.latest(), |contents| work(contents));
    }

    fn take(&self, cost: u64) -> Decision {
        self.decide(Request::take(cost))
    }

    fn reserve(&self, cost: u64) -> Reservation {
        self.context.clock.refresh();
        self.reserve_at(|| self.context.clock.latest(), cost)
    }

    fn settle(&self, charge: &Charge, actual: u64) {
        Signal::wake(self.with_contents(|contents| contents.settle(charge, actual)));
    }
}

impl dyn AnyCell {
    /// Runs `change` under the lock, then wakes the waiter that it names, outside the lock.
    pub(crate) fn change(&self, mut change: impl FnMut(&mut AnyContents) -> Option<Arc<Signal>>) {
        let mut head = None;
        self.context().clock.refresh();
        self.visit(&mut |contents| head = change(contents));
        Signal::wake(head);
    }
}
