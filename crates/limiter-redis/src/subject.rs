//! One key of one limit, with the algorithm's type hidden so that a claim can hold different ones.

use std::sync::Arc;

use arc_swap::ArcSwap;
use limiter_core::backend::{Context, HasWaiters};
use limiter_core::{Allowed, Decision, Denied, IpKey, Nanos, Outage, Reason, Receipt};
use smallvec::smallvec;

use crate::key::{Namespace, StoredKey};
use crate::lines::{Head, Lines};
use crate::outage::Fallback;
use crate::rule::{Rule, wait_of};
use crate::script::{Action, Demand, Goal, Start, Step};
use crate::store::Store;
use crate::{Confirmation, telemetry};

/// What the clones of one limiter share.
pub(crate) struct Shared {
    pub(crate) store: Arc<Store>,
    pub(crate) namespace: Namespace,
    pub(crate) rule: ArcSwap<Rule>,
    pub(crate) context: Context,
    pub(crate) lines: Lines,
    pub(crate) fallback: Box<dyn Fallback>,
    /// A starting level, and when it has refilled.
    pub(crate) start: Option<(Start, Nanos)>,
}

impl HasWaiters for Shared {
    fn wake_first_waiters(&self) {
        self.lines.wake_all();
    }
}

#[derive(Clone)]
pub(crate) struct Subject {
    pub(crate) limit: Arc<Shared>,
    pub(crate) key: StoredKey,
    pub(crate) address: Option<IpKey>,
    /// Settings that were given to this key, and do not follow its limiter's.
    pub(crate) own_rule: Option<Arc<Rule>>,
}

pub(crate) const TOO_LARGE: Denied = Denied::new(Reason::TooLarge, Nanos::NEVER);

impl Subject {
    pub(crate) fn rule(&self) -> Arc<Rule> {
        self.own_rule.clone().unwrap_or_else(|| self.limit.rule.load_full())
    }

    pub(crate) fn step(&self, rule: Arc<Rule>, action: Action) -> Step {
        let start = self.limit.start.filter(|&(_, ends)| self.limit.store.clock.now() < ends);
        let start = start.unwrap_or_default().0;
        Step { key: self.key.clone(), rule, start, action, calendar_at: None }
    }

    /// Takes or peeks, behind any waiters. This is the path of most decisions; a claim takes the
    /// same step with more around it.
    pub(crate) async fn decide(&self, goal: Goal, cost: u64) -> Decision {
        let (store, rule) = (&self.limit.store, self.rule());
        let head = self.limit.lines.ahead_of(&self.key, None);
        let alone = match store.refusals.check(&self.key, &rule, cost, store.clock.now()) {
            _ if cost > rule.max_cost => at_once(Err(TOO_LARGE)).await,
            Err(denied) => at_once(Err(denied)).await,
            Ok(asked) => {
                let demand = Demand::new(if head.is_some() { Goal::Peek } else { goal }, cost);
                let job = smallvec![self.step(Arc::clone(&rule), Action::Decide(demand))];
                match store.call(job).outcome().await {
                    Ok(verdicts) => verdicts[0].decision.inspect_err(|_| {
                        let request = (&self.key, rule, cost);
                        store.refusals.remember(asked, request, &verdicts[0], store.clock.now());
                    }),
                    Err(outage) => at_once(self.fall_back(demand, outage).0).await,
                }
            }
        };
        head.map_or(alone, |head| self.behind(head, cost, alone))
    }

    /// The decision of a request that has waiters ahead of it.
    pub(crate) fn behind(&self, head: Head, cost: u64, alone: Decision) -> Decision {
        let head_wait = (head.due - self.limit.context.clock.now()).max(Nanos(1_000));
        let (decision, outage) = match alone {
            Ok(ok) if cost == 0 => (Ok(Allowed::new(0, ok.reset_after().into())), ok.degraded()),
            Ok(ok) => (Err(Denied::new(Reason::Queued, head_wait)), ok.degraded()),
            Err(denied) => {
                let wait = wait_of(denied).max(head_wait);
                (Err(Denied::new(denied.reason(), wait)), denied.degraded())
            }
        };
        outage.map_or(decision, |outage| degraded(decision, outage))
    }

    pub(crate) fn fall_back(&self, demand: Demand, outage: Outage) -> (Decision, Option<Receipt>) {
        telemetry::degraded(self.limit.context.monitor.name(), outage);
        let (decision, receipt) = self.limit.fallback.decide(self, demand);
        (degraded(decision, outage), receipt)
    }

    /// Sends an action that decides nothing, whether or not anybody awaits it.
    pub(crate) fn change(&self, action: Action) -> Confirmation {
        let store = &self.limit.store;
        let ticket = store.submit(smallvec![self.step(self.rule(), action)]);
        store.refusals.forget(&self.key);
        let subject = self.clone();
        Confirmation::of(store.runtime.spawn(async move {
            let outcome = ticket.outcome().await;
            // A call that was sent meanwhile may have reached the server first.
            subject.limit.store.refusals.forget(&subject.key);
            subject.limit.lines.disturb(&subject.key);
            outcome.map(drop)
        }))
    }
}

fn degraded(decision: Decision, outage: Outage) -> Decision {
    decision.map(|ok| ok.with_outage(outage)).map_err(|denied| denied.with_outage(outage))
}

/// An answer that needed no waiting. A task that loops on those must still let others run, among
/// them the one that reconnects.
pub(crate) async fn at_once<T>(answer: T) -> T {
    tokio::task::coop::consume_budget().await;
    answer
}
