use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use arc_swap::ArcSwap;

use super::ceiling::Ceiling;
use super::cleaner::Cleaner;
use super::shard::{Entry, Home};
use super::{Key, KeyRef, probe};

use crate::cell::Signal;
use crate::context::Context;
use crate::monitor::HasWaiters;
use crate::step::Request;
use crate::sync::{Mutex, MutexGuard};
use crate::{Algorithm, Decision, Denied, Nanos, Options, Reason};

mod batch;
mod cells;
mod editor;
mod reclaim;
mod shards;
mod states;

use editor::{Editor, Guarded, KeyReport};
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
    rule: ArcSwap<A>,
    reconfiguring: Mutex<()>,
    evicts: bool,
    cleaner: Cleaner,
    pub(super) ceiling: Ceiling,
}

impl<K: Key, A: Algorithm> Table<K, A> {
    pub(super) fn new(rule: A, options: &Options) -> Arc<Self> {
        let now = options.clock.now();

        let count = (options.max_keys / KEYS_PER_SHARD).min(options.max_bytes / BYTES_PER_SHARD);
        let count = count.clamp(MIN_SHARDS, MAX_SHARDS).next_power_of_two();
        let context = Arc::new(Context::new(options));
        let shards = Shards::new(count, rule.clone(), Arc::clone(&context.budget), now);
        let table = Arc::new_cyclic(|table: &Weak<Self>| Self {
            shards,
            context,
            max_key_len: options.max_key_len,
            outgrew_cache: AtomicBool::new(false),

            rule: ArcSwap::from_pointee(rule),
            reconfiguring: Mutex::new(()),
            evicts: options.evicts,
            cleaner: Cleaner::new(table.clone()),
            ceiling: Ceiling::new(options.max_keys),
        });
        table.context.wake_on_shadow(Arc::downgrade(&table));
        table
    }

    pub(super) fn rule(&self) -> A {
        A::clone(&self.rule.load())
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

    /// Decides, and reports the decision if it is final.
    #[inline(always)]
    pub(super) fn decide<Q: KeyRef<K> + ?Sized>(&self, key: &Q, request: Request) -> Decision {
        let (Ok(hash), clock) = (self.hash(key), &self.context.clock) else {
            return request.conclude(&self.context, Err(KEY_TOO_LONG));
        };
        let now = if self.outgrew_cache.load(Relaxed) {
            clock.refresh();
            None
        } else {
            Some(clock.now())
        };
        self.decide_at(hash, key, request, now)
    }

    /// With no time given, the clock is read under the lock, while the key's memory is on its way.
    #[inline(always)]
    fn decide_at<Q: KeyRef<K> + ?Sized>(
        &self,
        hash: u64,
        key: &Q,
        request: Request,
        now: Option<Nanos>,
    ) -> Decision {
        let mut guard = self.shards.get(self.shards.index_of(hash)).lock.lock();
        let now = now.unwrap_or_else(|| {
            guard.shard.touch(hash, key);
            self.context.clock.latest()
        });
        guard.shard.advance(now);
        match guard.shard.decide_usual(hash, key, request) {
            Some(decision) => {
                drop(guard);
                request.conclude(&self.context, decision)
            }
            None => self.decide_unusual(guard, hash, key, request),
        }
    }

    #[inline(never)]
    fn decide_unusual<'a, Q: KeyRef<K> + ?Sized>(
        &'a self,
        guard: MutexGuard<'a, Guarded<K, A>>,
        hash: u64,
        key: &Q,
        request: Request,
    ) -> Decision {
        let editor = Editor::new(self, self.shards.index_of(hash), guard);
        let decision = self.with_room(editor, hash, |editor| {
            if editor.has_own_settings(hash, key) {
                editor.cell_for(hash, key)?;
            }
            if let Some(decision) = editor.decide_known(hash, key, request) {
                return Some(decision);
            }
            let (decision, state) = editor.decide_unknown(request);
            let state_bytes = editor.rule().heap_bytes(&state);
            if decision.is_ok() && request.charges() {
                let forget_at = editor.rule().forget_at(&state);
                editor.reserve(hash, key, Home::States, state_bytes)?;
                editor.insert(hash, key.to_key(), Entry::State(state));
                editor.expect_expiry(forget_at);
            } else if decision.is_ok() && request.cost > 0 && !self.evicts {
                return editor.has_room(hash, key, Home::States, state_bytes).then_some(decision);
            }
            Some(decision)
        });
        request.conclude(&self.context, decision.and_then(|decision| decision))
    }

    pub(super) fn reset<Q: KeyRef<K> + ?Sized>(&self, key: &Q) {
        let Ok(hash) = self.hash(key) else { return };
        let mut editor = self.edit(self.shards.index_of(hash), self.context.clock.now());
        let now = editor.now();
        let head = editor.cell(hash, key).map(|cell| cell.with_key_slot(now, |slot| slot.reset()));
        let forgotten = editor.take(hash, key);
        if head.is_some() || forgotten.is_some() {
            editor.expect_expiry(now);
        }
        self.finish(editor);
        Signal::wake(head.flatten());
    }

    pub(super) fn reconfigure(&self, rule: A) {
        let (mut heads, mut next_sweep) = (Vec::new(), Nanos::NEVER);
        let (now, mut key_report) =
            (self.context.clock.now(), KeyReport { table: self, change: 0 });
        let one_at_a_time = self.reconfiguring.lock();
        if **self.rule.load() == rule {
            return;
        }
        for index in 0..self.shards.len() {
            let mut editor = self.edit(index, now);
            for cell in editor.reconfigure(&rule) {
                heads.extend(cell.with_key_slot(editor.now(), |slot| {
                    (!slot.meter.has_own_rule).then(|| slot.reconfigure(&rule))?
                }));
            }
            editor.sweep();
            key_report.change += std::mem::take(&mut editor.key_report.change);
            next_sweep = next_sweep.min(self.shards.sweep_at(index));
        }
        self.rule.store(Arc::new(rule));
        drop(one_at_a_time);
        self.cleaner.call_at(next_sweep, &self.context.clock);
        Signal::wake(heads);
    }

    fn edit(&self, index: usize, now: Nanos) -> Editor<'_, K, A> {
        let mut guard = self.shards.get(index).lock.lock();
        guard.shard.advance(now);
        Editor::new(self, index, guard)
    }

    /// Unlocks, then makes sure that the cleaner knows of the shard's next expiry.
    fn finish(&self, editor: Editor<'_, K, A>) {
        let sweep_at = self.shards.sweep_at(editor.index);
        drop(editor);
        self.cleaner.call_at(sweep_at, &self.context.clock);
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
