//! The keys that are refused most, in fixed memory.
//!
//! This is the Space-Saving algorithm. A key that is not on a full list takes the place of the one
//! with the lowest count, and starts from that count. So no key with over a 32nd of all refusals can
//! be missing.

use parking_lot::Mutex;

use crate::key::KeyBytes;

const LISTED: usize = 32;

/// A key that has been refused often.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RefusedKey {
    /// Its bytes, or the SHA-256 of them in hex if there were over 64.
    pub key: Vec<u8>,
    /// It was refused at least this many times.
    pub refusals: u64,
}

#[derive(Default)]
pub(crate) struct MostRefused(Mutex<Vec<Counter>>);

struct Counter {
    key: KeyBytes,
    /// Rules most other keys out without comparing their bytes.
    fingerprint: u64,
    count: u64,
    /// How much of the count was its predecessors'.
    inherited: u64,
}

impl MostRefused {
    /// A refusal is left out rather than wait for another thread's.
    pub(crate) fn count(&self, key: &KeyBytes) {
        let Some(mut counters) = self.0.try_lock() else { return };
        let fingerprint = ahash::RandomState::with_seeds(0, 0, 0, 0).hash_one(key.as_bytes());
        let is_own = |counter: &Counter| counter.fingerprint == fingerprint && counter.key == *key;
        let index = counters.iter().position(is_own).unwrap_or_else(|| {
            let inherited = if counters.len() == LISTED {
                counters.pop().map_or(0, |last| last.count)
            } else {
                0
            };
            counters.push(Counter { key: key.clone(), fingerprint, count: inherited, inherited });
            counters.len() - 1
        });
        // They stay in order, so that a flooding key is found at once and the lowest is last.
        let count = counters[index].count;
        let first_equal = counters.partition_point(|counter| counter.count > count);
        counters[index].count += 1;
        counters.swap(first_equal, index);
    }

    pub(crate) fn list(&self) -> Vec<RefusedKey> {
        let listed = |it: &Counter| RefusedKey {
            key: it.key.as_bytes().into(),
            refusals: it.count - it.inherited,
        };
        let mut keys: Vec<_> = self.0.lock().iter().map(listed).collect();
        keys.sort_by_key(|key| std::cmp::Reverse(key.refusals));
        keys
    }
}
