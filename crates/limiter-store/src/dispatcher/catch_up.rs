//! Telling the store what it has missed.
//!
//! A call that got no reply may or may not have been charged. So the store is looked at first, and such
//! permits are charged only as far as it has fewer in use than this process knows of. With one process
//! that is exact. With more, their usage can hide a charge that was lost, but none is made twice.

use std::sync::Arc;

use limiter_core::{Algorithm, Nanos, Outage};

use super::Dispatcher;
use crate::background::spawn;
use crate::backlog::{Missed, OpenReceipt};
use crate::namespace::StoredKey;
use crate::seats::SEAT_LIFETIME;
use crate::settings::LimitSpec;
use crate::step::{Action, Demand, Goal, Job, Mark, Start, Step, Verdict, Verdicts};

const KEYS_AT_ONCE: usize = 1_024;
/// No job keeps the store busy for long.
const CHANGES_IN_A_JOB: usize = 32;

impl Dispatcher {
    /// Tries every key, or until none of a share of them can be told.
    pub(super) async fn catch_up_all(self: &Arc<Self>) -> Result<(), Outage> {
        let mut result = Ok(());
        for keys in self.backlog.keys().chunks(KEYS_AT_ONCE) {
            let start = |key: &StoredKey| {
                let (this, key) = (Arc::clone(self), key.clone());
                spawn(async move { this.catch_up(&key).await })
            };
            let mut is_any_told = false;
            for task in keys.iter().map(start).collect::<Vec<_>>() {
                result = result.and(task.await.inspect(|()| is_any_told = true));
            }
            if !is_any_told {
                break;
            }
        }
        result
    }

    /// Once this succeeds, any job on `key` comes after all that the store had missed of it.
    pub(super) async fn catch_up(self: &Arc<Self>, key: &StoredKey) -> Result<(), Outage> {
        let look = |spec| step(key, spec, Action::Decide(Demand::new(Goal::Peek, 0)));
        loop {
            let start = |missed: &mut Missed| {
                (missed.deliveries, missed.specs().into_iter().map(look).collect())
            };
            let Some((deliveries, looks)): Option<(_, Job)> = self.backlog.take(key, start) else {
                return Ok(());
            };
            let verdicts = match self.backend.apply(&looks).outcome().await.map_err(|it| it.outage)
            {
                // Only a reset can help, and nothing else need be kept.
                Err(Outage::BadValue) => Verdicts::new(),
                verdicts => verdicts?,
            };
            let due = self.backlog.take(key, |missed| {
                let was_seen = |spec: &Arc<LimitSpec>| looks.iter().any(|look| look.spec.is(spec));
                let is_current =
                    missed.deliveries == deliveries && missed.specs().iter().all(was_seen);
                is_current.then(|| missed.take_due()).flatten()
            });
            if let Some(mut due) = due.flatten() {
                let (changes, used) =
                    (std::mem::take(&mut due.changes), looks.iter().zip(&verdicts));
                let used: Vec<_> = used
                    .map(|(look, verdict)| (&look.spec, used_after(&changes, look, verdict)))
                    .collect();
                self.deliver_changes(key, changes);
                self.deliver_charges(key, due, &used);
                // Not before, or another thread's job could get in ahead.
                self.backlog.finish_delivery(key);
                return Ok(());
            }
        }
    }

    fn deliver_changes(self: &Arc<Self>, key: &StoredKey, mut changes: Vec<(Step, Nanos)>) {
        let now = self.clock.now();
        changes.retain_mut(|(step, made_at)| {
            let age = now - std::mem::replace(made_at, now);
            match &mut step.action {
                Action::Block(time) => {
                    *time = *time - age;
                    *time > Nanos::ZERO
                }
                Action::Renew(_) => age < SEAT_LIFETIME,
                _ => true,
            }
        });
        for changes in changes.chunks(CHANGES_IN_A_JOB) {
            let job: Job = changes.iter().map(|(step, _)| step.clone()).collect();
            self.deliver(key, job);
        }
    }

    fn deliver(self: &Arc<Self>, key: &StoredKey, job: Job) {
        let (this, key, reply) = (Arc::clone(self), key.clone(), self.backend.apply(&job));
        drop(self.outstanding.track(async move {
            let (result, now) = (reply.outcome().await, this.clock.now());
            let changes = job.into_iter().map(|step| (step, now));
            result.map(drop).map_err(|failure| this.keep_unanswered(&key, changes, failure))
        }));
    }

    /// `used` is what the store has of each limit.
    fn deliver_charges(
        self: &Arc<Self>,
        key: &StoredKey,
        mut due: Missed,
        used: &[(&Arc<LimitSpec>, u64)],
    ) {
        let mut job = Job::new();
        for &(spec, there) in used {
            let here = key.namespace.table().edit(&key.bytes, |record, now| record.used(spec, now));
            // What no longer counts here is not owed, and an open receipt is charged by itself.
            let mut here = here.unwrap_or(0);
            for receipt in due.receipts.extract_if(.., |it| it.spec.is(spec)).collect::<Vec<_>>() {
                match receipt.is_in_doubt {
                    true => due.owe(spec, 0, receipt.estimate),
                    false => here = here.saturating_sub(receipt.estimate),
                }
                self.hand_over(key, receipt);
            }
            if let Some(debt) = due.debts.iter().find(|debt| debt.spec.is(spec)) {
                let unsent = debt.unsent.min(here);
                let cost = unsent + debt.in_doubt.min((here - unsent).saturating_sub(there));
                job.extend((cost > 0).then(|| step(key, Arc::clone(spec), Action::charge(cost))));
            }
        }
        if !job.is_empty() {
            self.deliver(key, job);
        }
    }

    /// Makes an open receipt one of the store's, and settles it there when its holder does.
    fn hand_over(self: &Arc<Self>, key: &StoredKey, receipt: OpenReceipt) {
        let demand = Demand::new(Goal::Reserve, receipt.estimate);
        let reserve = step(key, Arc::clone(&receipt.spec), Action::Decide(demand));
        let reply =
            (!receipt.is_in_doubt).then(|| self.backend.apply(std::slice::from_ref(&reserve)));
        let this = Arc::clone(self);
        let handover = async move {
            let mark = match reply {
                // With no epoch, only a cost above the estimate is settled.
                None => Mark { cost: receipt.estimate, ..Mark::default() },
                Some(reply) => match reply.outcome().await {
                    // If it no longer fits, all of its true cost is a debt.
                    Ok(verdicts) => verdicts[0].mark.unwrap_or_default(),
                    Err(failure) => {
                        return this.keep_reservation(&reserve, receipt.actual, failure);
                    }
                },
            };
            let actual = receipt.actual.await.unwrap_or(receipt.estimate);
            let key = reserve.key.clone();
            let settlement = Step { action: Action::Settle { mark, actual }, ..reserve };
            drop(this.change(key, [settlement].into(), Job::new()));
        };
        spawn(handover).detach();
    }
}

/// What the store will have in use of the limit that it was asked about, once it has had `changes`.
fn used_after(changes: &[(Step, Nanos)], look: &Step, verdict: &Verdict) -> u64 {
    let settings = &look.spec.settings;
    let is_reset = |(it, _): &(Step, _)| {
        it.action == Action::Reset && it.spec.settings.kind() == settings.kind()
    };
    let used = settings.max_cost() - verdict.decision.map_or(0, |allowed| allowed.remaining());
    if changes.iter().any(is_reset) { 0 } else { used }
}

fn step(key: &StoredKey, spec: Arc<LimitSpec>, action: Action) -> Step {
    Step { key: key.clone(), spec, start: Start::default(), action }
}
