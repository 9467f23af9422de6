//! Whatever is stored under a key, it fails at most that key.

use fastrand::Rng;
use futures_util::future::join_all;
use limiter_core::Outage;
use limiter_ipcooldown::BanRule;
use limiter_redis::RedisAlgorithm;

use crate::support::*;

#[tokio::test]
async fn a_foreign_value_fails_only_its_key_is_left_alone_and_goes_with_a_reset() {
    let bench = Bench::start().await;
    for_each_algorithm!(quota("10/min"), |rule| {
        let limiter = bench.limiter("api", rule);
        for command in ["SET {} text", "LPUSH {} item", "ZADD {} 1 member"] {
            bench.server.run::<()>("FLUSHALL");
            limiter.try_acquire("bad").await.unwrap();
            let key = String::from_utf8(keys(&bench.server).concat()).unwrap();
            bench.server.run::<()>("FLUSHALL");
            bench.server.run::<()>(&command.replace("{}", &key));
            let dump = || bench.server.run::<Vec<u8>>(&format!("DUMP {key}"));
            let before = dump();

            let batch = ["first", "a", "bad", "b"].map(|key| limiter.try_acquire(key));
            let outages: Vec<_> = join_all(batch).await.into_iter().map(outage).collect();
            assert_eq!(outages, [None, None, Some(Outage::BadValue), None], "{rule:?}: {command}");
            let claim = limiter.key("a").claim(1).and(limiter.key("bad").claim(1));
            assert_eq!(outage(claim.try_acquire().await), Some(Outage::BadValue));
            assert_eq!((left(limiter.peek("a", 0).await), dump()), (9, before));

            limiter.reset("bad").await.unwrap();
            assert_eq!(left(limiter.try_acquire("bad").await), 9);
        }
    });
}

#[tokio::test]
async fn a_record_of_another_version_is_not_read_or_overwritten() {
    let bench = Bench::start().await;
    let limiter = bench.limiter("api", counter(5));
    limiter.try_acquire("k").await.unwrap();
    let key = keys(&bench.server).concat();
    bench.server.try_run::<()>(("SETRANGE", &key, 0, b"\x09")).unwrap();
    assert_eq!(outage(limiter.try_acquire("k").await), Some(Outage::BadValue));
    assert_eq!(bench.server.try_run::<Vec<u8>>(("GET", &key)).unwrap()[0], 9);
}

fn damage(record: &mut Vec<u8>, rng: &mut Rng) {
    let position = rng.usize(..record.len());
    match rng.u8(..8) {
        0 => record.truncate(position),
        1 => record.extend((0..rng.choice([1, 8, 16, 100_000]).unwrap()).map(|_| rng.u8(..))),
        2 | 3 => {
            let byte = rng.choice([0, 0xff]).unwrap();
            record[position..].iter_mut().take(8).for_each(|old| *old = byte);
        }
        _ => record[position] = rng.u8(..),
    }
}

/// Every other record has been under the settings `earlier`.
async fn survives_damage<A: RedisAlgorithm>(bench: &Bench, rule: A, earlier: A) {
    let (limiter, server) = (bench.limiter("api", rule.clone()), &bench.server);
    let (limit, mut rng, mut unreadable) = (limiter.key("damaged"), Rng::with_seed(7), 0);
    for round in 0..400 {
        server.run::<()>("FLUSHALL");
        bench.clock.advance(secs(7));
        let first = if round % 2 == 0 { rule.clone() } else { earlier.clone() };
        limiter.key_with("damaged", first).unwrap().try_acquire().await.unwrap();
        bench.clock.advance(secs(7));
        let receipt = limit.claim(2).try_reserve().await.unwrap();
        let key = keys(server).concat();
        if let Ok(mut record) = server.try_run::<Vec<u8>>(("GET", &key)) {
            damage(&mut record, &mut rng);
            server.try_run::<()>(("SET", &key, record)).unwrap();
        } else {
            let rank = rng.usize(..3);
            let mut members: Vec<(Vec<u8>, f64)> =
                server.try_run(("ZRANGE", &key, rank, rank, "WITHSCORES")).unwrap();
            let (member, score) = &mut members[0];
            server.try_run::<()>(("ZREM", &key, &*member)).unwrap();
            damage(member, &mut rng);
            server.try_run::<()>(("ZADD", &key, *score, &*member)).unwrap();
        }

        let requests = [("first", 1), ("damaged", 8), ("damaged", 1), ("sound", 1)];
        let decisions = join_all(requests.map(|(key, n)| limiter.try_acquire_n(key, n))).await;
        assert_eq!(left(decisions[3]), 9, "{rule:?}, round {round}");
        let settled = receipt.settle(rng.u64(..4)).await.err().and_then(|error| error.outage());
        for outage in [outage(decisions[1]), outage(decisions[2]), settled] {
            assert!(matches!(outage, None | Some(Outage::BadValue)), "{rule:?}, round {round}");
            unreadable += u32::from(outage.is_some());
        }
        assert!(decisions.iter().flatten().all(|allowed| allowed.remaining() <= 10));
        limit.reset().await.unwrap();
    }
    assert!(unreadable > 0);
}

#[tokio::test]
async fn random_damage_to_a_record_breaks_nothing_else() {
    let bench = Bench::start().await;
    let quotas = ["10/min", "5/2min"].map(quota);
    for_each_algorithm!(|make| {
        survives_damage(&bench, make(quotas[0]), make(quotas[1])).await;
    });
    let [rule, earlier] = quotas.map(|quota| BanRule::new(quota, secs(60)).unwrap());
    survives_damage(&bench, rule, earlier).await;
}
