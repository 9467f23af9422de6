//! Refusals that were just made, so that a flood on one key does not reach the store.

use std::sync::Arc;
use std::time::Duration;

use limiter_core::backend::retry_time;
use limiter_core::{Denied, Nanos, Reason};
use parking_lot::Mutex;

use crate::key::KeyBytes;
use crate::namespace::{Namespace, StoredKey};
use crate::settings::LimitSpec;
use crate::step::Verdict;
use crate::subject::Subject;

/// Keys that share an entry only put each other out, so no choice of keys makes this grow or slow.
const ENTRIES: usize = 4_096;

pub(crate) struct Refusals {
    entries: Box<[Mutex<Entry>]>,
    hasher: ahash::RandomState,
    lifetime: Nanos,
}

#[derive(Default)]
struct Entry {
    refusal: Option<Refusal>,
    /// Counts the times that it was forgotten, so that a reply from before then is not remembered.
    version: u64,
}

struct Refusal {
    key: StoredKey,
    spec: Arc<LimitSpec>,
    /// Another cost has another retry time, and may even fit.
    cost: u64,
    denied: Denied,
    received_at: Nanos,
    good_until: Nanos,
}

/// Leave to remember the answer to a request that is about to be sent.
#[derive(Clone, Copy)]
pub(crate) struct Asked {
    version: u64,
    at: Nanos,
}

impl Refusals {
    pub(crate) fn new(lifetime: Duration) -> Self {
        let entries = (0..ENTRIES).map(|_| Mutex::default()).collect();
        Self { entries, hasher: ahash::RandomState::new(), lifetime: lifetime.into() }
    }

    fn entry(&self, namespace: &Arc<Namespace>, key: &KeyBytes) -> &Mutex<Entry> {
        &self.entries
            [self.hasher.hash_one((Arc::as_ptr(namespace), key.as_bytes())) as usize % ENTRIES]
    }

    pub(crate) fn check(
        &self,
        subject: &Subject,
        spec: &LimitSpec,
        cost: u64,
        now: Nanos,
    ) -> Result<Asked, Denied> {
        let (namespace, key) = (&subject.limiter.namespace, &subject.key);
        let mut entry = self.entry(namespace, key).lock();
        let is_own = |known: &&Refusal| {
            Arc::ptr_eq(&known.key.namespace, namespace) && known.key.bytes == *key
        };
        if let Some(known) = entry.refusal.as_ref().filter(is_own) {
            if now < known.good_until && known.cost == cost && known.spec.is(spec) {
                let wait = retry_time(known.denied) - (now - known.received_at);
                return Err(Denied::new(known.denied.reason(), wait));
            }
            // This request may change the retry time.
            entry.refusal = None;
        }
        Ok(Asked { version: entry.version, at: now })
    }

    /// The store decided between the asking and `now`. The refusal is repeated only while it would hold
    /// had that been at the start, with a retry time that is right had it been at the end.
    pub(crate) fn remember(
        &self,
        asked: Asked,
        (subject, spec, cost): (&Subject, &Arc<LimitSpec>, u64),
        verdict: &Verdict,
        now: Nanos,
    ) {
        // Logins that are being checked may end at any moment.
        let Some(denied) = verdict.decision.err().filter(|it| it.reason() != Reason::Busy) else {
            return;
        };
        // When a block ends, the reason changes.
        let lasts = if verdict.block > Nanos::ZERO { verdict.block } else { retry_time(denied) };
        let good_until = asked.at + lasts.min(self.lifetime);
        let mut entry = self.entry(&subject.limiter.namespace, &subject.key).lock();
        if now < good_until && entry.version == asked.version {
            let (key, spec) = (subject.stored_key(), Arc::clone(spec));
            entry.refusal = Some(Refusal { key, spec, cost, denied, received_at: now, good_until });
        }
    }

    pub(crate) fn forget(&self, namespace: &Arc<Namespace>, key: &KeyBytes) {
        let mut entry = self.entry(namespace, key).lock();
        *entry = Entry { refusal: None, version: entry.version + 1 };
    }
}
