use std::net::IpAddr;

use futures::executor::block_on;
use http::{HeaderMap, HeaderName, HeaderValue};
use limiters::*;
use proptest::prelude::*;

use crate::support::*;

const PROXY: &str = "10.0.0.1";

fn trusted(header: ProxyHeader) -> Proxies {
    Proxies::trusted(header, ["10.0.0.0/8", "fd00::/8"]).unwrap()
}

fn client(proxies: &Proxies, peer: &str, name: &str, lines: &[&str]) -> String {
    let request = request("", &lines.iter().map(|&line| (name, line)).collect::<Vec<_>>());
    proxies
        .client(peer.parse().ok(), request.headers())
        .map(|client| client.to_string())
        .unwrap_or_default()
}

#[test]
fn an_invented_first_entry_buys_no_fresh_key() {
    let direct = RateLimitLayer::per_address("5/min".parse().unwrap());
    let behind = RateLimitLayer::per_address("5/min".parse().unwrap())
        .behind(trusted(ProxyHeader::XForwardedFor));
    for (layer, peer, seen) in [
        (&direct, PROXY, PROXY),
        (&behind, PROXY, "192.0.2.7"),
        (&behind, "198.51.100.1", "198.51.100.1"),
    ] {
        let spoofed = |n| {
            let (chain, other) = (format!("1.1.1.{n}, 192.0.2.7"), format!("for=2.2.2.{n}"));
            block_on(send(
                layer,
                request(peer, &[("x-forwarded-for", &chain), ("forwarded", &other)]),
            ))
        };
        let admitted: Vec<_> = (0..50)
            .map(spoofed)
            .filter(|response| response.status() == 200)
            .map(http::Response::into_body)
            .collect();
        assert_eq!(admitted, [seen; 5]);
    }
}

#[test]
fn x_forwarded_for_is_read_from_the_right_over_all_its_lines() {
    let cases: [(&[&str], &str); 16] = [
        (&[], PROXY),
        (&["1.1.1.1,192.0.2.7 ,\t10.0.0.2"], "192.0.2.7"),
        (&["1.1.1.1", "192.0.2.7", "10.0.0.3, fd00::1"], "192.0.2.7"),
        (&["10.0.0.9, 10.0.0.2"], "10.0.0.9"),
        (&["192.0.2.7:4711"], "192.0.2.7"),
        (&["2001:db8::1"], "2001:db8::1"),
        (&["[2001:db8::1]"], "2001:db8::1"),
        (&["\"[2001:db8::1]:4711\""], "2001:db8::1"),
        (&["192.0.2.7, ::ffff:10.0.0.2"], "192.0.2.7"),
        (&["\"unclosed, 192.0.2.7"], "192.0.2.7"),
        (&["1.1.1.1, unknown"], PROXY),
        (&["1.1.1.1, "], PROXY),
        (&["1.1.1.1", ""], PROXY),
        (&["1.1.1.1, 192.0.2.7:http, 10.0.0.2"], "10.0.0.2"),
        (&["1.1.1.1, [2001:db8::1]x"], PROXY),
        (&["1.1.1.1, 192.0.2.07"], PROXY),
    ];
    for (lines, expected) in cases {
        assert_eq!(
            client(&trusted(ProxyHeader::XForwardedFor), PROXY, "x-forwarded-for", lines),
            expected,
            "{lines:?}"
        );
    }
}

#[test]
fn forwarded_is_read_with_its_quotes() {
    let cases: [(&[&str], &str); 9] = [
        (&["for=1.1.1.1, For=192.0.2.7;proto=https;by=10.0.0.1"], "192.0.2.7"),
        (&["proto=http; for=\"[2001:db8::1]:4711\"", "for=10.0.0.2"], "2001:db8::1"),
        (&["for=\"192.0.2.7:_hidden\""], "192.0.2.7"),
        (&["for=\"1.1.1.1, for=192.0.2.7"], "192.0.2.7"),
        (&[r#"for=192.0.2.7;host="x,for=1.1.1.1;y=""#], "192.0.2.7"),
        (&[r#"for=192.0.2.7;host="x\",for=1.1.1.1;y=\"\\""#], "192.0.2.7"),
        (&["for=1.1.1.1, for=_hidden"], PROXY),
        (&["for=1.1.1.1, proto=https"], PROXY),
        (&["for=192.0.2.7;for=1.1.1.1"], PROXY),
    ];
    for (lines, expected) in cases {
        assert_eq!(
            client(&trusted(ProxyHeader::Forwarded), PROXY, "forwarded", lines),
            expected,
            "{lines:?}"
        );
    }
}

#[test]
fn proxies_can_be_counted_or_set_a_single_value() {
    let hops = |count| Proxies::hops(ProxyHeader::XForwardedFor, count).unwrap();
    let chain = ["1.1.1.1, 192.0.2.7, 198.51.100.1"];
    assert_eq!(
        [1, 2].map(|count| client(&hops(count), PROXY, "x-forwarded-for", &chain)),
        ["198.51.100.1", "192.0.2.7"]
    );
    assert_eq!(client(&hops(1), "", "x-forwarded-for", &chain), "198.51.100.1");
    assert_eq!(client(&trusted(ProxyHeader::XForwardedFor), "", "x-forwarded-for", &chain), "");
    assert_eq!(
        [0, 33].map(|count| Proxies::hops(ProxyHeader::Forwarded, count).unwrap_err().setting()),
        ["proxy hops"; 2]
    );

    let single = trusted(ProxyHeader::Single(HeaderName::from_static("x-real-ip")));
    assert_eq!(client(&single, PROXY, "x-real-ip", &["1.1.1.1", "10.0.0.5"]), "10.0.0.5");
}

#[test]
fn an_oversized_header_is_not_read_to_its_end() {
    let proxies = trusted(ProxyHeader::XForwardedFor);
    let padded = format!("1.1.1.1,{}192.0.2.7", " ".repeat(1_000_000));
    let endless = format!("1.1.1.1{}", ", 10.0.0.2".repeat(100_000));
    assert_eq!(
        [padded, endless].map(|line| client(&proxies, PROXY, "x-forwarded-for", &[&line])),
        [PROXY, "10.0.0.2"]
    );
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2_000, rng_seed: prop::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn nothing_that_a_client_sends_changes_its_address(
        sent in prop::collection::vec(r#"(for=|[",;\\\[\]: ]|10\.0\.0\.3|1\.1\.1\.1|::1|é){0,12}"#, 1..3),
        real in any::<IpAddr>().prop_map(|address| address.to_canonical()),
        is_forwarded: bool,
    ) {
        prop_assume!(!Networks::new(["10.0.0.0/8", "fd00::/8"])?.contains(real));
        let (header, name, appended) = match is_forwarded {
            true => (ProxyHeader::Forwarded, "forwarded", format!(", for=\"{}\"", std::net::SocketAddr::new(real, 80))),
            false => (ProxyHeader::XForwardedFor, "x-forwarded-for", format!(", {real}")),
        };
        let mut lines = sent;
        lines.last_mut().unwrap().push_str(&appended);
        let line = |line: &String| (HeaderName::from_static(name), HeaderValue::from_bytes(line.as_bytes()).unwrap());
        let headers: HeaderMap = lines.iter().map(line).collect();
        prop_assert_eq!(trusted(header.clone()).client(PROXY.parse().ok(), &headers), Some(real));
        // With more hops declared than there are, the client's own text is parsed, without a panic.
        prop_assert!(Proxies::hops(header, 9)?.client(PROXY.parse().ok(), &headers).is_some());
    }
}

#[test]
fn a_port_may_follow_an_ipv6_address_with_no_brackets() {
    let name = "cloudfront-viewer-address";
    let proxies = trusted(ProxyHeader::Single(HeaderName::from_static(name)));
    for (value, expected) in [
        ("2001:db8:a:1:2:3:4:5:46532", "2001:db8:a:1:2:3:4:5"),
        ("2001:db8::5:46532", "2001:db8::5"),
        ("2001:db8:a:1:2:3:4:5:443", "2001:db8:a:1:2:3:4:5"),
        ("2001:db8:a:1:2:3:4:5:65536", PROXY),
    ] {
        assert_eq!(client(&proxies, PROXY, name, &[value]), expected);
    }
}
