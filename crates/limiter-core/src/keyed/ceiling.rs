use std::sync::atomic::Ordering::Relaxed;

use crate::sync::AtomicUsize;

/// Counts a table's keys across its shards, and never past the most that it may hold.
#[repr(align(64))] // Every insert writes here; decisions on known keys must not share the line.
pub(super) struct Ceiling {
    keys: AtomicUsize,
    max_keys: usize,
}

impl Ceiling {
    pub(super) fn new(max_keys: usize) -> Self {
        Self { keys: AtomicUsize::new(0), max_keys }
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.keys.load(Relaxed)
    }

    #[inline]
    pub(super) fn is_reached(&self) -> bool {
        self.len() >= self.max_keys
    }

    #[inline]
    pub(super) fn is_half_full(&self) -> bool {
        self.len() >= self.max_keys / 2
    }

    /// The share of the most that is taken.
    pub(super) fn fullness(&self) -> f64 {
        self.len() as f64 / self.max_keys as f64
    }

    /// Counts one more key, if there is room for it.
    #[inline]
    pub(super) fn admit(&self) -> bool {
        let add_one = |keys| (keys < self.max_keys).then(|| keys + 1);
        self.keys.fetch_update(Relaxed, Relaxed, add_one).is_ok()
    }

    pub(super) fn release(&self, keys: usize) {
        self.keys.fetch_sub(keys, Relaxed);
    }
}
