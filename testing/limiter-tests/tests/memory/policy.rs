use futures::executor::block_on;
use limiters::*;

use crate::support::*;

fn policy(text: &str) -> Policy {
    toml::from_str(text).unwrap()
}

fn build(text: &str) -> PolicyLimiter<str> {
    block_on(policy(text).build_with(Options::with_clock(ManualClock::new()).name("api"))).unwrap()
}

#[test]
fn every_algorithm_and_setting_builds_one_type() {
    let cases = [
        ("", 9, 1_000),
        ("burst = 30\nstarting_level = 5", 4, 26_000),
        ("algorithm = 'LeakyBucket'\ncapacity = 3", 2, 1_000),
        ("algorithm = 'fixed-window'\nmargin = '1s'", 9, 11_000),
        ("algorithm = 'Fixed Window'\naligned = true\nmargin = '1s'", 9, 10_000),
        ("algorithm = 'sliding_window'\nslots = 2\nmargin = '2s'", 9, 18_000),
        ("algorithm = 'SLIDING_LOG'\nmargin = '250ms'\nstore = 'Memory'", 9, 10_250),
    ];
    for (fields, remaining, reset_after) in cases {
        let allowed =
            block_on(build(&format!("quota = '10/10s'\n{fields}")).try_acquire("ann")).unwrap();
        assert_eq!(
            (allowed.remaining(), allowed.reset_after()),
            (remaining, ms(reset_after)),
            "{fields}"
        );
    }
}

#[test]
fn a_fault_names_its_field_in_any_format() {
    let cases = [
        (r#"{"quota": "5/s", "brust": 3}"#, "unknown field `brust`"),
        (r#"{"burst": 3}"#, "missing field `quota`"),
        (r#"{"quota": 5}"#, r#"invalid quota "5": expected permits and a period"#),
        (r#"{"quota": "5 a day"}"#, r#"invalid quota "5 a day""#),
        (r#"{"quota": "5/s", "burst": "many"}"#, r#"invalid burst "many""#),
        (r#"{"quota": "5/s", "burst": -1}"#, r#"invalid burst "-1""#),
        (r#"{"quota": "5/s", "burst": "1.000"}"#, r#"invalid burst "1.000""#),
        (r#"{"quota": "5/s", "burst": [1]}"#, "burst: "),
        (r#"{"quota": "5/s", "burst": 1, "Burst": 2}"#, "duplicate field `burst`"),
        (r#"{"quota": " "}"#, "missing field `quota`"),
        (r#"{"quota": "5/min", "algorithm": "sliding_log", "margin": "1 5s"}"#, "invalid margin"),
        (r#"{"quota": "5/s", "burst": 0}"#, "invalid burst 0"),
        (r#"{"quota": "5/s", "shadow": "maybe"}"#, r#"invalid shadow "maybe""#),
        (
            r#"{"quota": "5/s", "algorithm": "gcra"}"#,
            r#"invalid algorithm "gcra": expected one of token_bucket, leaky_bucket"#,
        ),
        (r#"{"quota": "5/s", "slots": 3}"#, "invalid slots for token_bucket"),
        (
            r#"{"quota": "5/s", "algorithm": "sliding_log", "margin": "soon"}"#,
            r#"invalid margin "soon""#,
        ),
        (r#"{"quota": "5/s", "store": "ann:hunter2@host"}"#, "invalid store"),
        (r#"{"quota": "5/s", "on_outage": "refuse"}"#, "invalid on_outage"),
    ];
    for (json, fault) in cases {
        let toml =
            toml::to_string(&serde_json::from_str::<serde_json::Value>(json).unwrap()).unwrap();
        let errors = [
            serde_json::from_str::<Policy>(json).unwrap_err().to_string(),
            toml::from_str::<Policy>(&toml).unwrap_err().to_string(),
        ];
        assert!(
            errors.iter().all(|error| error.contains(fault) && !error.contains("hunter2")),
            "{errors:#?}"
        );
    }
}

#[test]
fn variables_and_yaml_give_the_same_policy_as_a_clean_file() {
    let clean = policy(
        "quota = '10/s'\nburst = 2\nstore = 'redis://host'\non_outage = 'deny'\nshadow = true",
    );
    let variables = [
        ("API_QUOTA", "10/s"),
        ("API_BURST", " 2"),
        ("API_STORE", "redis://host"),
        ("API_ON_OUTAGE", "deny"),
        ("API_SHADOW", "TRUE"),
        ("API_ALGORITHM", ""),
        ("API_SLOTS", ""),
    ];
    let variables = variables.map(|(name, value)| (name.to_owned(), value.to_owned()));
    assert_eq!(envy::prefixed("API_").from_iter::<_, Policy>(variables).unwrap(), clean);
    let yaml =
        "Quota: 10/s\nburst: '2'\nstore: redis://host\non-outage: deny\nshadow: yes\nmargin:";
    assert_eq!(serde_norway::from_str::<Policy>(yaml).unwrap(), clean);
    let json = r#"{"quota": "10/s", "burst": 2.0, "store": "redis://host", "onOutage": "deny",
        "shadow": 1, "aligned": null}"#;
    assert_eq!(serde_json::from_str::<Policy>(json).unwrap(), clean);
}

#[test]
fn a_policy_is_saved_as_it_was_read() {
    let policy = policy("algorithm = 'sliding_window'\nquota = '100 per minute'\nslots = 60");
    assert_eq!(
        toml::to_string(&policy).unwrap(),
        "algorithm = \"sliding_window\"\nquota = \"100/min\"\nslots = 60\nshadow = false\n"
    );
    assert_eq!(
        serde_json::from_str::<Policy>(&serde_json::to_string(&policy).unwrap()).unwrap(),
        policy
    );
    assert_eq!(policy.quota(), quota("100/min"));
}

#[test]
fn a_changed_policy_applies_to_every_clone() {
    let limiter = build("quota = '2/min'\nshadow = true");
    let clone = limiter.clone();
    let take = |n| {
        block_on(clone.try_acquire_n("ann", n))
            .map(|ok| (ok.remaining(), ok.shadowed().is_some()))
            .ok()
    };
    assert_eq!([take(2), take(1)], [Some((0, false)), Some((0, true))]);
    block_on(limiter.apply(&policy("quota = '3/min'"))).unwrap();
    assert_eq!([take(1), take(1)], [Some((0, false)), None]);
    block_on(limiter.apply(&policy("quota = '9/hour'\nalgorithm = 'sliding_log'\nshadow = true")))
        .unwrap();
    assert_eq!([take(9), take(1)], [Some((0, false)), Some((0, true))]);
    assert_eq!(
        (clone.quota(), clone.monitor().name(), clone.monitor().shadowed()),
        (quota("9/hour"), "api", 2)
    );
}
