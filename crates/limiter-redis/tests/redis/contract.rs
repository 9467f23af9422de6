//! The contract suite, for every algorithm.

use std::time::Duration;

use limiter_bucket::{LeakyBucket, TokenBucket};
use limiter_core::{Decision, ManualClock};
use limiter_redis::{Blocking, Redis, RedisAlgorithm, RedisLimit};
use limiter_testkit::{Kind, Subject, contract_suite};
use limiter_testservers::Server;
use limiter_window::{FixedWindow, SlidingLog, SlidingWindow};

use crate::support::{limiter, patient};

struct InRedis {
    limit: RedisLimit,
    clock: ManualClock,
    _server: Server,
}

impl Subject for InRedis {
    fn tick(&self) -> Duration {
        Duration::from_micros(1)
    }

    fn clock(&self) -> &ManualClock {
        &self.clock
    }

    fn try_acquire_n(&self, n: u64) -> Decision {
        self.limit.try_acquire_n(n).blocking()
    }

    fn peek(&self, n: u64) -> Decision {
        self.limit.peek(n).blocking()
    }
}

fn in_redis(algorithm: impl RedisAlgorithm) -> Box<dyn Subject> {
    let (server, clock) = (Server::start(), ManualClock::new());
    // Every answer is to come from the script.
    let options = patient().manual_clock(clock.clone()).remember_refusals(Duration::ZERO);
    let redis = Redis::connect_blocking_with(&server.url(), options).unwrap();
    let limit = limiter(&redis, "contract", algorithm).key("subject");
    Box::new(InRedis { limit, clock, _server: server })
}

contract_suite!(token_bucket, Kind::TokenBucket, |quota| in_redis(TokenBucket::new(quota)));
contract_suite!(leaky_bucket, Kind::LeakyBucket, |quota| in_redis(LeakyBucket::new(quota)));
contract_suite!(fixed_window, Kind::FixedWindow, |quota| in_redis(FixedWindow::new(quota)));
contract_suite!(aligned_window, Kind::AlignedWindow, |quota| {
    in_redis(FixedWindow::new(quota).aligned())
});
contract_suite!(sliding_window, Kind::SlidingWindow, |quota| in_redis(SlidingWindow::new(quota)));
contract_suite!(sliding_log, Kind::SlidingLog, |quota| in_redis(SlidingLog::new(quota)));
