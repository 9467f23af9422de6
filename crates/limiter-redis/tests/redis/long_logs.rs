//! A long log is kept in few members, since Redis stalls for each one that it frees.

use fastrand::Rng;
use limiter_core::{Decision, Limiter};
use limiter_window::SlidingLog;

use crate::support::*;

#[tokio::test]
async fn one_that_is_joined_into_blocks_decides_as_in_memory() {
    let (bench, mut random) = (Bench::start().await, Rng::with_seed(1));
    let mut log = SlidingLog::new(quota("9000/10s"));
    let (memory, redis) =
        (Limiter::with_clock(log, bench.clock.clone()), bench.limiter("api", log));
    let (mut receipts, mut most_members) = (Vec::new(), 0);
    let plain = |decision: Decision| decision.map(|ok| (ok.remaining(), ok.reset_after()));
    for step in 0..14_000 {
        bench.clock.advance(ms(if step == 12_000 { 7_000 } else { random.u64(1..3) }));
        if step % 4_500 == 4_499 {
            log = SlidingLog::new(quota(["8000/8s", "9000/10s"][step / 4_500 % 2]));
            memory.reconfigure(log);
            redis.reconfigure(log).unwrap();
        }
        let cost = if random.u8(..100) == 0 { random.u64(1..9_000) } else { random.u64(1..3) };
        let (expected, got) = match random.u8(..50) {
            _ if cost > 2 => {
                redis.try_acquire_n("k", 0).await.unwrap();
                (memory.peek(cost), redis.peek("k", cost).await)
            }
            0 => {
                let (here, there) = (
                    memory.claim(cost).try_reserve(),
                    redis.key("k").claim(cost).try_reserve().await,
                );
                let pair =
                    (here.as_ref().map(|it| it.allowed()), there.as_ref().map(|it| it.allowed()));
                let pair = (pair.0.map_err(|it| *it), pair.1.map_err(|it| *it));
                receipts.extend(here.ok().zip(there.ok()));
                pair
            }
            1 if receipts.len() > 40 => {
                let (here, there) = receipts.swap_remove(random.usize(..receipts.len()));
                here.cancel();
                there.cancel().await.unwrap();
                continue;
            }
            _ => (memory.try_acquire_n(cost), redis.try_acquire_n("k", cost).await),
        };
        assert_eq!(plain(got), plain(expected), "step {step}");
        if step % 500 == 0 {
            most_members =
                most_members.max(bench.server.try_run(("ZCARD", &keys(&bench.server)[0])).unwrap());
        }
    }
    assert!((257..2_324).contains(&most_members), "{most_members}");
}

#[tokio::test]
async fn one_that_slides_searches_its_set_once_in_31_decisions() {
    let bench = Bench::start().await;
    let redis = bench.limiter("api", SlidingLog::new(quota("9000/5s")));
    let searches = || -> u64 {
        let stats = bench.server.info("cmdstat_zcount").unwrap();
        stats.split(['=', ',']).nth(1).unwrap().parse().unwrap()
    };
    let mut before = 0;
    // The oldest block expires whole, and the next one takes its place.
    for step in 1..=7_400 {
        bench.clock.advance(ms(1));
        let remaining = redis.try_acquire("k").await.unwrap().remaining();
        assert_eq!(remaining, 9_000 - step.min(5_000), "step {step}");
        match step {
            5_000 => before = searches(),
            // When 32 entries have expired, and after each 31 more.
            6_551 => assert_eq!(searches() - before, 50),
            _ => {}
        }
    }
}
