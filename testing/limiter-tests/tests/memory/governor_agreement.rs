//! The regimes in which governor is exact, and so is our reference.

use std::num::NonZeroU32;
use std::time::Duration;

use governor::clock::{Clock as _, FakeRelativeClock};
use governor::middleware::StateInformationMiddleware;
use limiters::*;
use proptest::collection::vec;
use proptest::prelude::*;

use crate::support::*;

fn reference(
    interval: Duration,
    burst: u32,
    clock: &FakeRelativeClock,
) -> impl Fn(u32) -> Result<u64, Option<Duration>> + use<> {
    let quota =
        governor::Quota::with_period(interval).unwrap().allow_burst(burst.try_into().unwrap());
    let limiter = governor::RateLimiter::direct_with_clock(quota, clock.clone());
    let (limiter, clock) = (limiter.with_middleware::<StateInformationMiddleware>(), clock.clone());
    move |cost| match limiter.check_n(NonZeroU32::new(cost).unwrap()) {
        Ok(Ok(state)) => Ok(state.remaining_burst_capacity().into()),
        Ok(Err(not_until)) => Err(Some(not_until.wait_time_from(clock.now()))),
        Err(_) => Err(None),
    }
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn token_bucket_gives_its_verdicts_counts_and_retry_times(
        permits in 1..1_000u32,
        interval in prop_oneof![1..10u64, 1..10_000_000_000u64],
        burst in 1..40u32,
        steps in vec((0..300u64, 1..12u32), 100),
    ) {
        let (clock, their_clock, interval) = (ManualClock::new(), FakeRelativeClock::default(), Duration::from_nanos(interval));
        let bucket = TokenBucket::new(Quota::new(permits.into(), interval * permits)?).burst(burst.into())?;
        let ours = Limiter::with_clock(bucket, clock.clone());
        let per_key = Keyed::<u8, _>::with_clock(bucket, clock.clone());
        let theirs = reference(interval, burst, &their_clock);
        for (hundredths, cost) in steps {
            let pause = interval * hundredths as u32 / 100;
            clock.advance(pause);
            their_clock.advance(pause);
            let decision = ours.try_acquire_n(cost.into());
            prop_assert_eq!(per_key.try_acquire_n(&0, cost.into()), decision);
            prop_assert_eq!(decision.map(|ok| ok.remaining()).map_err(|denied| denied.retry_after()), theirs(cost));
        }
    }

    #[test]
    fn rate_limiter_gives_its_verdicts_at_a_burst_of_one_more(
        rate in prop::sample::select(vec![1u32, 2, 4, 5, 8, 10, 25, 64, 100]),
        pauses in vec(prop_oneof![6 => Just(0), 6 => 0..150u32, 1 => 0..20_000u32], 300),
    ) {
        let (clock, their_clock, interval) = (ManualClock::new(), FakeRelativeClock::default(), secs(1) / rate);
        let ours = RateLimiter::with_clock(rate, Duration::ZERO, clock.clone())?;
        let theirs = reference(interval, rate + 1, &their_clock);
        for (step, hundredths) in pauses.into_iter().enumerate() {
            let pause = if step == 0 { secs(1) } else { interval * hundredths / 100 };
            clock.advance(pause);
            their_clock.advance(pause);
            prop_assert_eq!(ours.try_acquire(), theirs(1).is_ok());
        }
    }
}
