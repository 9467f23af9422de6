//! Async acquire: with a permit free, and the processor time per grant when many tasks wait.

use std::hint::black_box;
use std::sync::Arc;
use std::time::{Duration, Instant};

use cpu_time::ProcessTime;
use limiter_benches::Bench;
use limiter_benches::inputs::{count, roomy};
use limiters::*;
use tokio::runtime::{Builder, Runtime};

fn main() {
    let mut bench = Bench::from_env();
    let runtime = Builder::new_current_thread().enable_time().build().unwrap();

    bench.case("Async acquire: a permit is free", |case| {
        let (ours, governor) = (Limiter::new(roomy().0), governor::RateLimiter::direct(roomy().1));
        let leaky = leaky_bucket::RateLimiter::builder().max(1 << 32).initial(1 << 32).build();
        case.in_turns(awaited(&runtime, || ours.acquire_async()))
            .peer("governor", 1.0, awaited(&runtime, || governor.until_ready()))
            .peer("leaky-bucket", None, awaited(&runtime, || leaky.acquire_one()))
            .time();
    });

    // Each side starts empty and gives 20,000 permits a second, 20 to a millisecond.
    for (waiters, goal) in [(1_000, None), (10_000, Some(2.0))] {
        bench.case(&format!("Async acquire: CPU per grant, {} waiters", count(waiters)), |case| {
            case.figure(
                "ours",
                None,
                cpu_per_grant(
                    &runtime,
                    waiters,
                    || {
                        let bucket =
                            TokenBucket::new(Quota::per_second(nonzero!(20_000u32))).burst(20);
                        Limiter::new(bucket.and_then(|bucket| bucket.starting_level(0)).unwrap())
                    },
                    |ours| async move { assert!(ours.acquire_async().await.is_ok()) },
                ),
            );
            case.figure(
                "governor",
                goal,
                cpu_per_grant(
                    &runtime,
                    waiters,
                    || {
                        let quota = governor::Quota::per_second(nonzero!(20_000u32))
                            .allow_burst(nonzero!(20u32));
                        governor::RateLimiter::direct(quota)
                    },
                    |governor| async move { governor.until_ready().await },
                ),
            );
            case.figure(
                "leaky-bucket",
                goal.map(|_| 1.0),
                cpu_per_grant(
                    &runtime,
                    waiters,
                    || {
                        leaky_bucket::RateLimiter::builder()
                            .interval(Duration::from_millis(1))
                            .refill(20)
                            .max(20)
                            .build()
                    },
                    |leaky| async move { leaky.acquire_one().await },
                ),
            );
        });
    }
}

fn awaited<F: Future>(runtime: &Runtime, acquire: impl Fn() -> F) -> impl FnMut(u64) -> Duration {
    move |grants| {
        runtime.block_on(async {
            let start = Instant::now();
            for _ in 0..grants {
                black_box(&acquire().await);
            }
            start.elapsed()
        })
    }
}

/// The median of three runs, counting every thread of the process and the spawning of the tasks.
fn cpu_per_grant<L, F>(
    runtime: &Runtime,
    waiters: usize,
    new: impl Fn() -> L,
    acquire: impl Fn(Arc<L>) -> F,
) -> f64
where
    F: Future<Output = ()> + Send + 'static,
{
    let mut runs = [(); 3].map(|()| {
        let (limiter, start) = (Arc::new(new()), ProcessTime::now());
        runtime.block_on(async {
            let tasks: Vec<_> =
                (0..waiters).map(|_| tokio::spawn(acquire(Arc::clone(&limiter)))).collect();
            // The last one first, so that this task is not woken for each.
            for task in tasks.into_iter().rev() {
                task.await.unwrap();
            }
        });
        start.elapsed()
    });
    runs.sort();
    runs[1].as_nanos() as f64 / waiters as f64
}
