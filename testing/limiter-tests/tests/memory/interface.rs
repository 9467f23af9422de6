//! The `Limit` trait and the parts that stores and middleware build on.

use std::time::Duration;

use limiter_core::backend::Context;
use limiters::parts::*;
use limiters::*;

use crate::support::*;

fn ask(cost: u64, wait: Option<Duration>, is_estimate: bool) -> Ask {
    let mut ask = Ask::new(cost);
    (ask.wait, ask.is_estimate) = (wait, is_estimate);
    ask
}

#[test]
fn only_an_estimate_is_settled_and_only_a_wait_is_not_answered_at_once() {
    let (limiter, clock) = paused(log("10/s"));
    let table = Keyed::<u8, _>::with_clock(log("10/s"), clock);
    for limit in [&limiter as &dyn Limit<u8>, &table] {
        let remaining = |ask| {
            let admission = futures::executor::block_on(limit.ask(&0, ask)).unwrap();
            let remaining = admission.allowed().remaining();
            admission.settle(1);
            remaining
        };
        let asks = [
            ask(2, None, false),
            ask(2, Some(secs(1)), false),
            ask(2, None, true),
            ask(2, Some(secs(1)), true),
        ];
        assert_eq!(asks.map(remaining), [8, 6, 4, 3]);
        assert!(limit.ask(&0, ask(1, Some(secs(1)), false)).now().is_ok());
        assert!(limit.ask(&0, ask(4, Some(secs(1)), false)).now().is_err());
        assert_eq!(
            refusal(limit.ask(&0, Ask::new(4)).now().unwrap()),
            (Reason::Limited, Some(secs(1)))
        );
    }
}

#[test]
fn a_leaky_bucket_that_is_only_asked_admits_with_a_delay() {
    let (limiter, _) = paused(LeakyBucket::new(quota("10/s")));
    let delay = || limiter.ask(&(), Ask::new(1)).now().unwrap().unwrap().allowed().delay();
    assert_eq!([delay(), delay()], [0, 100].map(ms));
}

#[test]
fn a_monitor_is_shared_until_a_name_or_shadow_mode_is_set() {
    let first = Limiter::with_options(log("1/s"), Options::new().name("first"));
    let shared = Options::new().monitor(first.monitor());
    let others = [shared.clone(), shared.clone().name("own"), shared.shadow(false)];
    let others = others.map(|options| Limiter::with_options(log("1/s"), options));
    first.monitor().set_shadow(true);
    let seen = others.each_ref().map(|other| (other.monitor().name(), other.monitor().is_shadow()));
    assert_eq!(seen, [("first", true), ("own", false), ("first", false)]);
}

#[test]
fn shadow_mode_keeps_an_outage_and_does_not_touch_a_peek() {
    let options = Options::with_clock(ManualClock::paused()).shadow(true);
    let denied = Denied::new(Reason::Unavailable, Nanos::NEVER).with_outage(Outage::Timeout);
    let allowed = Context::new(&options).report(Err(denied)).unwrap();
    assert_eq!(
        (allowed.degraded(), allowed.reset_after()),
        (Some(Outage::Timeout), Duration::ZERO)
    );

    let limiter = Limiter::with_options(log("1/s"), options);
    assert_eq!((limiter.peek(2).is_err(), limiter.monitor().shadowed()), (true, 0));
}

#[test]
fn two_admissions_combine_to_the_tighter() {
    let delayed = Allowed::new(9, Nanos(1)).with_delay(Nanos(5));
    let degraded = Allowed::new(2, Nanos(7)).with_outage(Outage::Timeout);
    let both = delayed.and(degraded);
    assert_eq!(
        (both.remaining(), both.reset_after().as_nanos(), both.delay().as_nanos()),
        (2, 7, 5)
    );
    assert_eq!(both.degraded(), Some(Outage::Timeout));
}

#[test]
fn a_refusal_keeps_what_it_is_given() {
    let denied = Denied::limited(Nanos(5))
        .with_limit(3)
        .with_reason(Reason::Busy)
        .with_outage(Outage::Rejected);
    assert_eq!(
        (denied.limit(), denied.reason(), denied.degraded()),
        (3, Reason::Busy, Some(Outage::Rejected))
    );
    assert_eq!(denied.retry_after(), Some(Duration::from_nanos(5)));
}
