//! Requests that this process decides by itself, with no job and no future: in memory, or from a lease.

use std::sync::Arc;

use limiter_core::{Algorithm, Decision};

use crate::Plan;
use crate::key::KeyBytes;
use crate::limiter_state::LimiterState;
use crate::plan_id::PlanId;
use crate::record::plain::PlainTake;
use crate::step::{Action, Demand, Goal};

impl LimiterState {
    /// Decides under `own_plan` or the limiter's, if that needs no store. A caller that `can_wait` is only
    /// ever admitted. With `None`, nothing has been charged.
    #[inline(always)]
    pub(crate) fn take_locally(
        self: &Arc<Self>,
        key: &KeyBytes,
        own_plan: Option<&Plan>,
        cost: u64,
        can_wait: bool,
    ) -> Option<Decision> {
        if can_wait && self.is_closed() {
            return None;
        }
        let plan = own_plan.map_or_else(|| self.plan_id(), Plan::id);
        match self.take_from_known_key(key, plan, cost, can_wait) {
            None => self.take_from_any_key(key, own_plan, cost, can_wait),
            decided => decided,
        }
    }

    /// The usual case: the key has a record or a stock under this very plan, and nobody waits.
    #[inline(always)]
    pub(crate) fn take_from_known_key(
        &self,
        key: &KeyBytes,
        plan: PlanId,
        cost: u64,
        can_wait: bool,
    ) -> Option<Decision> {
        let lines = &self.namespace.lines;
        if cost == 0 || !lines.is_empty() {
            return None;
        }
        if !self.engine.is_memory {
            return self.spend_stock(key, plan, cost).map(Ok);
        }
        if can_wait && lines.may_catch_up(&self.context.clock) {
            return None;
        }
        let take = PlainTake { plan, cost, has_start: self.start.is_some(), can_wait };
        self.namespace.table().edit_known(
            key,
            plan.grows(),
            #[inline(always)]
            |record, now| record.take_plainly(take, now),
        )
    }

    #[inline(never)]
    fn take_from_any_key(
        self: &Arc<Self>,
        key: &KeyBytes,
        own_plan: Option<&Plan>,
        cost: u64,
        can_wait: bool,
    ) -> Option<Decision> {
        if !self.engine.is_memory {
            return self.take_leased(key, own_plan, cost).map(Ok);
        }
        let usual = self.plan.load();
        let spec = own_plan
            .unwrap_or(&usual)
            .only_spec()
            .filter(|_| !can_wait && self.namespace.lines.is_empty())
            // One that can never pass reaches no store, and so changes no settings.
            .filter(|spec| cost <= spec.settings.max_cost())?;
        let take = Action::Decide(Demand::new(Goal::Take, cost));
        let decision = self.namespace.table().edit(key, |record, now| {
            let verdict = record.step(spec, self.start(spec), take, now, &mut false);
            verdict.expect("the step decides").decision
        });
        Some(decision.unwrap_or_else(Err))
    }
}
