//! What visits every key of a shard: dropping the expired, and changing the settings.

use std::hash::Hash;
use std::sync::Arc;

use ahash::RandomState;
use hashbrown::HashTable;

use super::own_settings::{OwnSettings, Packer};
use super::{Discarded, Entry, Shard, insert};
use crate::cell::Cell;
use crate::step::rescale;
use crate::{Algorithm, Key, Nanos};

/// What becomes of a key whose cell has no handle.
enum Successor<A: Algorithm> {
    State(A::State),
    OwnSettings(OwnSettings<A>),
    Expired,
}

impl<K: Key, A: Algorithm> Shard<K, A> {
    /// Drops what has expired, gives memory back, and returns the earliest expiry that is left.
    pub(in crate::keyed) fn sweep(&mut self, discarded: &mut Discarded) -> Nanos {
        let earliest = self.sweep_cells();
        let (now, base, algorithm, hasher) = (self.now, self.base, &self.algorithm, &self.hasher);
        let mut sweeper = Sweeper { now, earliest, hasher, discarded };
        sweeper.sweep(&mut self.packed, |word| algorithm.forget_at(&algorithm.unpack(*word, base)));
        sweeper.sweep(&mut self.plain, |state| algorithm.forget_at(state));
        sweeper.sweep(&mut self.own, OwnSettings::forget_at);
        let earliest = sweeper.earliest;
        if self.plain.iter().any(|(_, state)| algorithm.pack(state, now).is_some()) {
            self.unpack_all();
            self.pack_all();
        }
        self.shrink();
        earliest
    }

    /// Drops idle cells, and puts the keys that need no more than a state and settings back among those.
    fn sweep_cells(&mut self) -> Nanos {
        let (mut earliest, mut packer, mut successors) = (Nanos::NEVER, Packer::new(), Vec::new());
        let Self { now, algorithm, cells, .. } = self;
        let leaving = cells.extract_if(|(_, cell)| {
            // Handles are only made under this shard's lock, so a cell with none stays so.
            if Arc::strong_count(cell) > 1 {
                earliest = Nanos::ZERO;
                return false;
            }
            let successor = cell.with_key_contents(*now, |contents| {
                *now = contents.line.now();
                let successor = match &contents.limit {
                    _ if contents.forget_at() <= *now => Some(Successor::Expired),
                    _ if !contents.line.is_quiet() => None,
                    limit if limit.has_own_settings => {
                        packer.pack(limit, *now).map(Successor::OwnSettings)
                    }
                    limit => (limit.algorithm == *algorithm)
                        .then(|| Successor::State(limit.state.clone())),
                };
                earliest =
                    if successor.is_none() { earliest.min(contents.forget_at()) } else { earliest };
                successor
            });
            successor.map(|successor| successors.push(successor)).is_some()
        });
        let keys: Vec<_> = leaving.map(|(key, _)| key).collect();
        for (key, successor) in keys.into_iter().zip(successors) {
            let hash = self.hasher.hash_one(&key);
            match successor {
                Successor::State(state) => self.insert(hash, key, Entry::State(state)),
                Successor::OwnSettings(own) => {
                    insert(&mut self.own, &self.hasher, hash, (key, own))
                }
                Successor::Expired => {}
            }
        }
        earliest
    }

    /// Moves every state to `algorithm`, and returns the cells, which have locks of their own.
    pub(in crate::keyed) fn reconfigure(&mut self, algorithm: &A) -> Vec<Arc<Cell<A>>> {
        self.unpack_all();
        let states = self.plain.iter_mut().map(|(_, state)| state).chain([&mut self.unused]);
        states.for_each(|state| _ = rescale(algorithm, &self.algorithm, state, self.now));
        self.algorithm = algorithm.clone();
        self.pack_all();
        self.shrink();
        self.cells().cloned().collect()
    }

    fn unpack_all(&mut self) {
        for (key, word) in self.packed.drain() {
            let hash = self.hasher.hash_one(&key);
            insert(
                &mut self.plain,
                &self.hasher,
                hash,
                (key, self.algorithm.unpack(word, self.base)),
            );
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
        shrink(&mut self.own, &self.hasher);
        self.measure_heap();
    }
}

struct Sweeper<'a> {
    now: Nanos,
    /// Of the expiries that are left.
    earliest: Nanos,
    hasher: &'a RandomState,
    discarded: &'a mut Discarded,
}

impl Sweeper<'_> {
    /// Counting is several times faster than removing, so it moves whichever keys are fewer.
    fn sweep<K: Key, V: Send + 'static>(
        &mut self,
        table: &mut HashTable<(K, V)>,
        forget_at: impl Fn(&V) -> Nanos,
    ) {
        let (now, mut live) = (self.now, 0);
        for expiry in table.iter().map(|(_, it)| forget_at(it)).filter(|&expiry| expiry > now) {
            (self.earliest, live) = (self.earliest.min(expiry), live + 1);
        }
        if live == table.len() {
            return;
        } else if !is_sparse(live, table) {
            return table.retain(|(_, it)| forget_at(it) > now);
        }
        // A key's hash may panic, so all are made before any key is moved.
        let buckets = table.iter_buckets().take(if live > 0 { usize::MAX } else { 0 });
        let hash_if_live = |bucket| {
            let (key, it) = table.get_bucket(bucket)?;
            (forget_at(it) > now).then(|| (bucket, self.hasher.hash_one(key)))
        };
        let moving: Vec<_> = buckets.filter_map(hash_if_live).collect();
        let mut old = std::mem::replace(table, HashTable::with_capacity(moving.len() * 2));
        for (bucket, hash) in moving {
            let entry = old.get_bucket_entry(bucket).ok().expect("it has just been seen");
            insert(table, self.hasher, hash, entry.remove().0);
        }
        self.discarded.push(Box::new(old));
    }
}

fn is_sparse<T>(len: usize, table: &HashTable<T>) -> bool {
    len <= table.num_buckets() / 8
}

/// Leaves room to double, so that a table near the threshold does not shrink and grow by turns.
fn shrink<K: Hash, V>(table: &mut HashTable<(K, V)>, hasher: &RandomState) {
    if is_sparse(table.len(), table) {
        table.shrink_to(table.len() * 2, |(key, _)| hasher.hash_one(key));
    }
}
