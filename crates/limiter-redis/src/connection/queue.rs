//! The jobs that wait for one server.
//!
//! There is no timer: a job goes out at once unless a batch is in flight, and then it goes with
//! whatever has queued by the time that one returns.

use std::collections::VecDeque;
use std::time::Instant;

use limiter_store::backend::Delivery;
use smallvec::{SmallVec, smallvec};
use tokio::sync::oneshot;

use super::{Outcome, Steps};

/// How much one call may ask of the server, counted in bucket decisions: under a millisecond.
const BATCH_EFFORT: usize = 128;
/// Equal requests for one key cost the server the same as one.
const MOST_MERGED: usize = 1_024;
/// With this much queued, a call's own overhead is small, and waiting for more would only leave the
/// server idle.
const WORTH_A_CALL: usize = 96;
const MOST_SENDERS: usize = 64;
const RECENT_TAGS: usize = 256;

/// Whoever is to hear what came of a job.
pub(super) enum Caller {
    Waiting(oneshot::Sender<Outcome>),
    Change(Delivery),
}

impl Caller {
    pub(super) fn answer(self, outcome: Outcome) {
        match self {
            Self::Waiting(sender) => _ = sender.send(outcome),
            Self::Change(delivery) => delivery.finish(outcome.map(drop)),
        }
    }

    pub(super) fn is_gone(&self) -> bool {
        matches!(self, Self::Waiting(sender) if sender.is_closed())
    }
}

/// A job, and everyone who asked for the same.
pub(super) struct Entry {
    pub(super) job: Steps,
    pub(super) callers: SmallVec<[Caller; 1]>,
    pub(super) queued_at: Instant,
}

impl Entry {
    pub(super) fn new(job: Steps, caller: Caller) -> Self {
        Self { job, callers: smallvec![caller], queued_at: Instant::now() }
    }

    pub(super) fn is_change(&self) -> bool {
        matches!(self.callers.first(), Some(Caller::Change(_)))
    }

    fn effort(&self) -> usize {
        self.job.iter().map(|step| step.effort()).sum()
    }
}

pub(super) struct Queue {
    entries: VecDeque<Entry>,
    /// How many entries have ever left. Added to a position, it numbers an entry for good.
    taken: usize,
    /// By tag, the number of the latest entry. Only that one is joined, so a key's order is kept.
    recent: [usize; RECENT_TAGS],
    callers: usize,
    effort: usize,
    senders: usize,
    /// Whether a sender has been called and has not yet taken its first batch.
    is_sender_starting: bool,
    /// Whether a caller is making its own call.
    has_direct_call: bool,
}

impl Default for Queue {
    fn default() -> Self {
        Self {
            entries: VecDeque::new(),
            taken: 0,
            recent: [0; RECENT_TAGS],
            callers: 0,
            effort: 0,
            senders: 0,
            is_sender_starting: false,
            has_direct_call: false,
        }
    }
}

impl Queue {
    pub(super) fn callers(&self) -> usize {
        self.callers
    }

    pub(super) fn is_idle(&self) -> bool {
        self.senders == 0 && !self.has_direct_call
    }

    pub(super) fn set_direct_call(&mut self, has_direct_call: bool) {
        self.has_direct_call = has_direct_call;
    }

    pub(super) fn push(&mut self, job: Steps, caller: Caller) {
        self.callers += 1;
        let bucket = |tag| usize::from(tag) % RECENT_TAGS;
        let latest = self.recent[bucket(job[0].key.tag)].wrapping_sub(self.taken);
        if let Some(entry) = self.entries.get_mut(latest)
            && let ([queued], [new]) = (&*entry.job, &*job)
            && entry.callers.len() < MOST_MERGED
            && queued.merges_with(new)
        {
            return entry.callers.push(caller);
        }
        for step in &job {
            self.recent[bucket(step.key.tag)] = self.taken.wrapping_add(self.entries.len());
        }
        let entry = Entry::new(job, caller);
        self.effort += entry.effort();
        self.entries.push_back(entry);
    }

    /// Whether the caller is to start a sender.
    pub(super) fn needs_sender(&mut self) -> bool {
        let most = if self.effort >= WORTH_A_CALL { MOST_SENDERS } else { 1 };
        let is_needed = !self.is_sender_starting && !self.entries.is_empty() && self.senders < most;
        self.is_sender_starting |= is_needed;
        self.senders += usize::from(is_needed);
        is_needed
    }

    /// A sender will take no more batches.
    pub(super) fn sender_stopped(&mut self) {
        self.senders -= 1;
    }

    /// Everything that is queued. The senders go on, and find nothing.
    pub(super) fn take_all(&mut self) -> Vec<Entry> {
        (self.callers, self.effort, self.taken) =
            (0, 0, self.taken.wrapping_add(self.entries.len()));
        self.entries.drain(..).collect()
    }

    /// The next batch. If that is empty, the sender is dismissed.
    pub(super) fn take(&mut self, is_first: bool) -> Vec<Entry> {
        self.is_sender_starting &= !is_first;
        let (mut effort, mut count) = (0, 0);
        for entry in &self.entries {
            if count > 0 && effort + entry.effort() > BATCH_EFFORT {
                break;
            }
            (effort, count) = (effort + entry.effort(), count + 1);
            self.callers -= entry.callers.len();
        }
        self.effort -= effort;
        self.taken = self.taken.wrapping_add(count);
        self.senders -= usize::from(count == 0);
        let batch = self.entries.drain(..count).collect();
        if count == 0 {
            // What a backlog took is given back once it has cleared.
            self.entries.shrink_to(4 * BATCH_EFFORT);
        }
        batch
    }
}
