//! This process's waiters, in a line for each key.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use limiter_core::Nanos;
use limiter_core::backend::{Context, WAITER_BYTES};
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::key::StoredKey;

const RECENT: usize = 32;
/// Its future holds a whole call to Redis, and it may have a line to itself.
const BYTES_A_WAITER: usize = 6 * WAITER_BYTES;
/// How far back the script charges a waiter.
const MAX_LATENESS: Nanos = Nanos(10_000_000);

/// A waiter. Numbers give one order across all lines, so waiters on several cannot deadlock.
pub(crate) struct Waiter {
    number: u64,
    pub(crate) signal: Arc<Notify>,
}

impl Waiter {
    pub(crate) fn arrive() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self { number: NEXT.fetch_add(1, Relaxed), signal: Arc::default() }
    }
}

#[derive(Default)]
pub(crate) struct Lines {
    by_key: Mutex<HashMap<StoredKey, Line>>,
    /// Spares a decision the lock when nobody waits for any key.
    waiting: AtomicUsize,
    /// The last heads of a few lines. A caller that waits in a loop empties its line each time
    /// round, and still has its lateness to make up.
    recent: Mutex<[Option<(StoredKey, Head)>; RECENT]>,
}

#[derive(Default)]
struct Line {
    waiters: BTreeMap<u64, Arc<Notify>>,
    head: Head,
    open_receipts: usize,
}

/// What the first in line knows, and hands on to the next.
#[derive(Clone, Copy, Default)]
pub(crate) struct Head {
    /// When it expects its permits, on the limiter's clock.
    pub(crate) due: Nanos,
    /// The server's time as of which it can be charged. Zero is now.
    pub(crate) as_of: u64,
}

impl Line {
    fn wake_head(&self) {
        if let Some((_, signal)) = self.waiters.first_key_value() {
            signal.notify_one();
        }
    }
}

impl Lines {
    /// The line's head, if that came before `waiter`. Without a waiter, any head did.
    pub(crate) fn ahead_of(&self, key: &StoredKey, waiter: Option<&Waiter>) -> Option<Head> {
        if self.waiting.load(Relaxed) == 0 {
            return None;
        }
        let by_key = self.by_key.lock();
        let line = by_key.get(key)?;
        let (&first, _) = line.waiters.first_key_value()?;
        waiter.is_none_or(|waiter| first < waiter.number).then_some(line.head)
    }

    /// Puts `waiter` in line, if there is room. It may be there already.
    pub(crate) fn join(&self, key: &StoredKey, waiter: &Waiter, context: &Context) -> bool {
        self.edit(key, |line| {
            if !line.waiters.contains_key(&waiter.number)
                && context.has_room_for_waiter(line.waiters.len())
            {
                context.budget.resize(0, BYTES_A_WAITER);
                line.waiters.insert(waiter.number, Arc::clone(&waiter.signal));
                self.waiting.fetch_add(1, Relaxed);
            }
            line.waiters.contains_key(&waiter.number)
        })
    }

    pub(crate) fn leave(&self, key: &StoredKey, waiter: &Waiter, context: &Context) {
        self.edit(key, |line| {
            if line.waiters.remove(&waiter.number).is_some() {
                context.budget.resize(BYTES_A_WAITER, 0);
                self.waiting.fetch_sub(1, Relaxed);
                if line.waiters.first_key_value().is_some_and(|(&next, _)| next > waiter.number) {
                    line.wake_head();
                }
            }
        });
    }

    pub(crate) fn note(&self, key: &StoredKey, head: Head) {
        if let Some(line) = self.by_key.lock().get_mut(key) {
            line.head = head;
        }
        self.recent.lock()[usize::from(key.tag) % RECENT] = Some((key.clone(), head));
    }

    /// The [`Head::as_of`] of the next waiter to ask.
    pub(crate) fn as_of(&self, key: &StoredKey, now: Nanos) -> u64 {
        if let Some(line) = self.by_key.lock().get(key).filter(|line| !line.waiters.is_empty()) {
            return line.head.as_of;
        }
        match &self.recent.lock()[usize::from(key.tag) % RECENT] {
            Some((noted, head)) if noted == key && now <= head.due + MAX_LATENESS => head.as_of,
            _ => 0,
        }
    }

    /// Tells the first waiter that its prospects have changed.
    pub(crate) fn disturb(&self, key: &StoredKey) {
        self.by_key.lock().get(key).into_iter().for_each(Line::wake_head);
    }

    pub(crate) fn disturb_all(&self) {
        self.by_key.lock().values().for_each(Line::wake_head);
    }

    /// A waiter for several limits keeps its place in one that has gone into shadow mode, so those
    /// behind it are woken too.
    pub(crate) fn wake_all(&self) {
        let by_key = self.by_key.lock();
        let signals: Vec<_> =
            by_key.values().flat_map(|line| line.waiters.values().cloned()).collect();
        drop(by_key);
        signals.iter().for_each(|signal| signal.notify_one());
    }

    pub(crate) fn count_receipts(&self, key: &StoredKey, change: isize) {
        self.edit(key, |line| {
            line.open_receipts = line.open_receipts.saturating_add_signed(change)
        });
    }

    /// Whether a refund by this process could serve a waiter sooner than the algorithm says.
    pub(crate) fn expects_refunds(&self, key: &StoredKey) -> bool {
        self.by_key.lock().get(key).is_some_and(|line| line.open_receipts > 0)
    }

    fn edit<R>(&self, key: &StoredKey, edit: impl FnOnce(&mut Line) -> R) -> R {
        let mut by_key = self.by_key.lock();
        let line = by_key.entry(key.clone()).or_default();
        let result = edit(line);
        if line.waiters.is_empty() {
            line.head = Head::default();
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
