//! What visits every key of a shard: dropping the expired, and changing the settings.

use std::hash::Hash;
use std::sync::Arc;

use ahash::RandomState;
use hashbrown::HashTable;

use super::{Entry, Shard, insert};
use crate::cell::Cell;
use crate::step::rescale;
use crate::{Algorithm, Key, Nanos};

impl<K: Key, A: Algorithm> Shard<K, A> {
    /// Drops what has expired, gives memory back, and returns the earliest expiry that is left.
    pub(in crate::keyed) fn sweep(&mut self) -> Nanos {
        let mut earliest = self.sweep_cells();
        let (now, base, rule) = (self.now, self.base, &self.rule);
        let mut is_live = |state: &A::State| {
            let forget_at = rule.forget_at(state);
            earliest = if forget_at > now { earliest.min(forget_at) } else { earliest };
            forget_at > now
        };
        self.packed.retain(|(_, word)| is_live(&rule.unpack(*word, base)));
        self.plain.retain(|(_, state)| is_live(state));
        if self.plain.iter().any(|(_, state)| rule.pack(state, now).is_some()) {
            self.unpack_all();
            self.pack_all();
        }
        self.shrink();
        earliest
    }

    /// Drops idle cells, and turns those that need no more than a state back into one.
    fn sweep_cells(&mut self) -> Nanos {
        let mut earliest = Nanos::NEVER;
        let Self { now, rule, cells, .. } = self;
        let leaving = cells.extract_if(|(_, cell)| {
            // Handles are only made under this shard's lock, so a cell with none stays so.
            if Arc::strong_count(cell) > 1 {
                earliest = Nanos::ZERO;
                return false;
            }
            let (cell_time, kept_until) = cell.with_key_slot(*now, |slot| {
                let is_plain =
                    slot.line.is_quiet() && !slot.meter.has_own_rule && slot.meter.rule == *rule;
                (slot.line.now(), if is_plain { Nanos::ZERO } else { slot.forget_at() })
            });
            *now = cell_time;
            earliest = if kept_until > cell_time { earliest.min(kept_until) } else { earliest };
            kept_until <= cell_time
        });
        for (key, cell) in leaving.collect::<Vec<_>>() {
            let now = self.now;
            let live_state = cell.with_key_slot(now, |slot| {
                (slot.forget_at() > now).then(|| slot.meter.state.clone())
            });
            if let Some(state) = live_state {
                self.insert(self.hasher.hash_one(&key), key, Entry::State(state));
            }
        }
        earliest
    }

    /// Moves every state to `rule`, and returns the cells, which have locks of their own.
    pub(in crate::keyed) fn reconfigure(&mut self, rule: &A) -> Vec<Arc<Cell<A>>> {
        self.unpack_all();
        let states = self.plain.iter_mut().map(|(_, state)| state).chain([&mut self.unused]);
        states.for_each(|state| _ = rescale(rule, &self.rule, state, self.now));
        self.rule = rule.clone();
        self.pack_all();
        self.shrink();
        self.cells().cloned().collect()
    }

    fn unpack_all(&mut self) {
        for (key, word) in self.packed.drain() {
            let hash = self.hasher.hash_one(&key);
            insert(&mut self.plain, &self.hasher, hash, (key, self.rule.unpack(word, self.base)));
        }
    }

    /// Packs what fits when counted from now. Nothing is packed when this begins.
    fn pack_all(&mut self) {
        if A::PACKS {
            for (key, state) in std::mem::take(&mut self.plain) {
                self.insert(self.hasher.hash_one(&key), key, Entry::State(state));
            }
        }
    }

    fn shrink(&mut self) {
        shrink(&mut self.packed, &self.hasher);
        shrink(&mut self.plain, &self.hasher);
        shrink(&mut self.cells, &self.hasher);
        self.measure_heap();
    }
}

/// Leaves room to double, so that a table near the threshold does not shrink and grow by turns.
fn shrink<K: Hash, V>(table: &mut HashTable<(K, V)>, hasher: &RandomState) {
    if table.len() <= table.num_buckets() / 8 {
        table.shrink_to(table.len() * 2, |(key, _)| hasher.hash_one(key));
    }
}
