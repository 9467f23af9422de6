//! A `Store` in memory, through each of its calls.

use futures::FutureExt;
use limiter_benches::inputs::{self, count, roomy_per_key, round_robin};
use limiter_benches::{Bench, each};
use limiters::*;

fn main() {
    let mut bench = Bench::from_env();
    let (bucket, quota) = roomy_per_key();
    let store = || Store::open("memory", OnOutage::Local).blocking().unwrap();
    let limiter = |plan: Plan| store().limiter::<str>("bench", plan).unwrap();
    let longer = |seconds| {
        let quota = Quota::new(1, std::time::Duration::from_secs(seconds)).unwrap();
        TokenBucket::new(quota).burst(10_000_000).unwrap()
    };
    let three = Plan::from(bucket).and(longer(200)).and(longer(300));

    for (clients, has_goal) in [(1_000, true), (100_000, false)] {
        let (names, keys) = (inputs::names(clients), count(clients));
        let (mut name, mut their_name) = (round_robin(&names), round_robin(&names));
        let within = has_goal.then_some(0.77);

        bench.case(&format!("PolicyLimiter in memory: {keys} keys"), |case| {
            let (ours, keyed) = (limiter(bucket.into()), Keyed::<String, _>::new(bucket));
            case.in_turns(each(|| is_admitted(ours.try_acquire(name()))))
                .peer(
                    "Keyed::try_acquire",
                    within,
                    each(|| keyed.try_acquire(their_name().as_str()).is_ok()),
                )
                .time();
        });
        bench.case(&format!("Keyed::acquire with a permit free: {keys} keys"), |case| {
            let keyed = Keyed::<String, _>::new(bucket);
            case.in_turns(each(|| keyed.acquire(name().as_str()).is_ok()))
                .peer(
                    "Keyed::try_acquire",
                    within,
                    each(|| keyed.try_acquire(their_name().as_str()).is_ok()),
                )
                .time();
        });
        bench.case(&format!("Keyed::acquire_async with a permit free: {keys} keys"), |case| {
            let keyed = Keyed::<String, _>::new(bucket);
            case.in_turns(each(|| is_admitted(keyed.acquire_async(name().as_str()))))
                .peer(
                    "Keyed::try_acquire",
                    within,
                    each(|| keyed.try_acquire(their_name().as_str()).is_ok()),
                )
                .time();
        });
        bench.case(&format!("A plan of three limits in memory: {keys} keys"), |case| {
            let ours = limiter(three.clone());
            let theirs = [(); 3].map(|()| governor::RateLimiter::keyed(quota));
            let all = |name| theirs.iter().all(|it| it.check_key(name).is_ok());
            case.in_turns(each(|| is_admitted(ours.try_acquire(name()))))
                .peer("three of governor's", has_goal.then_some(2.0), each(|| all(their_name())))
                .time();
        });

        bench.case(&format!("Store in memory: acquire with a permit free, {keys} keys"), |case| {
            let ours = limiter(bucket.into());
            case.ours(each(|| is_admitted(ours.acquire(name()))));
        });
        bench.case(&format!("Store in memory: a plan with the call, {keys} keys"), |case| {
            let ours = limiter(bucket.into());
            case.ours(each(|| is_admitted(ours.key_with(name(), &three).try_acquire())));
        });
        bench.case(&format!("Store in memory: a refusal, {keys} keys"), |case| {
            let ours = limiter("1/day".parse().unwrap());
            case.ours(each(|| is_admitted(ours.try_acquire(name()))));
        });
        bench.case(&format!("Store in memory: usage, {keys} keys"), |case| {
            let ours = limiter(three.clone());
            names.iter().for_each(|name| assert!(is_admitted(ours.try_acquire(name))));
            case.ours(each(|| ours.key(name()).usage().now_or_never()));
        });
        bench.case(&format!("Store in memory: reserve and settle, {keys} keys"), |case| {
            let ours = limiter(bucket.into());
            let reserve = |name| ours.key(name).claim(4).try_reserve().now_or_never().unwrap();
            case.ours(each(|| reserve(name()).map(|receipt| receipt.settle(1))));
        });
        bench.case(&format!("Store in memory: a claim on two keys, {keys} keys"), |case| {
            let ours = limiter(bucket.into());
            case.ours(each(|| {
                is_admitted(ours.key(name()).claim(1).and(ours.key("all").claim(1)).try_acquire())
            }));
        });
        bench.case(&format!("Store in memory: a seat, {keys} keys"), |case| {
            let seats = store().in_flight::<str>("bench", 4).unwrap();
            case.ours(each(|| seats.try_acquire(name()).now_or_never()));
        });
    }
}

#[inline(always)]
fn is_admitted(decision: impl Future<Output = Decision>) -> bool {
    let context = &mut std::task::Context::from_waker(std::task::Waker::noop());
    matches!(std::pin::pin!(decision).poll(context), std::task::Poll::Ready(Ok(_)))
}
