//! One key of one limiter, under one plan.

use std::cell::Cell;
use std::sync::Arc;
use std::task::Poll;

use limiter_core::backend::{MAX_LATENESS, Statuses, behind_waiters};
use limiter_core::{Algorithm, Decision, Denied, Nanos, Reason};

use crate::backend::Unanswered;
use crate::dispatcher::Answered;
use crate::key::KeyBytes;
use crate::limiter_state::LimiterState;
use crate::lines::Rank;
use crate::namespace::StoredKey;
use crate::settings::{AlgorithmKind, LimitSpec};
use crate::step::{Action, Demand, Goal, Job, Step, Verdicts};
use crate::turns::{Turn, TurnKind};
use crate::{Confirmation, Plan, memory, outage};

#[derive(Clone)]
pub(crate) struct Subject {
    pub(crate) limiter: Arc<LimiterState>,
    pub(crate) key: KeyBytes,
    /// A plan that came with the call, in place of the limiter's.
    pub(crate) own_plan: Option<Plan>,
}

impl Subject {
    pub(crate) fn plan(&self) -> Plan {
        self.own_plan.clone().unwrap_or_else(|| self.limiter.plan())
    }

    /// The refusal of a request that no store need be asked about.
    pub(crate) fn never_admits(&self, plan: &Plan, cost: u64) -> Option<Denied> {
        let is_invalid = self.own_plan.is_some() && self.limiter.engine.check(plan).is_err();
        let (reason, limit) =
            if is_invalid { (Reason::InvalidPlan, 0) } else { plan.never_admits(cost)? };
        Some(Denied::new(reason, Nanos::NEVER).with_limit(limit))
    }

    pub(crate) fn stored_key(&self) -> StoredKey {
        StoredKey { namespace: Arc::clone(&self.limiter.namespace), bytes: self.key.clone() }
    }

    pub(crate) fn is_same_key(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.limiter.namespace, &other.limiter.namespace) && self.key == other.key
    }

    pub(crate) fn step(&self, spec: &Arc<LimitSpec>, action: Action) -> Step {
        Step {
            key: self.stored_key(),
            spec: Arc::clone(spec),
            start: self.limiter.start(spec),
            action,
        }
    }

    /// A step on the turns of the processes that wait for this key.
    pub(crate) fn turn(&self, plan: &Plan, kind: TurnKind, round_trip: Nanos) -> Step {
        let spec = &plan.specs()[0];
        // What can come before a process that has been refused is back for it.
        let allowance = match plan.has(AlgorithmKind::Seats) {
            true => spec.settings.max_cost() - 1,
            false => plan.permits_in(round_trip + round_trip + MAX_LATENESS),
        };
        let turn = Turn {
            process: self.limiter.engine.process,
            plan: plan.fingerprint(),
            allowance,
            kind,
        };
        self.step(spec, Action::Turn(turn))
    }

    /// [`LimiterState::take_locally`], for this key and plan.
    #[inline(always)]
    pub(crate) fn take_locally(&self, cost: u64, can_wait: bool) -> Option<Decision> {
        self.limiter.take_locally(&self.key, self.own_plan.as_ref(), cost, can_wait)
    }

    /// Takes or peeks under a plan of one limit, behind any waiters. This is the path of most
    /// decisions in a shared store; a claim takes the same step with more around it.
    pub(crate) async fn decide_one(
        &self,
        plan: &Plan,
        spec: &Arc<LimitSpec>,
        goal: Goal,
        cost: u64,
    ) -> Decision {
        let LimiterState { engine, namespace, context, .. } = &*self.limiter;
        let (head, dispatcher) =
            (namespace.lines.ahead_of(&self.key, Rank::arriving(0)), &engine.dispatcher);
        let (refusals, clock) = (dispatcher.refusals.as_ref(), &dispatcher.clock);
        let asked = refusals.map(|it| it.check(self, spec, cost, clock.now())).transpose();
        let alone = match self.never_admits(plan, cost).map_or(asked, Err) {
            Err(denied) => self.yield_now_and_then(Err(denied)).await,
            Ok(asked) => {
                let demand = Demand::new(if head.is_some() { Goal::Peek } else { goal }, cost);
                let job = [self.step(spec, Action::Decide(demand))];
                match dispatcher.decide(&job).outcome().await {
                    Ok(Answered { verdicts, .. }) => verdicts[0].decision.inspect_err(|_| {
                        // A peek leaves the key under its old settings, which a request must not.
                        if let (Some(refusals), Some(asked), Goal::Take) = (refusals, asked, goal) {
                            refusals.remember(asked, (self, spec, cost), &verdicts[0], clock.now());
                        }
                    }),
                    Err(failure) => {
                        self.yield_now_and_then(self.stand_in(&job, failure).verdicts[0].decision)
                            .await
                    }
                }
            }
        };
        head.map_or(alone, |head| behind_waiters(alone, cost, head.due - context.clock.now()))
    }

    /// The verdict of each limit of `plan` on a peek for `cost`, whoever is waiting.
    pub(crate) async fn look(&self, plan: &Plan, cost: u64) -> Result<Verdicts, Unanswered> {
        let look = Action::Decide(Demand::new(Goal::Peek, cost));
        let job: Job = plan.specs().iter().map(|spec| self.step(spec, look)).collect();
        Ok(self.limiter.engine.dispatcher.decide(&job).outcome().await?.verdicts)
    }

    /// Looks at the key, if any of the statuses of its plan's limits needs that.
    pub(crate) async fn sharpen(&self, statuses: Statuses) -> Statuses {
        if !statuses.iter().any(|status| status.needs_peek) {
            return statuses;
        }
        match Box::pin(self.look(&self.plan(), 1)).await {
            Ok(looks) if looks.len() == statuses.len() => statuses
                .into_iter()
                .zip(looks)
                .map(|(it, look)| it.sharpened(|| look.decision))
                .collect(),
            _ => statuses,
        }
    }

    /// Decides a job on this key without the store.
    pub(crate) fn stand_in(&self, job: &[Step], failure: Unanswered) -> Answered {
        let LimiterState { engine, context, on_outage, .. } = &*self.limiter;
        outage::count(engine.dispatcher.backend.kind(), context.monitor.name(), failure.outage);
        engine.dispatcher.stand_in(job, *on_outage, failure)
    }

    /// Sends steps that decide nothing, whether or not anybody awaits them. `local` is the same change
    /// to this process's copy of a key that is in a shared store.
    pub(crate) fn change(&self, job: Job, local: Job) -> Confirmation {
        let engine = &self.limiter.engine;
        if !engine.is_memory && !job.is_empty() {
            return engine.dispatcher.change(self.stored_key(), job, local);
        }
        memory::apply(if engine.is_memory { &job } else { &local });
        self.limiter.namespace.lines.disturb(&self.key);
        Confirmation::default()
    }

    /// [`change`](Self::change), for steps that are the same in the store and in the copy.
    pub(crate) fn change_alike(&self, job: Job) -> Confirmation {
        let local = if self.limiter.namespace.is_followed() { job.clone() } else { Job::new() };
        self.change(job, local)
    }

    /// An answer that needed no waiting. A task that loops on those must still let others run.
    pub(crate) async fn yield_now_and_then<T>(&self, answer: T) -> T {
        thread_local!(static IN_A_ROW: Cell<u8> = const { Cell::new(0) });
        if !self.limiter.engine.is_memory
            && IN_A_ROW.replace(IN_A_ROW.get().wrapping_add(1)) == u8::MAX
        {
            let mut has_yielded = false;
            std::future::poll_fn(|cx| match std::mem::replace(&mut has_yielded, true) {
                true => Poll::Ready(()),
                false => {
                    cx.waker().wake_by_ref();
                    Poll::Pending
                }
            })
            .await;
        }
        answer
    }
}
