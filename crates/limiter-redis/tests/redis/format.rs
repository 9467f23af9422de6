//! The stored format, version 1, as `docs/src/redis-format.md` has it. Running fleets depend on
//! every byte here: a change needs a new version.

use std::collections::HashSet;

use limiter_bucket::{LeakyBucket, TokenBucket};
use limiter_ipcooldown::BanRule;
use limiter_redis::{Redis, RedisAlgorithm};
use limiter_testservers::Server;
use limiter_window::{FixedWindow, SlidingLog, SlidingWindow};

use crate::support::*;

const SECOND: u64 = 1_000_000;
const NOW: u64 = 100 * SECOND;

fn numbers(numbers: &[u64]) -> Vec<u8> {
    numbers.iter().flat_map(|number| number.to_le_bytes()).collect()
}

fn record(letter: u8, settings: &[u64], x_and_y: [u64; 2], tail: &[u64]) -> Vec<u8> {
    [vec![1, letter], numbers(settings), numbers(&[NOW]), numbers(&x_and_y), vec![0], numbers(tail)]
        .concat()
}

/// The key after one permit was taken a second before `NOW`, and two at `NOW`.
async fn used(bench: &Bench, rule: impl RedisAlgorithm) -> String {
    bench.server.run::<()>("FLUSHALL");
    let limiter = bench.limiter("api", rule);
    for (time, cost) in [(99, 1), (100, 2)] {
        bench.clock.set(secs(time));
        limiter.try_acquire_n("alice", cost).await.unwrap();
    }
    String::from_utf8(keys(&bench.server).concat()).unwrap()
}

#[tokio::test]
async fn keys_and_records_are_as_documented() {
    let (bench, quota) = (Bench::start().await, quota("10/min"));
    let get = |key: &str| bench.server.run::<Vec<u8>>(&format!("GET {key}"));

    let key = used(&bench, TokenBucket::new(quota)).await;
    assert_eq!(key, "rl:{c2ed}t:api:alice");
    assert_eq!(get(&key), record(b't', &[1, 6 * SECOND, 10], [2, 5 * SECOND], &[]));
    let key = used(&bench, LeakyBucket::new(quota)).await;
    assert_eq!(get(&key), record(b'l', &[1, 6 * SECOND, 10], [2, 5 * SECOND], &[]));
    let key = used(&bench, FixedWindow::new(quota)).await;
    assert_eq!(get(&key), record(b'f', &[10, 60 * SECOND, 0, 0], [159 * SECOND, 3], &[]));
    let key = used(&bench, SlidingWindow::new(quota)).await;
    assert_eq!(get(&key), record(b'w', &[1, 6 * SECOND, 10, 10], [3, 0], &[16, 3]));

    let key = used(&bench, BanRule::new(quota, secs(5)).unwrap()).await;
    let settings = [10, 60 * SECOND, 5 * SECOND, 5 * SECOND, 1];
    assert_eq!(get(&key), record(b'b', &settings, [0, 0], &[0, NOW - SECOND, NOW, NOW]));

    let key = used(&bench, SlidingLog::new(quota)).await;
    let members: Vec<(Vec<u8>, f64)> = bench.server.run(&format!("ZRANGE {key} 0 -1 WITHSCORES"));
    let expected = [
        (record(b's', &[10, 60 * SECOND], [3, 3], &[NOW]), -1.0),
        (numbers(&[NOW - SECOND, 1]), 99e6),
        (numbers(&[NOW, 3]), 100e6),
    ];
    assert_eq!(members, expected);
}

#[tokio::test]
async fn a_block_or_a_receipt_adds_the_ledger() {
    let bench = Bench::start().await;
    bench.clock.set(secs(100));
    let limit = bench.limiter("api", FixedWindow::new(quota("10/min"))).key("alice");
    limit.claim(5).try_reserve().await.unwrap().settle(2).await.unwrap();
    limit.block_for(secs(7)).await.unwrap();
    let stored: Vec<u8> = bench.server.try_run(("GET", &keys(&bench.server)[0])).unwrap();
    let epoch = u64::from_le_bytes(stored[67..75].try_into().unwrap());
    let ledger = [107 * SECOND, epoch, 0, 3];
    let mut expected = record(b'f', &[10, 60 * SECOND, 0, 0], [160 * SECOND, 2], &ledger);
    expected[58] = 1;
    assert_eq!((stored, epoch > 0), (expected, true));
}

#[tokio::test]
async fn a_long_key_is_stored_as_its_sha_256_under_the_prefix() {
    let server = Server::start();
    let redis = Redis::connect_with(&server.url(), patient().prefix("app/")).await.unwrap();
    limiter(&redis, "a:b", counter(1)).try_acquire(&"a".repeat(1_000_000)).await.unwrap();
    let digest = "cdc76e5c9914fb9281a1c7e284d73e67f1809a48a497200e046d39ccc7112cd0";
    assert_eq!(server.run::<Vec<String>>("KEYS *"), [format!("app/{{e2ad}}f:a%3Ab#{digest}")]);
}

#[tokio::test]
async fn no_two_names_and_keys_collide() {
    let bench = Bench::start().await;
    let long = [b'k'; 65];
    let user_keys: [&[u8]; 11] =
        [b"", b":", b"c", b"b:c", b"#", b"}", b"{x}", b"\0\xff\r\n", &long, &long[1..], b"%3Ab:c"];
    let names = ["a", "a:b", "a%3Ab", "a#", "a:", "{a}"];
    for name in names {
        for key in user_keys {
            assert_eq!(left(bench.limiter(name, counter(5)).try_acquire(key).await), 4, "{name}");
        }
    }
    assert_eq!(HashSet::<_>::from_iter(keys(&bench.server)).len(), names.len() * user_keys.len());
}
