//! Usage, listings and the most refused keys.

use std::collections::BTreeSet;

use limiter_testservers::{Cluster, Program};
use limiters::parts::Page;
use limiters::*;

use crate::support::*;

in_every_store!(
    usage_gives_each_limits_quota_remainder_and_reset,
    pages_list_every_live_key_of_one_limiter,
    the_most_refused_keys_stand_out_of_a_flood,
);

async fn all_keys(
    page: impl AsyncFn(Option<PageCursor>) -> Result<Page, StoreError>,
) -> BTreeSet<String> {
    let (mut keys, mut from) = (BTreeSet::new(), None);
    loop {
        let page = page(from).await.unwrap();
        assert!(page.keys.len() < 1_500);
        keys.extend(page.keys.into_iter().map(|listed| String::from_utf8(listed.key).unwrap()));
        let Some(next) = page.next else { return keys };
        from = Some(next.to_string().parse().unwrap());
    }
}

async fn usage_gives_each_limits_quota_remainder_and_reset(fleet: Fleet) {
    let key = fleet
        .limiter("api", plan("10/min").and(FixedWindow::new(quota("50/day")).aligned()))
        .key("ann");
    fleet.clock.set(secs(400));
    key.try_acquire_n(3).await.unwrap();
    let usage = key.usage().await.unwrap();
    let limits: Vec<_> =
        usage.limits.iter().map(|it| (it.quota, it.remaining, it.reset_after)).collect();
    assert_eq!(limits, [(quota("10/min"), 7, secs(18)), (quota("50/day"), 47, secs(86_000))]);
    assert_eq!(usage.blocked_for, None);
}

async fn pages_list_every_live_key_of_one_limiter(fleet: Fleet) {
    // The name is also a pattern that matches the other limiter's.
    let api = fleet.limiter("a*[i]", plan("1/hour").and(SlidingLog::new(quota("5/day"))));
    fleet.limiter("api", plan("1/hour")).try_acquire("stranger").await.unwrap();
    let mut names: BTreeSet<_> = (0..2_000).map(|user| format!("user:{user}")).collect();
    names.extend(["", "{é}: *"].map(String::from));
    let decisions = futures::future::join_all(names.iter().map(|name| api.try_acquire(name))).await;
    assert!(decisions.iter().all(Result::is_ok));
    api.key("user:7").block_for(secs(60)).await.unwrap();
    api.peek("only looked at", 1).await.unwrap();

    assert_eq!(all_keys(async |from| api.keys(from).await).await, names);
    assert_eq!(all_keys(async |from| api.blocked_keys(from).await).await, ["user:7".into()].into());
    fleet.clock.advance(secs(60));
    assert_eq!(all_keys(async |from| api.blocked_keys(from).await).await, [].into());
}

async fn the_most_refused_keys_stand_out_of_a_flood(fleet: Fleet) {
    let api = fleet.limiter("api", plan("1/hour"));
    for round in 0..300 {
        for key in ["worst", "worst", "bad", &round.to_string(), &round.to_string()] {
            let _ = api.try_acquire(key).await;
        }
    }
    let most = api.most_refused();
    let top: Vec<_> = most[..2].iter().map(|it| (&it.key[..], it.refusals)).collect();
    assert_eq!((most.len(), top), (32, vec![(&b"worst"[..], 599), (&b"bad"[..], 299)]));
}

#[tokio::test]
async fn reading_writes_nothing_to_redis() {
    let fleet = Fleet::start(StoreKind::Redis).await;
    let logs = |text| Plan::from(SlidingLog::new(quota(text)));
    let api = fleet.limiter("api", plan("5/s, 9/min").and(logs("9/s")));
    api.try_acquire_n("ann", 3).await.unwrap();
    let writes = || fleet.server.as_ref().unwrap().info("rdb_changes_since_last_save").unwrap();
    let before = writes();
    fleet.clock.advance(secs(2));
    for key in
        [api.key("ann"), api.key("bob"), api.key_with("ann", &plan("7/hour").and(logs("2/min")))]
    {
        let _ = key.peek(1).await;
        key.usage().await.unwrap();
    }
    api.keys(None).await.unwrap();
    assert_eq!(writes(), before);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_cluster_takes_plans_and_blocks_and_lists_the_keys_of_every_shard() {
    let (cluster, clock) = (Cluster::start(Program::find()), ManualClock::paused());
    let store = open(&cluster.url(), &clock).await;
    let api = store
        .limiter::<str>("api", plan("5/s, 9/day").and(SlidingLog::new(quota("7/hour"))))
        .unwrap();
    let names: BTreeSet<_> = (0..100).map(|user| user.to_string()).collect();
    let everyone: StoreClaim = names.iter().map(|name| api.key(name).claim(2)).collect();
    assert_eq!(left(everyone.try_acquire().await), 3);
    assert_eq!(remaining(&api.key("42")).await, [3, 7, 5]);
    api.key("7").block_for(secs(60)).await.unwrap();
    assert_eq!(all_keys(async |from| api.keys(from).await).await, names);
    assert_eq!(all_keys(async |from| api.blocked_keys(from).await).await, ["7".into()].into());
}

#[tokio::test]
async fn addresses_and_numbers_are_listed_as_their_usual_text() {
    async fn text<Q: StoreKey>(key: Q) -> String {
        let store = Store::open("memory", OnOutage::Deny).await.unwrap();
        let api = store.limiter::<Q>("api", plan("1/hour")).unwrap();
        api.try_acquire(&key).await.unwrap();
        all_keys(async |from| api.keys(from).await).await.pop_first().unwrap()
    }
    for written in ["0.0.0.0", "192.0.20.255", "2001:db8::1"] {
        let address: std::net::IpAddr = written.parse().unwrap();
        assert_eq!(text(address).await, written);
        assert_eq!(text(IpKey::from(address)).await, IpKey::from(address).to_string());
    }
    assert_eq!(text(i128::MIN).await, i128::MIN.to_string());
}
