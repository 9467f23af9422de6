//! Keeping the table's budget told of a shard's memory. A cell counts its own.

use std::mem::needs_drop;

use hashbrown::HashTable;

use super::{Home, Shard};
use crate::keyed::probe;
use crate::{Algorithm, Key};

impl<K: Key, A: Algorithm> Shard<K, A> {
    /// The bytes by which the table of `home` would grow to take one more key.
    #[inline]
    pub(in crate::keyed) fn growth(&self, home: Home) -> usize {
        match home {
            Home::Cells => growth(&self.cells),
            Home::States if A::PACKS => growth(&self.packed),
            Home::States => growth(&self.plain),
        }
    }

    /// The share of `home` that is taken, of what it holds before it has to grow.
    pub(in crate::keyed) fn occupancy(&self, home: Home) -> f64 {
        let (len, capacity) = match home {
            Home::Cells => (self.cells.len(), self.cells.capacity()),
            Home::States if A::PACKS => (self.packed.len(), self.packed.capacity()),
            Home::States => (self.plain.len(), self.plain.capacity()),
        };
        len as f64 / capacity.max(1) as f64
    }

    /// Tells the budget what has changed since it was last told.
    #[inline]
    pub(in crate::keyed) fn report_bytes(&mut self) {
        let tables = self.packed.allocation_size()
            + self.plain.allocation_size()
            + self.cells.allocation_size()
            + self.own.allocation_size();
        let bytes = tables + self.heap_bytes;
        if bytes != self.reported_bytes {
            self.budget.resize(std::mem::replace(&mut self.reported_bytes, bytes), bytes);
        }
    }

    /// For a key that has been taken out.
    pub(super) fn uncount(&mut self, key: &K, state_bytes: usize) {
        self.heap_bytes = self.heap_bytes.saturating_sub(probe::heap_bytes::<K>(key) + state_bytes);
    }

    /// Counts afresh, after many keys have gone or moved.
    pub(super) fn measure_heap(&mut self) {
        self.heap_bytes = key_bytes(&self.packed) + key_bytes(&self.plain) + key_bytes(&self.cells);
        self.heap_bytes +=
            key_bytes(&self.own) + self.own.iter().map(|(_, it)| it.heap_bytes()).sum::<usize>();
        if needs_drop::<A::State>() {
            self.heap_bytes +=
                self.plain.iter().map(|(_, it)| self.algorithm.heap_bytes(it)).sum::<usize>();
        }
    }
}

#[inline]
fn growth<T>(table: &HashTable<T>) -> usize {
    // A table that is full only of what has been removed is tidied in place.
    if table.len() < table.capacity() || table.len() < table.num_buckets() / 8 * 7 / 2 {
        return 0;
    }
    table.allocation_size().max(4 * size_of::<T>())
}

fn key_bytes<K: Key, V>(table: &HashTable<(K, V)>) -> usize {
    if needs_drop::<K>() {
        table.iter().map(|(key, _)| probe::heap_bytes::<K>(key)).sum()
    } else {
        0
    }
}
