//! Reading an upstream's headers.

use std::time::Duration;

use limiter_testkit::shorthand::*;
use limiters::Hints;
use limiters::parts::Reset::{MoreAfter, RefilledAfter};
use limiters::parts::{Reset, Unit};
use proptest::prelude::*;

/// 1,799,971,200 seconds after the epoch.
const DATE: &str = "Fri, 15 Jan 2027 00:00:00 GMT";

fn hints(status: u16, headers: &[(&str, &str)]) -> Hints {
    let response =
        headers.iter().fold(http::Response::builder(), |it, &(name, value)| it.header(name, value));
    let response = response.header("date", DATE).status(status).body(()).unwrap();
    Hints::of(response.status(), response.headers())
}

fn allowances(headers: &[(&str, &str)]) -> Vec<(Unit, u64, Option<u64>, Option<Reset>)> {
    hints(200, headers)
        .allowances
        .iter()
        .map(|it| (it.unit, it.remaining, it.limit, it.reset))
        .collect()
}

#[test]
fn retry_after_is_read_in_its_real_spellings() {
    for (status, name, value, expected) in [
        (429, "retry-after", "0.503", Some(ms(503))),
        (429, "retry-after-ms", "250", Some(ms(250))),
        (429, "x-ms-retry-after-ms", "250", Some(ms(250))),
        (403, "retry-after", "60", Some(secs(60))),
        (529, "retry-after", "7s", Some(secs(7))),
        (429, "retry-after", "1799971230", Some(secs(30))),
        (429, "retry-after", "2027-01-15T00:00:30Z", Some(secs(30))),
        (301, "retry-after", "60", None),
        (429, "retry-after", "1e9", None),
        (429, "retry-after", "NaN", None),
        (429, "retry-after", "1.2.3", None),
        (429, "retry-after-ms", "-1", None),
    ] {
        assert_eq!(hints(status, &[(name, value)]).pause(), expected, "{name}: {value}");
    }
    assert_eq!(hints(429, &[("retry-after", "1"), ("retry-after-ms", "20")]).pause(), Some(ms(20)));
}

#[test]
fn a_reset_may_be_seconds_an_epoch_a_date_or_a_duration() {
    for (value, expected) in [
        ("30", Some(secs(30))),
        ("1.5", Some(ms(1_500))),
        ("1799971230", Some(secs(30))),
        ("1799971230000", Some(secs(30))),
        ("1799971100", Some(Duration::ZERO)),
        ("Fri, 15 Jan 2027 00:00:30 GMT", Some(secs(30))),
        ("2027-01-15T09:00:30+09:00", Some(secs(30))),
        ("6m0s", Some(secs(360))),
        ("12ms", Some(ms(12))),
        ("1h2m3.456s", Some(ms(3_723_456))),
        ("whenever", None),
    ] {
        let read = allowances(&[("x-ratelimit-remaining", "5"), ("x-ratelimit-reset", value)]);
        assert_eq!(read, [(Unit::Requests, 5, None, expected.map(MoreAfter))], "{value}");
    }
}

#[test]
fn github_has_nothing_more_until_its_reset() {
    let spent = [
        ("x-ratelimit-limit", "5000"),
        ("x-ratelimit-remaining", "0"),
        ("x-ratelimit-reset", "1799972400"),
    ];
    assert_eq!(
        allowances(&spent),
        [(Unit::Requests, 0, Some(5_000), Some(MoreAfter(secs(1_200))))]
    );
    assert_eq!([200, 403].map(|status| hints(status, &spent).pause()), [Some(secs(1_200)); 2]);
}

#[test]
fn the_resets_of_openai_and_anthropic_are_not_the_time_to_wait() {
    let openai = [
        ("x-ratelimit-limit-requests", "60"),
        ("x-ratelimit-remaining-requests", "59"),
        ("x-ratelimit-reset-requests", "1s"),
        ("x-ratelimit-limit-tokens", "150000"),
        ("x-ratelimit-remaining-tokens", "149984"),
        ("x-ratelimit-reset-tokens", "6m0s"),
    ];
    let expected = [
        (Unit::Requests, 59, Some(60), Some(RefilledAfter(secs(1)))),
        (Unit::Tokens, 149_984, Some(150_000), Some(RefilledAfter(secs(360)))),
    ];
    assert_eq!((allowances(&openai), hints(200, &openai).pause()), (expected.into(), None));

    let anthropic = [
        ("anthropic-ratelimit-requests-limit", "50"),
        ("anthropic-ratelimit-requests-remaining", "0"),
        ("anthropic-ratelimit-requests-reset", "2027-01-15T00:01:00Z"),
        ("anthropic-ratelimit-tokens-remaining", "38000"),
        ("anthropic-ratelimit-output-tokens-remaining", "8000"),
    ];
    let expected = [
        (Unit::Requests, 0, Some(50), Some(RefilledAfter(secs(60)))),
        (Unit::Tokens, 38_000, None, None),
        (Unit::OutputTokens, 8_000, None, None),
    ];
    assert_eq!(
        (allowances(&anthropic), hints(200, &anthropic).pause()),
        (expected.into(), Some(ms(1_200)))
    );
}

#[test]
fn the_ietf_field_is_read_in_each_of_its_drafts() {
    let latest = [
        ("ratelimit-policy", r#""burst";q=100;w=60, "seats";q=3;qu="concurrent-requests""#),
        ("ratelimit", r#""burst";r=0;t=60, "seats";r=0"#),
        ("ratelimit", "daily;r=7"),
    ];
    let read = [
        (Unit::Requests, 0, Some(100), Some(MoreAfter(secs(60)))),
        (Unit::Requests, 7, None, None),
    ];
    assert_eq!((allowances(&latest), hints(200, &latest).pause()), (read.into(), Some(secs(60))));
    assert_eq!(allowances(&[("ratelimit", "limit=100, remaining=0, reset=60")]), read[..1]);
    let first =
        [("ratelimit-limit", "100"), ("ratelimit-remaining", "0"), ("ratelimit-reset", "60")];
    assert_eq!(allowances(&first), read[..1]);
}

#[test]
fn what_is_malformed_or_from_a_cache_is_ignored() {
    let long = r#""a";r=0;t=9, "#.repeat(1_000) + "b";
    for header in [
        ("ratelimit", r#""a";r=-1;t=5"#),
        ("ratelimit", r#""a;r=0"#),
        ("ratelimit", &long),
        ("x-ratelimit-remaining", "-1"),
        ("x-ratelimit-remaining-tokens", ""),
    ] {
        assert_eq!(allowances(&[header]), [], "{header:.40?}");
    }
    assert_eq!(allowances(&[("x-ratelimit-remaining", "0"), ("age", "30")]), []);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 500, rng_seed: prop::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_refilling_limit_pauses_for_no_longer_than_its_reset(limit in "[0-9]{0,22}", reset in "[0-9.hms]{0,30}|[0-9]{4}-01-01T00:00:00Z") {
        let headers = [("x-ratelimit-remaining-tokens", "0"), ("x-ratelimit-limit-tokens", &limit), ("x-ratelimit-reset-tokens", &reset)];
        let hints = hints(200, &headers);
        let whole = hints.allowances[0].reset.map(|(MoreAfter(time) | RefilledAfter(time))| time);
        prop_assert!(hints.pause() <= whole);
    }
}
