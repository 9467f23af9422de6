//! The usual request in memory, decided with no job, step or verdict. That is five times as fast.

use limiter_core::backend::worst_refusal;
use limiter_core::{Algorithm, Allowed, Decision, Nanos};

use super::{Record, Stored};
use crate::plan_id::PlanId;
use crate::settings::Lane;

/// A request that does not wait for its turn.
#[derive(Clone, Copy)]
pub(crate) struct PlainTake {
    pub(crate) plan: PlanId,
    /// Above zero.
    pub(crate) cost: u64,
    /// Whether a limit that has expired starts again from a bucket's starting level.
    pub(crate) has_start: bool,
    /// Whether the caller would wait, and so wants neither a refusal nor a delay.
    pub(crate) can_wait: bool,
}

impl Record {
    /// Decides `take` if the key has just the limits of its plan, and no block. With `None`, nothing has
    /// been done.
    #[inline(always)]
    pub(crate) fn take_plainly(&mut self, take: PlainTake, now: Nanos) -> Option<Decision> {
        let (count, mut allowed, mut refusal) =
            (self.limits.len(), Allowed::new(u64::MAX, Nanos::ZERO), None);
        for stored in self.limits.iter() {
            match stored.check_plainly(take, count, now)? {
                Ok(own) => allowed = allowed.and(own),
                Err(own) => {
                    refusal = worst_refusal(
                        refusal.into_iter().chain([own.with_limit(stored.spec.place.position)]),
                    )
                }
            }
        }
        if count == 0 || take.can_wait && (refusal.is_some() || !allowed.delay().is_zero()) {
            return None;
        }
        if let Some(denied) = refusal {
            return Some(Err(denied));
        }
        for stored in &mut self.limits {
            let settings = &stored.spec.settings;
            settings.charge(&mut stored.state, now, take.cost);
            (stored.time, stored.forget_at) = (now, settings.forget_at(&stored.state));
        }
        Some(Ok(allowed))
    }
}

impl Stored {
    /// For one of a record's `count` limits.
    #[inline(always)]
    fn check_plainly(&self, take: PlainTake, count: usize, now: Nanos) -> Option<Decision> {
        let spec = &*self.spec;
        let is_plain = (spec.place.plan, spec.place.limits) == (take.plan, count)
            && self.period.is_none() == matches!(spec.lane, Lane::Only)
            && self.time.max(self.blocked_until) <= now
            && (now < self.forget_at || !take.has_start)
            && (take.cost == 1 || take.cost <= spec.settings.max_cost());
        is_plain.then(
            #[inline(always)]
            || spec.settings.check(&self.state, now, take.cost),
        )
    }
}
