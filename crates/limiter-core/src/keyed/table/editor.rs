use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::Table;
use crate::cell::Cell;
use crate::keyed::shard::Shard;
use crate::sync::MutexGuard;
use crate::{Algorithm, Key, Nanos};

/// A shard this small is swept whenever a key has expired. A larger one rests in between.
pub(super) const SMALL_SHARD: usize = 64;

/// The rest after a sweep, per key of the table, when room is needed. A key takes a few
/// nanoseconds to visit, so a flood at the ceiling spends about a tenth of its time sweeping.
const REST_PER_KEY: u64 = 50;

/// What a shard's lock guards.
#[repr(C)]
pub(super) struct Guarded<K, A: Algorithm> {
    pub(super) shard: Shard<K, A>,
    /// This shard's part of the ceiling's count.
    counted: usize,
    rests_until: Nanos,
}

impl<K, A: Algorithm> Guarded<K, A> {
    pub(super) fn new(shard: Shard<K, A>) -> Self {
        Self { shard, counted: 0, rests_until: Nanos::ZERO }
    }
}

/// A locked shard that may gain or lose keys. The ceiling's count is put right when it is dropped,
/// so a panic in a key's code cannot leak room.
pub(super) struct Editor<'a, K: Key, A: Algorithm> {
    pub(super) table: &'a Table<K, A>,
    pub(super) index: usize,
    pub(super) guard: MutexGuard<'a, Guarded<K, A>>,
}

impl<K: Key, A: Algorithm> Editor<'_, K, A> {
    pub(super) fn new_cell(&self, state: Option<A::State>) -> Arc<Cell<A>> {
        Arc::new(Cell::new(self.usage(state), Arc::clone(&self.table.context), self.now(), true))
    }

    /// Takes room for one more key. Expired keys go first if the shard would have to grow.
    pub(super) fn reserve(&mut self, would_grow: fn(&Shard<K, A>) -> bool) -> Option<()> {
        if would_grow(self) && self.table.sweep_at(self.index) <= self.now() {
            self.sweep();
        }
        self.table.ceiling.admit().then(|| {
            self.guard.counted += 1;
            self.table.note_size();
        })
    }

    pub(super) fn expect_expiry(&mut self, at: Nanos) {
        let at = at.max(self.guard.rests_until);
        if at < self.table.sweep_at(self.index) {
            self.table.sweep_at[self.index].store(at.0, Relaxed);
        }
    }

    pub(super) fn sweep(&mut self) {
        let earliest = self.guard.shard.sweep();
        let keys = if self.len() > SMALL_SHARD {
            self.sweep_effort() * self.table.sweep_at.len()
        } else {
            0
        };
        self.guard.rests_until = self.now() + Nanos(REST_PER_KEY * keys as u64);
        self.table.sweep_at[self.index].store(earliest.max(self.guard.rests_until).0, Relaxed);
        self.recount();
    }

    fn recount(&mut self) {
        let gone = self.guard.counted - self.len();
        if gone > 0 {
            self.guard.counted -= gone;
            self.table.ceiling.release(gone);
            self.table.note_size();
        }
    }
}

impl<K: Key, A: Algorithm> Drop for Editor<'_, K, A> {
    fn drop(&mut self) {
        self.recount();
    }
}

impl<K: Key, A: Algorithm> Deref for Editor<'_, K, A> {
    type Target = Shard<K, A>;

    fn deref(&self) -> &Self::Target {
        &self.guard.shard
    }
}

impl<K: Key, A: Algorithm> DerefMut for Editor<'_, K, A> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.guard.shard
    }
}
