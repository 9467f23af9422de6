use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::Table;
use super::shards::Guarded;
use crate::budget::Purpose;
use crate::cell::{Cell, LimitState};
use crate::keyed::shard::{Discarded, Home, Shard};
use crate::keyed::{crowding, probe};
use crate::sync::MutexGuard;
use crate::{Algorithm, Key, KeyRef, Nanos};

/// A shard this small is swept whenever a key has expired. A larger one rests in between.
pub(super) const SMALL_SHARD: usize = 64;

/// The rest after a sweep, per key of the table, when room is needed. A key takes a few
/// nanoseconds to visit, so a flood at the ceiling spends about a tenth of its time sweeping.
const REST_PER_KEY: u64 = 50;

/// Cells that have come since a sweep this recent are likely to be wanted again, and cost less to keep than to make.
const CELLS_REST: Nanos = Nanos(10_000_000);

/// A locked shard that may gain or lose keys. The ceiling's count and the budget are put right when
/// it is dropped, so a panic in a key's code cannot leak room.
pub(super) struct Editor<'a, K: Key, A: Algorithm> {
    pub(super) table: &'a Table<K, A>,
    pub(super) index: usize,
    guard: MutexGuard<'a, Guarded<K, A>>,
    /// After `guard`, so that it is dropped once the shard is unlocked.
    pub(super) key_report: KeyReport<'a, K, A>,
    /// Likewise. Freeing a large table takes longer than sweeping it.
    discarded: Discarded,
}

/// Keys gained or lost. Dropping it runs the application's recorder and subscriber.
pub(super) struct KeyReport<'a, K: Key, A: Algorithm> {
    pub(super) table: &'a Table<K, A>,
    pub(super) change: isize,
}

impl<K: Key, A: Algorithm> Drop for KeyReport<'_, K, A> {
    #[inline]
    fn drop(&mut self) {
        if self.change != 0 {
            self.table.note_size(self.change);
        }
    }
}

impl<'a, K: Key, A: Algorithm> Editor<'a, K, A> {
    pub(super) fn new(
        table: &'a Table<K, A>,
        index: usize,
        guard: MutexGuard<'a, Guarded<K, A>>,
    ) -> Self {
        Self {
            table,
            index,
            guard,
            key_report: KeyReport { table, change: 0 },
            discarded: Discarded::new(),
        }
    }

    pub(super) fn new_cell(&self, limit: LimitState<A>) -> Arc<Cell<A>> {
        Arc::new(Cell::new(limit, Arc::clone(&self.table.context), self.now(), true))
    }

    /// Whether the table would take `key`, with `extra_bytes` for its state or cell.
    #[inline(always)]
    pub(super) fn has_room<Q: KeyRef<K> + ?Sized>(
        &self,
        hash: u64,
        key: &Q,
        home: Home,
        extra_bytes: usize,
    ) -> bool {
        let Table { ceiling, context, evicts, .. } = self.table;
        let bytes = self.growth(home) + probe::heap_bytes::<K>(key) + extra_bytes;
        if ceiling.is_reached() || !context.budget.has_room(Purpose::NewKey, bytes) {
            return false;
        }
        let is_half_full = ceiling.is_half_full()
            || context.budget.used() > context.budget.limit(Purpose::NewKey) / 2;
        !is_half_full || *evicts || self.is_within_share(hash, key, home)
    }

    /// Whether a table that is filling up may take one more address from the network of `key`.
    #[inline(never)]
    fn is_within_share<Q: KeyRef<K> + ?Sized>(&self, hash: u64, key: &Q, home: Home) -> bool {
        let Table { ceiling, context, .. } = self.table;
        let in_bytes = context.budget.used() as f64 / context.budget.limit(Purpose::NewKey) as f64;
        // Past half of the bytes the shards cannot all double, so the room in this one may be its last.
        let in_shard = if in_bytes > 0.5 { self.occupancy(home) } else { 0.0 };
        let fullness = ceiling.fullness().max(in_bytes).max(in_shard);
        let has_had_its_share = |address| {
            crowding::has_had_its_share(address, self.sample_addresses(hash as usize), fullness)
        };
        fullness < crowding::CROWDED || !probe::borrowed_address(key).is_some_and(has_had_its_share)
    }

    /// Takes room for `key`. Expired keys go first if the shard would have to grow.
    #[inline(always)]
    pub(super) fn reserve<Q: KeyRef<K> + ?Sized>(
        &mut self,
        hash: u64,
        key: &Q,
        home: Home,
        extra_bytes: usize,
    ) -> Option<()> {
        let is_worth_a_sweep =
            matches!(home, Home::States) || self.now() >= self.guard.swept_at + CELLS_REST;
        if self.is_full(home)
            && is_worth_a_sweep
            && self.table.shards.sweep_at(self.index) <= self.now()
        {
            self.sweep();
        }
        (self.has_room(hash, key, home, extra_bytes) && self.table.ceiling.admit()).then(|| {
            self.guard.counted += 1;
            self.key_report.change += 1;
        })
    }

    pub(super) fn expect_expiry(&mut self, at: Nanos) {
        let at = at.max(self.guard.rests_until);
        if at < self.table.shards.sweep_at(self.index) {
            self.table.shards.get(self.index).sweep_at.store(at.0, Relaxed);
        }
    }

    pub(super) fn sweep(&mut self) {
        let earliest = self.guard.shard.sweep(&mut self.discarded);
        let keys = if self.len() > SMALL_SHARD {
            self.sweep_effort() * self.table.shards.len()
        } else {
            0
        };
        self.guard.swept_at = self.now();
        self.guard.rests_until = self.now() + Nanos(REST_PER_KEY * keys as u64);
        self.table
            .shards
            .get(self.index)
            .sweep_at
            .store(earliest.max(self.guard.rests_until).0, Relaxed);
        self.recount();
    }

    #[inline(always)]
    fn recount(&mut self) {
        let gone = self.guard.counted - self.len();
        if gone > 0 {
            self.guard.counted -= gone;
            self.table.ceiling.release(gone);
            self.key_report.change -= gone as isize;
        }
        self.report_bytes();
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

impl<K: Key, A: Algorithm> Table<K, A> {
    pub(super) fn edit(&self, index: usize, now: Nanos) -> Editor<'_, K, A> {
        let mut guard = self.shards.get(index).lock.lock();
        guard.shard.advance(now);
        Editor::new(self, index, guard)
    }

    /// Unlocks, then makes sure that the cleaner knows of the shard's next expiry.
    #[inline(always)]
    pub(super) fn finish(&self, editor: Editor<'_, K, A>) {
        let sweep_at = self.shards.sweep_at(editor.index);
        drop(editor);
        self.cleaner.call_at(sweep_at, &self.context.clock);
    }
}
