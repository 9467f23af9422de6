//! Short ways to say what the tests keep saying.

pub(crate) use limiter_testkit::Task;
pub(crate) use limiter_testkit::shorthand::{ms, quota, refusal, secs};
use limiters::*;

pub(crate) fn bucket(text: &str) -> TokenBucket {
    TokenBucket::new(quota(text))
}

pub(crate) fn log(text: &str) -> SlidingLog {
    SlidingLog::new(quota(text))
}

/// A limiter whose waiters wait for the test to move the clock.
pub(crate) fn paused<A: Algorithm>(algorithm: A) -> (Limiter<A>, ManualClock) {
    let clock = ManualClock::paused();
    (Limiter::with_clock(algorithm, clock.clone()), clock)
}

pub(crate) fn left<A: Algorithm>(limiter: &Limiter<A>) -> u64 {
    limiter.peek(0).unwrap().remaining()
}

/// A waiter that has been polled once, and so has its place.
pub(crate) fn waiter<const N: usize>(claim: Claim<N>) -> Task<Decision> {
    Task::start(async move { claim.acquire_async().await })
}

/// Runs the tasks that have been woken until none is, and says which have finished.
pub(crate) fn finished<T>(tasks: &mut [Task<T>]) -> Vec<usize> {
    Task::run_all(tasks);
    (0..tasks.len()).filter(|&index| tasks[index].output().is_some()).collect()
}

/// Runs `$body` with `$new` bound to each algorithm's constructor in turn.
macro_rules! for_each_algorithm {
    (|$new:ident| $body:block) => {
        for_each_algorithm!($new, $body, TokenBucket, LeakyBucket, FixedWindow, SlidingWindow, SlidingLog)
    };
    ($new:ident, $body:block, $($algorithm:ident),*) => {{$({
        println!(stringify!($algorithm));
        let $new = |text: &str| limiters::$algorithm::new($crate::support::quota(text));
        $body
    })*}};
}

pub(crate) use for_each_algorithm;

pub(crate) fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config {
        cases,
        rng_seed,
        failure_persistence: None,
        ..Default::default()
    }
}
