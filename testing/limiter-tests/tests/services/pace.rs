use std::convert::Infallible;
use std::time::{Duration, SystemTime};

use futures::FutureExt;
use futures::executor::block_on;
use http::{Request, Response};
use limiter_testkit::Task;
use limiter_testkit::shorthand::*;
use limiters::*;
use proptest::prelude::*;
use tower::{Layer, ServiceBuilder, ServiceExt, service_fn};

use crate::support::*;

const DAY: u64 = 86_400;

fn response(status: u16, headers: &[(&str, &str)]) -> Response<()> {
    let response = headers
        .iter()
        .fold(Response::builder(), |response, &(name, value)| response.header(name, value));
    response.status(status).body(()).unwrap()
}

async fn admit(pacer: &Pacer, call: &Call) -> parts::SentCall {
    pacer.admit("example.com", call).await.unwrap()
}

async fn answer(sent: parts::SentCall, headers: &[(&str, &str)]) {
    sent.follow(http::StatusCode::OK, response(200, headers).headers()).await;
}

/// The seconds that a client stays away after one such response.
fn pause_after(status: u16, headers: &[(&str, &str)], layer: fn(PaceLayer) -> PaceLayer) -> u64 {
    let clock = ManualClock::new();
    let response = response(status, headers);
    let upstream = service_fn(move |_| std::future::ready(Ok::<_, Infallible>(response.clone())));
    let client =
        layer(PaceLayer::new(Limiter::with_clock(bucket("10/s"), clock.clone()))).layer(upstream);
    for _ in 0..2 {
        assert_eq!(block_on(client.clone().oneshot(Request::new(()))).unwrap().status(), status);
    }
    clock.now().as_secs()
}

#[test]
fn requests_leave_at_the_rate() {
    let clock = ManualClock::new();
    let upstreams_clock = clock.clone();
    let upstream = service_fn(move |_| {
        std::future::ready(Response::builder().body(upstreams_clock.now().as_millis()))
    });
    let layer = |options| {
        PaceLayer::new(Limiter::with_options(LeakyBucket::new("4/s".parse().unwrap()), options))
    };
    let client = layer(Options::with_clock(clock.clone())).layer(upstream.clone());
    assert_eq!(
        [(); 3].map(|()| block_on(client.clone().oneshot(Request::new(())))
            .unwrap()
            .into_body()
            .into_inner()),
        [0, 250, 500]
    );

    let impatient = layer(Options::with_clock(clock.clone()).max_waiters(0)).layer(upstream);
    let [_, second] = [(); 2].map(|()| block_on(impatient.clone().oneshot(Request::new(()))));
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

#[test]
fn our_own_header_pauses_a_client() {
    assert_eq!(pause_after(200, &[("ratelimit", r#""api";r=0;t=60"#)], |layer| layer), 60);
    assert_eq!(
        pause_after(200, &[("ratelimit", r#""api";r=0;t=999999999999999"#)], |layer| layer),
        DAY
    );
}

#[tokio::test]
async fn what_remains_lowers_the_allowance_and_never_raises_it() {
    in_each_store(async |url| {
        let clock = ManualClock::paused();
        let (store, quota) = (open(url, &clock).await, quota("100/min"));
        let plans: [Plan; 4] = [
            quota.into(),
            FixedWindow::new(quota).into(),
            SlidingWindow::new(quota).into(),
            SlidingLog::new(quota).into(),
        ];
        for (number, plan) in plans.into_iter().enumerate() {
            let key = store.limiter::<str>(&number.to_string(), plan).unwrap().key("upstream");
            let pacer = Pacer::new(key.clone());
            for (remaining, expected) in
                [("40", 40), ("90", 39), ("10", 10), ("18446744073709551615", 9)]
            {
                answer(
                    admit(&pacer, &Call::new()).await,
                    &[("x-ratelimit-remaining-requests", remaining)],
                )
                .await;
                assert_eq!(left(key.peek(0).await), expected);
            }
        }
    })
    .await;
}

#[tokio::test]
async fn calls_in_flight_together_count_the_same_usage_once_and_each_other_too() {
    let limiter = Limiter::with_clock(bucket("100/min"), ManualClock::paused());
    let (pacer, call) = (Pacer::new(limiter.clone()), Call::new());
    let calls =
        [admit(&pacer, &call).await, admit(&pacer, &call).await, admit(&pacer, &call).await];
    for (sent, remaining) in calls.into_iter().zip(["49", "48", "47"]) {
        answer(sent, &[("x-ratelimit-remaining-requests", remaining)]).await;
        assert_eq!(left(limiter.peek(0)), 47);
    }
}

#[tokio::test]
async fn processes_that_learn_of_the_same_usage_charge_it_once() {
    in_each_store(async |url| {
        let clock = ManualClock::paused();
        let key = open(url, &clock)
            .await
            .limiter::<str>("api", SlidingLog::new(quota("100/min")))
            .unwrap()
            .key("k");
        let ([one, other], call) = ([(); 2].map(|()| Pacer::new(key.clone())), Call::new());
        let (first, second) = (admit(&one, &call).await, admit(&other, &call).await);
        clock.advance(secs(1));
        let said =
            ["49", "48", "30"].map(|remaining| [("x-ratelimit-remaining-requests", remaining)]);
        tokio::join!(answer(first, &said[0]), answer(second, &said[1]));
        assert_eq!(left(key.peek(0).await), 48);
        clock.advance(secs(1));
        answer(admit(&other, &call).await, &said[2]).await;
        assert_eq!(left(key.peek(0).await), 30);
    })
    .await;
}

#[tokio::test]
async fn a_caller_that_gives_up_while_the_store_is_told_loses_nothing() {
    in_each_store(async |url| {
        let key = open(url, &ManualClock::paused())
            .await
            .limiter::<str>("api", plan("100/min"))
            .unwrap()
            .key("k");
        let sent = admit(&Pacer::new(key.clone()), &Call::new()).await;
        let spent = [("x-ratelimit-remaining", "0"), ("x-ratelimit-reset", "50")];
        _ = answer(sent, &spent).now_or_never();
        eventually("it pauses", async || key.usage().await.unwrap().blocked_for == Some(secs(50)))
            .await;
    })
    .await;
}

#[tokio::test]
async fn a_budget_for_the_day_is_not_cut_to_what_is_left_of_a_minute() {
    let key = memory(&ManualClock::paused())
        .limiter::<str>("api", plan("60/min, 1000/day"))
        .unwrap()
        .key("k");
    let upstreams: [&[_]; 3] = [
        &[("ratelimit", r#""a";r=30;t=9"#), ("ratelimit-policy", r#""a";q=60;w=60"#)],
        &[("x-ratelimit-remaining", "20"), ("x-ratelimit-limit", "60"), ("x-ratelimit-reset", "9")],
        &[
            ("x-ratelimit-remaining-requests", "10"),
            ("x-ratelimit-limit-requests", "60"),
            ("x-ratelimit-reset-requests", "50s"),
        ],
    ];
    let pacer = Pacer::new(key.clone());
    for (headers, expected) in upstreams.into_iter().zip([[30, 999], [20, 998], [10, 997]]) {
        answer(admit(&pacer, &Call::new()).await, headers).await;
        let usage = key.usage().await.unwrap();
        assert_eq!([usage.limits[0].remaining, usage.limits[1].remaining], expected);
    }
}

#[tokio::test]
async fn a_faster_limit_of_ours_stops_at_what_remains_until_the_reset() {
    let clock = ManualClock::new();
    let pacer = Pacer::new(Limiter::with_clock(bucket("10/s"), clock.clone()));
    answer(
        admit(&pacer, &Call::new()).await,
        &[("x-ratelimit-remaining", "3"), ("x-ratelimit-reset", "600")],
    )
    .await;
    clock.advance(secs(5));
    for expected in [5, 5, 5, 600, 600] {
        drop(admit(&pacer, &Call::new()).await);
        assert_eq!(clock.now(), secs(expected));
    }
}

#[tokio::test]
async fn a_cost_is_settled_as_far_as_the_upstream_has_it_to_give() {
    in_each_store(async |url| {
        let store = open(url, &ManualClock::paused()).await;
        let [requests, tokens] =
            ["50/min", "1000/min"].map(|it| store.limiter::<str>(it, plan(it)).unwrap().key("llm"));
        let pacer = Pacer::new(Upstream::new(requests.clone()).tokens(tokens.clone()));
        for (remaining, actual, expected) in
            [("", 100, 900), ("800", 100, 800), ("450", 100, 450), ("", 420, 30)]
        {
            let call = Call::new().cost(400);
            answer(admit(&pacer, &call).await, &[("x-ratelimit-remaining-tokens", remaining)])
                .await;
            call.settle(actual);
            assert_eq!(left(tokens.peek(0).await), expected);
        }
        assert_eq!(left(requests.peek(0).await), 46);
        let impatient = pacer.admit("", &Call::new().cost(400).timeout(secs(1))).await;
        assert_eq!(refusal(impatient).0, Reason::TimedOut);
    })
    .await;
}

#[test]
fn an_urgent_call_overtakes_and_no_waiter_holds_the_inner_services_capacity() {
    let clock = ManualClock::paused();
    let hosts = memory(&clock).limiter::<str>("hosts", plan("1/s")).unwrap();
    let client = ServiceBuilder::new()
        .layer(PaceLayer::new(Pacer::per_host(move |host| hosts.key(host))))
        .concurrency_limit(4)
        .service_fn(async |_: Request<()>| Response::builder().body(()));
    let send = |url: &str, priority| {
        let request = Request::get(url).extension(Call::new().priority(priority)).body(()).unwrap();
        let response = client.clone().oneshot(request);
        Task::start(response.map(|response| response.is_ok()))
    };
    let mut calls: Vec<_> = (0..9).map(|_| send("http://a.example/", 0)).collect();
    assert_eq!(send("http://b.example/", 0).output(), Some(&true));
    calls.push(send("https://A.example.:8443/", 1));
    clock.advance(secs(1));
    Task::run_all(&mut calls);
    assert_eq!((0..10).filter(|&it| calls[it].output().is_some()).collect::<Vec<_>>(), [0, 9]);
}

#[tokio::test]
async fn the_question_mark_works_over_a_timeout_and_a_buffer()
-> Result<(), Box<dyn std::error::Error>> {
    let client = ServiceBuilder::new()
        .layer(PaceLayer::new(Limiter::new(bucket("10/s"))))
        .timeout(secs(60))
        .buffer(4)
        .service_fn(async |_: Request<()>| Response::builder().status(204).body(()));
    assert_eq!(client.oneshot(Request::new(())).await?.status(), 204);
    Ok(())
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 500, rng_seed: prop::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn no_retry_after_blocks_for_longer_than_the_cap(value in "[ -~]{0,40}|[0-9]{1,30}|(Sun|Mon), [0-9]{2} Feb [0-9]{4} [0-9:]{8} GMT") {
        prop_assert!(pause_after(429, &[("retry-after", &value)], |layer| layer) <= DAY);
    }
}
