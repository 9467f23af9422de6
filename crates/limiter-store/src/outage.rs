use limiter_core::{Algorithm, Allowed, Decision, Denied, Nanos, Outage, Reason};

use crate::memory;
use crate::step::{Action, Step, Verdict, Verdicts};

/// Who decides when the store does not. Such a decision says why, in `degraded()`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum OnOutage {
    /// Each process enforces the whole limit by itself, in memory. It starts from no usage, and
    /// nothing that it admits is charged to the store later.
    Local,
    /// Everything is admitted, and nothing is counted.
    Allow,
    /// Everything is refused, with [`Reason::Unavailable`].
    Deny,
}

impl OnOutage {
    /// Stands in for the store, on a job whose steps are all on one key and all decide.
    pub(crate) fn apply(self, job: &[Step], outage: Outage, limiter: &str) -> Verdicts {
        count(limiter, outage);
        let allow = |step: &Step| {
            let cost = if let Action::Decide(demand) = step.action { demand.cost } else { 0 };
            Ok(Allowed::new(step.rule.settings.max_cost().saturating_sub(cost), Nanos::ZERO)).into()
        };
        let mut verdicts = match self {
            Self::Local => memory::apply(job),
            Self::Allow => job.iter().map(allow).collect(),
            Self::Deny => job
                .iter()
                .map(|_| Err(Denied::new(Reason::Unavailable, Nanos::NEVER)).into())
                .collect(),
        };
        for verdict in &mut verdicts {
            // The time of this process's table means nothing to the store.
            *verdict = Verdict { mark: verdict.mark, ..degraded(verdict.decision, outage).into() };
        }
        verdicts
    }
}

fn degraded(decision: Decision, outage: Outage) -> Decision {
    decision.map(|ok| ok.with_outage(outage)).map_err(|denied| denied.with_outage(outage))
}

#[cfg_attr(not(any(feature = "metrics", feature = "tracing")), expect(unused_variables))]
fn count(limiter: &str, outage: Outage) {
    #[cfg(feature = "metrics")]
    {
        const NAME: &str = "limiter_redis_degraded_total";
        metrics::describe_counter!(NAME, "Requests decided without the store, by cause");
        metrics::counter!(NAME, "limiter" => limiter.to_owned(), "outage" => outage.name())
            .increment(1);
    }
    #[cfg(feature = "tracing")]
    tracing::debug!(limiter, ?outage, "decided without the store");
}
