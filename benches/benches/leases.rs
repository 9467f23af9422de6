//! Leases on Redis, beside trypema's hybrid limiter, which also decides in memory and tells Redis later.

use std::hint::black_box;
use std::sync::Arc;
use std::time::{Duration, Instant};

use limiter_benches::inputs::{self, count, round_robin};
use limiter_benches::{Bench, in_tasks};
use limiter_testservers::Server;
use limiters::*;
use tokio::runtime::Runtime;
use trypema::hybrid::HybridRateLimiterProvider;
use trypema::redis::RedisKey;
use trypema::{BucketSize, RateLimit, RateLimitDecision, RateLimiterBuilder, WindowSize};

/// In a minute, which is more than a benchmark can ask for.
const PERMITS: u64 = 60_000_000_000;

fn main() {
    let (mut bench, runtime) = (Bench::from_env(), Runtime::new().unwrap());
    let quota = Quota::new(PERMITS, Duration::from_secs(60)).unwrap();
    let limiter = |server: &Server, plan: Plan, lease| {
        let options = StoreOptions::new().deadline(Duration::from_secs(10));
        let store =
            runtime.block_on(Store::open_with(&server.url(), OnOutage::Local, options)).unwrap();
        let limiter = store.limiter::<str>("bench", plan).unwrap();
        limiter.set_lease(lease).map(|()| limiter).unwrap()
    };
    let lease = Some(Duration::from_secs(1));

    for (name, plan, keys, goal) in [
        ("one key", Plan::from(quota), 1, Some(2.0)),
        ("1,000 keys", quota.into(), 1_000, Some(2.0)),
        ("SlidingLog, 37 keys", SlidingLog::new(quota).into(), 37, None),
        ("a plan of three limits, 37 keys", three_limits(quota), 37, None),
    ] {
        bench.case(&format!("Leased: {name}"), |case| {
            let (server, names) = (Server::start(), inputs::names(keys));
            let ours = limiter(&server, plan, lease);
            case.ours(in_one_task(&runtime, &names, async |key| {
                ours.try_acquire(key).await.is_ok()
            }));
            drop(ours);

            let hybrid = runtime.block_on(async {
                let connection =
                    redis::Client::open(server.url()).unwrap().get_connection_manager().await;
                let builder = HybridRateLimiterProvider::builder(connection.unwrap());
                let builder = builder.window_size(WindowSize::seconds_or_panic(60));
                builder.bucket_size(BucketSize::seconds_or_panic(6)).build().unwrap()
            });
            let rate = RateLimit::per_minute_or_panic(PERMITS as f64);
            let keys: Vec<_> =
                names.into_iter().map(|name| RedisKey::try_from(name).unwrap()).collect();
            let is_allowed = |decision| matches!(decision, RateLimitDecision::Allowed);
            let ask = async |key: &RedisKey| {
                is_allowed(hybrid.absolute().inc(key, &rate, 1).await.unwrap())
            };
            case.peer("trypema, hybrid", goal, in_one_task(&runtime, &keys, ask));
            // Its quickest way: a call that may decline, and the usual one if it does.
            let try_first = async |key: &RedisKey| match hybrid
                .absolute()
                .try_inc(key.as_key_ref(), 1)
                .unwrap()
            {
                Some(decision) => is_allowed(decision),
                None => ask(key).await,
            };
            case.peer(
                "trypema, hybrid with try_inc",
                None,
                in_one_task(&runtime, &keys, try_first),
            );
        });
    }

    bench.case(&format!("Leases on: {} cold keys, 256 tasks", count(100_000)), |case| {
        let names: Arc<[String]> = inputs::names(100_000).into();
        let routine = |server, lease| {
            let limiter = limiter(server, quota.into(), lease);
            in_tasks(&runtime, 256, Arc::clone(&names), move |key| limiter.try_acquire(key))
        };
        let servers = [Server::start(), Server::start()];
        case.ours(routine(&servers[0], lease));
        case.peer("leases off", 0.9, routine(&servers[1], None));
    });
}

fn three_limits(quota: Quota) -> Plan {
    let daily = Quota::new(100 * PERMITS, Duration::from_secs(86_400)).unwrap();
    Plan::from(quota).and(SlidingWindow::new(quota)).and(FixedWindow::new(daily).aligned())
}

/// The routine in which one task goes round the keys. Every request must be admitted.
fn in_one_task<K>(
    runtime: &Runtime,
    keys: &[K],
    is_admitted: impl AsyncFn(&K) -> bool,
) -> impl FnMut(u64) -> Duration {
    // Every key is made busy first. A lone task that waits for Redis goes round a thousand too slowly.
    runtime.block_on(futures::future::join_all(keys.iter().map(async |key| {
        for _ in 0..200 {
            is_admitted(key).await;
        }
    })));
    let mut next = round_robin(keys);
    move |decisions| {
        runtime.block_on(async {
            let start = Instant::now();
            for _ in 0..decisions {
                assert!(black_box(is_admitted(next()).await));
            }
            start.elapsed()
        })
    }
}
