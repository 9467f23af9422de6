//! What looks at a few of a shard's keys, from a place that a random number picks.

use std::sync::Arc;

use hashbrown::HashTable;

use super::Shard;
use crate::keyed::{crowding, probe};
use crate::{Algorithm, IpKey, Key, Nanos};

/// How many keys eviction compares.
const EVICTION_SAMPLE: usize = 8;

impl<K: Key, A: Algorithm> Shard<K, A> {
    /// Forgets the key closest to expiry among a few.
    pub(in crate::keyed) fn evict(&mut self, random: usize) -> bool {
        let (algorithm, now, base) = (&self.algorithm, self.now, self.base);
        let packed = |&word: &u64| Some(algorithm.forget_at(&algorithm.unpack(word, base)));
        let evicted = (evict(&mut self.packed, random, packed).map(|(key, _)| (key, 0)))
            .or_else(|| {
                let (key, state) =
                    evict(&mut self.plain, random, |it| Some(algorithm.forget_at(it)))?;
                Some((key, algorithm.heap_bytes(&state)))
            })
            .or_else(|| Some((evict(&mut self.own, random, |it| Some(it.forget_at()))?.0, 0)))
            .or_else(|| {
                let (key, _) = evict(&mut self.cells, random, |cell| {
                    let has_handle = Arc::strong_count(cell) > 1;
                    (!has_handle)
                        .then(|| cell.with_key_contents(now, |contents| contents.forget_at()))
                })?;
                Some((key, 0))
            });
        evicted.map(|(key, state_bytes)| self.uncount(&key, state_bytes)).is_some()
    }

    /// The addresses of a few keys. Each of the tables gives its share.
    pub(in crate::keyed) fn sample_addresses(
        &self,
        random: usize,
    ) -> impl Iterator<Item = Option<IpKey>> {
        let len = self.len().max(1);
        let keys = (keys(&self.packed, random, len))
            .chain(keys(&self.plain, random, len))
            .chain(keys(&self.cells, random, len))
            .chain(keys(&self.own, random, len));
        keys.map(probe::address)
    }
}

fn keys<K, V>(table: &HashTable<(K, V)>, random: usize, all: usize) -> impl Iterator<Item = &K> {
    let share = (crowding::SAMPLE * table.len() + all / 2) / all;
    entries(table, random).take(share).map(|(_, (key, _))| key)
}

/// Every entry, with the index of its bucket.
fn entries<T>(table: &HashTable<T>, random: usize) -> impl Iterator<Item = (usize, &T)> {
    let buckets = table.num_buckets();
    let indices = (0..buckets).map(move |step| random.wrapping_add(step) & (buckets - 1));
    indices.filter_map(|index| Some((index, table.get_bucket(index)?)))
}

/// `forget_at` is `None` for an entry that may not be evicted.
fn evict<K, V>(
    table: &mut HashTable<(K, V)>,
    random: usize,
    forget_at: impl Fn(&V) -> Option<Nanos>,
) -> Option<(K, V)> {
    let candidates =
        entries(table, random).filter_map(|(index, (_, it))| Some((forget_at(it)?, index)));
    let (_, victim) = candidates.take(EVICTION_SAMPLE).min()?;
    Some(table.get_bucket_entry(victim).ok()?.remove().0)
}
