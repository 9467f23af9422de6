use std::time::Duration;

use limiters::*;
use proptest::prelude::*;

use crate::support::*;

#[test]
fn ordinary_spellings_give_the_same_quota() {
    let cases: [(&[&str], u64, Duration); 14] = [
        (
            &[
                "100/min",
                "100 per minute",
                "100/m",
                " 100 / MINUTE\r\n",
                "100/60s",
                "100 Per 1 min",
                "100\u{a0}/\u{a0}min",
                "100.0/min",
                "100 requests per minute",
                "100 permits per min",
                "100 Operations/min",
                "100r/m",
                "100 RPM",
            ],
            100,
            secs(60),
        ),
        (&["5/3m", "5 per 3 minutes", "5/180s", "5/2m 60s"], 5, secs(180)),
        (&["10 / S", "10/sec", "10 per second", "10r/s", "10 req/s", "10rps"], 10, secs(1)),
        (&["10MB/s", "10 mb/s", "10M/s", "10M bytes/s", "0.01GB/s"], 10_000_000, secs(1)),
        (&["64 KiB/s", "64Ki/s", "64kib/s", "65536 B/s"], 65_536, secs(1)),
        (&["10k/day", "10K requests per day", "10 kB/24h"], 10_000, secs(86_400)),
        (&["1.5k/min", "1.5k TPM"], 1_500, secs(60)),
        (&["0.1KiB/s"], 512, secs(5)),
        (&["1_000/hour", "1000/h", "1000/1hr"], 1_000, secs(3_600)),
        (&["0.5/s", ".5/s", "0.500/s", "1/2s"], 1, secs(2)),
        (&["2.5/s"], 5, secs(2)),
        (&["3/1.5h", "3/1h30m"], 3, secs(5_400)),
        (&["7/250ms"], 7, ms(250)),
        (&["18446744073709551615/day"], u64::MAX, secs(86_400)),
    ];
    for (spellings, permits, period) in cases {
        for text in spellings {
            assert_eq!(text.parse(), Quota::new(permits, period), "{text:?}");
        }
    }
}

#[test]
fn anything_else_names_its_fault_and_shows_a_form() {
    let cases = [
        ("", "permits and a period"),
        ("100", "permits and a period"),
        ("/min", "a positive number"),
        ("0/min", "a positive number"),
        ("-5/s", "a positive number"),
        ("+5/s", "a positive number"),
        ("1,000/hour", "a positive number"),
        ("1e3/s", "a positive number"),
        ("18446744073709551616/s", "a positive number"),
        ("0.0000000001/s", "at most 9 decimals"),
        ("1.500/s", "cannot be misread"),
        ("1.500k/s", "cannot be misread"),
        ("1 000/s", "a positive number"),
        ("100/1 5min", "one number before each unit"),
        ("100/1h 3 0min", "one number before each unit"),
        ("100/1. 5s", "one number before each unit"),
        ("100/1.000ms", "cannot be misread"),
        ("10Mb/s", "not bits"),
        ("10 mbit/s", "not bits"),
        ("10m/day", r#""M" for a million"#),
        ("2 million/day", "a known word"),
        ("20000000TB/s", "below 2^64"),
        ("5/M", r#""min" or "month""#),
        ("5/", "a period in"),
        ("5/3", "a period in"),
        ("5/fortnight", "a period in"),
        ("5/0s", "1 ns to 584 years"),
        ("5/600 years", "1 ns to 584 years"),
    ];
    for (text, fault) in cases {
        let message = text.parse::<Quota>().unwrap_err().to_string();
        assert!(message.contains(&format!("{text:?}")), "{message}");
        assert!(message.contains(fault) && message.contains(r#""100/min""#), "{message}");
    }
    assert_eq!("1234.500/s".parse(), Quota::new(2_469, secs(2)));
}

#[test]
fn oversized_text_is_refused_without_being_echoed() {
    assert_eq!(format!("{:<100}", "1/s").parse(), Quota::new(1, secs(1)));
    let message = "9".repeat(10_000_000).parse::<Quota>().unwrap_err().to_string();
    assert!(message.starts_with("invalid quota length 10000000: expected at most 100 bytes"));
}

#[test]
fn constants_are_shown_as_people_write_them() {
    let five = nonzero!(5u32);
    let quotas = [
        Quota::per_second(five),
        Quota::per_minute(five),
        Quota::per_hour(five),
        Quota::per_day(five),
        quota("5/180s"),
    ];
    assert_eq!(quotas.map(|quota| quota.to_string()), ["5/s", "5/min", "5/hour", "5/day", "5/3m"]);
}

proptest! {
    #![proptest_config(seeded(1_000))]

    #[test]
    fn what_is_shown_parses_back(permits in 1..=u64::MAX, nanos in 1..=u64::MAX, shift in 0..64u32) {
        let quota = Quota::new(permits, Duration::from_nanos((nanos >> shift).max(1))).unwrap();
        prop_assert_eq!(quota.to_string().parse(), Ok(quota));
    }

    #[test]
    fn any_text_gives_a_quota_or_an_error(text in r"[0-9._ ]{0,22}(k|TiB|\PC{0,2})(/|per|rps)?[0-9. ]{0,22}(s|m|ns|years|\PC{0,3})") {
        match text.parse::<Quota>() {
            Ok(quota) => prop_assert!(quota.permits() > 0 && !quota.period().is_zero()),
            Err(error) => prop_assert_eq!(error.setting(), "quota"),
        }
    }
}
