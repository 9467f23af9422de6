use limiter_testservers::Server;
use limiters::*;

use crate::support::*;

fn policy(url: &str, quota: &str) -> Policy {
    toml::from_str(&format!(
        "algorithm = 'sliding_log'\nquota = '{quota}'\nstore = '{url}'\non_outage = 'deny'"
    ))
    .unwrap()
}

#[tokio::test]
async fn two_servers_share_a_policy_and_answer_503_when_redis_is_down() {
    let mut server = Server::start();
    let mut nodes = Vec::new();
    for _ in 0..2 {
        let limit: PolicyLimiter<ClientKey> =
            policy(&server.url(), "3/hour").build("api").await.unwrap();
        nodes.push((limit.clone(), RateLimitLayer::new(move |_| Rule::by_address(&limit))));
    }
    let ask = async |node: usize, peer| {
        summary(&send(&nodes[node].1, request(peer, &[])).await, &["ratelimit"])
    };
    for (node, remaining) in [(0, 2), (1, 1), (0, 0)] {
        assert_eq!(ask(node, "192.0.2.1").await, format!(r#"200 | "api";r={remaining};t=3600"#));
    }
    assert!(ask(1, "192.0.2.1").await.starts_with("429"));

    nodes[0].0.apply(&policy(&server.url(), "5/hour")).await.unwrap();
    assert_eq!(ask(0, "192.0.2.1").await, r#"200 | "api";r=1;t=3600"#);
    server.kill();
    assert!(ask(0, "192.0.2.2").await.starts_with("503"));
}

#[tokio::test]
async fn a_store_that_cannot_be_used_leaves_the_old_policy_and_shows_no_password() {
    let server = Server::start();
    let limit: PolicyLimiter<u64> =
        toml::from_str::<Policy>("quota = '2/hour'").unwrap().build("api").await.unwrap();
    let locked_out = policy(&format!("redis://ann:hunter2@{}", server.address()), "9/hour");
    let error = limit.apply(&locked_out).await.unwrap_err();
    assert!(!format!("{error} {error:?} {locked_out:?}").contains("hunter2"));
    assert_eq!(limit.try_acquire(&1).await.unwrap().remaining(), 1);

    let error = toml::from_str::<Policy>("quota = '1/s'\nstore = 'redis://127.0.0.1'")
        .unwrap_err()
        .to_string();
    assert!(error.contains("invalid on_outage") && error.contains("local, allow, deny"), "{error}");
}

#[tokio::test]
async fn a_response_settles_its_cost_in_redis() {
    let server = Server::start();
    let redis = Redis::connect(&server.url()).await.unwrap();
    let limit = RedisLimiter::new(
        &redis,
        "api",
        SlidingLog::new("100/hour".parse().unwrap()),
        OnOutage::Deny,
    )
    .unwrap();
    let layer = RateLimitLayer::new({
        let limit = limit.clone();
        let plan = SlidingLog::new("100/hour".parse().unwrap());
        move |_| {
            Rule::by_key(&limit.key_with(&ClientKey::from("ann"), plan).unwrap(), "")
                .cost(60)
                .settle(|_| 25)
        }
    });
    let response = send(&layer, request("", &[])).await;
    assert_eq!(summary(&response, &["ratelimit-policy"]), r#"200 | "api";q=100;w=3600"#);
    assert_eq!(limit.peek(&ClientKey::from("ann"), 0).await.unwrap().remaining(), 75);
}
