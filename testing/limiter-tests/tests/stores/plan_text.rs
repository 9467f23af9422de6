//! Plans from text and from serde.

use limiters::*;

use crate::support::*;

#[test]
fn ordinary_ways_to_type_a_plan_give_the_same_plan() {
    let clean = Plan::from(quota("10/s")).and(quota("300/min"));
    for text in
        ["10/s, 300/min", "10/s,300/min", " 10 per second; 300 per minute ", "10/s,\r\n300/min,"]
    {
        assert_eq!(plan(text), clean, "{text:?}");
    }
    assert_eq!(plan(" Unlimited\n"), Plan::unlimited());
    assert_eq!([plan("0/day"), plan("10/s, 0 per day")], [Plan::zero(), Plan::zero()]);
}

#[test]
fn text_that_could_be_misread_is_an_error_that_says_why() {
    let nine = (1..=9).map(|seconds| format!("5/{seconds}s")).collect::<Vec<_>>().join(", ");
    for (text, cause) in [
        ("1,000/s", "not 1,000"),
        ("10/s, 1,000/min", "not 1,000"),
        ("10/s, 20/s", "one limit for each algorithm and period"),
        ("10/s, unlimited", "unlimited"),
        ("10/s 300/min", "300/min"),
        ("", "quota"),
        (&nine, "at most 8"),
        (&"1/s, ".repeat(1_000), "at most 1000 bytes"),
    ] {
        let error = text.parse::<Plan>().unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_plan_deserializes_from_text_a_table_or_a_list() {
    let month = FixedWindow::new(quota("9000/month")).zone("Asia/Tokyo").unwrap();
    for (json, expected) in [
        (r#""10/s, 300/min""#, plan("10/s, 300/min")),
        (r#""unlimited""#, Plan::unlimited()),
        (r#""0/day""#, Plan::zero()),
        (
            r#"{"quota": "10/s", "burst": 30}"#,
            TokenBucket::new(quota("10/s")).burst(30).unwrap().into(),
        ),
        (
            r#"["10/s", {"quota": "9000/month", "algorithm": "fixed_window", "zone": "Asia/Tokyo"}]"#,
            plan("10/s").and(month),
        ),
    ] {
        assert_eq!(serde_json::from_str::<Plan>(json).unwrap(), expected, "{json}");
    }
    let error = serde_json::from_str::<Plan>(r#"{"quota": "1/s", "store": "memory"}"#).unwrap_err();
    assert!(error.to_string().contains("store"), "{error}");
}
