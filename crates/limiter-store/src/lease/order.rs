//! Asking the store for a stock.

use std::sync::Arc;

use limiter_core::{Nanos, Reason};

use super::grant::{Grant, LimitView, Reserved};
use super::terms::Terms;
use crate::Plan;
use crate::backend::Unanswered;
use crate::dispatcher::Answered;
use crate::namespace::StoredKey;
use crate::settings::Rule;
use crate::step::{Action, Demand, Goal, Job, Start, Step};

/// A stock is granted only if each limit has room for so many of it, and for so many margins. So it
/// shrinks to nothing as a limit nears, and the last permits go to whoever asks for them.
pub(super) const ROOM_IN_STOCKS: u64 = 8;
const ROOM_IN_MARGINS: u64 = 16;

pub(crate) struct Order {
    /// Tells its reply from that of an order that was called off.
    pub(super) number: u64,
    pub(super) plan: Plan,
    pub(super) terms: Terms,
    pub(super) permits: u64,
}

/// Why an order brought no stock.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Refused {
    /// A limit is near, or the store did not answer. The present stock is still good.
    ForNow,
    Blocked,
}

impl Order {
    /// A check of each limit's room, and then a reservation of each.
    pub(super) fn job(&self, key: &StoredKey, start: impl Fn(&Rule) -> Start) -> Job {
        let step = |rule: &Arc<Rule>, demand| Step {
            key: key.clone(),
            rule: Arc::clone(rule),
            start: start(rule),
            action: Action::Decide(demand),
        };
        let rules = self.plan.rules().iter();
        let checks =
            rules.clone().map(|rule| step(rule, Demand::new(Goal::Check, self.room(rule))));
        let charges = rules.filter(|rule| rule.is_charged).map(|rule| {
            let demand =
                Demand::new(Goal::Reserve, self.permits + self.terms.margin(&rule.settings));
            step(rule, Demand { is_guarded: true, lasts: self.terms.time, ..demand })
        });
        checks.chain(charges).collect()
    }

    fn room(&self, rule: &Rule) -> u64 {
        ROOM_IN_STOCKS * self.permits + ROOM_IN_MARGINS * self.terms.margin(&rule.settings)
    }

    /// Times count from `sent_at`, which is before the store's own reading.
    pub(super) fn read(
        &self,
        reply: Result<Answered, Unanswered>,
        sent_at: Nanos,
    ) -> Result<Arc<Grant>, Refused> {
        let Answered { verdicts, local_receipts } = reply.map_err(|_| Refused::ForNow)?;
        let (rules, mut lasts) = (self.plan.rules(), self.terms.time);
        if verdicts.iter().any(|it| it.decision.is_err_and(|it| it.reason() == Reason::Blocked)) {
            return Err(Refused::Blocked);
        }
        let mut limits = Vec::with_capacity(rules.len());
        let mut reserved = Vec::with_capacity(rules.len());
        let mut charges = rules.len()..;
        for (rule, check) in rules.iter().zip(&verdicts) {
            let mut allowed = check.decision.map_err(|_| Refused::ForNow)?;
            let beyond_stock = allowed.remaining() + self.room(rule) - self.permits;
            if let Some(step) = charges.by_ref().take(rule.is_charged.into()).next() {
                let local = local_receipts.iter().find(|it| it.step == step).map(|it| it.mark);
                let mark = verdicts[step].mark.ok_or(Refused::ForNow)?;
                reserved.push(Reserved { rule: Arc::clone(rule), mark, local });
                allowed = verdicts[step].decision.unwrap_or(allowed);
            }
            lasts = lasts.min(self.terms.lasts(&rule.settings, allowed));
            limits.push(LimitView {
                beyond_stock,
                resets_at: sent_at + allowed.reset_after().into(),
            });
        }
        let (plan, terms, permits) = (self.plan.clone(), self.terms, self.permits);
        let (ends_at, alarms) = (sent_at + lasts, Default::default());
        Ok(Arc::new(Grant { plan, terms, permits, sent_at, ends_at, limits, reserved, alarms }))
    }
}
