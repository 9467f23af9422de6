//! A table's shards. Each is made when it is first needed, so that a table with few keys is small.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use ahash::RandomState;
use once_cell::race::OnceBox;

use crate::budget::Budget;
use crate::keyed::shard::Shard;
use crate::sync::{AtomicU64, Mutex};
use crate::{Algorithm, Key, Nanos};

/// What a shard's lock guards.
#[repr(C)]
pub(super) struct Guarded<K, A: Algorithm> {
    pub(super) shard: Shard<K, A>,
    /// This shard's part of the ceiling's count.
    pub(super) counted: usize,
    pub(super) swept_at: Nanos,
    pub(super) rests_until: Nanos,
}

#[repr(C, align(64))]
pub(super) struct Locked<K, A: Algorithm> {
    pub(super) lock: Mutex<Guarded<K, A>>,
    /// When a sweep can next free something. Written under the lock.
    pub(super) sweep_at: AtomicU64,
}

pub(super) struct Shards<K, A: Algorithm> {
    each: Box<[OnceBox<Locked<K, A>>]>,
    pub(super) hasher: RandomState,
    /// What every shard starts with. A change of settings makes them all, and then moves them.
    first_algorithm: A,
    created: Nanos,
    budget: Arc<Budget>,
    making: Mutex<()>,
}

impl<K: Key, A: Algorithm> Shards<K, A> {
    /// `count` is a power of two. The budget is charged for them all, so that there is room for each.
    pub(super) fn new(
        count: usize,
        first_algorithm: A,
        budget: Arc<Budget>,
        created: Nanos,
    ) -> Self {
        budget.resize(0, count * size_of::<Locked<K, A>>());
        let (each, hasher) = ((0..count).map(|_| OnceBox::new()).collect(), RandomState::new());
        let shards =
            Self { each, hasher, first_algorithm, created, budget, making: Mutex::new(()) };
        // A model does not see the box's atomics.
        (0..count).filter(|_| cfg!(limiter_loom)).for_each(|index| _ = shards.get(index));
        shards
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.each.len()
    }

    /// Uses bits that the shard's own table does not: it takes the lowest and the top seven.
    #[inline]
    pub(super) fn index_of(&self, hash: u64) -> usize {
        (hash >> 40) as usize & (self.len() - 1)
    }

    #[inline(always)]
    pub(super) fn get(&self, index: usize) -> &Locked<K, A> {
        self.each[index].get().unwrap_or_else(|| self.make(index))
    }

    #[cold]
    fn make(&self, index: usize) -> &Locked<K, A> {
        let (algorithm, budget) = (self.first_algorithm.clone(), Arc::clone(&self.budget));
        let shard = Shard::new(algorithm, self.hasher.clone(), budget, self.created);
        let shard = Guarded { shard, counted: 0, swept_at: Nanos::ZERO, rests_until: Nanos::ZERO };
        let locked =
            Box::new(Locked { lock: Mutex::new(shard), sweep_at: AtomicU64::new(Nanos::NEVER.0) });
        let _making = self.making.lock();
        self.each[index].get_or_init(|| locked)
    }

    /// The shards that there are. Whoever makes another sees all that the caller has done so far.
    pub(super) fn in_use(&self) -> impl Iterator<Item = usize> + Clone {
        drop(self.making.lock());
        (0..self.len()).filter(|&index| self.each[index].get().is_some())
    }

    #[inline]
    pub(super) fn sweep_at(&self, index: usize) -> Nanos {
        self.each[index].get().map_or(Nanos::NEVER, |it| Nanos(it.sweep_at.load(Relaxed)))
    }
}
