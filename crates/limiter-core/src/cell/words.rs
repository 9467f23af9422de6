use alloc::boxed::Box;
use core::sync::atomic::Ordering::{Acquire, Release};

use spin::Once;

use super::word::Word;
use crate::sync::AtomicUsize;
use crate::{Algorithm, Nanos};

/// How many times a limit can move to a new word. After that it decides under its lock.
const SPARE_WORDS: usize = 255;

type Spare<A> = Once<Box<Word<A>>>;

/// The words that a limit has used.
///
/// Settings and state cannot change in one atomic step, so new settings, or a new base, get a new
/// word and the old one stays closed. No word is freed while the limit lives. A slow thread can
/// then still read one, without the counting of references that would double a decision's cost.
pub(super) struct Words<A> {
    first: Word<A>,
    /// How many spare words are in use. The last of them is the current one.
    moves: AtomicUsize,
    spare: Once<Box<[Spare<A>]>>,
}

impl<A: Algorithm> Words<A> {
    pub(super) fn closed(rule: A, base: Nanos) -> Self {
        Self { first: Word::closed(rule, base), moves: AtomicUsize::new(0), spare: Once::new() }
    }

    #[inline(always)]
    pub(super) fn current(&self) -> &Word<A> {
        let spare = |index: usize| self.spare.get()?.get(index)?.get().map(Box::as_ref);
        match self.moves.load(Acquire) {
            0 => &self.first,
            moves => spare(moves - 1).unwrap_or(&self.first),
        }
    }

    /// Puts `state` in a word, if there is one that it fits. Only called under the cell's lock.
    pub(super) fn open(&self, rule: &A, state: &A::State, now: Nanos) {
        let moves = self.moves.load(Acquire);
        if self.current().open(rule, state) || moves == SPARE_WORDS {
            return;
        }
        let word = Word::closed(rule.clone(), now);
        if word.open(rule, state) {
            let spare = self.spare.call_once(|| (0..SPARE_WORDS).map(|_| Once::new()).collect());
            spare[moves].call_once(|| Box::new(word));
            self.moves.store(moves + 1, Release);
        }
    }
}
