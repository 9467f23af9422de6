//! One process of the fleet. Each of its tasks has a key to itself, under a quota that hardly
//! refills, so every decision tells it exactly what Redis has charged.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use limiter_bucket::{LeakyBucket, TokenBucket};
use limiter_core::Quota;
use limiter_redis::{OnOutage, Redis, RedisAlgorithm, RedisLimit, RedisLimiter};
use limiter_window::{FixedWindow, SlidingLog, SlidingWindow};
use serde::{Deserialize, Serialize};
use tokio::time::sleep;

/// The default.
pub(crate) const DEADLINE: Duration = Duration::from_millis(250);
const PERMITS: u64 = 100_000;
const KEYS_PER_ALGORITHM: usize = 4;
const LONGEST_RUN: Duration = Duration::from_secs(90);
const TIME_TO_RECOVER: Duration = Duration::from_secs(15);

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Tally {
    pub(crate) admitted: u64,
    pub(crate) degraded: u64,
    pub(crate) charged_twice: u64,
    /// Admissions that Redis confirmed, and later did not count.
    pub(crate) forgotten: u64,
    /// Tasks that were still without Redis long after the fault.
    pub(crate) stranded: u64,
    pub(crate) slowest_ms: u64,
    pub(crate) longest_outage_ms: u64,
}

impl Tally {
    pub(crate) fn and(self, other: Self) -> Self {
        Self {
            admitted: self.admitted + other.admitted,
            degraded: self.degraded + other.degraded,
            charged_twice: self.charged_twice + other.charged_twice,
            forgotten: self.forgotten + other.forgotten,
            stranded: self.stranded + other.stranded,
            slowest_ms: self.slowest_ms.max(other.slowest_ms),
            longest_outage_ms: self.longest_outage_ms.max(other.longest_outage_ms),
        }
    }
}

/// Prints a line once it is connected, works until its input closes, and prints its tally.
#[tokio::main(flavor = "current_thread")]
pub(crate) async fn work(url: &str) {
    let redis = Redis::connect(url).await.expect("the servers are up at the start");
    println!("ready");
    let (input, start) = (std::thread::spawn(|| std::io::stdin().lines().count()), Instant::now());
    let is_over = || input.is_finished() || start.elapsed() > LONGEST_RUN;
    let quota = Quota::new(PERMITS, Duration::from_secs(3_650 * 86_400)).expect("a valid quota");
    let limits = [
        own_keys(&redis, TokenBucket::new(quota)),
        own_keys(&redis, LeakyBucket::new(quota)),
        own_keys(&redis, FixedWindow::new(quota)),
        own_keys(&redis, SlidingWindow::new(quota)),
        own_keys(&redis, SlidingLog::new(quota)),
    ];
    let tallies = join_all(limits.iter().flatten().map(|limit| keep_taking(limit, &is_over))).await;
    let tally = tallies.into_iter().fold(Tally::default(), Tally::and);
    println!("{}", serde_json::to_string(&tally).expect("plain numbers"));
}

fn own_keys(redis: &Redis, rule: impl RedisAlgorithm) -> [RedisLimit; KEYS_PER_ALGORITHM] {
    let limiter = RedisLimiter::new(redis, "stress", rule, OnOutage::Deny).expect("a valid limit");
    std::array::from_fn(|_| limiter.key(&fastrand::u64(..)))
}

/// After a degraded decision it only peeks until Redis is back. So an outage leaves the fate of one
/// request in doubt, and a second charge cannot hide among many.
async fn keep_taking(limit: &RedisLimit, is_over: &impl Fn() -> bool) -> Tally {
    let (mut tally, mut used, mut in_doubt) = (Tally::default(), 0, 0);
    let mut outage_began = None::<Instant>;
    while !is_over() || outage_began.is_some_and(|began| began.elapsed() < TIME_TO_RECOVER) {
        let (cost, asked) = (u64::from(outage_began.is_none()), Instant::now());
        let decision = limit.try_acquire_n(cost).await;
        tally.slowest_ms = tally.slowest_ms.max(asked.elapsed().as_millis() as u64);
        if let Ok(allowed) = decision {
            let (expected, found) = (used + cost, PERMITS - allowed.remaining());
            let (extra, missing) = (found.saturating_sub(expected), expected.saturating_sub(found));
            tally.admitted += cost;
            tally.forgotten += missing;
            tally.charged_twice += extra.saturating_sub(in_doubt);
            (used, in_doubt) = (found, in_doubt.saturating_sub(extra));
            let outage = outage_began.take().map_or(0, |began| began.elapsed().as_millis());
            tally.longest_outage_ms = tally.longest_outage_ms.max(outage as u64);
        } else {
            tally.degraded += 1;
            in_doubt += cost;
            outage_began.get_or_insert(asked);
        }
        sleep(Duration::from_millis(2)).await;
    }
    Tally { stranded: outage_began.is_some().into(), ..tally }
}
