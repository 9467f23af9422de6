use std::sync::Arc;
use std::time::Duration;

use limiter_core::{
    Allowed, Decision, Denied, IpKey, Keyed, Limiter, Nanos, Options, Reason, Receipt,
};

use crate::RedisAlgorithm;
use crate::rule::Rule;
use crate::script::{Demand, Goal};
use crate::subject::Subject;

/// Who decides when Redis does not. Such a decision says why, in `degraded()`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum OnOutage {
    /// Each process enforces the whole limit by itself, in memory. It starts from no usage, and
    /// nothing that it admits is charged to Redis later.
    Local,
    /// Everything is admitted, and nothing is counted.
    Allow,
    /// Everything is refused, with [`Reason::Unavailable`].
    Deny,
}

/// What stands in for Redis. A charge comes with a receipt, so that it can be taken back.
pub(crate) trait Fallback: Send + Sync {
    fn decide(&self, subject: &Subject, demand: Demand) -> (Decision, Option<Receipt>);

    fn block_for(&self, _subject: &Subject, _duration: Duration) {}

    fn reset(&self, _subject: &Subject) {}

    fn reconfigure(&self, _rule: &Rule) {}
}

impl OnOutage {
    pub(crate) fn fallback<A: RedisAlgorithm>(
        self,
        algorithm: A,
        options: Options,
    ) -> Box<dyn Fallback> {
        match self {
            Self::Local => Box::new(InMemory(Keyed::with_options(algorithm, options))),
            Self::Allow => Box::new(AllowAll),
            Self::Deny => Box::new(DenyAll),
        }
    }
}

struct AllowAll;

impl Fallback for AllowAll {
    fn decide(&self, subject: &Subject, demand: Demand) -> (Decision, Option<Receipt>) {
        let remaining = subject.rule().max_cost.saturating_sub(demand.cost);
        (Ok(Allowed::new(remaining, Nanos::ZERO)), None)
    }
}

struct DenyAll;

impl Fallback for DenyAll {
    fn decide(&self, _subject: &Subject, _demand: Demand) -> (Decision, Option<Receipt>) {
        (Err(Denied::new(Reason::Unavailable, Nanos::NEVER)), None)
    }
}

type LocalKey = (Arc<[u8]>, Option<IpKey>);

fn local_key(subject: &Subject) -> LocalKey {
    (Arc::clone(&subject.key.bytes), subject.address)
}

struct InMemory<A: RedisAlgorithm>(Keyed<LocalKey, A>);

impl<A: RedisAlgorithm> InMemory<A> {
    fn limiter(&self, subject: &Subject) -> Result<Limiter<A>, Denied> {
        match &subject.own_rule {
            Some(rule) => self.0.key_with(&local_key(subject), rule.algorithm::<A>().clone()),
            None => self.0.key(&local_key(subject)),
        }
    }
}

impl<A: RedisAlgorithm> Fallback for InMemory<A> {
    fn decide(&self, subject: &Subject, demand: Demand) -> (Decision, Option<Receipt>) {
        let charged = self.limiter(subject).and_then(|limiter| {
            let claim = limiter.claim(demand.cost);
            let receipt = match demand.goal {
                Goal::Peek | Goal::Guard => None,
                Goal::Take | Goal::Reserve => Some(claim.try_reserve()?),
            };
            let allowed = receipt.as_ref().map_or_else(|| claim.peek(), |it| Ok(it.allowed()))?;
            if demand.is_paced && !allowed.delay().is_zero() {
                receipt.into_iter().for_each(Receipt::cancel);
                return Err(Denied::limited(allowed.delay().into()));
            }
            Ok((allowed, receipt))
        });
        charged.map_or_else(|denied| (Err(denied), None), |(allowed, held)| (Ok(allowed), held))
    }

    fn block_for(&self, subject: &Subject, duration: Duration) {
        if let Ok(limiter) = self.limiter(subject) {
            limiter.block_for(duration);
        }
    }

    fn reset(&self, subject: &Subject) {
        self.0.reset(&local_key(subject));
    }

    fn reconfigure(&self, rule: &Rule) {
        self.0.reconfigure(rule.algorithm::<A>().clone());
    }
}
