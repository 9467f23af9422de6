//! Giving a key a cell, for its handles and receipts.

use std::sync::Arc;

use super::Table;
use super::editor::Editor;
use crate::budget::Purpose;
use crate::cell::Cell;
use crate::keyed::shard::{Entry, Home};
use crate::{Algorithm, Denied, Key, KeyRef, Nanos};

impl<K: Key, A: Algorithm> Table<K, A> {
    /// The key's cell, which it gets now if it had none, and the time.
    #[inline]
    pub(in crate::keyed) fn cell<Q: KeyRef<K> + ?Sized>(
        &self,
        key: &Q,
    ) -> Result<(Arc<Cell<A>>, Nanos), Denied> {
        let (hash, now) = (self.hash(key)?, self.context.clock.now());
        let index = self.shards.index_of(hash);
        let guard = self.shards.get(index).lock.lock();
        match guard.shard.cell(hash, key) {
            // A handle may leave the key idle at any moment, and tells nobody. So a sweep has to be due.
            Some(cell) if self.shards.sweep_at(index) <= now.max(guard.rests_until) => {
                Ok((Arc::clone(cell), now))
            }
            _ => {
                drop(guard);
                Ok((self.make_cell(hash, key, now)?, now))
            }
        }
    }

    #[inline(never)]
    fn make_cell<Q: KeyRef<K> + ?Sized>(
        &self,
        hash: u64,
        key: &Q,
        now: Nanos,
    ) -> Result<Arc<Cell<A>>, Denied> {
        self.with_room(self.edit(self.shards.index_of(hash), now), hash, |editor| {
            editor.cell_for(hash, key)
        })
    }

    pub(in crate::keyed) fn detached_cell(&self) -> Arc<Cell<A>> {
        let editor = self.edit(0, self.context.clock.now());
        editor.new_cell(editor.unused())
    }
}

impl<K: Key, A: Algorithm> Editor<'_, K, A> {
    /// `None` if there is no room for a cell.
    pub(super) fn cell_for<Q: KeyRef<K> + ?Sized>(
        &mut self,
        hash: u64,
        key: &Q,
    ) -> Option<Arc<Cell<A>>> {
        let cell = match self.cell(hash, key) {
            Some(cell) => Arc::clone(cell),
            None => {
                let bytes = Cell::<A>::BYTES + self.growth(Home::Cells);
                self.table.context.budget.has_room(Purpose::KnownKey, bytes).then_some(())?;
                let (key, limit) = match self.take(hash, key) {
                    Some(known) => known,
                    None => {
                        self.reserve(hash, key, Home::Cells, Cell::<A>::BYTES)?;
                        (key.to_key(), self.unused())
                    }
                };
                let cell = self.new_cell(limit);
                self.insert(hash, key, Entry::Cell(Arc::clone(&cell)));
                cell
            }
        };
        self.expect_expiry(self.now());
        Some(cell)
    }
}
