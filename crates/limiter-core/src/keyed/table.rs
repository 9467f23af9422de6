use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use arc_swap::ArcSwap;

use super::ceiling::Ceiling;
use super::cleaner::Cleaner;

use super::probe;
use crate::{Key, KeyRef};

use crate::context::Context;
use crate::monitor::HasWaiters;

use crate::sync::Mutex;
use crate::{Algorithm, Denied, Nanos, Options, Reason};

mod batch;
mod cells;
mod changes;
mod decide;
mod editor;
mod reclaim;
mod shards;
mod states;

use shards::Shards;

/// Growing or sweeping stalls one shard, so more shards mean shorter stalls; but their headers
/// compete for the cache with the keys themselves.
const MAX_SHARDS: usize = 128;
const MIN_SHARDS: usize = if cfg!(limiter_loom) { 1 } else { 4 };

/// A table with a low ceiling gets fewer shards, of about this many keys or bytes.
const KEYS_PER_SHARD: usize = 256;
const BYTES_PER_SHARD: usize = 32 * 1024;

const KEY_TOO_LONG: Denied = Denied::new(Reason::KeyTooLong, Nanos::NEVER);

/// A table of fewer keys is likely to be in the cache already.
const CACHED_KEYS: usize = 20_000;

pub(super) struct Table<K, A: Algorithm> {
    shards: Shards<K, A>,
    pub(super) context: Arc<Context>,
    max_key_len: usize,
    /// Only a hint, for the order in which a decision does things.
    outgrew_cache: AtomicBool,
    algorithm: ArcSwap<A>,
    reconfiguring: Mutex<()>,
    evicts: bool,
    cleaner: Cleaner,
    pub(super) ceiling: Ceiling,
}

impl<K: Key, A: Algorithm> Table<K, A> {
    pub(super) fn new(algorithm: A, options: &Options) -> Arc<Self> {
        let now = options.clock.now();

        let count = (options.max_keys / KEYS_PER_SHARD).min(options.max_bytes / BYTES_PER_SHARD);
        let count = count.clamp(MIN_SHARDS, MAX_SHARDS).next_power_of_two();
        let context = Arc::new(Context::new(options));
        let shards = Shards::new(count, algorithm.clone(), Arc::clone(&context.budget), now);
        let table = Arc::new_cyclic(|table: &Weak<Self>| Self {
            shards,
            context,
            max_key_len: options.max_key_len,
            outgrew_cache: AtomicBool::new(false),

            algorithm: ArcSwap::from_pointee(algorithm),
            reconfiguring: Mutex::new(()),
            evicts: options.evicts,
            cleaner: Cleaner::new(table.clone()),
            ceiling: Ceiling::new(options.max_keys),
        });
        table.context.wake_on_shadow(Arc::downgrade(&table));
        table
    }

    pub(super) fn algorithm(&self) -> A {
        A::clone(&self.algorithm.load())
    }

    /// A key that is too long is not even hashed.
    #[inline(always)]
    fn hash<Q: KeyRef<K> + ?Sized>(&self, key: &Q) -> Result<u64, Denied> {
        // A key that owns nothing takes the same room whatever it holds.
        if std::mem::needs_drop::<K>() && probe::key_len(key) > self.max_key_len {
            return Err(KEY_TOO_LONG);
        }
        Ok(self.shards.hasher.hash_one(key))
    }

    fn note_size(&self, change: isize) {
        let keys = self.ceiling.len();
        if self.outgrew_cache.load(Relaxed) != (keys > CACHED_KEYS) {
            self.outgrew_cache.store(keys > CACHED_KEYS, Relaxed);
        }
        self.context.monitor.count_keys(change, keys);
    }
}

impl<K: Key, A: Algorithm> HasWaiters for Table<K, A> {
    fn wake_first_waiters(&self) {
        for index in self.shards.in_use() {
            let cells: Vec<_> = self.edit(index, Nanos::ZERO).cells().cloned().collect();
            cells.iter().for_each(|cell| cell.wake_first_waiters());
        }
    }
}

impl<K, A: Algorithm> Drop for Table<K, A> {
    fn drop(&mut self) {
        if let keys @ 1.. = self.ceiling.len() {
            self.context.monitor.count_keys(-(keys as isize), 0);
        }
    }
}
