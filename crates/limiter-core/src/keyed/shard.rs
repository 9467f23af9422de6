use std::hash::Hash;
use std::sync::Arc;

use ahash::RandomState;
use hashbrown::HashTable;

use super::probe;
use crate::budget::Budget;
use crate::cell::{Cell, LimitState};
use crate::step::Request;
use crate::{Algorithm, Decision, Nanos};
use crate::{Key, KeyRef};

mod bytes;
mod own_settings;
mod sample;
mod sweep;

use own_settings::OwnSettings;

/// Tables of expired keys, to be dropped once the shard is unlocked.
pub(super) type Discarded = Vec<Box<dyn Send>>;

/// Which of a shard's tables a new key goes to.
#[derive(Clone, Copy)]
pub(super) enum Home {
    States,
    Cells,
}

/// Where a key's limit is kept.
pub(super) enum Entry<A: Algorithm> {
    State(A::State),
    Cell(Arc<Cell<A>>),
}

/// A share of a table's keys, behind one lock. Each key is in exactly one of four tables.
///
/// The layout is fixed to keep what a decision reads together, next to the lock.
#[repr(C)]
pub(super) struct Shard<K, A: Algorithm> {
    /// Never goes back, so a stale reading cannot bring a swept key back in the past.
    now: Nanos,
    /// What the packed states count from.
    base: Nanos,
    packed: HashTable<(K, u64)>,
    algorithm: A,
    /// States that do not pack.
    plain: HashTable<(K, A::State)>,
    /// Keys that have needed more than a state: a queue, a block, receipts or their own settings.
    cells: HashTable<(K, Arc<Cell<A>>)>,
    /// Keys with settings of their own, while they need no cell.
    own: HashTable<(K, OwnSettings<A>)>,
    unused: A::State,
    hasher: RandomState,
    budget: Arc<Budget>,
    /// What the keys and the plain states have on the heap.
    heap_bytes: usize,
    reported_bytes: usize,
}

impl<K: Key, A: Algorithm> Shard<K, A> {
    pub(super) fn new(algorithm: A, hasher: RandomState, budget: Arc<Budget>, now: Nanos) -> Self {
        let (packed, plain, cells, own, heap_bytes, reported_bytes) = Default::default();
        let (base, unused) = (now, algorithm.starting(now));
        Self {
            now,
            base,
            packed,
            algorithm,
            plain,
            cells,
            own,
            unused,
            hasher,
            budget,
            heap_bytes,
            reported_bytes,
        }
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
        self.packed.len() + self.plain.len() + self.cells.len() + self.own.len()
    }

    /// In plain keys. A cell has to be fetched and locked.
    pub(super) fn sweep_effort(&self) -> usize {
        self.len() + 15 * self.cells.len()
    }

    /// Whether the table of `home` has to be rebuilt to take one more key.
    pub(super) fn is_full(&self, home: Home) -> bool {
        match home {
            Home::Cells => self.cells.len() == self.cells.capacity(),
            Home::States if A::PACKS => self.packed.len() == self.packed.capacity(),
            Home::States => self.plain.len() == self.plain.capacity(),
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
            return self.decide_plain(hash, key, request);
        }
        let (_, word) = self.packed.find_mut(hash, |(k, _)| key.is(k))?;
        let mut state = self.algorithm.unpack(*word, self.base);
        let decision = request.apply(&self.algorithm, &mut state, self.now);
        if decision.is_ok() && request.charges() {
            *word = self.algorithm.pack(&state, self.base)?;
        }
        Some(decision)
    }

    /// Decides for a key that is anywhere in this shard.
    #[inline(always)]
    pub(super) fn decide_known<Q: KeyRef<K> + ?Sized>(
        &mut self,
        hash: u64,
        key: &Q,
        request: Request,
    ) -> Option<Decision> {
        if let Some(cell) = self.cell(hash, key) {
            return Some(cell.with_key_contents(self.now, |contents| contents.decide(request)));
        }
        self.unpack_key(hash, key);
        self.decide_plain(hash, key, request)
    }

    #[inline(always)]
    fn decide_plain<Q: KeyRef<K> + ?Sized>(
        &mut self,
        hash: u64,
        key: &Q,
        request: Request,
    ) -> Option<Decision> {
        self.edit_plain(
            hash,
            key,
            A::GROWS,
            #[inline(always)]
            |algorithm, state, now| request.apply(algorithm, state, now),
        )
    }

    pub(super) fn plain_states(&mut self) -> impl Iterator<Item = &mut (K, A::State)> {
        self.plain.iter_mut()
    }

    pub(super) fn plain_buckets(&self) -> usize {
        self.plain.num_buckets()
    }

    pub(super) fn live_plain_key(&self, bucket: usize) -> Option<&K> {
        let (key, state) = self.plain.get_bucket(bucket)?;
        (self.algorithm.forget_at(state) > self.now).then_some(key)
    }

    /// Runs `edit` on a state that does not pack, and counts any change in its size if it `may_grow`.
    /// If it only shrinks, the next sweep notices.
    #[inline(always)]
    pub(super) fn edit_plain<Q: KeyRef<K> + ?Sized, R>(
        &mut self,
        hash: u64,
        key: &Q,
        may_grow: bool,
        edit: impl FnOnce(&A, &mut A::State, Nanos) -> R,
    ) -> Option<R> {
        let (_, state) = self.plain.find_mut(hash, |(k, _)| key.is(k))?;
        let old_bytes = if may_grow { self.algorithm.heap_bytes(state) } else { 0 };
        let result = edit(&self.algorithm, state, self.now);
        if may_grow && self.algorithm.heap_bytes(state) != old_bytes {
            let change =
                self.budget.resize_state(&self.algorithm, state, old_bytes).wrapping_sub(old_bytes);
            self.heap_bytes = self.heap_bytes.wrapping_add(change);
            self.reported_bytes = self.reported_bytes.wrapping_add(change);
        }
        Some(result)
    }

    /// The decision for a key that is not here, and its state after that.
    #[inline(always)]
    pub(super) fn decide_unknown(&self, request: Request) -> (Decision, A::State) {
        let mut state = self.unused.clone();
        (request.apply(&self.algorithm, &mut state, self.now), state)
    }

    pub(super) fn algorithm(&self) -> &A {
        &self.algorithm
    }

    pub(super) fn cells(&self) -> impl Iterator<Item = &Arc<Cell<A>>> {
        self.cells.iter().map(|(_, cell)| cell)
    }

    pub(super) fn cell<Q: KeyRef<K> + ?Sized>(&self, hash: u64, key: &Q) -> Option<&Arc<Cell<A>>> {
        self.cells.find(hash, |(k, _)| key.is(k)).map(|(_, cell)| cell)
    }

    /// What the cell of a key that is not here starts from.
    pub(super) fn unused(&self) -> LimitState<A> {
        let (algorithm, unused) = (self.algorithm.clone(), self.unused.clone());
        LimitState { algorithm, state: unused.clone(), unused, has_own_settings: false }
    }

    #[inline]
    pub(super) fn has_own_settings<Q: KeyRef<K> + ?Sized>(&self, hash: u64, key: &Q) -> bool {
        !self.own.is_empty() && self.own.find(hash, |(k, _)| key.is(k)).is_some()
    }

    /// Takes out a key that has no cell.
    pub(super) fn take<Q: KeyRef<K> + ?Sized>(
        &mut self,
        hash: u64,
        key: &Q,
    ) -> Option<(K, LimitState<A>)> {
        if let Some((key, own)) = remove(&mut self.own, hash, key) {
            self.uncount(&key, 0);
            return Some((key, own.limit_state()));
        }
        let (key, state) =
            self.take_packed(hash, key).or_else(|| remove(&mut self.plain, hash, key))?;
        self.uncount(&key, self.algorithm.heap_bytes(&state));
        Some((key, LimitState { state, ..self.unused() }))
    }

    fn take_packed<Q: KeyRef<K> + ?Sized>(&mut self, hash: u64, key: &Q) -> Option<(K, A::State)> {
        let (key, word) = remove(&mut self.packed, hash, key)?;
        Some((key, self.algorithm.unpack(word, self.base)))
    }

    fn unpack_key<Q: KeyRef<K> + ?Sized>(&mut self, hash: u64, key: &Q) {
        if let Some(entry) = self.take_packed(hash, key) {
            insert(&mut self.plain, &self.hasher, hash, entry);
        }
    }

    #[inline(always)]
    pub(super) fn insert(&mut self, hash: u64, key: K, entry: Entry<A>) {
        if self.packed.is_empty() {
            self.base = self.now;
        }
        self.heap_bytes += probe::heap_bytes::<K>(&key);
        match entry {
            Entry::Cell(cell) => insert(&mut self.cells, &self.hasher, hash, (key, cell)),
            Entry::State(state) => match self.algorithm.pack(&state, self.base) {
                Some(word) => insert(&mut self.packed, &self.hasher, hash, (key, word)),
                None => {
                    self.heap_bytes += self.algorithm.heap_bytes(&state);
                    insert(&mut self.plain, &self.hasher, hash, (key, state));
                }
            },
        }
    }
}

#[inline(always)]
fn touch<K, V>(table: &HashTable<(K, V)>, hash: u64, read: impl Fn(&(K, V)) -> bool) {
    if let Some(entry) = table.get_bucket(hash as usize & (table.num_buckets() - 1)) {
        std::hint::black_box(read(entry));
    }
}

fn remove<K, V>(
    table: &mut HashTable<(K, V)>,
    hash: u64,
    key: &(impl KeyRef<K> + ?Sized),
) -> Option<(K, V)> {
    Some(table.find_entry(hash, |(k, _)| key.is(k)).ok()?.remove().0)
}

fn insert<K: Hash, V>(
    table: &mut HashTable<(K, V)>,
    hasher: &RandomState,
    hash: u64,
    entry: (K, V),
) {
    table.insert_unique(hash, entry, |(key, _)| hasher.hash_one(key));
}
