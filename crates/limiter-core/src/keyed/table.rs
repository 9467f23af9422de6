use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use ahash::RandomState;
use arc_swap::ArcSwap;

use super::ceiling::Ceiling;
use super::cleaner::Cleaner;
use super::shard::{Entry, Shard};
use super::{Key, KeyRef};
use crate::cell::{Cell, Signal};
use crate::monitor::Context;
use crate::step::Request;
use crate::sync::{AtomicU64, Mutex, MutexGuard, lock_with_backoff};
use crate::{Algorithm, Decision, Denied, Nanos, Options};

mod batch;
mod editor;
mod reclaim;

use editor::{Editor, Guarded};

/// Growing or sweeping stalls one shard, so more shards mean shorter stalls; but their headers
/// compete for the cache with the keys themselves.
const MAX_SHARDS: usize = 128;
const MIN_SHARDS: usize = if cfg!(limiter_loom) { 1 } else { 4 };

/// A table with a low ceiling gets fewer shards, of about this many keys.
const KEYS_PER_SHARD: usize = 256;

/// A table of fewer keys is likely to be in the cache already.
const CACHED_KEYS: usize = 20_000;

#[repr(align(64))]
struct Locked<K, A: Algorithm>(Mutex<Guarded<K, A>>);

pub(super) struct Table<K, A: Algorithm> {
    shards: Box<[Locked<K, A>]>,
    hasher: RandomState,
    pub(super) context: Arc<Context>,
    /// Only a hint, for the order in which a decision does things.
    outgrew_cache: AtomicBool,
    /// For each shard, when a sweep can next free something. Written under that shard's lock.
    sweep_at: Box<[AtomicU64]>,
    rule: ArcSwap<A>,
    reconfiguring: Mutex<()>,
    evicts: bool,
    cleaner: Cleaner,
    pub(super) ceiling: Ceiling,
}

impl<K: Key, A: Algorithm> Table<K, A> {
    pub(super) fn new(rule: A, options: &Options) -> Arc<Self> {
        let now = options.clock.now();
        let hasher = RandomState::new();
        let count =
            (options.max_keys / KEYS_PER_SHARD).clamp(MIN_SHARDS, MAX_SHARDS).next_power_of_two();
        let shard =
            |_| Locked(Mutex::new(Guarded::new(Shard::new(rule.clone(), hasher.clone(), now))));
        let shards = (0..count).map(shard).collect();
        Arc::new_cyclic(|table: &Weak<Self>| Self {
            shards,
            hasher,
            outgrew_cache: AtomicBool::new(false),
            context: Arc::new(Context::new(options)),
            sweep_at: (0..count).map(|_| AtomicU64::new(Nanos::NEVER.0)).collect(),
            rule: ArcSwap::from_pointee(rule),
            reconfiguring: Mutex::new(()),
            evicts: options.evicts,
            cleaner: Cleaner::new(table.clone()),
            ceiling: Ceiling::new(options.max_keys),
        })
    }

    pub(super) fn rule(&self) -> A {
        A::clone(&self.rule.load())
    }

    /// Uses bits that the shard's own table does not: it takes the lowest and the top seven.
    #[inline]
    fn shard_of(&self, hash: u64) -> usize {
        (hash >> 40) as usize & (self.shards.len() - 1)
    }

    /// Decides, and reports the decision if it is final.
    #[inline(always)]
    pub(super) fn decide<Q: KeyRef<K> + ?Sized>(&self, key: &Q, request: Request) -> Decision {
        let (hash, clock) = (self.hasher.hash_one(key), &self.context.clock);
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
        let mut guard = lock_with_backoff(&self.shards[self.shard_of(hash)].0);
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
        let editor = Editor { table: self, index: self.shard_of(hash), guard };
        let decision = self.with_room(editor, hash, |editor| {
            if let Some(decision) = editor.decide_known(hash, key, request) {
                return Some(decision);
            }
            let (decision, state) = editor.decide_unknown(request);
            if decision.is_ok() && request.charges() {
                let idle_at = editor.idle_at(&state);
                editor.reserve(Shard::states_are_full)?;
                editor.insert(hash, key.to_key(), Entry::State(state));
                editor.expect_expiry(idle_at);
            } else if decision.is_ok() && request.cost > 0 && self.ceiling.is_reached() {
                return self.evicts.then_some(decision);
            }
            Some(decision)
        });
        request.conclude(&self.context, decision.and_then(|decision| decision))
    }

    /// The key's cell, which it gets now if it had none.
    pub(super) fn cell<Q: KeyRef<K> + ?Sized>(&self, key: &Q) -> Result<Arc<Cell<A>>, Denied> {
        let hash = self.hasher.hash_one(key);
        self.with_room(self.edit(self.shard_of(hash), self.context.clock.now()), hash, |editor| {
            let cell = match editor.cell(hash, key) {
                Some(cell) => Arc::clone(cell),
                None => {
                    let (key, state) = match editor.take(hash, key) {
                        Some((key, state)) => (key, Some(state)),
                        None => {
                            editor.reserve(Shard::cells_are_full).map(|()| (key.to_key(), None))?
                        }
                    };
                    let cell = editor.new_cell(state);
                    editor.insert(hash, key, Entry::Cell(Arc::clone(&cell)));
                    cell
                }
            };
            // The handle may leave the key idle at any moment, and tells nobody.
            let now = editor.now();
            editor.expect_expiry(now);
            Some(cell)
        })
    }

    pub(super) fn detached_cell(&self) -> Arc<Cell<A>> {
        self.edit(0, self.context.clock.now()).new_cell(None)
    }

    pub(super) fn reset<Q: KeyRef<K> + ?Sized>(&self, key: &Q) {
        let hash = self.hasher.hash_one(key);
        let mut editor = self.edit(self.shard_of(hash), self.context.clock.now());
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
        let mut heads = Vec::new();
        let one_at_a_time = self.reconfiguring.lock();
        if **self.rule.load() == rule {
            return;
        }
        let now = self.context.clock.now();
        for index in 0..self.shards.len() {
            let mut editor = self.edit(index, now);
            for cell in editor.reconfigure(&rule) {
                heads.extend(cell.with_key_slot(editor.now(), |slot| {
                    (!slot.meter.has_own_rule).then(|| slot.reconfigure(&rule))?
                }));
            }
            editor.sweep();
            self.finish(editor);
        }
        self.rule.store(Arc::new(rule));
        drop(one_at_a_time);
        Signal::wake(heads);
    }

    fn edit(&self, index: usize, now: Nanos) -> Editor<'_, K, A> {
        let mut guard = self.shards[index].0.lock();
        guard.shard.advance(now);
        Editor { table: self, index, guard }
    }

    /// Unlocks, then makes sure that the cleaner knows of the shard's next expiry.
    fn finish(&self, editor: Editor<'_, K, A>) {
        let sweep_at = self.sweep_at(editor.index);
        drop(editor);
        self.cleaner.call_at(sweep_at, &self.context.clock);
    }

    fn note_size(&self) {
        let keys = self.ceiling.len();
        if self.outgrew_cache.load(Relaxed) != (keys > CACHED_KEYS) {
            self.outgrew_cache.store(keys > CACHED_KEYS, Relaxed);
        }
        self.context.report_keys(keys);
    }

    fn sweep_at(&self, index: usize) -> Nanos {
        Nanos(self.sweep_at[index].load(Relaxed))
    }

    /// Repeats `edit`, which returns `None` when it needs room for a key, for as long as room can
    /// be made.
    fn with_room<'a, R>(
        &'a self,
        mut editor: Editor<'a, K, A>,
        hash: u64,
        mut edit: impl FnMut(&mut Editor<'a, K, A>) -> Option<R>,
    ) -> Result<R, Denied> {
        loop {
            let (index, now, result) = (editor.index, editor.now(), edit(&mut editor));
            if let Some(result) = result {
                self.finish(editor);
                return Ok(result);
            }
            drop(editor);
            self.make_room(index, hash, now)?;
            editor = self.edit(index, now);
        }
    }
}
