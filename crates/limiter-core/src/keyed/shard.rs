use std::hash::Hash;
use std::sync::Arc;

use ahash::RandomState;
use hashbrown::HashTable;

use super::KeyRef;
use crate::cell::{Cell, Usage};
use crate::step::{Request, rescale};
use crate::{Algorithm, Decision, Nanos};

/// How many keys eviction compares.
const EVICTION_SAMPLE: usize = 8;

/// Where a key's limit is kept.
pub(super) enum Entry<A: Algorithm> {
    State(A::State),
    Cell(Arc<Cell<A>>),
}

/// A share of a table's keys, behind one lock. Each key is in exactly one of three tables.
///
/// The layout is fixed to keep what a decision reads together, next to the lock.
#[repr(C)]
pub(super) struct Shard<K, A: Algorithm> {
    /// Never goes back, so a stale reading cannot bring a swept key back in the past.
    now: Nanos,
    /// What the packed states count from.
    base: Nanos,
    packed: HashTable<(K, u64)>,
    rule: A,
    /// States that do not pack.
    plain: HashTable<(K, A::State)>,
    /// Keys that have needed more than a state: a queue, a block, receipts or their own settings.
    cells: HashTable<(K, Arc<Cell<A>>)>,
    unused: A::State,
    hasher: RandomState,
}

impl<K: Hash + Eq, A: Algorithm> Shard<K, A> {
    pub(super) fn new(rule: A, hasher: RandomState, now: Nanos) -> Self {
        let (packed, plain, cells) = Default::default();
        Self { now, base: now, packed, unused: rule.starting(now), rule, plain, cells, hasher }
    }

    /// Starts to fetch the bucket that `key` is most likely in. A look-up alone would wait for the
    /// table's index and only then for the bucket; this way the two cache misses overlap.
    #[inline(always)]
    pub(super) fn touch<Q: KeyRef<K> + ?Sized>(&self, hash: u64, key: &Q) {
        if A::PACKS {
            touch(&self.packed, hash, |(_, word)| *word == 0)
        } else {
            touch(&self.plain, hash, |(k, _)| key.is(k))
        }
    }

    pub(super) fn len(&self) -> usize {
        self.packed.len() + self.plain.len() + self.cells.len()
    }

    /// In plain keys. A cell has to be fetched and locked.
    pub(super) fn sweep_effort(&self) -> usize {
        self.len() + 15 * self.cells.len()
    }

    pub(super) fn cells_are_full(&self) -> bool {
        self.cells.len() == self.cells.capacity()
    }

    pub(super) fn states_are_full(&self) -> bool {
        if A::PACKS {
            self.packed.len() == self.packed.capacity()
        } else {
            self.plain.len() == self.plain.capacity()
        }
    }

    #[inline]
    pub(super) fn advance(&mut self, now: Nanos) {
        self.now = self.now.max(now);
    }

    pub(super) fn now(&self) -> Nanos {
        self.now
    }

    /// Decides for a key whose state is where most are, and stays there.
    #[inline(always)]
    pub(super) fn decide_usual<Q: KeyRef<K> + ?Sized>(
        &mut self,
        hash: u64,
        key: &Q,
        request: Request,
    ) -> Option<Decision> {
        if !A::PACKS {
            let (_, state) = self.plain.find_mut(hash, |(k, _)| key.is(k))?;
            return Some(request.apply(&self.rule, state, self.now));
        }
        let (_, word) = self.packed.find_mut(hash, |(k, _)| key.is(k))?;
        let mut state = self.rule.unpack(*word, self.base);
        let decision = request.apply(&self.rule, &mut state, self.now);
        if decision.is_ok() && request.charges() {
            *word = self.rule.pack(&state, self.base)?;
        }
        Some(decision)
    }

    /// Decides for a key that is anywhere in this shard.
    pub(super) fn decide_known<Q: KeyRef<K> + ?Sized>(
        &mut self,
        hash: u64,
        key: &Q,
        request: Request,
    ) -> Option<Decision> {
        if let Some(cell) = self.cell(hash, key) {
            return Some(cell.with_key_slot(self.now, |slot| slot.decide(request)));
        }
        self.unpack_key(hash, key);
        let (_, state) = self.plain.find_mut(hash, |(k, _)| key.is(k))?;
        Some(request.apply(&self.rule, state, self.now))
    }

    /// The decision for a key that is not here, and its state after that.
    pub(super) fn decide_unknown(&self, request: Request) -> (Decision, A::State) {
        let mut state = self.unused.clone();
        (request.apply(&self.rule, &mut state, self.now), state)
    }

    pub(super) fn idle_at(&self, state: &A::State) -> Nanos {
        self.rule.idle_at(state)
    }

    pub(super) fn cell<Q: KeyRef<K> + ?Sized>(&self, hash: u64, key: &Q) -> Option<&Arc<Cell<A>>> {
        self.cells.find(hash, |(k, _)| key.is(k)).map(|(_, cell)| cell)
    }

    /// What a key's cell starts from: `state`, or that of an unused key.
    pub(super) fn usage(&self, state: Option<A::State>) -> Usage<A> {
        let state = state.unwrap_or_else(|| self.unused.clone());
        Usage { rule: self.rule.clone(), state, unused: self.unused.clone(), has_own_rule: false }
    }

    /// Takes out a key that has no cell.
    pub(super) fn take<Q: KeyRef<K> + ?Sized>(
        &mut self,
        hash: u64,
        key: &Q,
    ) -> Option<(K, A::State)> {
        self.take_packed(hash, key)
            .or_else(|| Some(self.plain.find_entry(hash, |(k, _)| key.is(k)).ok()?.remove().0))
    }

    fn take_packed<Q: KeyRef<K> + ?Sized>(&mut self, hash: u64, key: &Q) -> Option<(K, A::State)> {
        let ((key, word), _) = self.packed.find_entry(hash, |(k, _)| key.is(k)).ok()?.remove();
        Some((key, self.rule.unpack(word, self.base)))
    }

    fn unpack_key<Q: KeyRef<K> + ?Sized>(&mut self, hash: u64, key: &Q) {
        if let Some(entry) = self.take_packed(hash, key) {
            insert(&mut self.plain, &self.hasher, hash, entry);
        }
    }

    pub(super) fn insert(&mut self, hash: u64, key: K, entry: Entry<A>) {
        if self.packed.is_empty() {
            self.base = self.now;
        }
        match entry {
            Entry::Cell(cell) => insert(&mut self.cells, &self.hasher, hash, (key, cell)),
            Entry::State(state) => match self.rule.pack(&state, self.base) {
                Some(word) => insert(&mut self.packed, &self.hasher, hash, (key, word)),
                None => insert(&mut self.plain, &self.hasher, hash, (key, state)),
            },
        }
    }

    /// Drops what has expired, gives memory back, and returns the earliest expiry that is left.
    pub(super) fn sweep(&mut self) -> Nanos {
        let mut earliest = self.sweep_cells();
        let (now, base, rule) = (self.now, self.base, &self.rule);
        let mut is_live = |state: &A::State| {
            let idle_at = rule.idle_at(state);
            earliest = if idle_at > now { earliest.min(idle_at) } else { earliest };
            idle_at > now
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
                (slot.line.now(), if is_plain { Nanos::ZERO } else { slot.idle_at() })
            });
            *now = cell_time;
            earliest = if kept_until > cell_time { earliest.min(kept_until) } else { earliest };
            kept_until <= cell_time
        });
        for (key, cell) in leaving.collect::<Vec<_>>() {
            let now = self.now;
            let live_state = cell.with_key_slot(now, |slot| {
                (slot.idle_at() > now).then(|| slot.meter.state.clone())
            });
            if let Some(state) = live_state {
                self.insert(self.hasher.hash_one(&key), key, Entry::State(state));
            }
        }
        earliest
    }

    /// Moves every state to `rule`, and returns the cells, which have locks of their own.
    pub(super) fn reconfigure(&mut self, rule: &A) -> Vec<Arc<Cell<A>>> {
        self.unpack_all();
        let states = self.plain.iter_mut().map(|(_, state)| state).chain([&mut self.unused]);
        states.for_each(|state| rescale(rule, &self.rule, state, self.now));
        self.rule = rule.clone();
        self.pack_all();
        self.shrink();
        self.cells.iter().map(|(_, cell)| Arc::clone(cell)).collect()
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
    }

    /// Forgets the key closest to expiry among a few, starting from a place that `random` picks.
    pub(super) fn evict(&mut self, random: usize) -> bool {
        let (rule, now, base) = (&self.rule, self.now, self.base);
        evict(&mut self.packed, random, |&word| Some(rule.idle_at(&rule.unpack(word, base))))
            || evict(&mut self.plain, random, |state| Some(rule.idle_at(state)))
            || evict(&mut self.cells, random, |cell| {
                (Arc::strong_count(cell) == 1)
                    .then(|| cell.with_key_slot(now, |slot| slot.idle_at()))
            })
    }
}

#[inline(always)]
fn touch<K, V>(table: &HashTable<(K, V)>, hash: u64, read: impl Fn(&(K, V)) -> bool) {
    if let Some(entry) = table.get_bucket(hash as usize & (table.num_buckets() - 1)) {
        std::hint::black_box(read(entry));
    }
}

fn insert<K: Hash, V>(
    table: &mut HashTable<(K, V)>,
    hasher: &RandomState,
    hash: u64,
    entry: (K, V),
) {
    table.insert_unique(hash, entry, |(key, _)| hasher.hash_one(key));
}

/// Leaves room to double, so that a table near the threshold does not shrink and grow by turns.
fn shrink<K: Hash, V>(table: &mut HashTable<(K, V)>, hasher: &RandomState) {
    if table.len() <= table.num_buckets() / 8 {
        table.shrink_to(table.len() * 2, |(key, _)| hasher.hash_one(key));
    }
}

/// `idle_at` is `None` for an entry that may not be evicted.
fn evict<K, V>(
    table: &mut HashTable<(K, V)>,
    random: usize,
    idle_at: impl Fn(&V) -> Option<Nanos>,
) -> bool {
    let buckets = table.num_buckets();
    let candidates = (0..buckets).filter_map(|step| {
        let index = random.wrapping_add(step) % buckets;
        Some((idle_at(&table.get_bucket(index)?.1)?, index))
    });
    let victim = candidates.take(EVICTION_SAMPLE).min();
    victim
        .and_then(|(_, index)| table.get_bucket_entry(index).ok())
        .map(|entry| entry.remove())
        .is_some()
}
