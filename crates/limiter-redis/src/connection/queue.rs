//! The jobs that wait for one server.
//!
//! A job goes out at once unless a batch has only just left. It then goes with whatever has queued by the
//! time that one returns, or has been away for 2 ms.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use futures_channel::oneshot;
use limiter_store::backend::Verdicts;
use smallvec::SmallVec;

use crate::script::ScriptSteps;
use limiter_core::Outage;

pub(super) type Outcome = Result<Verdicts, Outage>;

/// How much one call may ask of the server, counted in bucket decisions: under a millisecond.
const BATCH_EFFORT: usize = 128;
/// Equal requests for one key cost the server the same as one.
const MOST_MERGED: usize = 1_024;
/// With this much queued, a call's own overhead is small, and waiting for more would only leave the
/// server idle.
const WORTH_A_CALL: usize = 96;
/// A batch that has been away for this long has far to go, and the next does not wait for it.
pub(super) const SHORT_ROUND_TRIP: Duration = Duration::from_millis(2);
const MOST_SENDERS: usize = 64;
const RECENT_TAGS: usize = 256;

/// Whoever is to hear what came of a job.
pub(super) type Caller = oneshot::Sender<Outcome>;

/// A job, and everyone who asked for the same.
pub(super) struct Entry {
    pub(super) job: ScriptSteps,
    pub(super) callers: SmallVec<Caller, 1>,
    /// Of the steps that were taken, when the rest has to be sent again.
    pub(super) earlier_verdicts: Option<Box<Verdicts>>,
}

impl Entry {
    /// Whether it is one step or one joint group, on one user's key.
    fn is_one_decision(&self) -> bool {
        let first = &self.job[0];
        usize::from(first.width) == self.job.len()
            && self.job.iter().all(|step| step.key.tag == first.key.tag)
    }

    /// Whether the server cannot refuse it after it has written, so that it may then be sent again.
    pub(super) fn fails_whole(&self) -> bool {
        self.is_one_decision() && self.job.iter().all(|step| step.spec.is_one_value())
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
    /// Those on the wire too.
    callers: usize,
    effort: usize,
    senders: usize,
    /// Whether a sender has been called and has not yet taken its first batch.
    is_sender_starting: bool,
    last_taken_at: Instant,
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
            last_taken_at: Instant::now(),
        }
    }
}

impl Queue {
    pub(super) fn callers(&self) -> usize {
        self.callers
    }

    pub(super) fn answered(&mut self, callers: usize) {
        self.callers -= callers;
    }

    pub(super) fn push(&mut self, job: ScriptSteps, caller: Caller) {
        self.callers += 1;
        let bucket = |tag| usize::from(tag) % RECENT_TAGS;
        let latest = self.recent[bucket(job[0].key.tag)].wrapping_sub(self.taken);
        if let Some(entry) = self.entries.get_mut(latest)
            && entry.callers.len() < MOST_MERGED
            && entry.is_one_decision()
            && entry.job.len() == job.len()
            && entry.job.iter().zip(&job).all(|(queued, new)| queued.merges_with(new))
        {
            return entry.callers.push(caller);
        }
        for step in &job {
            self.recent[bucket(step.key.tag)] = self.taken.wrapping_add(self.entries.len());
        }
        let entry = Entry { job, callers: [caller].into(), earlier_verdicts: None };
        self.effort += entry.effort();
        self.entries.push_back(entry);
    }

    /// Whether the caller is to start a sender.
    pub(super) fn needs_sender(&mut self) -> bool {
        let is_worth_another =
            || self.effort >= WORTH_A_CALL || self.last_taken_at.elapsed() >= SHORT_ROUND_TRIP;
        let is_needed = !self.is_sender_starting
            && !self.entries.is_empty()
            && (self.senders == 0 || self.senders < MOST_SENDERS && is_worth_another());
        self.is_sender_starting |= is_needed;
        self.senders += usize::from(is_needed);
        is_needed
    }

    /// A sender will take no more batches.
    pub(super) fn sender_stopped(&mut self) {
        self.senders -= 1;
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
        }
        self.effort -= effort;
        self.last_taken_at = Instant::now();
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
