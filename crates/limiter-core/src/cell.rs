//! The storage of one limit.
//!
//! The state lives in one of two places. While nothing but plain decisions happen and it packs, it
//! is in an atomic word. Everything else takes the lock, moves the state into the [`Slot`], and
//! puts it back in a word once the slot is quiet again.

use alloc::sync::Arc;

use crate::monitor::Context;
use crate::step::Request;
use crate::sync::{Mutex, Swap};
use crate::{Algorithm, Decision, Nanos};

mod line;
mod slot;
mod word;

pub(crate) use line::{MAX_LATENESS, Signal, Ticket};
pub(crate) use slot::{AnySlot, Mark, Slot, Usage};
use word::Word;

pub(crate) struct Cell<A: Algorithm> {
    /// Serves until the settings change or the state outgrows it. Inline, as the fastest path.
    first: Word<A>,
    /// Serves after that. New settings always get a new word, so no thread can apply old settings
    /// to a new state.
    later: Swap<Word<A>>,
    locked: Mutex<Locked<A>>,
    pub(crate) context: Arc<Context>,
    /// A key's cell is reached through its table's lock, so a word would gain it nothing.
    is_key: bool,
}

struct Locked<A: Algorithm> {
    slot: Slot<Usage<A>>,
    /// What `Cell::later` holds.
    later: Option<Arc<Word<A>>>,
}

impl<A: Algorithm> Cell<A> {
    pub(crate) fn new(usage: Usage<A>, context: Arc<Context>, now: Nanos, is_key: bool) -> Self {
        Self {
            first: Word::closed(usage.rule.clone(), now),
            later: Swap::empty(),
            locked: Mutex::new(Locked { slot: Slot::new(usage, now), later: None }),
            context,
            is_key,
        }
    }

    #[inline]
    pub(crate) fn decide(&self, request: Request) -> Decision {
        if A::PACKS
            && let Some(decision) = self.first.decide(&self.context.clock, request)
        {
            return decision;
        }
        self.decide_elsewhere(request)
    }

    #[inline(never)]
    fn decide_elsewhere(&self, request: Request) -> Decision {
        if A::PACKS
            && !self.is_key
            && let Some(word) = self.later.load().as_deref()
            && let Some(decision) = word.decide(&self.context.clock, request)
        {
            return decision;
        }
        self.with_slot(|slot| slot.decide(request))
    }

    #[inline]
    pub(crate) fn with_slot<R>(&self, work: impl FnOnce(&mut Slot<Usage<A>>) -> R) -> R {
        self.with_slot_at(self.context.clock.now(), work)
    }

    /// Runs `work` under the lock. `now` was read before, and may be stale.
    #[inline]
    pub(crate) fn with_slot_at<R>(
        &self,
        now: Nanos,
        work: impl FnOnce(&mut Slot<Usage<A>>) -> R,
    ) -> R {
        let uses_word = A::PACKS && !self.is_key;
        let Locked { slot, later } = &mut *self.locked.lock();
        slot.line.advance(now);
        if uses_word && let Some(state) = later.as_deref().unwrap_or(&self.first).close() {
            slot.meter.state = state;
            // The word may have been charged since `now` was read.
            slot.line.advance(self.context.clock.latest());
            slot.line.forbid_backdating();
        }
        let result = work(slot);
        if uses_word && slot.line.is_quiet() {
            self.reopen(slot, later);
        }
        result
    }

    fn reopen(&self, slot: &Slot<Usage<A>>, later: &mut Option<Arc<Word<A>>>) {
        let Usage { rule, state, .. } = &slot.meter;
        if later.as_deref().unwrap_or(&self.first).open(rule, state) {
            return;
        }
        let word = Word::closed(rule.clone(), slot.line.now());
        if word.open(rule, state) {
            *later = Some(Arc::new(word));
            self.later.store(later.clone());
        }
    }
}

/// A [`Cell`] of any algorithm, so that a claim can hold different ones.
pub(crate) trait AnyCell: Send + Sync {
    fn context(&self) -> &Context;
    fn is_key(&self) -> bool;
    fn visit(&self, now: Nanos, work: &mut dyn FnMut(&mut AnySlot));
}

impl<A: Algorithm> AnyCell for Cell<A> {
    fn context(&self) -> &Context {
        &self.context
    }

    fn is_key(&self) -> bool {
        self.is_key
    }

    fn visit(&self, now: Nanos, work: &mut dyn FnMut(&mut AnySlot)) {
        self.with_slot_at(now, |slot| work(slot));
    }
}

impl dyn AnyCell {
    /// Runs `change` under the lock, then wakes the waiter that it names, outside the lock.
    pub(crate) fn change(&self, mut change: impl FnMut(&mut AnySlot) -> Option<Arc<Signal>>) {
        let mut head = None;
        self.visit(self.context().clock.now(), &mut |slot| head = change(slot));
        Signal::wake(head);
    }
}
