//! Rules that wait, and rules that are claims on a store.

use std::convert::Infallible;

use axum::body::Body;
use futures::FutureExt;
use http::{Request, Response};
use limiter_testkit::Task;
use limiter_testkit::shorthand::*;
use limiters::*;
use tower::{ServiceBuilder, ServiceExt};

use crate::support::*;

#[test]
fn a_waiter_holds_none_of_the_inner_services_capacity() {
    let (limit, clock) = table::<ClientKey>("1/s", |options| options);
    let service = ServiceBuilder::new()
        .layer(RateLimitLayer::new(move |_| Rule::by_address(&limit).wait(secs(60))))
        .concurrency_limit(4)
        .service_fn(async |_: Request<Body>| Ok::<_, Infallible>(Response::new(Body::empty())));
    let send = |peer| {
        let response = service.clone().oneshot(request(peer, &[]));
        Task::start(response.map(|response| response.unwrap().status().as_u16()))
    };
    let mut greedy = [(); 9].map(|()| send("192.0.2.1"));
    assert_eq!(send("192.0.2.2").output(), Some(&200));
    for served in 1..=9 {
        Task::run_all(&mut greedy);
        assert_eq!(greedy.iter().filter(|task| task.output() == Some(&200)).count(), served);
        clock.advance(secs(1));
    }
}

#[tokio::test]
async fn headers_list_each_limit_of_a_plan_and_the_other_style_the_tightest() {
    in_each_store(async |url| {
        let clock = ManualClock::paused();
        let limits = plan("5/s")
            .and(SlidingLog::new(quota("2/min")))
            .and(SlidingWindow::new(quota("2/10s")));
        let api = open(url, &clock).await.limiter::<IpKey>("api", limits).unwrap();
        let layer = RateLimitLayer::per_address_with(api);
        let ask =
            async |layer, names| summary(&send(layer, request("192.0.2.1", &[])).await, names);
        assert_eq!(
            ask(&layer, &["ratelimit-policy"]).await,
            r#"200 | "api/s";q=5;w=1, "api/min";q=2;w=60, "api/10s";q=2;w=10"#
        );
        clock.advance(secs(4));
        assert_eq!(
            ask(&layer, &["ratelimit"]).await,
            r#"200 | "api/s";r=4;t=1, "api/min";r=0;t=56, "api/10s";r=0;t=7"#
        );
        assert_eq!(
            ask(&layer, &["ratelimit"]).await,
            r#"429 | "api/s";r=4;t=1, "api/min";r=0;t=56, "api/10s";r=0;t=7"#
        );
        let other = layer.clone().headers(HeaderStyle::XRateLimit);
        assert_eq!(
            ask(&other, &["x-ratelimit-limit", "x-ratelimit-reset", "retry-after"]).await,
            "429 | 2 | 56 | 56"
        );
    })
    .await;
}

#[tokio::test]
async fn the_last_permit_of_a_log_says_when_its_oldest_admission_expires() {
    in_each_store(async |url| {
        let (clock, log) = (ManualClock::paused(), SlidingLog::new(quota("3/min")));
        let table =
            Keyed::<IpKey, _>::with_options(log, Options::with_clock(clock.clone()).name("api"));
        let stored = open(url, &clock).await.limiter::<IpKey>("api", log).unwrap();
        let layers =
            [RateLimitLayer::per_address_with(table), RateLimitLayer::per_address_with(stored)];
        for expected in ["r=2;t=60", "r=1;t=60", "r=0;t=20"] {
            for layer in &layers {
                let response = send(layer, request("192.0.2.1", &[])).await;
                assert_eq!(
                    summary(&response, &["ratelimit"]),
                    format!(r#"200 | "api";{expected}"#)
                );
            }
            clock.advance(secs(20));
        }
    })
    .await;
}

#[tokio::test]
async fn a_claim_waits_and_settles_each_of_its_parts() {
    in_each_store(async |url| {
        let clock = ManualClock::new();
        let store = open(url, &clock).await;
        let [requests, tokens] =
            [("requests", "1/min"), ("tokens", "900/day")].map(|(name, text)| {
                store.limiter::<str>(name, SlidingLog::new(quota(text))).unwrap().key("ann")
            });
        let claim = requests.claim(1).and(tokens.claim(400));
        let layer = RateLimitLayer::new(move |_| {
            Rule::claim(claim.clone()).wait(secs(60)).settle(|_| [1, 30])
        });
        for _ in 0..2 {
            assert_eq!(send(&layer, request("", &[])).await.status(), 200);
        }
        assert_eq!((clock.now(), left(tokens.peek(0).await)), (secs(60), 840));
    })
    .await;
}

#[tokio::test]
async fn a_look_up_that_fails_refuses_and_leaves_the_request_whole() {
    let layer = RateLimitLayer::new_async(async |request| match request.headers.get("key") {
        Some(_) => Ok(Rule::exempt()),
        None => Err(Denied::new(Reason::Unavailable, Nanos::NEVER)),
    });
    assert_eq!(
        summary(&send(&layer, request("192.0.2.1", &[])).await, &["retry-after"]),
        "503 | 1"
    );
    assert_eq!(send(&layer, request("192.0.2.1", &[("key", "k")])).await.body(), "192.0.2.1");
}
