//! What has no peer. Pairs of sizes show whether the cost per call stays flat.

use std::io::Write;
use std::time::Duration;

use futures::{FutureExt, SinkExt, StreamExt};
use limiter_benches::inputs::{self, count, roomy, roomy_per_key, round_robin};
use limiter_benches::{Bench, each};
use limiters::*;

fn main() {
    let mut bench = Bench::from_env();
    claims(&mut bench);
    tables(&mut bench);
    windows(&mut bench);
    adapters(&mut bench);
}

fn claims(bench: &mut Bench) {
    let (bucket, names) = (roomy().0, inputs::names(1_000));
    bench.case("Receipt: reserve and settle", |case| {
        let limiter = Limiter::new(bucket);
        case.ours_within(
            65.0,
            each(|| limiter.claim(4).try_reserve().map(|receipt| receipt.settle(1))),
        );
    });
    bench.case("Combined: two limits", |case| {
        let (requests, tokens) = (Limiter::new(bucket), Limiter::new(bucket));
        case.ours(each(|| requests.claim(1).and(tokens.claim(9)).try_acquire()));
    });
    bench.case("Combined: user, organisation and global", |case| {
        let (users, organisations) =
            (Keyed::<String, _>::new(bucket), Keyed::<u32, _>::new(bucket));
        let (global, mut user) = (Limiter::new(bucket), round_robin(&names));
        case.ours(each(|| {
            users
                .key(user())?
                .claim(1)
                .and(organisations.key(&7)?.claim(1))
                .and(global.claim(1))
                .try_acquire()
        }));
    });
    bench.case("Live change: one limit", |case| {
        let (limiter, settings) = (Limiter::new(bucket), [bucket, roomy_per_key().0]);
        let mut next = round_robin(&settings);
        case.ours(each(|| limiter.reconfigure(*next())));
    });
}

fn tables(bench: &mut Bench) {
    let bucket = roomy_per_key().0;
    for clients in [1_000, 100_000] {
        let (names, keys) = (inputs::names(clients), count(clients));
        let mut name = round_robin(&names);
        bench.case(&format!("Live change: per key, {keys} keys"), |case| {
            let (table, settings) =
                (Keyed::<String, _>::new(bucket), [bucket, bucket.burst(50).unwrap()]);
            names.iter().for_each(|name| assert!(table.try_acquire(name).is_ok()));
            let mut next = round_robin(&settings);
            let mut change = each(|| table.reconfigure(*next()));
            case.figure("ours", None, change(20).as_nanos() as f64 / (20 * clients) as f64);
        });
        bench.case(&format!("Quota with the call: {keys} keys"), |case| {
            let plans = Keyed::<String, _>::new(roomy().0);
            case.ours(each(|| plans.key_with(name(), bucket)?.try_acquire()));
        });
        bench.case(&format!("InFlight: enter and leave, {keys} keys"), |case| {
            let in_flight = InFlight::<String>::new(4).unwrap();
            case.ours_within(
                (clients == 1_000).then_some(130.0),
                each(|| in_flight.try_acquire(name())),
            );
        });
        bench.case(&format!("Lockout: a good login, {keys} keys"), |case| {
            let rule = BanRule::new(Quota::per_minute(nonzero!(5u32)), Duration::from_secs(900));
            let logins = Lockout::<String>::new(rule.unwrap());
            case.ours_within(
                (clients == 1_000).then_some(154.0),
                each(|| logins.attempt(name()).map(LoginAttempt::succeed)),
            );
        });
    }
    for blocks in [10, 10_000] {
        bench.case(&format!("IpCooldown: a deny list of {} blocks", count(blocks)), |case| {
            let list = (0..blocks).map(|block| format!("{}/24", inputs::address(block + 5_000)));
            let ips =
                IpCooldown::new(Duration::from_secs(180)).and_then(|ips| ips.deny(list)).unwrap();
            let addresses = inputs::addresses(1_000);
            let mut address = round_robin(&addresses);
            case.ours(each(|| ips.try_visit(*address())));
        });
    }
}

fn windows(bench: &mut Bench) {
    for entries in [1_000, 100_000] {
        bench.case(&format!("SlidingLog: one limit of {} entries", count(entries)), |case| {
            // Filled in about one period, so that entries expire as fast as they are added.
            let quota = Quota::new(entries as u64, Duration::from_nanos(20 * entries as u64));
            let limiter = Limiter::new(SlidingLog::new(quota.unwrap()));
            case.ours(each(|| limiter.try_acquire()));
        });
    }
    for slots in [10, 1_000] {
        bench.case(&format!("SlidingWindow: one full limit of {} slots", count(slots)), |case| {
            let window = SlidingWindow::new(Quota::per_hour(nonzero!(100u32))).slots(slots as u64);
            let limiter = Limiter::new(window.unwrap());
            case.ours(each(|| limiter.try_acquire()));
        });
    }
}

fn adapters(bench: &mut Bench) {
    let limiter = Limiter::new(TokenBucket::new(
        Quota::new(1_000_000_000_000, Duration::from_secs(1)).unwrap(),
    ));
    bench.case("Adapter: an iterator's item", |case| {
        let mut items = limiter.pace_iter(0u64..);
        case.ours(each(|| items.next()));
    });
    bench.case("Adapter: a stream's item", |case| {
        let mut items = limiter.pace_stream(futures::stream::repeat(1));
        case.ours(each(|| items.next().now_or_never()));
    });
    bench.case("Adapter: a sink's item", |case| {
        let mut sink = limiter.pace_sink(futures::sink::drain());
        case.ours(each(|| sink.send(1).now_or_never()));
    });
    bench.case("Adapter: a write of 8 KiB", |case| {
        let mut writer = limiter.throttle(std::io::sink());
        case.ours(each(|| writer.write(&[0; 8_192])));
    });
    bench.case("Adapter: an async read of 8 KiB", |case| {
        let (mut reader, mut buffer) = (limiter.throttle_async(tokio::io::repeat(1)), [0; 8_192]);
        case.ours(each(|| tokio::io::AsyncReadExt::read(&mut reader, &mut buffer).now_or_never()));
    });
}
