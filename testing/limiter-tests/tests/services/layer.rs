use std::time::Duration;

use futures::executor::block_on;
use limiter_testkit::Task;
use limiters::*;
use tower::{Layer, ServiceExt};

use crate::support::*;

const PEER: &str = "192.0.2.1";
const IETF: [&str; 3] = ["ratelimit-policy", "ratelimit", "retry-after"];

fn answer(layer: &RateLimitLayer, names: &[&str]) -> String {
    summary(&block_on(send(layer, request(PEER, &[]))), names)
}

fn grpc_request() -> http::Request<axum::body::Body> {
    let mut request = request(PEER, &[("content-type", "application/grpc+proto")]);
    (*request.method_mut(), *request.version_mut()) = (http::Method::POST, http::Version::HTTP_2);
    request
}

#[test]
fn clones_share_one_limit_and_every_answer_describes_it() {
    let layer =
        RateLimitLayer::per_address_with(table::<IpKey>("2/min", |options| options.name("api")).0);
    assert_eq!(answer(&layer, &IETF), r#"200 | "api";q=2;w=60 | "api";r=1;t=30 | -"#);
    assert_eq!(answer(&layer.clone(), &IETF), r#"200 | "api";q=2;w=60 | "api";r=0;t=30 | -"#);
    let refused = block_on(send(&layer, request("::ffff:192.0.2.1", &[])));
    assert_eq!(summary(&refused, &IETF), r#"429 | "api";q=2;w=60 | "api";r=0;t=30 | 30"#);
    assert_eq!(refused.body(), "rate limit exceeded\n");
    assert_eq!(block_on(send(&layer, request("::ffff:198.51.100.9", &[]))).body(), "198.51.100.9");
}

#[test]
fn a_plan_that_is_unlimited_or_zero_announces_no_quota() {
    let store = Store::open("memory", OnOutage::Local).blocking().unwrap();
    for (plan, expected) in [("unlimited", "200 | - | - | -"), ("0/day", "429 | - | - | -")] {
        let limiter = store.limiter::<IpKey>(plan, plan.parse::<Plan>().unwrap()).unwrap();
        assert_eq!(answer(&RateLimitLayer::per_address_with(limiter), &IETF), expected);
    }
}

#[test]
fn retry_after_is_rounded_up() {
    for (quota, expected) in [("1/200ms", "429 | 1"), ("1/2s", "429 | 2"), ("1/2s 1ns", "429 | 3")]
    {
        let layer = RateLimitLayer::per_address_with(table::<IpKey>(quota, |options| options).0);
        answer(&layer, &[]);
        assert_eq!(answer(&layer, &["retry-after"]), expected);
    }
}

#[test]
fn any_name_and_quota_make_a_valid_structured_field() {
    let cases = [
        ("a\"b\\c\r\nx: é%", "5/200ms", r#""a%22b%5Cc%0D%0Ax: %C3%A9%25";q=25;w=1"#),
        ("", "3/1500ms", r#""";q=4;w=2"#),
        ("big", "18446744073709551615/day", r#""big";q=999999999999999;w=86400"#),
    ];
    for (name, quota, policy) in cases {
        let layer =
            RateLimitLayer::per_address_with(table::<IpKey>(quota, |options| options.name(name)).0);
        let response = block_on(send(&layer, request(PEER, &[])));
        assert_eq!(response.headers()["ratelimit-policy"], policy);
        for field in ["ratelimit-policy", "ratelimit"] {
            assert_eq!(
                sfv::Parser::new(response.headers()[field].as_bytes())
                    .parse::<sfv::List>()
                    .unwrap()
                    .len(),
                1
            );
        }
    }
}

#[test]
fn the_other_header_styles() {
    let names = [
        "x-ratelimit-limit",
        "x-ratelimit-remaining",
        "x-ratelimit-reset",
        "retry-after",
        "ratelimit",
    ];
    let answers = |style| {
        let layer = RateLimitLayer::per_address_with(table::<IpKey>("1/min", |options| options).0)
            .headers(style);
        [(); 2].map(|()| answer(&layer, &names))
    };
    assert_eq!(
        answers(HeaderStyle::XRateLimit),
        ["200 | 1 | 0 | 60 | - | -", "429 | 1 | 0 | 60 | 60 | -"]
    );
    assert_eq!(
        answers(HeaderStyle::Silent),
        ["200 | - | - | - | - | -", "429 | - | - | - | 60 | -"]
    );
}

#[test]
fn stacked_layers_list_each_limit_or_show_the_tightest() {
    let stacked = |style, quotas: [&'static str; 2], name| {
        let [outer, inner] = quotas.map(|quota| {
            RateLimitLayer::per_address_with(table::<IpKey>(quota, |options| options.name(quota)).0)
                .headers(style)
        });
        let app = axum::Router::new().fallback(async || ());
        summary(
            &block_on(outer.layer(inner.layer(app)).oneshot(request(PEER, &[]))).unwrap(),
            &[name],
        )
    };
    assert_eq!(
        stacked(HeaderStyle::Ietf, ["9/s", "3/s"], "ratelimit"),
        r#"200 | "3/s";r=2;t=1, "9/s";r=8;t=1"#
    );
    for quotas in [["9/s", "12345/s"], ["12345/s", "9/s"]] {
        assert_eq!(stacked(HeaderStyle::XRateLimit, quotas, "x-ratelimit-limit"), "200 | 9");
    }
}

#[test]
fn a_rule_chooses_limit_key_and_cost_or_exempts() {
    let ((anonymous, _), (members, _)) = (
        table::<ClientKey>("1/min", |options| options),
        table::<ClientKey>("10/min", |options| options),
    );
    let layer = RateLimitLayer::new(move |request| {
        match (request.headers.get("key"), request.headers.get("cost")) {
            (None, Some(_)) => Rule::exempt(),
            (None, None) => Rule::by_address(&anonymous),
            (Some(key), cost) => Rule::by_key(&members, key)
                .cost(cost.map_or(1, |cost| cost.to_str().unwrap().parse().unwrap())),
        }
    });
    let ask = |peer, headers: &[_]| {
        summary(&block_on(send(&layer, request(peer, headers))), &["ratelimit", "retry-after"])
    };
    let (long, other_long) = ("k".repeat(9_000), "k".repeat(9_001));
    assert_eq!(ask("", &[("cost", "1")]), "200 | - | -");
    assert_eq!(ask(PEER, &[]), r#"200 | "default";r=0;t=60 | -"#);
    assert_eq!(ask("", &[("key", &long), ("cost", "7")]), r#"200 | "default";r=3;t=6 | -"#);
    assert_eq!(ask(PEER, &[("key", &long), ("cost", "4")]), r#"429 | "default";r=0;t=6 | 6"#);
    assert_eq!(ask(PEER, &[("key", &other_long)]), r#"200 | "default";r=9;t=6 | -"#);
    assert_eq!(ask(PEER, &[("key", "a"), ("cost", "11")]), r#"429 | "default";r=0;t=0 | -"#);
    assert_eq!(size_of::<ClientKey>(), 40);
}

#[test]
fn a_plan_can_come_with_the_request() {
    let (plans, _) = table::<u64>("1/min", |options| options.max_keys(1));
    let layer = RateLimitLayer::new(move |request| {
        let account = request.headers.len() as u64;
        plans
            .key_with(&account, bucket("50/min"))
            .map_or_else(Rule::from, |plan| Rule::by_key(&plan, account))
    });
    assert_eq!(answer(&layer, &["ratelimit-policy"]), r#"200 | "default";q=50;w=60"#);
    assert_eq!(block_on(send(&layer, request(PEER, &[("other", "account")]))).status(), 503);
}

#[test]
fn a_request_waits_up_to_its_bound() {
    let (limit, clock) = table::<ClientKey>("1/s", |options| options);
    let layer =
        RateLimitLayer::new(move |_| Rule::by_address(&limit).wait(Duration::from_millis(1_500)));
    let mut tasks = [(); 3].map(|()| Task::start(send(&layer, request(PEER, &[]))));
    let statuses = |tasks: &mut [Task<_>; 3]| {
        Task::run_all(tasks);
        tasks.each_ref().map(|task| {
            task.output().map(|response: &http::Response<_>| response.status().as_u16())
        })
    };
    assert_eq!(statuses(&mut tasks), [Some(200), None, None]);
    clock.advance(Duration::from_secs(1));
    assert_eq!(statuses(&mut tasks), [Some(200), Some(200), Some(429)]);
}

#[test]
fn the_response_settles_the_cost() {
    for wait in [None, Some(Duration::from_secs(1))] {
        let (limit, _) = table::<ClientKey>("100/min", |options| options);
        let layer = RateLimitLayer::new(move |_| {
            let rule = Rule::by_address(&limit)
                .cost(60)
                .settle(|response| u64::from(response.status.as_u16()) / 10);
            wait.into_iter().fold(rule, Rule::wait)
        });
        let answers = [(); 4].map(|()| answer(&layer, &["ratelimit"]));
        assert_eq!(
            answers.map(|answer| answer[..20].replace(r#" | "default";"#, " ")),
            ["200 r=40", "200 r=20", "200 r=0;", "429 r=0;"]
        );
    }
}

#[test]
fn each_kind_of_refusal_has_its_status_in_both_protocols() {
    let cases = [
        (Reason::Limited, Nanos(1_500_000), "429 | 1", "429 | 8 | 2"),
        (Reason::Busy, Nanos::NEVER, "429 | 1", "429 | 8 | 1000"),
        (Reason::TooLarge, Nanos::NEVER, "429 | -", "429 | 8 | -1"),
        (Reason::Forbidden, Nanos::NEVER, "403 | -", "403 | 7 | -1"),
        (Reason::TableFull, Nanos(9_000_000_000), "503 | 9", "503 | 14 | 9000"),
        (Reason::Unavailable, Nanos::NEVER, "503 | 1", "503 | 14 | 1000"),
    ];
    for (reason, wait, http, grpc) in cases {
        let layer = RateLimitLayer::new(move |_| Denied::new(reason, wait).into());
        assert_eq!(answer(&layer, &["retry-after"]), http);
        let response = block_on(send(&layer, grpc_request()));
        assert_eq!(
            (
                summary(&response, &["grpc-status", "grpc-retry-pushback-ms"]).as_str(),
                response.body().len()
            ),
            (grpc, 0)
        );
    }
}

#[test]
fn a_refusal_can_be_rewritten() {
    let layer = RateLimitLayer::per_address_with(table::<IpKey>("1/min", |options| options).0)
        .on_refusal(|denied, response| {
            response.headers_mut().insert("content-type", "application/json".parse().unwrap());
            *response.body_mut() = serde_json::to_vec(&denied.reason()).unwrap().into();
        });
    answer(&layer, &[]);
    let response = block_on(send(&layer, request(PEER, &[])));
    assert_eq!(summary(&response, &["content-type", "retry-after"]), "429 | application/json | 60");
    assert_eq!(response.body(), r#""limited""#);
    assert_eq!(block_on(send(&layer, grpc_request())).body(), "");
}

#[test]
fn a_missing_peer_is_an_error_that_names_the_fix() {
    let response =
        block_on(send(&RateLimitLayer::per_address("5/s".parse().unwrap()), request("", &[])));
    assert_eq!(response.status(), 500);
    assert!(response.body().contains("into_make_service_with_connect_info::<SocketAddr>()"));
}

#[test]
fn shadow_mode_refuses_nothing_and_tells_clients_nothing() {
    let (limit, _) = table::<IpKey>("1/min", |options| options.shadow(true));
    let layer = RateLimitLayer::per_address_with(limit.clone());
    assert_eq!([(); 3].map(|()| answer(&layer, &IETF)), ["200 | - | - | -"; 3]);
    assert_eq!(limit.monitor().shadowed(), 2);
}

#[test]
fn shadow_mode_serves_a_request_with_no_peer() {
    let layer =
        RateLimitLayer::per_address_with(table::<IpKey>("1/min", |options| options.shadow(true)).0);
    assert_eq!(block_on(send(&layer, request("", &[]))).status(), 200);
}

#[test]
fn a_client_cannot_choose_its_status_or_skip_on_refusal() {
    let layer = RateLimitLayer::new(|_| Denied::limited(Nanos(1)).into())
        .on_refusal(|_, response| _ = response.headers_mut().insert("seen", 1.into()));
    let get = request(PEER, &[("content-type", "application/grpc")]);
    let answers = [get, grpc_request()]
        .map(|it| summary(&block_on(send(&layer, it)), &["seen", "grpc-status"]));
    assert_eq!(answers, ["429 | 1 | -", "429 | 1 | 8"]);
}

#[test]
fn the_last_permit_says_when_the_next_one_comes() {
    fn last<A: Algorithm + Into<Plan>>(algorithm: A) -> String {
        let clock = ManualClock::paused();
        let table = Keyed::<IpKey, _>::with_options(
            algorithm.clone(),
            Options::with_clock(clock.clone()).name("api"),
        );
        let stored = memory(&clock).limiter::<IpKey>("api", algorithm).unwrap();
        let layers =
            [RateLimitLayer::per_address_with(table), RateLimitLayer::per_address_with(stored)];
        (0..999).for_each(|_| layers.iter().for_each(|layer| _ = answer(layer, &[])));
        clock.advance(Duration::from_millis(10));
        let [one, other] = layers.map(|layer| answer(&layer, &["ratelimit"]));
        assert_eq!(one, other);
        one
    }
    let quota = "1000/day".parse().unwrap();
    assert_eq!(last(TokenBucket::new(quota)), r#"200 | "api";r=0;t=87"#);
    assert_eq!(last(LeakyBucket::new(quota)), r#"200 | "api";r=0;t=87"#);
    assert_eq!(last(FixedWindow::new(quota)), r#"200 | "api";r=0;t=86400"#);
}

#[test]
fn the_figures_of_a_bucket_with_a_burst_agree() {
    for (quota, burst, ietf) in
        [("20/s", 100, "q=100;w=5"), ("600/min", 100, "q=100;w=10"), ("20/s", 30, "q=40;w=2")]
    {
        let layer = || {
            RateLimitLayer::per_address_with(Keyed::<IpKey, _>::new(
                bucket(quota).burst(burst).unwrap(),
            ))
        };
        let remaining = burst - 1;
        assert_eq!(
            answer(&layer(), &IETF[..2]),
            format!(r#"200 | "default";{ietf} | "default";r={remaining};t=1"#)
        );
        let names = ["x-ratelimit-limit", "x-ratelimit-remaining"];
        assert_eq!(
            answer(&layer().headers(HeaderStyle::XRateLimit), &names),
            format!("200 | {burst} | {remaining}")
        );
    }
}

#[test]
fn prefixes_are_kept_whatever_their_length() {
    let peers = ["2001:db8::1", "2001:db8::2", "2001:db8:0:ff::1", "192.0.2.1", "192.0.2.2"];
    for (v4, v6, expected) in [
        (32, 128, [200; 5]),
        (32, 64, [200, 429, 200, 200, 200]),
        (24, 48, [200, 429, 429, 200, 429]),
    ] {
        let prefixes = Prefixes::new(v4, v6).unwrap();
        let [one, other] = [(); 2].map(|()| table::<ClientKey>("1/min", |options| options).0);
        let layers = [
            RateLimitLayer::per_network("api", "1/min".parse().unwrap(), prefixes),
            RateLimitLayer::new(move |_| Rule::by_network(&one, prefixes)),
            RateLimitLayer::new(move |request| {
                Rule::by_key(
                    &other,
                    prefixes.group(ClientAddress::of(&request.extensions).unwrap().0),
                )
            }),
        ];
        for layer in layers {
            assert_eq!(
                peers.map(|peer| block_on(send(&layer, request(peer, &[]))).status().as_u16()),
                expected
            );
        }
    }
}
