use std::net::{IpAddr, Ipv4Addr};

use limiters::*;
use proptest::prelude::*;

use crate::support::*;

fn ip(text: &str) -> IpAddr {
    text.parse().unwrap()
}

fn cooldown() -> (IpCooldown, ManualClock) {
    let clock = ManualClock::new();
    (IpCooldown::with_clock(secs(180), clock.clone()).unwrap(), clock)
}

fn admits<const N: usize>(ips: &IpCooldown, addresses: [&str; N]) -> [bool; N] {
    addresses.map(|address| ips.try_visit(ip(address)).is_ok())
}

#[test]
fn the_cooldown_runs_from_the_last_admitted_visit() {
    let ((ips, clock), visitor) = (cooldown(), ip("192.0.2.1"));
    assert_eq!(ips.peek(visitor).map(|ok| (ok.remaining(), ok.reset_after())), Ok((0, secs(180))));
    ips.try_visit(visitor).unwrap();
    clock.advance(secs(179));
    assert_eq!((refusal(ips.try_visit(visitor)), ips.len()), ((Reason::Limited, Some(secs(1))), 1));
    clock.advance(secs(1));
    assert!(ips.is_empty() && ips.try_visit(visitor).is_ok() && !ips.is_empty());
    ips.reset(visitor);
    assert_eq!(admits(&ips, ["192.0.2.1", "192.0.2.1"]), [true, false]);
}

#[test]
fn a_hundred_thousand_concurrent_visits_from_a_hundred_addresses_admit_a_hundred() {
    let ips = IpCooldown::new(secs(180)).unwrap();
    let visit = || {
        (0..12_500u32)
            .filter(|n| ips.try_visit(Ipv4Addr::from_bits(n % 100).into()).is_ok())
            .count()
    };
    let admitted: usize = std::thread::scope(|scope| {
        [(); 8].map(|()| scope.spawn(visit)).map(|thread| thread.join().unwrap()).iter().sum()
    });
    assert_eq!(admitted, 100);
}

#[test]
fn mapped_addresses_are_ipv4_and_ipv6_is_grouped() {
    let (ips, _) = cooldown();
    assert_eq!(
        admits(&ips, ["::ffff:192.0.2.1", "::ffff:198.51.100.9", "192.0.2.1"]),
        [true, true, false]
    );
    assert_eq!(
        admits(&ips, ["2001:db8::1", "2001:db8::ffff:2", "2001:db8:0:1::1"]),
        [true, false, true]
    );
    assert_eq!(
        admits(
            &ips,
            [
                "ffff:ffff:c000:202::",
                "192.0.2.2",
                "0:0:c000:203::",
                "192.0.2.3",
                "ffff:ffff::",
                "0.0.0.0"
            ]
        ),
        [true, true, true, true, false, true]
    );
}

#[test]
fn a_translated_address_is_its_ipv4_address() {
    let forms = [
        "64:ff9b::192.0.2.1",
        "64:ff9b:1::192.0.2.1",
        "::ffff:0:192.0.2.1",
        "2001:0:4136:e378:8000:63bf:3fff:fdfe",
    ];
    for form in forms {
        assert_eq!(IpKey::from(ip(form)).to_string(), "192.0.2.1");
    }
    for ips in [cooldown().0, cooldown().0.prefixes(32, 128).unwrap()] {
        assert_eq!(
            admits(&ips, ["64:ff9b::192.0.2.1", "64:ff9b::198.51.100.9", "192.0.2.1"]),
            [true, true, false]
        );
    }
}

#[test]
fn a_list_sees_through_a_translator() {
    let holds = |block: &str| {
        ["192.0.2.1", "64:ff9b::192.0.2.1", "64:ff9b::198.51.100.9"]
            .map(|address| Networks::new([block]).unwrap().contains(ip(address)))
    };
    assert_eq!(holds("192.0.2.0/24"), [true, true, false]);
    assert_eq!(holds("64:ff9b::192.0.2.0/120"), [true, true, false]);
    assert_eq!(holds("64:ff9b::/96"), [false, true, true]);
    assert_eq!(holds("::ffff:0:0/96"), [true, true, true]);
}

#[test]
fn both_prefixes_can_be_set() {
    let wide = cooldown().0.prefixes(24, 48).unwrap();
    assert_eq!(
        admits(&wide, ["192.0.2.1", "::ffff:192.0.2.200", "192.0.3.1"]),
        [true, false, true]
    );
    assert_eq!(
        admits(&wide, ["2001:db8:0:1::", "2001:db8:0:2::", "2001:db8:1::"]),
        [true, false, true]
    );
    let exact = cooldown().0.prefixes(32, 128).unwrap();
    assert_eq!(admits(&exact, ["2001:db8::1", "2001:db8::2", "2001:db8::1"]), [true, true, false]);
}

#[test]
fn a_key_shows_its_group() {
    let shown = ["::ffff:192.0.2.1", "2001:db8::5", "0.0.0.0"]
        .map(|address| IpKey::from(ip(address)).to_string());
    assert_eq!(
        (shown, size_of::<IpKey>()),
        (["192.0.2.1", "2001:db8::/64", "0.0.0.0"].map(String::from), 8)
    );
}

#[test]
fn deny_wins_over_allow_and_neither_is_stored() {
    let ips = cooldown()
        .0
        .allow(["10.0.0.0/8", " fd00::/8 "])
        .unwrap()
        .deny(["::ffff:10.6.0.0/112", "fd00::1"])
        .unwrap();
    assert_eq!(
        admits(&ips, ["10.1.1.1", "10.1.1.1", "10.6.9.9", "fd00::1", "fd00::2"]),
        [true, true, false, false, true]
    );
    assert_eq!((refusal(ips.peek(ip("10.6.0.0"))), ips.len()), ((Reason::Forbidden, None), 0));
    let error = ips.deny(["10.0.0.0/33"]).unwrap_err().to_string();
    assert_eq!(
        error,
        r#"invalid network "10.0.0.0/33": expected a block like "10.0.0.0/8", or an address"#
    );
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn a_list_holds_what_any_of_its_blocks_holds(blocks in prop::collection::vec((any::<u8>(), 25..=32u32), 0..12)) {
        let networks = Networks::new(blocks.iter().map(|(host, prefix)| format!("192.0.2.{host}/{prefix}")))?;
        for host in 0..=255u8 {
            let is_listed = blocks.iter().any(|(first, prefix)| (first ^ host) >> (32 - prefix) == 0);
            prop_assert_eq!(networks.contains([192, 0, 2, host].into()), is_listed);
        }
    }
}
