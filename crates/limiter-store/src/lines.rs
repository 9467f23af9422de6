//! This process's waiters, in a line for each key.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::ops::Bound::{Excluded, Unbounded};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU64, AtomicUsize};

use limiter_core::Nanos;
use limiter_core::backend::{Context, MAX_LATENESS, Signal, SteadyClock, WAITER_BYTES};
use parking_lot::Mutex;

use crate::claim::mailbox::Mailbox;
use crate::key::KeyBytes;

const RECENT: usize = 32;
/// Its future holds a whole call to the store, and it may have a line to itself.
const BYTES_A_WAITER: usize = 6 * WAITER_BYTES;

/// A waiter's place: by priority, and then by arrival. It is one order across all lines, so waiters
/// on several cannot deadlock.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Rank(Reverse<i32>, u64);

impl Rank {
    /// That of a caller who does not wait.
    pub(crate) fn arriving(priority: i32) -> Self {
        Self(Reverse(priority), u64::MAX)
    }
}

pub(crate) struct Waiter {
    pub(crate) rank: Rank,
    pub(crate) signal: Arc<Signal>,
    /// In a shared store, where one waiter asks for others.
    pub(crate) mailbox: Option<Mailbox>,
}

impl Waiter {
    pub(crate) fn arrive(priority: i32, mailbox: Option<Mailbox>) -> Arc<Self> {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        let rank = Rank(Reverse(priority), NEXT.fetch_add(1, Relaxed));
        Arc::new(Self { rank, signal: Arc::default(), mailbox })
    }
}

#[derive(Default)]
pub(crate) struct Lines {
    by_key: Mutex<HashMap<KeyBytes, Line>>,
    /// Spares a decision the lock when nobody waits for any key.
    waiting: AtomicUsize,
    /// The last heads of a few lines, newest last. A caller that waits in a loop empties its line each
    /// time round, and still has its lateness to make up.
    recent: Mutex<Vec<(KeyBytes, LineHead)>>,
    /// Until when any of those can matter.
    recent_until: AtomicU64,
}

#[derive(Default)]
struct Line {
    waiters: BTreeMap<Rank, Arc<Waiter>>,
    head: LineHead,
    open_receipts: usize,
}

/// What the first in line knows, and hands on to the next.
#[derive(Clone, Copy, Default)]
pub(crate) struct LineHead {
    /// When it expects its permits, on the limiter's clock.
    pub(crate) due: Nanos,
    /// The store's time as of which it can be charged. Zero is now.
    pub(crate) as_of: Nanos,
    /// How long the store last took to answer.
    pub(crate) round_trip: Nanos,
    /// How many waiters that answer served.
    pub(crate) last_served: usize,
    /// When a waiter was last served.
    pub(crate) served_at: Nanos,
    /// Until when other processes may well be waiting too.
    pub(crate) contended_until: Nanos,
    /// Until when the store knows that this process waits.
    pub(crate) known_until: Nanos,
}

impl LineHead {
    /// Until when a caller that finds the line empty may still be charged as of `as_of`.
    pub(crate) fn catches_up_until(&self) -> Nanos {
        self.due + self.round_trip + MAX_LATENESS
    }

    /// A waiter has been charged as of `as_of` in the store, which was `due` here.
    pub(crate) fn served(&mut self, as_of: Nanos, due: Nanos, now: Nanos) {
        (self.as_of, self.due, self.served_at) = (as_of, due, now);
    }
}

impl Line {
    fn first(&self) -> Option<Arc<Signal>> {
        self.waiters.values().next().map(|first| Arc::clone(&first.signal))
    }
}

impl Lines {
    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.waiting.load(SeqCst) == 0
    }

    /// Whether a caller that waits might be charged in the past, to make up for lateness.
    #[inline]
    pub(crate) fn may_catch_up(&self, clock: &SteadyClock) -> bool {
        let until = Nanos(self.recent_until.load(Relaxed));
        until > Nanos::ZERO && clock.now() <= until
    }

    /// The line's head, if that is ahead of `rank`.
    pub(crate) fn ahead_of(&self, key: &KeyBytes, rank: Rank) -> Option<LineHead> {
        if self.is_empty() {
            return None;
        }
        let by_key = self.by_key.lock();
        let line = by_key.get(key)?;
        (*line.waiters.keys().next()? < rank).then_some(line.head)
    }

    pub(crate) fn just_ahead_of(&self, key: &KeyBytes, rank: Rank) -> Option<Rank> {
        self.by_key.lock().get(key)?.waiters.range(..rank).next_back().map(|(&rank, _)| rank)
    }

    /// Up to `most` of the waiters after `rank`.
    pub(crate) fn behind(&self, key: &KeyBytes, rank: Rank, most: usize) -> Vec<Arc<Waiter>> {
        let by_key = self.by_key.lock();
        let after = by_key
            .get(key)
            .into_iter()
            .flat_map(|line| line.waiters.range((Excluded(rank), Unbounded)));
        after.take(most).map(|(_, waiter)| Arc::clone(waiter)).collect()
    }

    /// Puts `waiter` in line, if there is room. It may be there already.
    pub(crate) fn join(&self, key: &KeyBytes, waiter: &Arc<Waiter>, context: &Context) -> bool {
        self.edit(key, |line| {
            if line.waiters.is_empty() {
                line.head = self.recent_head(key);
            }
            if !line.waiters.contains_key(&waiter.rank)
                && context.has_room_for_waiter(line.waiters.len())
            {
                context.budget.resize(0, BYTES_A_WAITER);
                line.waiters.insert(waiter.rank, Arc::clone(waiter));
                self.waiting.fetch_add(1, SeqCst);
            }
            line.waiters.contains_key(&waiter.rank)
        })
    }

    pub(crate) fn leave(&self, key: &KeyBytes, waiter: &Waiter, context: &Context) {
        Signal::wake(self.edit(key, |line| {
            line.waiters.remove(&waiter.rank)?;
            context.budget.resize(BYTES_A_WAITER, 0);
            self.waiting.fetch_sub(1, SeqCst);
            line.first().filter(|_| line.waiters.keys().next() > Some(&waiter.rank))
        }));
    }

    /// Whether anybody waits for `key`, and what the first of them knows, or the last knew.
    pub(crate) fn head(&self, key: &KeyBytes) -> (bool, LineHead) {
        match self.by_key.lock().get(key).filter(|line| !line.waiters.is_empty()) {
            Some(line) => (true, line.head),
            None => (false, self.recent_head(key)),
        }
    }

    pub(crate) fn note(&self, key: &KeyBytes, change: impl FnOnce(&mut LineHead)) {
        let (mut by_key, mut recent) = (self.by_key.lock(), self.recent.lock());
        let known = recent.iter().rposition(|(noted, _)| noted == key);
        let mut head = known.map(|index| recent[index].1).unwrap_or_default();
        match by_key.get_mut(key).filter(|line| !line.waiters.is_empty()) {
            Some(line) => {
                change(&mut line.head);
                head = line.head;
            }
            None => change(&mut head),
        }
        if let Some(index) = known.or((recent.len() == RECENT).then_some(0)) {
            recent.remove(index);
        }
        recent.push((key.clone(), head));
        self.recent_until.fetch_max(head.catches_up_until().0, Relaxed);
    }

    fn recent_head(&self, key: &KeyBytes) -> LineHead {
        let recent = self.recent.lock();
        recent.iter().rfind(|(noted, _)| noted == key).map(|&(_, head)| head).unwrap_or_default()
    }

    /// Tells the first waiter that its prospects have changed.
    pub(crate) fn disturb(&self, key: &KeyBytes) {
        if !self.is_empty() {
            let first = self.by_key.lock().get(key).and_then(Line::first);
            Signal::wake(first);
        }
    }

    pub(crate) fn wake_all(&self) {
        let by_key = self.by_key.lock();
        let waiters = by_key.values().flat_map(|line| line.waiters.values());
        let signals: Vec<_> = waiters.map(|waiter| Arc::clone(&waiter.signal)).collect();
        drop(by_key);
        Signal::wake(signals);
    }

    pub(crate) fn count_receipts(&self, key: &KeyBytes, change: isize) {
        self.edit(key, |line| {
            line.open_receipts = line.open_receipts.saturating_add_signed(change)
        });
    }

    /// Whether a refund by this process could serve a waiter sooner than the algorithm says.
    pub(crate) fn expects_refunds(&self, key: &KeyBytes) -> bool {
        self.by_key.lock().get(key).is_some_and(|line| line.open_receipts > 0)
    }

    fn edit<R>(&self, key: &KeyBytes, edit: impl FnOnce(&mut Line) -> R) -> R {
        let mut by_key = self.by_key.lock();
        let line = by_key.entry(key.clone()).or_default();
        let result = edit(line);
        if line.waiters.is_empty() {
            if line.open_receipts == 0 {
                by_key.remove(key);
            }
            if by_key.capacity() / 8 > by_key.len().max(64) {
                by_key.shrink_to_fit();
            }
        }
        result
    }
}
