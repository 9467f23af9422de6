//! Opening a store, from code and from a policy.

use std::error::Error;

use limiter_testservers::{Program, Server, TlsServer};
use limiters::*;

use crate::support::*;

fn policy(url: &str, more: &str) -> Policy {
    let text = format!("store = '{url}'\non_outage = 'deny'\ndeadline = '60s'\n{more}");
    toml::from_str(&text).unwrap()
}

#[tokio::test]
async fn one_value_switches_the_store_and_shadow_mode_is_the_same_in_each() {
    let (server, file) = (Server::start(), Fleet::start(StoreKind::Sqlite).await);
    for url in ["memory", &file.url, &server.url()] {
        let api =
            policy(url, "quota = '1/hour'\nshadow = true").build::<str>("default").await.unwrap();
        api.apply(&policy(url, "quota = '1/hour'")).await.unwrap();
        let passed = futures::future::join_all((0..20).map(|_| api.try_acquire("ann"))).await;
        assert_eq!(passed.iter().flatten().count(), 1, "{url}");

        let options = Options::new().name("trial").shadow(true);
        let trial = policy(url, "quota = '9/s, 1/hour'").build_with::<str>(options).await.unwrap();
        for shadowed in [None, Some(Reason::Limited)] {
            assert_eq!(trial.try_acquire("ann").await.unwrap().shadowed(), shadowed, "{url}");
        }
    }
}

#[tokio::test]
async fn policies_that_would_share_counters_in_redis_are_an_error() {
    let server = Server::start();
    let [minute, day] = ["quota = '3/min'", "quota = '30/day'"].map(|it| policy(&server.url(), it));
    let _named = minute.build::<str>("api").await.unwrap();
    assert!(matches!(day.build::<str>("api").await, Err(StoreError::Config(_))));
    let _unnamed = minute.build_with::<str>(Options::new()).await.unwrap();
    assert!(matches!(minute.build_with::<str>(Options::new()).await, Err(StoreError::Config(_))));
}

#[tokio::test]
async fn everything_on_a_store_shares_its_connection_and_prefix() {
    let server = Server::start();
    let store = policy(&server.url(), "quota = '1/s'\nprefix = 'app:'").open_store().await.unwrap();
    let before = server.info("total_connections_received").unwrap().parse::<u64>().unwrap();
    for name in ["a", "b", "c"] {
        store.limiter::<str>(name, plan("1/hour")).unwrap().try_acquire("ann").await.unwrap();
    }
    let _guard = store.in_flight::<str>("d", 1).unwrap().try_acquire("ann").await.unwrap();
    // One more, which is the one that asks.
    assert_eq!(server.info("total_connections_received"), Some((before + 1).to_string()));
    let names: Vec<String> = server.run("KEYS *");
    assert_eq!(names.iter().filter(|name| name.starts_with("app:")).count(), 4, "{names:?}");
}

#[test]
fn dropping_the_last_handle_delivers_what_was_not_awaited() {
    let (server, clock) = (Server::start(), ManualClock::paused());
    let connect =
        async || open(&server.url(), &clock).await.limiter::<str>("api", plan("9/hour")).unwrap();
    for round in 0..20 {
        let name = round.to_string();
        // As `#[tokio::main]` does, this ends the runtime as soon as the program has.
        tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(
            async {
                let api = connect().await;
                drop(api.key(&name).claim(8).try_reserve().await.unwrap().settle(2));
                drop(api.key("mallory").block_for(secs(round + 1)));
            },
        );
        let api = connect().blocking();
        assert_eq!(left(api.peek(&name, 0).blocking()), 7);
        assert_eq!(
            refusal(api.peek("mallory", 1).blocking()),
            (Reason::Blocked, Some(secs(round + 1)))
        );
    }
}

#[tokio::test]
async fn errors_can_be_matched_and_have_a_source() {
    let error = Store::open("postgres", OnOutage::Deny).await.unwrap_err();
    assert!(matches!(error, StoreError::Config(_)) && error.source().unwrap().is::<ConfigError>());

    let mut server = Server::start();
    let store = Store::open(&server.url(), OnOutage::Deny).await.unwrap();
    let api = store.limiter::<str>("api", plan("1/s")).unwrap();
    server.kill();
    assert!(matches!(api.key("ann").usage().await, Err(StoreError::Unanswered(_))));
    drop(api.reset("ann"));
    assert!(matches!(store.flush().await, Err(StoreError::Unanswered(_))));

    let error =
        Store::open(&server.url(), OnOutage::Deny).await.unwrap().ready().await.unwrap_err();
    assert!(
        matches!(error, StoreError::Open { outage: Some(Outage::Disconnected), .. }),
        "{error:?}"
    );
    assert!(error.source().unwrap().is::<RedisError>());
}

#[tokio::test]
async fn a_policy_starts_while_redis_is_down_and_joins_by_itself_but_a_wrong_password_is_an_error()
{
    let mut server = Server::start_with(Program::find(), "requirepass right");
    let build = async |address: &str, password: &str| {
        let text = format!(
            "quota = '3/day'\nstore = 'redis://:{password}@{address}'\non_outage = 'local'"
        );
        toml::from_str::<Policy>(&text).unwrap().build::<str>("api").await
    };
    assert_eq!(
        build(&server.address(), "wrong").await.unwrap_err().outage(),
        Some(Outage::Rejected)
    );
    server.kill();
    let api = build(&server.address(), "right").await.unwrap();
    assert_eq!(api.try_acquire("ann").await.unwrap().degraded(), Some(Outage::Disconnected));
    server.restart();
    eventually("it has joined", async || outage(api.peek("ann", 0).await).is_none()).await;
    assert_eq!(left(api.try_acquire("ann").await), 1);
}

#[tokio::test]
async fn a_policy_gives_certificates_by_their_files() {
    let (server, folder) = (TlsServer::start(Program::find()), tempfile::tempdir().unwrap());
    let files = [
        ("root_certificates", &server.authority),
        ("client_certificate", &server.certificate),
        ("client_key", &server.key),
    ];
    let fields =
        files.map(|(field, _)| format!("{field} = '{}'\n", folder.path().join(field).display()));
    let secure = policy(&server.url(), &format!("quota = '5/hour'\n{}", fields.concat()));
    let error = secure.build::<str>("api").await.unwrap_err().to_string();
    assert!(error.contains("invalid root_certificates"), "{error}");

    files.iter().for_each(|(field, pem)| std::fs::write(folder.path().join(field), pem).unwrap());
    assert_eq!(left(secure.build::<str>("api").await.unwrap().try_acquire("ann").await), 4);
}

#[tokio::test]
async fn past_a_policys_deadline_plans_and_seats_are_decided_locally() {
    let server = Server::start();
    let text = format!(
        "quota = '5/hour, 9/day'\nstore = '{}'\non_outage = 'local'\ndeadline = '400ms'",
        server.url()
    );
    let policy: Policy = toml::from_str(&text).unwrap();
    let store = policy.open_store().await.unwrap();
    let api = store.limiter::<str>("api", policy.plan()).unwrap();
    let exports = store.in_flight::<str>("exports", 1).unwrap();
    server.freeze();
    let claim = api.key("ann").claim(2).and(exports.key("ann").claim(1));
    let held = claim.try_reserve().await.unwrap();
    assert_eq!(held.allowed().degraded(), Some(Outage::Timeout));
    assert_eq!(refusal(claim.try_reserve().await).0, Reason::Busy);
    drop(held);
    claim.try_reserve().await.unwrap();
    assert_eq!(refusal(claim.try_reserve().await).0, Reason::Limited);
}
