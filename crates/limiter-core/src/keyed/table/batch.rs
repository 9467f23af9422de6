//! Many requests in one call.

use std::sync::atomic::Ordering::Relaxed;

use smallvec::SmallVec;

use super::{KEY_TOO_LONG, MAX_SHARDS, Table};
use crate::step::Request;
use crate::{Algorithm, Decision, Key, KeyRef};

/// How many requests of a batch share a clock read.
const BATCH_CHUNK: usize = 64;

impl<K: Key, A: Algorithm> Table<K, A> {
    pub(in crate::keyed) fn decide_batch<'k, Q: KeyRef<K> + ?Sized + 'k>(
        &self,
        mut requests: impl Iterator<Item = (&'k Q, u64)>,
        decisions: &mut Vec<Decision>,
    ) {
        let mut chunk = SmallVec::<_, BATCH_CHUNK>::new();
        loop {
            chunk.clear();
            chunk.extend(
                requests
                    .by_ref()
                    .take(BATCH_CHUNK)
                    .map(|(key, cost)| (self.hash(key).ok(), key, cost)),
            );
            if chunk.is_empty() {
                return;
            }
            self.touch_all(&chunk);
            let now = self.context.clock.now();
            decisions.extend(chunk.iter().map(|&(hash, key, cost)| match hash {
                Some(hash) => self.decide_at(hash, key, Request::take(cost), Some(now)),
                None => self.context.report(Err(KEY_TOO_LONG)),
            }));
        }
    }

    /// Fetches the keys' memory all at once. A lock operation waits for earlier loads, so all the
    /// locks come first. A shard that is busy is passed over, since this is only a head start.
    fn touch_all<Q: KeyRef<K> + ?Sized>(&self, chunk: &[(Option<u64>, &Q, u64)]) {
        if !self.outgrew_cache.load(Relaxed) {
            return;
        }
        let mut held = [const { None }; MAX_SHARDS];
        let keys = chunk.iter().filter_map(|&(hash, key, _)| Some((hash?, key)));
        for index in keys.clone().map(|(hash, _)| self.shards.index_of(hash)) {
            held[index] = held[index].take().or_else(|| self.shards.get(index).lock.try_lock());
        }
        for (hash, key) in keys {
            if let Some(guard) = &held[self.shards.index_of(hash)] {
                guard.shard.touch(hash, key);
            }
        }
    }
}
