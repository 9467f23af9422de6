//! One key's stock in this process, and when to order more. It only counts: the caller sends.

use std::sync::Arc;

use crate::key::KeyBytes;
use limiter_core::backend::{StateTable, TableState};
use limiter_core::{Allowed, Decision, Nanos};

use super::grant::{Ended, Grant, LimitView};
use super::order::{Order, ROOM_IN_STOCKS, Refused};
use super::terms::{FEWEST_CALLS, Terms};
use crate::Plan;
use crate::plan_id::PlanId;

/// An order is for so many times what the last half of a lease took. At a steady pace a quarter of it is
/// spent when the timer orders the next, so that no caller has to.
const GROWTH: u64 = 4;

/// A grant's own memory, with its alarms.
const GRANT_BYTES: usize = 800;

/// This process's stock of each key under one name.
pub(crate) type Stocks = StateTable<KeyBytes, Stock>;

#[derive(Clone, Default)]
pub(crate) struct Stock {
    plan: PlanId,
    left: u64,
    /// A caller that would leave less than this orders more.
    reorder_level: u64,
    /// The end of the grant, or without one, of the time in which calls are counted.
    until: Nanos,
    /// The tightest of the grant's limits.
    view: LimitView,
    /// Since the grant arrived, or counting began.
    calls: u64,
    /// What they asked for in all, while there is no grant.
    demand: u64,
    grant: Option<Arc<Grant>>,
    /// The number of the order that is on its way.
    awaited: Option<u64>,
    /// Nothing is ordered before then.
    rests_until: Nanos,
}

/// What came of a call.
pub(super) struct Served {
    pub(super) allowed: Option<Allowed>,
    pub(super) ended: Option<Ended>,
    pub(super) order: Option<Order>,
}

impl Stock {
    #[inline(always)]
    pub(super) fn spend_plenty(&mut self, plan: PlanId, cost: u64, now: Nanos) -> Option<Allowed> {
        let left = self.left.checked_sub(cost)?;
        (self.plan == plan && now < self.until && left >= self.reorder_level).then(|| {
            (self.left, self.calls) = (left, self.calls + 1);
            self.view.allowed(left, now)
        })
    }

    pub(super) fn peek(&self, plan: &Plan, cost: u64, now: Nanos) -> Option<Allowed> {
        let left = self.left.checked_sub(cost).filter(|_| self.is_valid(plan, now))?;
        Some(self.view.allowed(left, now))
    }

    pub(super) fn limits(&self, now: Nanos) -> Option<Vec<Decision>> {
        Some(self.grant.as_ref()?.limits.iter().map(|it| Ok(it.allowed(self.left, now))).collect())
    }

    fn is_valid(&self, plan: &Plan, now: Nanos) -> bool {
        now < self.until && self.grant.as_ref().is_some_and(|grant| grant.plan == *plan)
    }

    /// Any call that [`spend_plenty`](Self::spend_plenty) has not served.
    pub(super) fn serve(&mut self, plan: &Plan, terms: Terms, cost: u64, now: Nanos) -> Served {
        if let Some(allowed) = self.peek(plan, cost, now) {
            (self.plan, self.left, self.calls) = (plan.id(), self.left - cost, self.calls + 1);
            let order = (self.left < self.reorder_level).then(|| self.reorder(now)).flatten();
            return Served { allowed: Some(allowed), ended: None, order };
        }
        // What is left goes back first, so that the store does not refuse this call for want of it.
        let ended = self.end();
        if now >= self.until || ended.is_some() {
            (self.calls, self.demand, self.until) = (0, 0, now + terms.time);
        }
        (self.calls, self.demand) = (self.calls + 1, self.demand.saturating_add(cost));
        let wanted = self.demand.saturating_mul(GROWTH).min(terms.most);
        let order = (self.calls >= FEWEST_CALLS)
            .then(|| self.order(plan, terms, (wanted, self.demand), now));
        Served { allowed: None, ended, order: order.flatten() }
    }

    /// The timer that was set for `due` has gone off.
    pub(super) fn review(
        &mut self,
        grant: &Arc<Grant>,
        due: Nanos,
        now: Nanos,
    ) -> (Option<Ended>, Option<Order>) {
        if !self.grant.as_ref().is_some_and(|own| Arc::ptr_eq(own, grant)) {
            return (None, None);
        }
        // After a stall, the calls that were counted say nothing of the present.
        let is_busy = self.calls >= FEWEST_CALLS / 2 && now < due + Nanos(grant.terms.time.0 / 4);
        let order = is_busy.then(|| self.reorder(now)).flatten();
        ((due.max(now) >= grant.ends_at).then(|| self.end()).flatten(), order)
    }

    fn reorder(&mut self, now: Nanos) -> Option<Order> {
        let grant = Arc::clone(self.grant.as_ref()?);
        let spent = grant.permits - self.left;
        // Half of what the store would grant, since other processes go on spending.
        let room = (self.view.beyond_stock + self.left) / (2 * ROOM_IN_STOCKS);
        self.reorder_level = 0;
        self.order(
            &grant.plan,
            grant.terms,
            ((spent * GROWTH).min(grant.terms.most).min(room), spent),
            now,
        )
    }

    /// Orders `permits`, if that is worth it for calls that have asked for `demand` in all.
    fn order(
        &mut self,
        plan: &Plan,
        terms: Terms,
        (permits, demand): (u64, u64),
        now: Nanos,
    ) -> Option<Order> {
        let is_worth_it = permits / FEWEST_CALLS >= demand.div_ceil(self.calls);
        (is_worth_it && self.awaited.is_none() && now >= self.rests_until).then(|| {
            let number = *self.awaited.insert(fastrand::u64(..));
            Order { number, plan: plan.clone(), terms, permits }
        })
    }

    /// Takes up the reply to `order`, and returns the grants that have to go back.
    pub(super) fn receive(
        &mut self,
        order: &Order,
        reply: &Result<Arc<Grant>, Refused>,
        now: Nanos,
    ) -> [Option<Ended>; 2] {
        let unwanted = || reply.clone().ok().map(Ended::unspent);
        if self.awaited.take_if(|number| *number == order.number).is_none() {
            return [unwanted(), None];
        }
        let grant = match reply {
            // A store that is further away than this could not renew it in time.
            Ok(grant) if now < grant.halfway() => grant,
            _ => {
                self.rests_until = now + order.terms.time;
                let is_blocked = matches!(reply, Err(Refused::Blocked));
                return [unwanted(), is_blocked.then(|| self.end()).flatten()];
            }
        };
        let ended = self.end();
        let beyond_stock = grant.limits.iter().map(|it| it.beyond_stock).min().unwrap_or(0);
        let resets_at = grant.limits.iter().map(|it| it.resets_at).max().unwrap_or(now);
        *self = Self {
            plan: grant.plan.id(),
            left: grant.permits,
            reorder_level: grant.permits / 2,
            until: grant.ends_at,
            view: LimitView { beyond_stock, resets_at },
            grant: Some(Arc::clone(grant)),
            ..Self::default()
        };
        [ended, None]
    }

    /// Ends the grant, and calls off any order.
    pub(super) fn give_up(&mut self) -> Option<Ended> {
        (self.awaited, self.until) = (None, Nanos::ZERO);
        self.end()
    }

    fn end(&mut self) -> Option<Ended> {
        let grant = self.grant.take()?;
        self.until = Nanos::ZERO;
        Some(Ended { spent: grant.permits - std::mem::take(&mut self.left), grant })
    }
}

impl LimitView {
    #[inline(always)]
    fn allowed(&self, left: u64, now: Nanos) -> Allowed {
        Allowed::new(self.beyond_stock + left, self.resets_at - now)
    }
}

impl TableState for Stock {
    fn forget_at(&self) -> Nanos {
        let is_in_use = self.grant.is_some() || self.awaited.is_some();
        if is_in_use { Nanos::NEVER } else { self.until.max(self.rests_until) }
    }

    fn heap_bytes(&self) -> usize {
        if self.grant.is_some() { GRANT_BYTES } else { 0 }
    }

    fn compact(&mut self) {}
}
