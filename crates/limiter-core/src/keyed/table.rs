use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use ahash::RandomState;
use arc_swap::ArcSwap;

use super::ceiling::Ceiling;
use super::cleaner::Cleaner;
use super::shard::{Entry, Home, Shard};
use super::{Key, KeyRef, probe};
use crate::budget::Purpose;
use crate::cell::{Cell, Signal};
use crate::context::Context;
use crate::monitor::HasWaiters;
use crate::step::Request;
use crate::sync::{AtomicU64, Mutex, MutexGuard};
use crate::{Algorithm, Decision, Denied, Nanos, Options, Reason};

mod batch;
mod editor;
mod reclaim;
mod states;

use editor::{Editor, Guarded, KeyReport};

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

#[repr(align(64))]
struct Locked<K, A: Algorithm>(Mutex<Guarded<K, A>>);

pub(super) struct Table<K, A: Algorithm> {
    shards: Box<[Locked<K, A>]>,
    hasher: RandomState,
    pub(super) context: Arc<Context>,
    max_key_len: usize,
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
        let count = (options.max_keys / KEYS_PER_SHARD).min(options.max_bytes / BYTES_PER_SHARD);
        let count = count.clamp(MIN_SHARDS, MAX_SHARDS).next_power_of_two();
        let context = Arc::new(Context::new(options));
        let shard = || Shard::new(rule.clone(), hasher.clone(), Arc::clone(&context.budget), now);
        let shards: Box<[_]> =
            (0..count).map(|_| Locked(Mutex::new(Guarded::new(shard())))).collect();
        context.budget.resize(0, size_of_val(&*shards));
        let table = Arc::new_cyclic(|table: &Weak<Self>| Self {
            shards,
            hasher,
            context,
            max_key_len: options.max_key_len,
            outgrew_cache: AtomicBool::new(false),
            sweep_at: (0..count).map(|_| AtomicU64::new(Nanos::NEVER.0)).collect(),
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

    /// Uses bits that the shard's own table does not: it takes the lowest and the top seven.
    #[inline]
    fn shard_of(&self, hash: u64) -> usize {
        (hash >> 40) as usize & (self.shards.len() - 1)
    }

    /// A key that is too long is not even hashed.
    #[inline(always)]
    fn hash<Q: KeyRef<K> + ?Sized>(&self, key: &Q) -> Result<u64, Denied> {
        // A key that owns nothing takes the same room whatever it holds.
        if std::mem::needs_drop::<K>() && probe::key_len(key) > self.max_key_len {
            return Err(KEY_TOO_LONG);
        }
        Ok(self.hasher.hash_one(key))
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
        let mut guard = self.shards[self.shard_of(hash)].0.lock();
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
        let editor = Editor::new(self, self.shard_of(hash), guard);
        let decision = self.with_room(editor, hash, |editor| {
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

    /// The key's cell, which it gets now if it had none.
    pub(super) fn cell<Q: KeyRef<K> + ?Sized>(&self, key: &Q) -> Result<Arc<Cell<A>>, Denied> {
        let hash = self.hash(key)?;
        self.with_room(self.edit(self.shard_of(hash), self.context.clock.now()), hash, |editor| {
            let cell = match editor.cell(hash, key) {
                Some(cell) => Arc::clone(cell),
                None => {
                    let bytes = Cell::<A>::BYTES + editor.growth(Home::Cells);
                    self.context.budget.has_room(Purpose::KnownKey, bytes).then_some(())?;
                    let (key, state) = match editor.take(hash, key) {
                        Some((key, state)) => (key, Some(state)),
                        None => {
                            editor.reserve(hash, key, Home::Cells, Cell::<A>::BYTES)?;
                            (key.to_key(), None)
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
        let Ok(hash) = self.hash(key) else { return };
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
            next_sweep = next_sweep.min(self.sweep_at(index));
        }
        self.rule.store(Arc::new(rule));
        drop(one_at_a_time);
        self.cleaner.call_at(next_sweep, &self.context.clock);
        Signal::wake(heads);
    }

    fn edit(&self, index: usize, now: Nanos) -> Editor<'_, K, A> {
        let mut guard = self.shards[index].0.lock();
        guard.shard.advance(now);
        Editor::new(self, index, guard)
    }

    /// Unlocks, then makes sure that the cleaner knows of the shard's next expiry.
    fn finish(&self, editor: Editor<'_, K, A>) {
        let sweep_at = self.sweep_at(editor.index);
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

    fn sweep_at(&self, index: usize) -> Nanos {
        Nanos(self.sweep_at[index].load(Relaxed))
    }
}

impl<K: Key, A: Algorithm> HasWaiters for Table<K, A> {
    fn wake_first_waiters(&self) {
        for index in 0..self.shards.len() {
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
