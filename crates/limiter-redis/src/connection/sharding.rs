//! Which keys one call may hold.

use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

use crate::RedisError;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Sharding {
    /// Any keys.
    None,
    /// Those of one slot, on the member that has it.
    Cluster,
    /// One endpoint refuses a call on keys that it has put apart.
    Hidden,
    /// A proxy routes a call by its first key, and says nothing of the others. It may not know hash
    /// tags, so each call starts with a key that has nothing but the tag.
    ByFirstKey,
}

pub(super) struct AtomicSharding(AtomicU8);

impl AtomicSharding {
    pub(super) fn new(sharding: Sharding) -> Self {
        Self((sharding as u8).into())
    }

    pub(super) fn get(&self) -> Sharding {
        use Sharding::{ByFirstKey, Cluster, Hidden, None};
        [None, Cluster, Hidden, ByFirstKey][usize::from(self.0.load(Relaxed))]
    }

    pub(super) fn set(&self, sharding: Sharding) {
        self.0.store(sharding as u8, Relaxed);
    }
}

pub(super) fn is_across_slots(error: &RedisError) -> bool {
    let message = error.to_string().to_lowercase();
    message.contains("crossslot") || message.contains("same slot")
}
