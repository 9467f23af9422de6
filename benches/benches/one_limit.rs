//! One limit, beside governor, `ratelimit`, `leaky-bucket` and Guava.

use std::process::Command;
use std::time::Duration;

use governor::middleware::StateInformationMiddleware;
use limiter_benches::inputs::roomy;
use limiter_benches::{Bench, Case, each, on_two_threads};
use limiters::*;

fn main() {
    let mut bench = Bench::from_env();
    let (bucket, quota) = roomy();
    let governor = || governor::RateLimiter::direct(quota);

    bench.case("One limit: admit", |case| {
        let (ours, governor, ratelimit, leaky) =
            (Limiter::new(bucket), governor(), ratelimit(1 << 32), leaky(1 << 32));
        case.in_turns(each(|| ours.try_acquire().is_ok()))
            .peer("governor", 1.0, each(|| governor.check().is_ok()))
            .peer("ratelimit", None, each(|| ratelimit.try_wait().is_ok()))
            .peer("leaky-bucket", None, each(|| leaky.try_acquire(1)))
            .time();
    });
    bench.case("One limit: admit, and read what remains", |case| {
        let (ours, governor) =
            (Limiter::new(bucket), governor().with_middleware::<StateInformationMiddleware>());
        case.in_turns(each(|| ours.try_acquire()))
            .peer(
                "governor",
                None,
                each(|| governor.check().map(|state| state.remaining_burst_capacity())),
            )
            .time();
    });
    bench.case("One limit: refuse", |case| {
        let ours = Limiter::new(TokenBucket::new(Quota::per_hour(nonzero!(1u32))));
        let governor = governor::RateLimiter::direct(governor::Quota::per_hour(nonzero!(1u32)));
        let (ratelimit, leaky) = (ratelimit(0), leaky(0));
        case.in_turns(each(|| ours.try_acquire().is_ok()))
            .peer("governor", 1.0, each(|| governor.check().is_ok()))
            .peer("ratelimit", None, each(|| ratelimit.try_wait().is_ok()))
            .peer("leaky-bucket", None, each(|| leaky.try_acquire(1)))
            .time();
    });
    bench.case("One limit: admit, at a rate that is no whole number of ns", |case| {
        let ours = Limiter::new(TokenBucket::new(Quota::per_second(nonzero!(999_999_937u32))));
        let governor =
            governor::RateLimiter::direct(governor::Quota::per_second(nonzero!(999_999_937u32)));
        case.in_turns(each(|| ours.try_acquire().is_ok()))
            .peer("governor", None, each(|| governor.check().is_ok()))
            .time();
    });
    bench.case("One limit: admit, after a live change", |case| {
        let (ours, governor) = (Limiter::new(bucket.burst(1).unwrap()), governor());
        ours.reconfigure(bucket);
        case.in_turns(each(|| ours.try_acquire().is_ok()))
            .peer("governor", None, each(|| governor.check().is_ok()))
            .time();
    });
    bench.case("One limit: through a lease of 1,024", |case| {
        let (mut lease, governor) =
            (Limiter::new(bucket.burst(1 << 33).unwrap()).lease(1_024), governor());
        case.in_turns(each(|| lease.try_acquire().is_ok()))
            .peer("governor", 5.0, each(|| governor.check().is_ok()))
            .time();
    });
    bench.case("One limit: two threads admitting", |case| {
        let (ours, governor, ratelimit, leaky) =
            (Limiter::new(bucket), governor(), ratelimit(1 << 32), leaky(1 << 32));
        case.in_turns(on_two_threads(|| ours.try_acquire().is_ok()))
            .peer("governor", 2.0, on_two_threads(|| governor.check().is_ok()))
            .peer("ratelimit", None, on_two_threads(|| ratelimit.try_wait().is_ok()))
            .peer("leaky-bucket", None, on_two_threads(|| leaky.try_acquire(1)))
            .time();
    });
    bench.case("RateLimiter::try_acquire: one thread", |case| {
        let ours = RateLimiter::create(1e9).unwrap();
        case.ours(each(|| ours.try_acquire()));
        guava(case, 1);
    });
    bench.case("RateLimiter::try_acquire: two threads", |case| {
        let ours = RateLimiter::create(1e9).unwrap();
        case.ours(on_two_threads(|| ours.try_acquire()));
        guava(case, 2);
    });
}

fn ratelimit(permits: u64) -> ratelimit::Ratelimiter {
    let builder = ratelimit::Ratelimiter::builder(1).period(Duration::from_secs(3_600));
    builder.max_tokens(permits.max(1)).initial_available(permits).build().unwrap()
}

fn leaky(permits: usize) -> leaky_bucket::RateLimiter {
    leaky_bucket::RateLimiter::builder()
        .interval(Duration::from_secs(3_600))
        .max(permits.max(1))
        .initial(permits)
        .build()
}

/// Runs where Java is on the path and `GUAVA_JAR`, or Debian's `libguava-java`, has the jar.
fn guava(case: &mut Case<'_>, threads: u32) {
    let jar = std::env::var("GUAVA_JAR").unwrap_or("/usr/share/java/guava.jar".into());
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/guava/GuavaBench.java");
    let output = Command::new("java").args(["-cp", &jar, source, &threads.to_string()]).output();
    match output.ok().and_then(|output| String::from_utf8_lossy(&output.stdout).trim().parse().ok())
    {
        Some(nanos) => case.figure("Guava", 3.0, nanos),
        None => {
            eprintln!("Guava is left out: it needs a JDK, and its jar at {jar} (set GUAVA_JAR)")
        }
    }
}
