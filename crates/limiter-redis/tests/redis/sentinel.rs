use limiter_redis::Redis;
use limiter_testservers::{Program, Sentinels, wait_until};

use crate::support::*;

#[tokio::test(flavor = "multi_thread")]
async fn usage_survives_the_death_of_the_primary_and_of_a_sentinel() {
    let mut group = Sentinels::start(Program::find());
    let unknown = Redis::connect_with(&format!("{}-other", group.url()), patient()).await;
    assert!(unknown.unwrap_err().to_string().contains("knows no service"));

    let limiter = limiter(&connect(&group.url()).await, "api", counter(10));
    assert_eq!(left(limiter.try_acquire_n("k", 3).await), 7);
    wait_until("the replica has the key", || keys(&group.servers[1]).len() == 1);
    group.servers[0].kill();
    assert!(outage(limiter.try_acquire("k").await).is_some());
    group.wait_for_promotion();
    group.sentinels[0].kill();
    assert_eq!(recovered(&limiter, "k").await, 7);
    assert_eq!(left(limiter.try_acquire("k").await), 6);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_failover_is_followed_though_the_old_primary_still_takes_writes() {
    let group = Sentinels::start(Program::find());
    for sentinel in &group.sentinels {
        sentinel.run::<()>("ACL SETUSER watcher on >s3cr3t +sentinel|get-master-addr-by-name");
    }
    let url = |password| {
        format!("{}?sentinel_username=watcher&sentinel_password={password}", group.url())
    };
    assert!(Redis::connect_with(&url("wrong"), patient()).await.is_err());
    let redis = connect(&url("s3cr3t")).await;
    group.fail_over();
    let promoted = group.servers[1].address();
    eventually("the client moves", async || format!("{redis:?}").contains(&promoted)).await;
    group.servers[0].freeze();
    let limiter = limiter(&redis, "api", counter(10));
    assert_eq!(recovered(&limiter, "k").await, 10);
    assert_eq!((left(limiter.try_acquire("k").await), keys(&group.servers[1]).len()), (9, 1));
}
