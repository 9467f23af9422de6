//! Deciding without the store, and noting what it will have to be told.

use std::sync::Arc;

use futures_channel::oneshot::{self, Receiver};
use limiter_core::{Algorithm, Allowed, Denied, Nanos, Outage, Reason};

use super::{Answered, Dispatcher, LocalReceipt};
use crate::backend::Unanswered;
use crate::backlog::OpenReceipt;
use crate::settings::AlgorithmKind;
use crate::step::{Action, Demand, Goal, Step, Verdict, Verdicts, with_verdicts};
use crate::{OnOutage, memory};

impl Dispatcher {
    /// Decides a job whose steps are all on one key.
    pub(crate) fn stand_in(
        self: &Arc<Self>,
        job: &[Step],
        choice: OnOutage,
        failure: Unanswered,
    ) -> Answered {
        let outage = failure.outage;
        let allow = |step: &Step| {
            let cost = if let Action::Decide(demand) = step.action { demand.cost } else { 0 };
            Ok(Allowed::new(step.spec.settings.max_cost().saturating_sub(cost), Nanos::ZERO)).into()
        };
        let deny = |_| Err(Denied::new(Reason::Unavailable, Nanos::NEVER)).into();
        // The store is well, and a flood must not be a way round its limits.
        let choice = if outage == Outage::Overloaded { OnOutage::Deny } else { choice };
        let verdicts: Verdicts = match choice {
            OnOutage::Local => memory::apply(job),
            OnOutage::Allow => job.iter().map(allow).collect(),
            OnOutage::Deny => job.iter().map(deny).collect(),
        };
        let mut answered = Answered { verdicts: Verdicts::new(), local_receipts: Vec::new() };
        for (index, (step, verdict, was_vetoed)) in with_verdicts(job, &verdicts).enumerate() {
            let Action::Decide(demand) = step.action else { continue };
            let decision = verdict.decision.map(|ok| ok.with_outage(outage));
            // The time of this process's table means nothing to the store.
            let mut degraded = Verdict::from(decision.map_err(|denied| denied.with_outage(outage)));
            let was_charged = choice == OnOutage::Local && demand.was_charged(verdict, was_vetoed);
            let mut actual = None;
            match verdict.mark {
                _ if outage == Outage::BadValue => {}
                // A seat can be renewed and freed by its number, whether or not the store has it.
                Some(_) if step.spec.settings.kind() == AlgorithmKind::Seats => {
                    let renewal = Action::Renew(*degraded.mark.insert(demand.own_mark()));
                    self.keep_step(Step { action: renewal, ..step.clone() });
                }
                Some(_) => {
                    let (sender, receiver) = oneshot::channel();
                    self.keep_reservation(step, receiver, failure);
                    actual = Some(sender);
                }
                None if was_charged => {
                    let in_doubt = if failure.may_be_applied { demand.cost } else { 0 };
                    self.keep(&step.key, |it| it.owe(&step.spec, demand.cost - in_doubt, in_doubt));
                }
                None => _ = self.take_back(step, demand, failure),
            }
            answered.verdicts.push(degraded);
            answered.local_receipts.extend(verdict.mark.map(|mark| LocalReceipt {
                step: index,
                mark,
                actual,
            }));
        }
        answered
    }

    /// Notes a reservation that stands, though the store did not answer it.
    pub(super) fn keep_reservation(
        self: &Arc<Self>,
        step: &Step,
        actual: Receiver<u64>,
        failure: Unanswered,
    ) {
        let Action::Decide(demand) = step.action else { return };
        let is_in_doubt = failure.may_be_applied && !self.take_back(step, demand, failure);
        let receipt = OpenReceipt {
            spec: Arc::clone(&step.spec),
            estimate: demand.cost,
            is_in_doubt,
            actual,
        };
        self.keep(&step.key, |missed| missed.open(receipt));
    }

    /// Arranges to cancel a seat or a login that the store may have, if that can be done by its number.
    fn take_back(self: &Arc<Self>, step: &Step, demand: Demand, failure: Unanswered) -> bool {
        let may_be_there = failure.may_be_applied && demand.goal == Goal::Reserve;
        let cancel = Action::Settle { mark: demand.own_mark(), actual: 0 };
        may_be_there
            && step.spec.settings.knows_receipts_by_number()
            && self.keep_step(Step { action: cancel, ..step.clone() })
    }

    fn keep_step(self: &Arc<Self>, step: Step) -> bool {
        let (key, now) = (step.key.clone(), self.clock.now());
        self.keep(&key, |missed| missed.change(step, now))
    }
}
