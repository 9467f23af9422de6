//! The jobs that wait for one server.
//!
//! There is no timer: a job goes out at once unless a batch is in flight, and then it goes with
//! whatever has queued by the time that one returns.

use std::collections::VecDeque;
use std::time::Instant;

use smallvec::{SmallVec, smallvec};
use tokio::sync::oneshot;

use super::{Job, Outcome};

/// How much one call may ask of the server, counted in bucket decisions: under a millisecond.
const BATCH_EFFORT: usize = 128;
/// Equal requests for one key cost the server the same as one.
const MOST_MERGED: usize = 1_024;
/// With this much queued, a call's own overhead is small, and waiting for more would only leave the
/// server idle.
const WORTH_A_CALL: usize = 96;
const MOST_COURIERS: usize = 64;
const RECENT_TAGS: usize = 256;

/// A job, and everyone who asked for the same.
pub(super) struct Entry {
    pub(super) job: Job,
    pub(super) callers: SmallVec<[oneshot::Sender<Outcome>; 1]>,
    pub(super) queued_at: Instant,
}

impl Entry {
    pub(super) fn new(job: Job, caller: oneshot::Sender<Outcome>) -> Self {
        Self { job, callers: smallvec![caller], queued_at: Instant::now() }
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
    couriers: usize,
    /// Whether a courier has been called and has not yet taken its first batch.
    is_courier_coming: bool,
    /// Whether a caller is making its own call.
    has_errand: bool,
}

impl Default for Queue {
    fn default() -> Self {
        Self {
            entries: VecDeque::new(),
            taken: 0,
            recent: [0; RECENT_TAGS],
            callers: 0,
            effort: 0,
            couriers: 0,
            is_courier_coming: false,
            has_errand: false,
        }
    }
}

impl Queue {
    pub(super) fn callers(&self) -> usize {
        self.callers
    }

    pub(super) fn is_idle(&self) -> bool {
        self.couriers == 0 && !self.has_errand
    }

    pub(super) fn set_errand(&mut self, has_errand: bool) {
        self.has_errand = has_errand;
    }

    pub(super) fn push(&mut self, job: Job, caller: oneshot::Sender<Outcome>) {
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

    /// Whether the caller is to start a courier.
    pub(super) fn call_courier(&mut self) -> bool {
        let most = if self.effort >= WORTH_A_CALL { MOST_COURIERS } else { 1 };
        let is_needed = !self.is_courier_coming && !self.entries.is_empty() && self.couriers < most;
        self.is_courier_coming |= is_needed;
        self.couriers += usize::from(is_needed);
        is_needed
    }

    /// A courier will take no more batches.
    pub(super) fn dismiss_courier(&mut self) {
        self.couriers -= 1;
    }

    /// The next batch. If that is empty, the courier is dismissed.
    pub(super) fn take(&mut self, is_first: bool) -> Vec<Entry> {
        self.is_courier_coming &= !is_first;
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
        self.couriers -= usize::from(count == 0);
        let batch = self.entries.drain(..count).collect();
        if count == 0 {
            // What a backlog took is given back once it has cleared.
            self.entries.shrink_to(4 * BATCH_EFFORT);
        }
        batch
    }
}
