use futures_util::FutureExt;
use futures_util::future::join_all;
use limiter_redis::{Blocking, Redis};
use limiter_testservers::{Cluster, Program, wait_until};
use limiter_window::SlidingLog;

use crate::support::*;

#[tokio::test(flavor = "multi_thread")]
async fn keys_spread_whatever_braces_they_have_and_claims_hold_across_slots() {
    let cluster = Cluster::start(Program::find());
    let advice = Redis::connect_with(&cluster.members[0].url(), patient()).await.unwrap_err();
    assert!(advice.to_string().contains("redis+cluster://"), "{advice}");

    let redis = connect(&cluster.url()).await;
    let (users, total) =
        (limiter(&redis, "user", counter(2)), limiter(&redis, "total", counter(50)));
    let braced = join_all((0..300).map(|n| users.try_acquire(&format!("{{same}}{n}")))).await;
    assert!(braced.into_iter().all(|decision| left(decision) == 1));
    assert!(cluster.members.iter().all(|member| keys(member).len() > 70));

    let calls = || cluster.members.iter().map(script_calls).sum::<u64>();
    let before = calls();
    users.key("alice").claim(1).and(total.key("alice").claim(1)).try_acquire().await.unwrap();
    assert_eq!(calls() - before, 1, "one user's keys share a slot");

    let claims = (0..200).map(|user| {
        let claim = users.key(&(user % 40)).claim(1).and(total.key("all").claim(1));
        tokio::spawn(async move { claim.try_acquire().await })
    });
    let admitted = join_all(claims).await.into_iter().flatten().flatten().count() as u64;
    assert!((1..=50).contains(&admitted), "{admitted}");
    eventually("what was refused has been refunded", async || {
        let each = join_all((0..40).map(|user| users.peek(&user, 0))).await;
        let by_users: u64 = each.into_iter().map(|decision| 2 - left(decision)).sum();
        (by_users, 50 - left(total.peek("all", 0).await)) == (admitted, admitted)
    })
    .await;
}

#[test]
fn each_request_is_charged_once_at_every_stage_of_a_slot_migration() {
    let mut cluster = Cluster::start(Program::find());
    // It has no slots yet, so the client does not hear of it.
    let newcomer = cluster.add_primary();
    let user = format!("ACL SETUSER limiter on >s3cr3t ~rl:* {PERMISSIONS} +cluster|slots +asking");
    cluster.members.iter().for_each(|member| member.run(&user));
    let url = cluster.url().replace("://", "://limiter:s3cr3t@");
    let redis = Redis::connect_blocking_with(&url, patient()).unwrap();
    let window = limiter(&redis, "api", counter(100));
    let log = limiter(&redis, "api", SlidingLog::new(quota("100/day")));
    let mut remaining = 100;
    let mut charge_both = || {
        remaining -= 1;
        let (window, log) =
            futures_util::future::join(window.try_acquire("k"), log.try_acquire("k")).blocking();
        assert_eq!((left(window), left(log)), (remaining, remaining));
    };
    charge_both();
    let (slot, home) = cluster.home_of(&cluster.members.iter().flat_map(keys).next().unwrap());
    cluster.migrate(slot, home, newcomer, &mut charge_both);
    charge_both();
    assert_eq!((remaining, keys(&cluster.members[newcomer]).len()), (94, 2));
}

#[test]
fn a_claim_waits_out_a_split_slot_and_holds_up_no_other_key() {
    let cluster = Cluster::start(Program::find());
    let redis = Redis::connect_blocking_with(&cluster.url(), patient()).unwrap();
    let (old, new) = (limiter(&redis, "old", counter(10)), limiter(&redis, "new", counter(10)));
    old.try_acquire("k").blocking().unwrap();
    let (slot, home) = cluster.home_of(&cluster.members.iter().flat_map(keys).next().unwrap());
    let claim = old.key("k").claim(1).and(new.key("k").claim(1));
    let mut waiting = Box::pin(claim.try_acquire());
    let mut is_split = true;
    cluster.migrate(slot, home, (home + 1) % 3, || {
        if std::mem::take(&mut is_split) {
            assert!((&mut waiting).now_or_never().is_none());
            (0..30).for_each(|other| assert_eq!(left(old.try_acquire(&other).blocking()), 9));
            assert!((&mut waiting).now_or_never().is_none());
        }
    });
    assert_eq!((left(waiting.blocking()), left(new.peek("k", 0).blocking())), (8, 9));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_frozen_shard_fails_only_its_keys_until_its_replica_takes_over() {
    let mut cluster = Cluster::start(Program::find());
    let redis = Redis::connect_with(&cluster.url(), patient().deadline(secs(1))).await.unwrap();
    let limiter = limiter(&redis, "api", counter(10));
    let users: Vec<_> = (0..30).map(|user| user.to_string()).collect();
    for user in &users {
        assert_eq!(left(limiter.try_acquire(user).await), 9);
    }
    let (replica, stranded) = (cluster.add_replica(0), keys(&cluster.members[0]).len());
    wait_until("the replica has the keys", || keys(&cluster.members[replica]).len() == stranded);

    cluster.members[0].freeze();
    let decisions = join_all(users.iter().map(|user| limiter.peek(user, 1))).await;
    assert_eq!(decisions.into_iter().filter_map(outage).count(), stranded);
    for user in &users {
        assert_eq!(recovered(&limiter, user).await, 9);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_dead_shard_stops_every_key_under_full_coverage_and_only_its_own_without() {
    let program = Program::find();
    for (mut cluster, others_go_on) in
        [(Cluster::start_with_full_coverage(program), false), (Cluster::start(program), true)]
    {
        let limiter = limiter(&connect(&cluster.url()).await, "api", counter(10));
        join_all((0..30).map(|user| limiter.try_acquire(&user))).await;
        let stranded = keys(&cluster.members[0]).len();
        cluster.members[0].kill();
        for member in &cluster.members[1..] {
            wait_until("the shard is given up", || {
                member.run::<String>("CLUSTER NODES").contains("fail ")
            });
        }
        let expected = if others_go_on { stranded } else { 30 };
        eventually("just those keys are degraded", async || {
            let decisions = join_all((0..30).map(|user| limiter.peek(&user, 1))).await;
            decisions.into_iter().filter_map(outage).count() == expected
        })
        .await;
    }
}

#[tokio::test]
async fn keys_of_many_slots_share_calls_and_are_charged_once_while_a_slot_moves() {
    let cluster = Cluster::start(Program::find());
    let redis = connect(&cluster.url()).await;
    let (api, mut remaining) = (limiter(&redis, "api", counter(100)), 100);
    let calls = || cluster.members.iter().map(script_calls).sum::<u64>();
    let mut charge_all = || {
        remaining -= 1;
        let decisions = join_all((0..600).map(|key| api.try_acquire(&key))).blocking();
        assert!(decisions.into_iter().all(|decision| left(decision) == remaining));
    };
    let before = calls();
    charge_all();
    assert!(calls() - before < 300);

    let (slot, home) = cluster.home_of(&keys(&cluster.members[0])[0]);
    cluster.migrate(slot, home, (home + 1) % 3, &mut charge_all);
    charge_all();
}
