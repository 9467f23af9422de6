use std::time::Duration;

use limiter_core::{Decision, ManualClock, Quota, Reason};
use limiter_redis::{OnOutage, Redis, RedisAlgorithm, RedisLimiter, RedisOptions};
use limiter_testservers::Server;

pub(crate) fn quota(text: &str) -> Quota {
    text.parse().unwrap()
}

pub(crate) const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

pub(crate) const fn millis(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// Options under which a busy machine does not look like an outage.
pub(crate) fn patient() -> RedisOptions {
    RedisOptions::new().deadline(secs(60)).connect_timeout(secs(60))
}

pub(crate) fn limiter<A: RedisAlgorithm>(redis: &Redis, name: &str, rule: A) -> RedisLimiter<A> {
    RedisLimiter::new(redis, name, rule, OnOutage::Deny).unwrap()
}

/// What is left after an admission that Redis made.
#[track_caller]
pub(crate) fn left(decision: Decision) -> u64 {
    let allowed = decision.unwrap();
    assert_eq!(allowed.degraded(), None);
    allowed.remaining()
}

#[track_caller]
pub(crate) fn refusal(decision: Decision) -> (Reason, Option<Duration>) {
    let denied = decision.unwrap_err();
    (denied.reason(), denied.retry_after())
}

/// A server of its own, on a clock that only the test moves.
pub(crate) struct Bench {
    pub(crate) server: Server,
    pub(crate) redis: Redis,
    pub(crate) clock: ManualClock,
}

impl Bench {
    pub(crate) async fn start() -> Self {
        Self::on(ManualClock::paused()).await
    }

    pub(crate) async fn on(clock: ManualClock) -> Self {
        let (server, options) = (Server::start(), patient().manual_clock(clock.clone()));
        Self { redis: Redis::connect_with(&server.url(), options).await.unwrap(), server, clock }
    }

    pub(crate) fn limiter<A: RedisAlgorithm>(&self, name: &str, rule: A) -> RedisLimiter<A> {
        limiter(&self.redis, name, rule)
    }
}

pub(crate) fn keys(server: &Server) -> Vec<Vec<u8>> {
    server.run("KEYS *")
}
