//! A table's sweeping and ceilings, for a store that decides by itself.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use nonzero_ext::nonzero;

use super::table::Table;
use crate::Key;
use crate::{Algorithm, Charge, Decision, Denied, Nanos, Options, Quota, Reason};

/// What a [`StateTable`] holds. The default is what a key has when it is not in the table.
pub trait TableState: Clone + Default + Send + Sync + 'static {
    /// As [`Algorithm::forget_at`].
    fn forget_at(&self) -> Nanos;

    /// As [`Algorithm::heap_bytes`].
    fn heap_bytes(&self) -> usize;

    /// As [`Algorithm::compact`].
    fn compact(&mut self);
}

/// A state for each key, dropped when it expires, within the ceilings of [`Options`].
pub struct StateTable<K, S: TableState>(Arc<Table<K, Keeping<S>>>);

/// Where a [scan](StateTable::scan) goes on. The default is its start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ScanCursor {
    /// Which part of the table, or which server.
    pub shard: u32,
    /// Where in that.
    pub position: u64,
}

impl<K: Key + Clone, S: TableState> StateTable<K, S> {
    /// An empty table.
    pub fn new(options: &Options) -> Self {
        Self(Table::new(Keeping(PhantomData), options))
    }

    /// Runs `edit` on `key`'s state and the time, under a lock.
    ///
    /// # Errors
    ///
    /// If the key is new and there is no room for it. `edit` may then have run, even twice, on a
    /// state that was not kept.
    #[inline]
    pub fn edit<R>(&self, key: &K, edit: impl FnMut(&mut S, Nanos) -> R) -> Result<R, Denied> {
        self.0.edit_state(key, edit)
    }

    /// A quicker [`edit`](Self::edit), for a key that is in the table and a change that does not make
    /// it expire sooner. The state's size is counted again only if it `may_grow`.
    #[inline(always)]
    pub fn edit_known<R>(
        &self,
        key: &K,
        may_grow: bool,
        edit: impl FnOnce(&mut S, Nanos) -> Option<R>,
    ) -> Option<R> {
        self.0.edit_known_state(key, may_grow, edit)
    }

    /// Runs `edit` on every key's state, under a lock.
    pub fn edit_all(&self, edit: impl FnMut(&K, &mut S)) {
        self.0.edit_all_states(edit);
    }

    /// About a thousand keys that have not expired, and where the next are. A key can be missed or
    /// repeated if the table grows or shrinks between two calls.
    pub fn scan(&self, from: ScanCursor) -> (Vec<K>, Option<ScanCursor>) {
        self.0.scan(from)
    }
}

impl<K, S: TableState> fmt::Debug for StateTable<K, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StateTable").finish_non_exhaustive()
    }
}

/// What a table asks of an algorithm in order to keep states. It is never asked to decide.
struct Keeping<S>(PhantomData<fn() -> S>);

impl<S: TableState> Algorithm for Keeping<S> {
    type State = S;

    fn quota(&self) -> Quota {
        Quota::per_second(nonzero!(1u32))
    }

    fn fresh(&self) -> S {
        S::default()
    }

    fn check(&self, _state: &S, _now: Nanos, _cost: u64) -> Decision {
        Err(Denied::new(Reason::Unavailable, Nanos::NEVER))
    }

    fn charge(&self, _state: &mut S, _now: Nanos, _cost: u64) {}

    fn refund(&self, _state: &mut S, _now: Nanos, _charge: &Charge, _amount: u64) {}

    fn rescale(&self, _old: &Self, _state: &mut S, _now: Nanos) {}

    fn idle_at(&self, state: &S) -> Nanos {
        state.forget_at()
    }

    fn heap_bytes(&self, state: &S) -> usize {
        state.heap_bytes()
    }

    fn compact(&self, state: &mut S) {
        state.compact();
    }
}

impl<S> Clone for Keeping<S> {
    fn clone(&self) -> Self {
        Self(PhantomData)
    }
}

impl<S> PartialEq for Keeping<S> {
    fn eq(&self, _other: &Self) -> bool {
        true
    }
}

impl<S> fmt::Debug for Keeping<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Keeping")
    }
}
