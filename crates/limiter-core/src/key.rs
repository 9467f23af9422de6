//! What a table can be keyed by.

use std::borrow::Borrow;
use std::hash::Hash;

/// What a [`Keyed`](crate::Keyed) can be keyed by. Implemented for every type that qualifies.
pub trait Key: Hash + Eq + Send + Sync + 'static {}

impl<K: Hash + Eq + Send + Sync + 'static> Key for K {}

/// A borrowed form of the key `K`, as in `HashMap`: `str` for `String`, `Box<str>` or `Arc<str>`,
/// and any key that can be cloned for itself. Implemented for every type that qualifies.
pub trait KeyRef<K>: Hash + Eq {
    /// Whether this is `key`.
    fn is(&self, key: &K) -> bool;

    /// The key to store. Called only when it is new to the table.
    fn to_key(&self) -> K;
}

impl<K: Borrow<Q>, Q: Hash + Eq + ToOwned<Owned: Into<K>> + ?Sized> KeyRef<K> for Q {
    #[inline]
    fn is(&self, key: &K) -> bool {
        self == key.borrow()
    }

    fn to_key(&self) -> K {
        self.to_owned().into()
    }
}
