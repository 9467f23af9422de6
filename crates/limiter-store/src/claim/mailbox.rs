//! How a waiter in a shared store hears what was decided for it, by whoever asked.

use std::sync::Arc;

use limiter_core::Nanos;
use limiter_core::backend::Signal;
use parking_lot::Mutex;

use super::StoreClaim;
use super::outcome::{PartOutcome, undo};
use crate::step::Goal;

pub(crate) struct Mailbox {
    pub(super) claim: StoreClaim,
    pub(super) goal: Goal,
    /// Apart from the waiter's own, which must stay raised if its prospects change meanwhile.
    pub(super) answered: Arc<Signal>,
    state: Mutex<State>,
}

enum State {
    Idle,
    Asking {
        is_awaited: bool,
    },
    Answered(Mail),
    /// The round that it awaited has panicked.
    Failed,
    Gone,
}

pub(super) struct Mail {
    pub(super) outcomes: Vec<PartOutcome>,
    /// When the work is to start, so that waiters who are granted together still leave evenly.
    pub(super) release_at: Nanos,
}

impl Mailbox {
    pub(super) fn new(claim: StoreClaim, goal: Goal) -> Self {
        Self { claim, goal, answered: Arc::default(), state: Mutex::new(State::Idle) }
    }

    pub(super) fn is_idle(&self) -> bool {
        matches!(*self.state.lock(), State::Idle)
    }

    pub(super) fn is_gone(&self) -> bool {
        matches!(*self.state.lock(), State::Gone)
    }

    /// Whether the caller is now the one to ask for this waiter. Only the waiter itself `awaits` that.
    pub(super) fn start_asking(&self, awaits: bool) -> bool {
        let state = &mut *self.state.lock();
        match state {
            State::Idle => *state = State::Asking { is_awaited: awaits },
            State::Asking { is_awaited } => {
                *is_awaited |= awaits;
                return false;
            }
            _ => return false,
        }
        true
    }

    /// Returns the signal to raise: `napping` if the waiter does not expect this, and none if it is no
    /// news either.
    pub(super) fn post(
        &self,
        mut mail: Mail,
        is_news: bool,
        napping: &Arc<Signal>,
    ) -> Option<Arc<Signal>> {
        let mut state = self.state.lock();
        match *state {
            State::Asking { is_awaited } if is_awaited || is_news => {
                *state = State::Answered(mail);
                return Some(Arc::clone(if is_awaited { &self.answered } else { napping }));
            }
            State::Asking { .. } => *state = State::Idle,
            _ => {}
        }
        drop(state);
        undo(&mut mail.outcomes);
        None
    }

    /// No answer will come from the round that was asking. A waiter that did not await one asks later.
    pub(super) fn give_up(&self) {
        let state = &mut *self.state.lock();
        if let State::Asking { is_awaited } = *state {
            *state = if is_awaited { State::Failed } else { State::Idle };
        }
    }

    /// Passes a panic in the round on to the waiter, as one in a plain decision reaches its caller.
    pub(super) fn take(&self) -> Option<Mail> {
        let mut state = self.state.lock();
        match std::mem::replace(&mut *state, State::Idle) {
            State::Answered(mail) => Some(mail),
            State::Failed => panic!("asking the store for this waiter panicked"),
            other => {
                *state = other;
                None
            }
        }
    }

    /// The waiter has left, and whatever is reserved for it goes back. Returns whether it is in a round.
    /// That then takes it out of its lines, so that the next waiter is there for what it is granted.
    pub(super) fn close(&self) -> bool {
        let mut last = std::mem::replace(&mut *self.state.lock(), State::Gone);
        if let State::Answered(mail) = &mut last {
            undo(&mut mail.outcomes);
        }
        matches!(last, State::Asking { .. })
    }
}
