//! Waiters are served many to a round trip, and fairly among processes.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use futures_util::future::join_all;
use limiter_bucket::TokenBucket;
use limiter_redis::{OnOutage, Redis, RedisLimit};
use limiter_store::StoreInFlight;
use limiter_window::FixedWindow;

use crate::support::*;

async fn processes<const N: usize>(bench: &Bench) -> [Redis; N] {
    let url = bench.server.url();
    let connect = |_| Redis::connect_with(&url, patient().manual_clock(bench.clock.clone()));
    let all = join_all((0..N).map(connect)).await;
    Vec::from_iter(all.into_iter().flatten()).try_into().unwrap()
}

/// Keeps `tasks` waiters in line, and counts their permits.
fn keep_waiting(limit: &RedisLimit, tasks: usize, cost: u64) -> Arc<AtomicU64> {
    let permits = Arc::<AtomicU64>::default();
    for _ in 0..tasks {
        let (limit, permits) = (limit.clone(), Arc::clone(&permits));
        tokio::spawn(async move {
            while limit.acquire_n(cost).await.is_ok() {
                permits.fetch_add(cost, SeqCst);
            }
        });
    }
    permits
}

#[tokio::test]
async fn a_long_line_of_any_costs_is_served_in_order_in_few_round_trips() {
    let bench = Bench::start().await;
    let limit = bench.limiter("api", FixedWindow::new(quota("1000/s"))).key("k");
    limit.try_acquire_n(1_000).await.unwrap();
    let wait = |index: u64| {
        let limit = limit.clone();
        tokio::spawn(async move { left(limit.acquire_n(1 + index % 3).await) })
    };
    let first = wait(0);
    settle_down(&limit).await;
    let waiters: Vec<_> = [first].into_iter().chain((1..600).map(wait)).collect();
    settle_down(&limit).await;
    let before = script_calls(&bench.server);
    bench.clock.advance(secs(1));
    let mut remaining = 1_000;
    for (index, waiter) in (0..500).zip(waiters) {
        remaining -= 1 + index % 3;
        assert_eq!(waiter.await.unwrap(), remaining);
    }
    assert!(script_calls(&bench.server) - before < 30);
    assert_eq!(remaining, 1, "the next needs three, and nobody passes it");
    settle_down(&limit).await;
    assert_eq!(refusal(limit.peek(1).await).0, limiter_core::Reason::Queued);
}

#[tokio::test]
async fn permits_granted_to_waiters_that_have_just_left_go_to_the_next() {
    let bench = Bench::start().await;
    let options = patient().deadline(secs(60)).manual_clock(bench.clock.clone());
    let redis = Redis::connect_with(&bench.server.url(), options).await.unwrap();
    let limit = limiter(&redis, "api", FixedWindow::new(quota("3/s"))).key("k");
    limit.try_acquire_n(3).await.unwrap();
    let mut waiters = Vec::new();
    for cost in [3, 1, 2, 1] {
        let own = limit.clone();
        waiters.push(tokio::spawn(async move { own.acquire_n(cost).await }));
        settle_down(&limit).await;
    }
    bench.server.freeze();
    bench.clock.advance(secs(1));
    tokio::task::yield_now().await;
    waiters[0].abort();
    assert!(waiters.remove(0).await.is_err());
    bench.server.thaw();
    let last = waiters.pop().unwrap();
    for waiter in waiters {
        assert_eq!(left(waiter.await.unwrap()), 0);
    }
    settle_down(&limit).await;
    assert!(!last.is_finished());
}

#[tokio::test]
async fn processes_share_a_key_evenly_whatever_their_costs_and_numbers_of_waiters() {
    let bench = Bench::start().await;
    let bucket = TokenBucket::new(quota("10/s")).burst(5).unwrap();
    let limits = processes::<4>(&bench).await.map(|redis| limiter(&redis, "api", bucket).key("k"));
    limits[0].try_acquire_n(5).await.unwrap();
    let demands = [(1, 1), (8, 1), (2, 1), (1, 5)];
    let counts = Vec::from_iter(
        limits.iter().zip(demands).map(|(it, (tasks, cost))| keep_waiting(it, tasks, cost)),
    );
    for _ in 0..400 {
        join_all(limits.iter().map(settle_down)).await;
        bench.clock.advance(ms(50));
    }
    let shares = Vec::from_iter(counts.iter().map(|count| count.load(SeqCst)));
    assert!(shares.iter().all(|share| (45..=55).contains(share)), "{shares:?}");
    assert!((194..=200).contains(&shares.iter().sum::<u64>()), "{shares:?}");
}

#[tokio::test]
async fn processes_share_seats_evenly() {
    let bench = Bench::start().await;
    let clients = processes::<2>(&bench).await;
    let counts = clients.each_ref().map(|redis| {
        let seats = StoreInFlight::<str>::new(
            redis.engine(),
            "seats",
            1,
            OnOutage::Deny,
            redis.engine().options(),
        );
        let (seats, count) = (seats.unwrap(), Arc::<AtomicU64>::default());
        for _ in 0..3 {
            let (seats, count) = (seats.clone(), Arc::clone(&count));
            let pace = limiter(
                redis,
                &format!("pace{}", fastrand::u64(..)),
                FixedWindow::new(quota("1/20ms")),
            );
            tokio::spawn(async move {
                while let Ok(_seat) = seats.acquire("k", secs(3_600)).await {
                    count.fetch_add(1, SeqCst);
                    _ = (pace.acquire("work").await, pace.acquire("work").await);
                }
            });
        }
        count
    });
    let probes = clients.each_ref().map(|redis| limiter(redis, "probe", counter(1)).key("k"));
    for _ in 0..300 {
        join_all(probes.iter().map(settle_down)).await;
        bench.clock.advance(ms(10));
    }
    let [one, other] = counts.map(|count| count.load(SeqCst));
    assert!(one.min(other) >= 25 && one.abs_diff(other) <= 3, "{one} and {other}");
}

#[tokio::test]
async fn a_process_that_stops_waiting_or_has_a_stricter_plan_holds_nobody_up() {
    let bench = Bench::start().await;
    let [large, strict, small] = processes(&bench).await;
    let bucket = TokenBucket::new(quota("10/s"));
    let (large, small) =
        (limiter(&large, "api", bucket).key("k"), limiter(&small, "api", bucket).key("k"));
    small.try_acquire_n(10).await.unwrap();
    let strict = limiter(&strict, "api", TokenBucket::new(quota("10/1001ms"))).key("k");
    let others = [large.clone(), strict.clone()]
        .map(|it| tokio::spawn(async move { it.acquire_n(10).await }));
    join_all([&large, &strict].map(settle_down)).await;
    let permits = keep_waiting(&small, 1, 1);
    let after = async |steps| {
        for _ in 0..steps {
            settle_down(&small).await;
            bench.clock.advance(ms(100));
        }
        settle_down(&small).await;
        settle_down(&small).await;
        permits.load(SeqCst)
    };
    assert_eq!(after(5).await, 1, "the rest is kept for the large request");
    others[0].abort();
    settle_down(&large).await;
    assert_eq!(after(3).await, 8);
}

/// A round of many waiters is several jobs. Some of these lengths end a job with the large request.
#[tokio::test]
async fn a_large_waiter_is_not_passed_wherever_it_stands_in_a_long_line() {
    let bench = Bench::start().await;
    for ahead in 178..190 {
        let window = FixedWindow::new(limiter_core::Quota::new(ahead + 2, secs(1)).unwrap());
        let limit = bench.limiter(&ahead.to_string(), window).key("k");
        limit.try_acquire_n(ahead + 2).await.unwrap();
        let wait = |index| {
            let (limit, cost) = (limit.clone(), if index == ahead { 3 } else { 1 });
            tokio::spawn(async move { limit.acquire_n(cost).await })
        };
        let first = wait(0);
        settle_down(&limit).await;
        let mut waiters: Vec<_> = [first].into_iter().chain((1..250).map(wait)).collect();
        settle_down(&limit).await;
        bench.clock.advance(secs(1));
        assert!(
            join_all(waiters.drain(..ahead as usize)).await.iter().flatten().all(Result::is_ok)
        );
        settle_down(&limit).await;
        assert_eq!(refusal(limit.peek(2).await).0, limiter_core::Reason::Queued, "{ahead}");
        waiters.iter().for_each(|waiter| waiter.abort());
    }
}

#[tokio::test]
async fn waiters_that_reach_an_idle_leaky_bucket_together_leave_one_by_one() {
    let bench = Bench::start().await;
    let limit = bench.limiter("api", limiter_bucket::LeakyBucket::new(quota("10/s"))).key("k");
    // Behind a call that is out, the others go in one batch.
    bench.server.freeze();
    let permits = keep_waiting(&limit, 8, 1);
    tokio::task::yield_now().await;
    bench.server.thaw();
    for expected in 1..4 {
        eventually("one has left", async || permits.load(SeqCst) >= expected).await;
        settle_down(&limit).await;
        assert_eq!(permits.load(SeqCst), expected);
        bench.clock.advance(ms(100));
    }
}
