//! What this process has done to one upstream's limits, as running totals. The difference between two
//! readings is what happened while a call was in flight.

use std::sync::Arc;

use ahash::AHashMap;
use limiter_core::Nanos;
use parking_lot::Mutex;

pub(super) type SharedHistory = Arc<Mutex<CallHistory>>;

#[derive(Default)]
pub(super) struct CallHistory {
    pub(super) requests: Account,
    pub(super) tokens: Account,
    pub(super) upstream_limit: Option<UpstreamLimit>,
}

#[derive(Default)]
pub(super) struct Account {
    pub(super) totals: Totals,
    /// When each of the recent charges for others' usage was made.
    pub(super) lowered_at: Vec<Nanos>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Totals {
    /// The estimates of all calls.
    pub(super) sent: i128,
    pub(super) refunded: i128,
    /// For each limit of the plan, what was charged for others' usage.
    pub(super) lowered: [i128; 8],
    /// The part of that which the store has confirmed.
    pub(super) confirmed: [i128; 8],
}

/// An upstream has no more than a certain number of requests until a certain time. Our own limit may
/// refill sooner.
#[derive(Clone, Copy)]
pub(super) struct UpstreamLimit {
    /// The `sent` of the call whose response said so.
    pub(super) said_at: i128,
    /// The `sent` at which they are used up.
    pub(super) reached_at: i128,
    pub(super) until: Nanos,
}

impl CallHistory {
    fn has_upstream_limit(&self, now: Nanos) -> bool {
        self.upstream_limit.is_some_and(|upstream_limit| upstream_limit.until > now)
    }
}

/// By host.
#[derive(Default)]
pub(super) struct Histories(Mutex<AHashMap<String, SharedHistory>>);

impl Histories {
    pub(super) fn of(&self, host: String, now: Nanos) -> SharedHistory {
        let mut histories = self.0.lock();
        if histories.len() == histories.capacity() && !histories.contains_key(&host) {
            histories.retain(|_, history| {
                Arc::strong_count(history) > 1 || history.lock().has_upstream_limit(now)
            });
            let kept = histories.len();
            histories.shrink_to(2 * kept);
            histories.reserve(kept);
        }
        Arc::clone(histories.entry(host).or_default())
    }
}
