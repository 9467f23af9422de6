//! Asking the store for a stock.

use std::sync::Arc;

use limiter_core::{Nanos, Reason};

use super::grant::{Grant, LimitReservation, LimitView};
use super::terms::Terms;
use crate::Plan;
use crate::backend::Unanswered;
use crate::dispatcher::Answered;
use crate::namespace::StoredKey;
use crate::settings::LimitSpec;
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
    pub(super) fn job(&self, key: &StoredKey, start: impl Fn(&LimitSpec) -> Start) -> Job {
        let step = |spec: &Arc<LimitSpec>, demand| Step {
            key: key.clone(),
            spec: Arc::clone(spec),
            start: start(spec),
            action: Action::Decide(demand),
        };
        let specs = self.plan.specs().iter();
        let checks =
            specs.clone().map(|spec| step(spec, Demand::new(Goal::Check, self.room(spec))));
        let charges = specs.filter(|spec| spec.is_charged).map(|spec| {
            let demand =
                Demand::new(Goal::Reserve, self.permits + self.terms.margin(&spec.settings));
            step(spec, Demand { is_guarded: true, lasts: self.terms.time, ..demand })
        });
        checks.chain(charges).collect()
    }

    fn room(&self, spec: &LimitSpec) -> u64 {
        ROOM_IN_STOCKS * self.permits + ROOM_IN_MARGINS * self.terms.margin(&spec.settings)
    }

    /// Times count from `sent_at`, which is before the store's own reading.
    pub(super) fn read(
        &self,
        reply: Result<Answered, Unanswered>,
        sent_at: Nanos,
    ) -> Result<Arc<Grant>, Refused> {
        let Answered { verdicts, local_receipts } = reply.map_err(|_| Refused::ForNow)?;
        let (specs, mut lasts) = (self.plan.specs(), self.terms.time);
        if verdicts.iter().any(|it| it.decision.is_err_and(|it| it.reason() == Reason::Blocked)) {
            return Err(Refused::Blocked);
        }
        let mut limits = Vec::with_capacity(specs.len());
        let mut reserved = Vec::with_capacity(specs.len());
        let mut charges = specs.len()..;
        for (spec, check) in specs.iter().zip(&verdicts) {
            let mut allowed = check.decision.map_err(|_| Refused::ForNow)?;
            let beyond_stock = allowed.remaining() + self.room(spec) - self.permits;
            if let Some(step) = charges.by_ref().take(spec.is_charged.into()).next() {
                let local = local_receipts.iter().find(|it| it.step == step).map(|it| it.mark);
                let mark = verdicts[step].mark.ok_or(Refused::ForNow)?;
                reserved.push(LimitReservation { spec: Arc::clone(spec), mark, local });
                allowed = verdicts[step].decision.unwrap_or(allowed);
            }
            lasts = lasts.min(self.terms.lasts(&spec.settings, allowed));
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
