//! Usage that went round the limiter, as an upstream's headers can tell of.
//!
//! Every process that shares a key learns of the same usage, and only one must charge it. So each such charge
//! is first entered in a log beside the key, in one step with a check that no other process has made an entry.

use std::time::Duration;

use limiter_core::Quota;
use limiter_window::SlidingLog;

use crate::key::KeyBytes;
use crate::step::Action;
use crate::subject::Subject;
use crate::{KeyLimit, Plan, StoreError};

/// How long the log keeps an entry, and so the furthest that it looks back.
const MEMORY: Duration = Duration::from_secs(600);
const MOST_ENTRIES: u64 = 100_000;

impl KeyLimit {
    /// Counts `cost` as used of the limit at `position` in the plan, whether it fits or not, and says whether
    /// it did. It does not if the key has had more than `own_charges` such charges within `span`: the others
    /// are another process's, and may have been for the same usage.
    ///
    /// # Errors
    ///
    /// If the store does not answer. The charge is then made when it is back.
    pub async fn charge_for_others(
        &self,
        position: usize,
        cost: u64,
        span: Duration,
        own_charges: u64,
    ) -> Result<bool, StoreError> {
        // Every store can count in milliseconds, and a plan's logs must differ in period.
        let span = Duration::from_millis(span.as_millis().clamp(1, MEMORY.as_millis() - 1) as u64);
        let logs = Plan::from(SlidingLog::new(Quota::new(
            own_charges.saturating_add(1).min(MOST_ENTRIES),
            span,
        )?))
        .and(SlidingLog::new(Quota::new(MOST_ENTRIES, MEMORY)?));
        let key = KeyBytes::of(&[self.0.key.as_bytes(), b"/others"].concat());
        let log = Self(Subject { key, own_plan: Some(logs), ..self.0.clone() });
        if log.claim(1).take_uncounted().await.is_err_and(|denied| denied.degraded().is_none()) {
            return Ok(false);
        }
        let plan = self.0.plan();
        let spec = plan.specs().get(position).filter(|spec| spec.is_charged);
        let job = spec.map(|spec| self.0.step(spec, Action::charge(cost))).into_iter().collect();
        self.0.change_alike(job).await.map(|()| true)
    }
}
