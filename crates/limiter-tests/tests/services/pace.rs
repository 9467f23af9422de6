use std::time::{Duration, SystemTime};

use futures::executor::block_on;
use http::Response;
use limiters::*;
use proptest::prelude::*;
use tower::{Layer, ServiceExt, service_fn};

use crate::support::*;

const DAY: u64 = 86_400;

/// The seconds that a client stays away after one such response.
fn pause_after(
    status: u16,
    headers: &[(&str, &str)],
    layer: fn(PaceLayer<TokenBucket>) -> PaceLayer<TokenBucket>,
) -> u64 {
    let clock = ManualClock::new();
    let upstream = service_fn(|()| {
        let response = headers
            .iter()
            .fold(Response::builder(), |response, &(name, value)| response.header(name, value));
        std::future::ready(response.status(status).body(()))
    });
    let client =
        layer(PaceLayer::new(Limiter::with_clock(bucket("10/s"), clock.clone()))).layer(upstream);
    for _ in 0..2 {
        assert_eq!(block_on(client.clone().oneshot(())).unwrap().status(), status);
    }
    clock.now().as_secs()
}

#[test]
fn requests_leave_at_the_rate() {
    let clock = ManualClock::new();
    let upstream =
        service_fn(|()| std::future::ready(Response::builder().body(clock.now().as_millis())));
    let layer = |options| {
        PaceLayer::new(Limiter::with_options(LeakyBucket::new("4/s".parse().unwrap()), options))
    };
    let client = layer(Options::with_clock(clock.clone())).layer(upstream);
    assert_eq!(
        [(); 3].map(|()| block_on(client.clone().oneshot(())).unwrap().into_body()),
        [0, 250, 500]
    );

    let impatient = layer(Options::with_clock(clock.clone()).max_waiters(0)).layer(upstream);
    let [_, second] = [(); 2].map(|()| block_on(impatient.clone().oneshot(())));
    assert_eq!(second.unwrap_err().to_string(), "too many callers are waiting; retry in 250ms");
}

#[test]
fn retry_after_is_obeyed_as_seconds_or_a_date() {
    let date = ("date", "Sun, 06 Nov 1994 08:49:07 GMT");
    let cases = [
        (429, "120", 120),
        (503, " 7 ", 7),
        (200, "120", 0),
        (429, "Sun, 06 Nov 1994 08:49:37 GMT", 30),
        (429, "Sunday, 06-Nov-94 08:49:37 GMT", 30),
        (429, "Sun Nov  6 08:49:37 1994", 30),
        (429, "Sun, 06 Nov 1994 08:00:00 GMT", 0),
        (429, "99999999999999999999999", DAY),
        (429, "-5", 0),
        (429, "soon", 0),
        (429, &"9".repeat(100_000), 0),
    ];
    for (status, value, seconds) in cases {
        assert_eq!(
            pause_after(status, &[date, ("retry-after", value)], |layer| layer),
            seconds,
            "{value:.40}"
        );
    }
}

#[test]
fn without_a_date_header_the_local_time_is_used_and_the_block_is_capped() {
    assert!(SystemTime::now() > SystemTime::UNIX_EPOCH + Duration::from_secs(1_000_000_000));
    let pause = |value| {
        pause_after(429, &[("retry-after", value)], |layer| {
            layer.longest_block(Duration::from_secs(60))
        })
    };
    assert_eq!(
        ["Sun, 06 Nov 1994 08:49:37 GMT", "Fri, 31 Dec 9999 23:59:59 GMT"].map(pause),
        [0, 60]
    );
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 500, rng_seed: prop::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn no_retry_after_blocks_for_longer_than_the_cap(value in "[ -~]{0,40}|[0-9]{1,30}|(Sun|Mon), [0-9]{2} Feb [0-9]{4} [0-9:]{8} GMT") {
        prop_assert!(pause_after(429, &[("retry-after", &value)], |layer| layer) <= DAY);
    }
}
