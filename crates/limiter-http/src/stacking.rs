//! Layers inside layers.
//!
//! What an inner layer refuses must cost an outer one nothing, so the outer one needs a receipt. That is
//! several times the price of a plain decision, and a layer cannot see what it wraps. So it watches: it takes
//! a receipt until it has served a request, and from then on only if it has seen a layer decide inside it.
//!
//! And what an outer layer refuses never reaches an inner one, which may have a longer retry time. So the
//! outer one keeps a note of each client that an inner one has found spent.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use ahash::{AHashMap, RandomState};
use limiter_core::Nanos;
use parking_lot::Mutex;

use crate::ClientKey;

/// With no note, a client comes back too early once, which costs it nothing.
const MOST_NOTES: usize = 65_536;

thread_local!(static CHECKS: Cell<u32> = const { Cell::new(0) });

/// How many requests have been put to any gate on this thread. It wraps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ChecksOnThread(u32);

impl ChecksOnThread {
    /// The count so far.
    #[inline]
    pub fn now() -> Self {
        Self(CHECKS.get())
    }
}

/// What layers tell those around them, in a response's extensions.
#[derive(Clone, Copy, Debug, Default)]
pub struct InnerLayers {
    pub(crate) has_refused: bool,
    /// A key that one of them admits nothing of, and for how long.
    pub(crate) spent: Option<(ClientKey, Duration)>,
}

/// What one gate has seen, over all its services.
#[derive(Default)]
pub(crate) struct Stacks {
    seen: Seen,
    /// By the hash of a key and a path, since an inner layer may be on some routes only.
    spent_until: Mutex<AHashMap<u64, Nanos>>,
    hasher: RandomState,
}

#[derive(Default)]
struct Seen {
    a_response: AtomicBool,
    an_inner_layer: AtomicBool,
}

/// What a gate has learned of the layers inside one of its services. Clones share it.
#[derive(Clone)]
pub struct Stacking(Arc<(Seen, Arc<Stacks>)>);

impl Stacking {
    pub(crate) fn new(stacks: &Arc<Stacks>) -> Self {
        Self(Arc::new((Seen::default(), Arc::clone(stacks))))
    }

    /// Tells a layer that is watching on this thread that it has another inside it.
    #[inline]
    pub(crate) fn announce_check() {
        CHECKS.set(CHECKS.get().wrapping_add(1));
    }

    /// Some servers make a service for each connection, so a new one goes by the gate's others.
    #[inline]
    pub(crate) fn needs_receipt(&self) -> bool {
        let (own, Stacks { seen: others, .. }) = (&self.0.0, &*self.0.1);
        own.an_inner_layer.load(Relaxed)
            || !own.a_response.load(Relaxed)
                && (others.an_inner_layer.load(Relaxed) || !others.a_response.load(Relaxed))
    }

    pub(crate) fn note_inner_layer(&self) {
        self.raise(|seen| &seen.an_inner_layer);
    }

    #[inline]
    pub(crate) fn note_response(&self) {
        self.raise(|seen| &seen.a_response);
    }

    /// It is written once, so that cores do not contend for it.
    #[inline]
    fn raise(&self, flag: fn(&Seen) -> &AtomicBool) {
        if !flag(&self.0.0).load(Relaxed) {
            [&self.0.0, &self.0.1.seen]
                .into_iter()
                .for_each(|seen| flag(seen).store(true, Relaxed));
        }
    }

    pub(crate) fn note_id(&self, key: &ClientKey, path: &str) -> u64 {
        self.0.1.hasher.hash_one((key, path))
    }

    pub(crate) fn set_spent(&self, id: u64, now: Nanos, time: Option<Duration>) {
        let mut notes = self.0.1.spent_until.lock();
        let Some(time) = time else {
            notes.remove(&id);
            return;
        };
        if notes.len() >= MOST_NOTES {
            notes.retain(|_, until| *until > now && fastrand::bool());
        }
        notes.insert(id, now + time.into());
    }

    pub(crate) fn spent_for(&self, id: u64, now: Nanos) -> Nanos {
        self.0.1.spent_until.lock().get(&id).map_or(Nanos::ZERO, |&until| until - now)
    }
}

impl std::fmt::Debug for Stacking {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Stacking").field("needs_receipt", &self.needs_receipt()).finish()
    }
}
