//! Keys and quotas for the benchmarks.

use std::net::{IpAddr, Ipv4Addr};
use std::time::Duration;

use limiters::{Quota, TokenBucket, nonzero};

/// The address of client number `index`. Each has its own, scattered over the whole space.
pub fn address(index: usize) -> IpAddr {
    Ipv4Addr::from_bits((index as u32).wrapping_mul(0x9e37_79b1)).into()
}

/// The addresses of `clients` clients.
pub fn addresses(clients: usize) -> Vec<IpAddr> {
    shuffled(clients).map(address).collect()
}

/// `clients` names of about the length of an API key.
pub fn names(clients: usize) -> Vec<String> {
    shuffled(clients)
        .map(|index| format!("user-{:016x}", (index as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15)))
        .collect()
}

/// Two million visits in which the client of rank r has a share of about 1/r.
pub fn zipf_addresses(clients: usize) -> Vec<IpAddr> {
    let mut random = fastrand::Rng::with_seed(2);
    (0..2_000_000).map(|_| address((clients as f64).powf(random.f64()) as usize - 1)).collect()
}

fn shuffled(count: usize) -> impl Iterator<Item = usize> {
    let mut order: Vec<_> = (0..count).collect();
    fastrand::Rng::with_seed(1).shuffle(&mut order);
    order.into_iter()
}

/// Gives out `items` in order, over and over.
pub fn round_robin<'a, T>(items: &'a [T]) -> impl FnMut() -> &'a T {
    let mut next = 0;
    move || {
        next = if next + 1 == items.len() { 0 } else { next + 1 };
        &items[next]
    }
}

/// A bucket that admits everything in a benchmark, and under which no key expires during one.
pub fn roomy() -> (TokenBucket, governor::Quota) {
    let ours = TokenBucket::new(Quota::per_minute(nonzero!(60u32))).burst(u32::MAX.into());
    (
        ours.expect("a valid burst"),
        governor::Quota::per_second(nonzero!(1u32)).allow_burst(nonzero!(u32::MAX)),
    )
}

/// The same for tables, whose keys are each seen too seldom to stay live at one permit a second.
pub fn roomy_per_key() -> (TokenBucket, governor::Quota) {
    let period = Duration::from_secs(100);
    let ours = Quota::new(1, period).and_then(|quota| TokenBucket::new(quota).burst(100_000_000));
    let theirs = governor::Quota::with_period(period).expect("a period");
    (ours.expect("a valid burst"), theirs.allow_burst(nonzero!(100_000_000u32)))
}

/// A size as the table shows it: 1,000 or 10 million.
pub fn count(n: usize) -> String {
    match n {
        1_000_000.. => format!("{} million", n as f64 / 1e6),
        1_000.. => format!("{},{:03}", n / 1_000, n % 1_000),
        _ => n.to_string(),
    }
}
