//! Tables of keys, beside governor with its own hasher and with ours.

use std::hash::Hash;
use std::hint::black_box;
use std::net::IpAddr;
use std::time::{Duration, Instant};

use governor::middleware::StateInformationMiddleware;
use limiter_benches::inputs::{self, count, roomy, roomy_per_key, round_robin};
use limiter_benches::{Bench, Case, each, on_two_threads};
use limiters::*;

fn main() {
    let mut bench = Bench::from_env();
    let largest = if bench.is_quick() { 1_000_000 } else { usize::MAX };
    let sizes = [1, 1_000, 37_000, 1_000_000, 3_300_000, 10_000_000];
    let sizes = sizes.into_iter().filter(|&clients| clients <= largest);
    let (bucket, quota) = roomy_per_key();

    for clients in sizes.clone() {
        bench.case(&format!("Address keys: {}", count(clients)), |case| {
            let addresses = inputs::addresses(clients);
            time_addresses(case, &addresses, bucket);
            time_governor(case, &addresses, Some(3.0));
            let theirs =
                governor::RateLimiter::dashmap_with_hasher(quota, ahash::RandomState::new());
            case.peer(
                "governor, our hasher",
                (clients >= 1_000).then_some(1.5),
                warmed(&addresses, |ip| theirs.check_key(ip)),
            );
        });
    }
    for clients in [1_000, 1_000_000] {
        bench.case(&format!("Address keys: {}, and read what remains", count(clients)), |case| {
            let (addresses, ours) = (inputs::addresses(clients), Keyed::<IpKey, _>::new(bucket));
            case.ours(warmed(&addresses, |&ip| black_box(ours.try_acquire(&ip.into()))));
            let theirs =
                governor::RateLimiter::keyed(quota).with_middleware::<StateInformationMiddleware>();
            let remaining =
                |ip| theirs.check_key(ip).map(|state| black_box(state.remaining_burst_capacity()));
            case.peer("governor", None, warmed(&addresses, remaining));
        });
    }
    bench.case("Address keys: 1 million, Zipf", |case| {
        let visits = inputs::zipf_addresses(1_000_000);
        time_addresses(case, &visits, bucket);
        time_governor(case, &visits, None);
    });
    bench.case("Address keys: 1 million, keyed by IpAddr", |case| {
        let (addresses, ours) = (inputs::addresses(1_000_000), Keyed::<IpAddr, _>::new(bucket));
        case.ours(warmed(&addresses, |ip| ours.try_acquire(ip)));
        time_governor(case, &addresses, None);
    });
    bench.case("Address keys: 1 million, in batches of 256", |case| {
        let addresses = inputs::addresses(1_000_000);
        case.ours(batches(&addresses, bucket));
        time_governor(case, &addresses, Some(6.0));
    });
    for clients in sizes.filter(|clients| (1_000..=1_000_000).contains(clients)) {
        bench.case(&format!("String keys: {}", count(clients)), |case| {
            let (names, ours) = (inputs::names(clients), Keyed::<String, _>::new(bucket));
            case.ours(warmed(&names, |name| ours.try_acquire(name.as_str())));
            drop(ours);
            time_governor(case, &names, Some(2.0));
        });
    }
    bench.case("String keys: 1,000, two threads", |case| {
        let (names, ours) = (inputs::names(1_000), Keyed::<String, _>::new(bucket));
        let (name, theirs) =
            (|| &names[fastrand::usize(..1_000)], governor::RateLimiter::keyed(quota));
        case.ours(on_two_threads(|| ours.try_acquire(name().as_str()).is_ok()));
        case.peer("governor", 2.0, on_two_threads(|| theirs.check_key(name()).is_ok()));
    });
    bench.case("One hot key: two threads", |case| {
        let ((bucket, quota), name) = (roomy(), &inputs::names(1)[0]);
        let (ours, theirs) = (Keyed::<String, _>::new(bucket), governor::RateLimiter::keyed(quota));
        case.ours(on_two_threads(|| ours.try_acquire(name.as_str()).is_ok()));
        case.peer("governor", 2.0, on_two_threads(|| theirs.check_key(name).is_ok()));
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
        let mut case = |name: &str, ours: &dyn Fn(&mut Case<'_>, &[IpAddr])| {
            bench.case(&format!("{name}: {} addresses", count(clients)), |case| {
                let addresses = inputs::addresses(clients);
                ours(case, &addresses);
                time_governor(case, &addresses, Some(1.0));
            });
        };
        let leaky = LeakyBucket::new(roomy_per_key().0.quota()).capacity(100_000_000).unwrap();
        case("LeakyBucket", &|case, addresses| time_addresses(case, addresses, leaky));
        case("FixedWindow", &|case, addresses| {
            time_addresses(case, addresses, FixedWindow::new(quota))
        });
        case("SlidingWindow", &|case, addresses| {
            time_addresses(case, addresses, SlidingWindow::new(quota))
        });
        // A log grows with what it admits, so it gets an everyday quota, and both fills and refuses.
        let log = SlidingLog::new(Quota::per_minute(nonzero!(100u32)));
        case("SlidingLog", &|case, addresses| time_addresses(case, addresses, log));
        case("IpCooldown", &|case, addresses| {
            let ips = IpCooldown::new(Duration::from_secs(180)).unwrap();
            case.ours(warmed(addresses, |&ip| ips.try_visit(ip)));
        });
    }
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
            case.ours(warmed(&rows, |(_, key, cost)| {
                ours.try_acquire_n(key.as_str(), cost.get().into())
            }));
            case.peer(
                "governor",
                None,
                warmed(&rows, |(_, key, cost)| theirs.check_key_n(key, *cost)),
            );
        });
    }
}

fn time_addresses(case: &mut Case<'_>, addresses: &[IpAddr], algorithm: impl Algorithm) {
    let ours = Keyed::<IpKey, _>::new(algorithm);
    case.ours(warmed(addresses, |&ip| ours.try_acquire(&ip.into())));
}

fn time_governor<K: Clone + Hash + Eq>(case: &mut Case<'_>, keys: &[K], goal: Option<f64>) {
    let theirs = governor::RateLimiter::keyed(roomy_per_key().1);
    case.peer("governor", goal, warmed(keys, |key| theirs.check_key(key)));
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
