//! A program that compiles against 0.1.0 as well. `0.1.0.json` is its steps at commit 35aed1c.

use std::collections::BTreeMap;
use std::time::Duration;

use limiter_testservers::Server;
use limiters::*;
use serde::{Deserialize, Serialize};

pub(crate) const STEPS: u64 = 7;

/// The one step that uses receipts, which put a random number in a record.
pub(crate) const STEP_WITH_RECEIPTS: u64 = 5;

/// What a step's calls answered, and all that Redis held afterwards.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Step {
    pub(crate) answers: Vec<String>,
    /// A string is one part with no score, and a sorted set a part for each member. Parts are in hex.
    pub(crate) keys: BTreeMap<String, Vec<(String, Option<i64>)>>,
}

pub(crate) async fn run(server: &Server, step: u64) -> Step {
    let (clock, quota) = (ManualClock::paused(), "10/min".parse().unwrap());
    clock.set(Duration::from_millis(1_800_000_000_000 + 2_500 * step));
    let options = RedisOptions::new().deadline(Duration::from_secs(60)).manual_clock(clock);
    let (redis, deny) =
        (Redis::connect_with(&server.url(), options).await.unwrap(), OnOutage::Deny);
    let long_key = "x".repeat(100);
    let limits = [
        RedisLimiter::new(&redis, "api", TokenBucket::new(quota), deny).unwrap().key("ann"),
        RedisLimiter::new(&redis, "api", LeakyBucket::new(quota), deny).unwrap().key(&7u64),
        RedisLimiter::new(&redis, "api", FixedWindow::new(quota), deny).unwrap().key(&*long_key),
        RedisLimiter::new(&redis, "a:b", FixedWindow::new(quota).aligned(), deny)
            .unwrap()
            .key("{é}"),
        RedisLimiter::new(&redis, "api", SlidingWindow::new(quota), deny).unwrap().key("ann"),
        RedisLimiter::new(&redis, "api", SlidingLog::new(quota), deny).unwrap().key("ann"),
    ];
    let mut answers = Vec::new();
    let mut note = |answer: Result<u64, Denied>| {
        answers.push(format!("{:?}", answer.map_err(|it| (it.reason(), it.retry_after()))));
    };
    for limit in limits {
        match step {
            2 => limit.block_for(Duration::from_secs(4)).await.unwrap(),
            STEP_WITH_RECEIPTS => {
                limit.claim(3).try_reserve().await.unwrap().settle(1).await.unwrap()
            }
            _ => {}
        }
        note(limit.try_acquire_n(2).await.map(|it| it.remaining()));
    }
    let cooldown = RedisIpCooldown::new(&redis, "form", Duration::from_secs(6), deny).unwrap();
    note(cooldown.try_visit("2001:db8::1".parse().unwrap()).await.map(|it| it.remaining()));
    if step >= STEP_WITH_RECEIPTS {
        let rule = BanRule::new("3/min".parse().unwrap(), Duration::from_secs(900)).unwrap();
        let logins = RedisLockout::new(&redis, "login", rule, deny).unwrap();
        for _ in 0..2 {
            note(logins.attempt("ann").await.map(|it| it.remaining()));
        }
        note(logins.peek("ann").await.map(|it| it.remaining()));
    }
    let names: Vec<String> = server.run("KEYS *");
    Step {
        answers,
        keys: names.into_iter().map(|name| (name.clone(), parts(server, &name))).collect(),
    }
}

fn parts(server: &Server, name: &str) -> Vec<(String, Option<i64>)> {
    let parts = match server.try_run(("GET", name)) {
        Ok(value) => vec![(value, None)],
        Err(_) => server.try_run(("ZRANGE", name, 0, -1, "WITHSCORES")).unwrap(),
    };
    parts.into_iter().map(|(bytes, score): (Vec<u8>, _)| (hex::encode(bytes), score)).collect()
}
