//! Layers inside layers.

use axum::Router;
use axum::routing::get;
use limiter_testkit::shorthand::*;
use limiters::*;
use tower::ServiceExt;

use crate::support::*;

async fn ask(app: &Router, peer: &str, path: &str, names: &[&str]) -> String {
    let mut request = request(peer, &[]);
    *request.uri_mut() = path.parse().unwrap();
    summary(&app.clone().oneshot(request).await.unwrap(), names)
}

fn layer(store: &Store, name: &str, plan: impl Into<Plan>) -> RateLimitLayer {
    RateLimitLayer::per_address_with(store.limiter::<IpKey>(name, plan).unwrap())
}

fn log(text: &str) -> SlidingLog {
    SlidingLog::new(quota(text))
}

#[tokio::test]
async fn what_an_inner_layer_refuses_costs_an_outer_one_nothing() {
    in_each_store(async |url| {
        let hourly = quota("10/hour");
        let plans: [Plan; 3] = [
            log("10/hour").into(),
            FixedWindow::new(hourly).into(),
            TokenBucket::new(hourly).into(),
        ];
        for (number, outer) in plans.into_iter().enumerate() {
            let clock = ManualClock::paused();
            let (store, peer) = (open(url, &clock).await, format!("192.0.2.{number}"));
            let app = Router::new()
                .fallback(async || ())
                .layer(layer(&store, "inner", log("1/min")))
                .layer(layer(&store, "outer", outer))
                .with_state(());
            let mut served = 0;
            for _ in 0..600 {
                served += usize::from(ask(&app, &peer, "/", &[]).await == "200");
                clock.advance(secs(1));
            }
            assert_eq!(served, 10);
        }
    })
    .await;
}

#[tokio::test]
async fn an_outer_refusal_has_the_retry_time_of_an_inner_layer_that_is_spent() {
    in_each_store(async |url| {
        let clock = ManualClock::paused();
        let store = open(url, &clock).await;
        let app = Router::new()
            .route("/", get(async || ()).layer(layer(&store, "inner", log("10/hour"))))
            .route("/other", get(async || ()))
            .layer(layer(&store, "outer", log("1/min")))
            .with_state(());
        for minute in 0..10 {
            clock.set(secs(60 * minute));
            assert_eq!(ask(&app, "192.0.2.1", "/", &[]).await, "200");
        }
        assert_eq!(ask(&app, "192.0.2.2", "/", &[]).await, "200");
        clock.advance(secs(1));
        let retry_after = async |peer, path| ask(&app, peer, path, &["retry-after"]).await;
        assert_eq!(retry_after("192.0.2.1", "/").await, "429 | 3059");
        assert_eq!(retry_after("192.0.2.1", "/other").await, "429 | 59");
        assert_eq!(retry_after("192.0.2.2", "/").await, "429 | 59");
        clock.advance(secs(3_059));
        assert_eq!(retry_after("192.0.2.1", "/").await, "200 | -");
    })
    .await;
}

#[tokio::test]
async fn stacked_limits_have_distinct_names_and_a_refund_shows() {
    let app = |inner, outer| {
        Router::new()
            .fallback(async || ())
            .layer::<RateLimitLayer>(inner)
            .layer::<RateLimitLayer>(outer)
            .with_state(())
    };
    let own = app(
        RateLimitLayer::per_address(quota("1/min")),
        RateLimitLayer::per_address(quota("10/hour")),
    );
    assert_eq!(
        ask(&own, "192.0.2.1", "/", &["ratelimit-policy"]).await,
        r#"200 | "1/min";q=1;w=60, "10/hour";q=10;w=3600"#
    );
    let unnamed =
        |text| RateLimitLayer::per_address_with(table::<IpKey>(text, |options| options).0);
    let both = app(unnamed("1/min"), unnamed("10/hour"));
    for status in [200, 429] {
        let expected = format!(r#"{status} | "default";r=0;t=60, "default-2";r=9;t=360"#);
        assert_eq!(ask(&both, "192.0.2.1", "/", &["ratelimit"]).await, expected);
    }
}

#[tokio::test]
async fn a_refunded_claim_shows_each_parts_own_cost_back() {
    in_each_store(async |url| {
        let store = open(url, &ManualClock::paused()).await;
        let key = |name, text| store.limiter::<str>(name, log(text)).unwrap().key("ann");
        let claim = key("requests", "9/min").claim(2).and(key("tokens", "900/min").claim(400));
        let app = Router::new()
            .fallback(async || ())
            .layer(layer(&store, "inner", log("1/min")))
            .layer(RateLimitLayer::new(move |_| Rule::claim(claim.clone())))
            .with_state(());
        let left = r#""inner";r=0;t=60, "requests";r=7;t=60, "tokens";r=500;t=60"#;
        for status in [200, 429, 429] {
            assert_eq!(
                ask(&app, "192.0.2.1", "/", &["ratelimit"]).await,
                format!("{status} | {left}")
            );
        }
    })
    .await;
}

#[tokio::test]
async fn a_handlers_own_refusal_stays_charged() {
    let store = memory(&ManualClock::paused());
    let banned = async || Err::<(), _>(Refusal(Denied::new(Reason::Blocked, Nanos(9))));
    let app = Router::new()
        .fallback(banned)
        .layer(layer(&store, "inner", plan("5/min")))
        .layer(layer(&store, "outer", plan("9/min")));
    ask(&app, "192.0.2.1", "/", &[]).await;
    assert_eq!(
        ask(&app, "192.0.2.1", "/", &["ratelimit"]).await,
        r#"429 | "inner";r=3;t=12, "outer";r=7;t=7"#
    );
}

#[tokio::test]
async fn cors_outside_charges_no_preflight_and_lets_a_browser_read_a_refusal() {
    let cors = tower_http::cors::CorsLayer::permissive();
    let app = Router::new()
        .fallback(async || ())
        .layer(RateLimitLayer::per_address(quota("1/hour")))
        .layer(cors);
    for (method, expected) in
        [("OPTIONS", "200 | *"), ("OPTIONS", "200 | *"), ("GET", "200 | *"), ("GET", "429 | *")]
    {
        let mut request = request("192.0.2.1", &[("origin", "https://app.example.com")]);
        *request.method_mut() = method.parse().unwrap();
        assert_eq!(
            summary(&app.clone().oneshot(request).await.unwrap(), &["access-control-allow-origin"]),
            expected
        );
    }
}
