//! Tables of keys, beside governor with its own hasher and with ours.

use std::hash::Hash;
use std::hint::black_box;
use std::net::IpAddr;
use std::time::{Duration, Instant};

use governor::middleware::StateInformationMiddleware;
use limiter_benches::inputs::{self, count, roomy, roomy_per_key, round_robin};
use limiter_benches::{Bench, each, on_two_threads};
use limiters::*;

/// From this many keys, a table and its peer do not both fit in the cache.
const LARGE: usize = 1_000_000;

fn main() {
    let mut bench = Bench::from_env();
    let largest = if bench.is_quick() { 1_000_000 } else { usize::MAX };
    let sizes = [1, 1_000, 37_000, 1_000_000, 3_300_000, 10_000_000];
    let sizes = sizes.into_iter().filter(|&clients| clients <= largest);
    let (bucket, quota) = roomy_per_key();

    for clients in sizes.clone() {
        bench.case(&format!("Address keys: {}", count(clients)), |case| {
            let addresses = inputs::addresses(clients);
            let theirs =
                governor::RateLimiter::dashmap_with_hasher(quota, ahash::RandomState::new());
            case.in_turns(by_address(&addresses, bucket))
                .peer("governor", 3.0, governor(&addresses))
                .peer(
                    "governor, our hasher",
                    (clients >= 1_000).then_some(1.5),
                    warmed(&addresses, |ip| theirs.check_key(ip)),
                )
                .long_if(clients >= LARGE)
                .time();
        });
    }
    for clients in [1_000, 1_000_000] {
        bench.case(&format!("Address keys: {}, and read what remains", count(clients)), |case| {
            let (addresses, ours) = (inputs::addresses(clients), Keyed::<IpKey, _>::new(bucket));

            let theirs =
                governor::RateLimiter::keyed(quota).with_middleware::<StateInformationMiddleware>();
            let remaining =
                |ip| theirs.check_key(ip).map(|state| black_box(state.remaining_burst_capacity()));
            case.in_turns(warmed(&addresses, |&ip| black_box(ours.try_acquire(&ip.into()))))
                .peer("governor", None, warmed(&addresses, remaining))
                .long_if(clients >= LARGE)
                .time();
        });
    }
    bench.case("Address keys: 1 million, Zipf", |case| {
        let visits = inputs::zipf_addresses(1_000_000);
        case.in_turns(by_address(&visits, bucket))
            .peer("governor", None, governor(&visits))
            .long_if(true)
            .time();
    });
    bench.case("Address keys: 1 million, keyed by IpAddr", |case| {
        let (addresses, ours) = (inputs::addresses(1_000_000), Keyed::<IpAddr, _>::new(bucket));
        case.in_turns(warmed(&addresses, |ip| ours.try_acquire(ip)))
            .peer("governor", None, governor(&addresses))
            .long_if(true)
            .time();
    });
    bench.case("Address keys: 1 million, in batches of 256", |case| {
        let addresses = inputs::addresses(1_000_000);
        case.in_turns(batches(&addresses, bucket))
            .peer("governor", 6.0, governor(&addresses))
            .long_if(true)
            .time();
    });
    for clients in sizes.filter(|clients| (1_000..=1_000_000).contains(clients)) {
        bench.case(&format!("String keys: {}", count(clients)), |case| {
            let (names, ours) = (inputs::names(clients), Keyed::<String, _>::new(bucket));
            case.in_turns(warmed(&names, |name| ours.try_acquire(name.as_str())))
                .peer("governor", 2.0, governor(&names))
                .long_if(clients >= LARGE)
                .time();
        });
    }
    bench.case("String keys: 1,000, two threads", |case| {
        let (names, ours) = (inputs::names(1_000), Keyed::<String, _>::new(bucket));
        let (name, theirs) =
            (|| &names[fastrand::usize(..1_000)], governor::RateLimiter::keyed(quota));
        case.in_turns(on_two_threads(|| ours.try_acquire(name().as_str()).is_ok()))
            .peer("governor", 2.0, on_two_threads(|| theirs.check_key(name()).is_ok()))
            .time();
    });
    bench.case("One hot key: two threads", |case| {
        let ((bucket, quota), name) = (roomy(), &inputs::names(1)[0]);
        let (ours, theirs) = (Keyed::<String, _>::new(bucket), governor::RateLimiter::keyed(quota));
        case.in_turns(on_two_threads(|| ours.try_acquire(name.as_str()).is_ok()))
            .peer("governor", 2.0, on_two_threads(|| theirs.check_key(name).is_ok()))
            .time();
    });
    bench.case("New keys: a stream of 1 million", |case| {
        let addresses = inputs::addresses(1_000_000);
        case.figure(
            "ours",
            None,
            fill(
                &addresses,
                || Keyed::<IpKey, _>::new(bucket),
                |table, &ip| table.try_acquire(&ip.into()),
            ),
        );
        case.figure(
            "governor",
            2.0,
            fill(
                &addresses,
                || governor::RateLimiter::keyed(quota),
                |table, ip| table.check_key(ip),
            ),
        );
    });
    other_algorithms(&mut bench);
    traces(&mut bench);
}

fn other_algorithms(bench: &mut Bench) {
    let quota = Quota::per_hour(nonzero!(1_000_000u32));
    for clients in [1_000, 1_000_000] {
        let addresses = &inputs::addresses(clients);
        let leaky = LeakyBucket::new(roomy_per_key().0.quota()).capacity(100_000_000).unwrap();
        beside_governor(bench, "LeakyBucket", addresses, || by_address(addresses, leaky));
        beside_governor(bench, "FixedWindow", addresses, || {
            by_address(addresses, FixedWindow::new(quota))
        });
        beside_governor(bench, "SlidingWindow", addresses, || {
            by_address(addresses, SlidingWindow::new(quota))
        });
        // A log grows with what it admits, so it gets an everyday quota, and both fills and refuses.
        let log = SlidingLog::new(Quota::per_minute(nonzero!(100u32)));
        beside_governor(bench, "SlidingLog", addresses, || by_address(addresses, log));
        beside_governor(bench, "IpCooldown", addresses, || {
            let ips = IpCooldown::new(Duration::from_secs(180)).unwrap();
            warmed(addresses, move |&ip| ips.try_visit(ip))
        });
    }
}

fn beside_governor<R: FnMut(u64) -> Duration>(
    bench: &mut Bench,
    name: &str,
    addresses: &[IpAddr],
    ours: impl FnOnce() -> R,
) {
    bench.case(&format!("{name}: {} addresses", count(addresses.len())), |case| {
        case.in_turns(ours())
            .peer("governor", 1.0, governor(addresses))
            .long_if(addresses.len() >= LARGE)
            .time();
    });
}

/// Times the keys and costs of each `micros,key,cost` file that `BENCH_TRACES` lists.
fn traces(bench: &mut Bench) {
    for file in std::env::var_os("BENCH_TRACES").iter().flat_map(std::env::split_paths) {
        bench.case(&format!("Trace: {}", file.file_stem().unwrap_or_default().display()), |case| {
            let rows = csv::Reader::from_path(&file).unwrap().into_deserialize();
            let rows: Vec<(u64, String, std::num::NonZeroU32)> = rows.map(Result::unwrap).collect();
            let ours =
                Keyed::<String, _>::new(TokenBucket::new(Quota::per_minute(nonzero!(200_000u32))));
            let theirs =
                governor::RateLimiter::keyed(governor::Quota::per_minute(nonzero!(200_000u32)));
            case.in_turns(warmed(&rows, |(_, key, cost)| {
                ours.try_acquire_n(key.as_str(), cost.get().into())
            }))
            .peer("governor", None, warmed(&rows, |(_, key, cost)| theirs.check_key_n(key, *cost)))
            .time();
        });
    }
}

fn by_address(addresses: &[IpAddr], algorithm: impl Algorithm) -> impl FnMut(u64) -> Duration {
    let ours = Keyed::<IpKey, _>::new(algorithm);
    warmed(addresses, move |&ip| ours.try_acquire(&ip.into()))
}

fn governor<K: Clone + Hash + Eq>(keys: &[K]) -> impl FnMut(u64) -> Duration {
    let theirs = governor::RateLimiter::keyed(roomy_per_key().1);
    warmed(keys, move |key| theirs.check_key(key))
}

/// Visits every key once, so that what is timed is a known key.
fn warmed<'a, K, R, E>(
    keys: &'a [K],
    decide: impl Fn(&'a K) -> Result<R, E>,
) -> impl FnMut(u64) -> Duration {
    keys.iter().for_each(|key| drop(decide(key)));
    let mut next = round_robin(keys);
    each(move || decide(next()).is_ok())
}

fn batches(addresses: &[IpAddr], bucket: TokenBucket) -> impl FnMut(u64) -> Duration {
    const BATCH: usize = 256;
    let table = Keyed::<IpKey, _>::new(bucket);
    addresses.iter().for_each(|&ip| assert!(table.try_acquire(&ip.into()).is_ok()));
    let (mut batches, mut keys, mut decisions) =
        (addresses.as_chunks::<BATCH>().0.iter().cycle(), Vec::new(), Vec::new());
    let mut routine = each(move || {
        keys.clear();
        keys.extend(batches.next().unwrap().iter().map(|&ip| IpKey::from(ip)));
        decisions.clear();
        table.try_acquire_batch(keys.iter().map(|key| (key, 1)), &mut decisions);
        black_box(&decisions);
    });
    move |decisions| {
        let batches = decisions.div_ceil(BATCH as u64);
        routine(batches).mul_f64(decisions as f64 / (batches * BATCH as u64) as f64)
    }
}

/// The median, over five empty tables, of the nanoseconds per key to fill one.
fn fill<T, R>(addresses: &[IpAddr], new: impl Fn() -> T, decide: impl Fn(&T, &IpAddr) -> R) -> f64 {
    let mut times = [(); 5].map(|()| {
        let (table, start) = (new(), Instant::now());
        addresses.iter().for_each(|ip| drop(black_box(decide(&table, ip))));
        start.elapsed()
    });
    times.sort();
    times[2].as_nanos() as f64 / addresses.len() as f64
}
