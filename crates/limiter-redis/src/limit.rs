use std::fmt;
use std::time::Duration;

use limiter_core::{Admission, Answer, Ask, Decision, Limit, Monitor, Quota};

use crate::script::{Action, Goal};
use crate::subject::Subject;
use crate::{Confirmation, RedisClaim};

/// One key's limit in Redis, from [`RedisLimiter::key`](crate::RedisLimiter::key). Making, cloning
/// and dropping one sends nothing.
#[derive(Clone)]
pub struct RedisLimit(pub(crate) Subject);

impl RedisLimit {
    /// Takes a permit if it is there now.
    pub async fn try_acquire(&self) -> Decision {
        self.try_acquire_n(1).await
    }

    /// Takes `n` permits if they are all there now.
    pub async fn try_acquire_n(&self, n: u64) -> Decision {
        self.0.limit.context.report(self.0.decide(Goal::Take, n).await)
    }

    /// What [`try_acquire_n`](Self::try_acquire_n) would answer, without charging.
    pub async fn peek(&self, n: u64) -> Decision {
        self.0.decide(Goal::Peek, n).await
    }

    /// Waits until it has a permit.
    pub async fn acquire(&self) -> Decision {
        self.acquire_n(1).await
    }

    /// Waits until it has `n` permits.
    pub async fn acquire_n(&self, n: u64) -> Decision {
        self.claim(n).acquire().await
    }

    /// A request for `n` permits, to give a timeout, a receipt or more limits.
    pub fn claim(&self, n: u64) -> RedisClaim {
        RedisClaim::new(self.0.clone(), n)
    }

    /// Refuses everything, in every process, for `duration`. A block is never made shorter, and a
    /// token bucket saves nothing up during one.
    pub fn block_for(&self, duration: Duration) -> Confirmation {
        self.0.limit.fallback.block_for(&self.0, duration);
        self.0.change(Action::Block(duration.into()))
    }

    /// Forgets the usage and ends any block. Receipts from before then refund nothing.
    pub fn reset(&self) -> Confirmation {
        self.0.limit.fallback.reset(&self.0);
        self.0.change(Action::Reset)
    }
}

impl RedisLimit {
    pub(crate) fn into_answer(self, ask: Ask) -> Answer {
        if ask == Ask::new(ask.cost) {
            return Answer::remote(async move { Ok(self.try_acquire_n(ask.cost).await?.into()) });
        }
        Answer::remote(async move {
            let claim = self.claim(ask.cost);
            let receipt = match ask.wait {
                None => claim.try_reserve().await?,
                Some(wait) if ask.is_estimate => claim.timeout(wait).reserve().await?,
                Some(wait) => return Ok(claim.timeout(wait).acquire().await?.into()),
            };
            Ok(Admission::with_receipt(receipt.allowed(), receipt))
        })
    }
}

/// One limit for every key.
impl<Q: ?Sized> Limit<Q> for RedisLimit {
    fn quota(&self) -> Quota {
        self.0.rule().quota
    }

    fn monitor(&self) -> &Monitor {
        &self.0.limit.context.monitor
    }

    fn ask(&self, _key: &Q, ask: Ask) -> Answer {
        self.clone().into_answer(ask)
    }
}

impl fmt::Debug for RedisLimit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.0.limit.context.monitor.name();
        f.debug_struct("RedisLimit").field("name", &name).finish_non_exhaustive()
    }
}
