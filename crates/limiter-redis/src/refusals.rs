//! Refusals that were just made, so that a flood on one key does not reach Redis.

use std::sync::Arc;
use std::time::Duration;

use limiter_core::{Denied, Nanos, Reason};
use parking_lot::Mutex;

use crate::key::StoredKey;
use crate::rule::{Rule, wait_of};
use crate::script::Verdict;

/// Keys that share a place only put each other out, so no choice of keys makes this grow or slow.
const PLACES: usize = 4_096;

pub(crate) struct Refusals {
    places: Box<[Mutex<Place>]>,
    lifetime: Nanos,
}

#[derive(Default)]
struct Place {
    refusal: Option<Refusal>,
    /// Counts the times that it was forgotten, so that a reply from before then is not remembered.
    version: u64,
}

struct Refusal {
    key: StoredKey,
    rule: Arc<Rule>,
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
        Self { places: (0..PLACES).map(|_| Mutex::default()).collect(), lifetime: lifetime.into() }
    }

    fn place(&self, key: &StoredKey) -> &Mutex<Place> {
        &self.places[usize::from(key.tag) % PLACES]
    }

    pub(crate) fn check(
        &self,
        key: &StoredKey,
        rule: &Rule,
        cost: u64,
        now: Nanos,
    ) -> Result<Asked, Denied> {
        let mut place = self.place(key).lock();
        if let Some(known) = place.refusal.as_ref().filter(|known| known.key == *key) {
            if now < known.good_until && known.cost == cost && known.rule.is(rule) {
                let wait = wait_of(known.denied) - (now - known.received_at);
                return Err(Denied::new(known.denied.reason(), wait));
            }
            // This request may change the retry time.
            place.refusal = None;
        }
        Ok(Asked { version: place.version, at: now })
    }

    /// Redis decided between the asking and `now`. The refusal is repeated only while it would hold
    /// had that been at the start, with a retry time that is right had it been at the end.
    pub(crate) fn remember(
        &self,
        asked: Asked,
        (key, rule, cost): (&StoredKey, Arc<Rule>, u64),
        verdict: &Verdict,
        now: Nanos,
    ) {
        // Logins that are being checked may end at any moment.
        let Some(denied) = verdict.decision.err().filter(|it| it.reason() != Reason::Busy) else {
            return;
        };
        // When a block ends, the reason changes.
        let lasts = if verdict.block > Nanos::ZERO { verdict.block } else { wait_of(denied) };
        let good_until = asked.at + lasts.min(self.lifetime);
        let mut place = self.place(key).lock();
        if now < good_until && place.version == asked.version {
            let key = key.clone();
            place.refusal = Some(Refusal { key, rule, cost, denied, received_at: now, good_until });
        }
    }

    pub(crate) fn forget(&self, key: &StoredKey) {
        let mut place = self.place(key).lock();
        *place = Place { refusal: None, version: place.version + 1 };
    }
}
