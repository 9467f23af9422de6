//! The calls that wait for the file, and the deadline that they wait under.
//!
//! The deadline measures silence: a time in which no transaction ends, in any process. So a burst of calls,
//! or a busy neighbour, is no outage.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};
use std::task::{Wake, Waker};

use futures_channel::oneshot;
use limiter_core::backend::{ScanCursor, SteadyClock};
use limiter_core::{Alarm, Nanos, Options, Outage};
use limiter_store::backend::{Scanned, Step, Unanswered, Verdicts};
use parking_lot::Mutex;
use smallvec::SmallVec;

const MOST_QUEUED: usize = 100_000;

pub(crate) enum Operation {
    /// Finds out whether the file can be written.
    Probe,
    Apply(SmallVec<Step, 1>),
    Scan {
        name: String,
        from: ScanCursor,
    },
}

pub(crate) enum Output {
    Probed,
    Verdicts(Verdicts),
    Keys(Scanned),
}

pub(crate) type Outcome = Result<Output, Unanswered>;
pub(crate) type Caller = oneshot::Sender<Outcome>;

pub(crate) struct Queue {
    state: Mutex<State>,
    deadline: Nanos,
    /// Real time, whatever the limiters' clock.
    clock: SteadyClock,
}

#[derive(Default)]
struct State {
    waiting: VecDeque<(Operation, Caller)>,
    /// Those of the open transaction. They stay here, so that they hear of a stalled disk in time.
    in_transaction: Vec<Caller>,
    is_committing: bool,
    last_progress: Nanos,
    /// From the deadline until the next progress, calls fail at once.
    is_silent: bool,
    alarm: Option<Alarm>,
}

impl Queue {
    pub(crate) fn new(deadline: Nanos) -> Arc<Self> {
        Arc::new(Self {
            state: Mutex::default(),
            deadline,
            clock: SteadyClock::of(&Options::new()),
        })
    }

    /// Also says whether this is the only call.
    pub(crate) fn push(
        self: &Arc<Self>,
        call: Operation,
    ) -> Result<(oneshot::Receiver<Outcome>, bool), Outage> {
        let ((caller, outcome), mut state) = (oneshot::channel(), self.state.lock());
        if state.is_silent {
            return Err(Outage::Timeout);
        } else if state.waiting.len() >= MOST_QUEUED {
            return Err(Outage::Overloaded);
        }
        let is_alone = state.is_idle();
        state.waiting.push_back((call, caller));
        if is_alone {
            state.last_progress = self.clock.now();
        }
        if state.alarm.is_none() {
            self.watch(&mut state);
        }
        Ok((outcome, is_alone))
    }

    /// Whether the file should be tried.
    pub(crate) fn has_work(&self) -> bool {
        let state = self.state.lock();
        state.is_silent || !state.waiting.is_empty()
    }

    pub(crate) fn is_silent(&self) -> bool {
        self.state.lock().is_silent
    }

    pub(crate) fn note_progress(&self) {
        let mut state = self.state.lock();
        (state.last_progress, state.is_silent) = (self.clock.now(), false);
    }

    /// Up to `most` calls, for a transaction that has begun.
    pub(crate) fn take(&self, most: usize) -> Vec<Operation> {
        let (mut state, mut abandoned) = (self.state.lock(), Vec::new());
        (state.last_progress, state.is_silent) = (self.clock.now(), false);
        let State { waiting, in_transaction, .. } = &mut *state;
        let mut calls = Vec::with_capacity(most.min(waiting.len()));
        for (call, caller) in waiting.drain(..most.min(waiting.len())) {
            if caller.is_canceled() {
                abandoned.push((call, caller));
            } else {
                calls.push(call);
                in_transaction.push(caller);
            }
        }
        if waiting.is_empty() {
            waiting.shrink_to(1_024);
        }
        drop(state);
        calls
    }

    /// Whether the transaction of `calls` is still wanted. From here on its outcome can be in doubt.
    pub(crate) fn begin_commit(&self, calls: usize) -> bool {
        let mut state = self.state.lock();
        state.is_committing = state.in_transaction.len() == calls;
        state.is_committing
    }

    /// Ends a transaction that did not get to `left_over`. Returns the callers of the other calls, unless
    /// the deadline has answered them.
    pub(crate) fn finish(&self, left_over: Vec<Operation>) -> Vec<Caller> {
        let mut state = self.state.lock();
        (state.last_progress, state.is_silent, state.is_committing) =
            (self.clock.now(), false, false);
        let mut callers = std::mem::take(&mut state.in_transaction);
        for call in left_over.into_iter().rev() {
            callers
                .pop()
                .into_iter()
                .zip([call])
                .for_each(|(caller, call)| state.waiting.push_front((call, caller)));
        }
        callers
    }

    fn watch(self: &Arc<Self>, state: &mut State) {
        let waker = Waker::from(Arc::new(Watch(Arc::downgrade(self))));
        state.alarm = Some(self.clock.punctual_chore(state.last_progress + self.deadline, waker));
    }
}

impl State {
    fn is_idle(&self) -> bool {
        self.waiting.is_empty() && self.in_transaction.is_empty()
    }
}

struct Watch(Weak<Queue>);

impl Wake for Watch {
    fn wake(self: Arc<Self>) {
        let Some(queue) = self.0.upgrade() else { return };
        let mut state = queue.state.lock();
        state.alarm = None;
        if state.is_idle() {
            return;
        } else if queue.clock.now() < state.last_progress + queue.deadline {
            return queue.watch(&mut state);
        }
        state.is_silent = true;
        let in_transaction =
            Unanswered { outage: Outage::Timeout, may_be_applied: state.is_committing };
        let (callers, waiting) =
            (std::mem::take(&mut state.in_transaction), std::mem::take(&mut state.waiting));
        drop(state);
        callers.into_iter().for_each(|caller| _ = caller.send(Err(in_transaction)));
        for (_, caller) in waiting {
            _ = caller.send(Err(Unanswered::unapplied(Outage::Timeout)));
        }
    }
}
