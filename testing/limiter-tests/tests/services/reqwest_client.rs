//! `PaceMiddleware`, against our own layer on loopback.

use axum::routing::get;
use limiter_testkit::shorthand::*;
use limiters::*;
use reqwest_middleware::{ClientBuilder, ClientWithMiddleware};

use crate::support::*;

fn client(limits: impl Into<Pacer>) -> ClientWithMiddleware {
    let http = reqwest::Client::builder().no_proxy().build().unwrap();
    ClientBuilder::new(http).with(PaceMiddleware::new(limits)).build()
}

#[tokio::test]
async fn clients_that_know_nothing_of_a_limit_keep_within_it_by_its_headers() {
    in_each_store(async |url| {
        let clock = ManualClock::new();
        let limit = Keyed::<IpKey, _>::with_clock(SlidingLog::new(quota("5/min")), clock.clone());
        let app = axum::Router::new()
            .fallback(async || ())
            .layer(RateLimitLayer::per_address_with(limit));
        let (address, store) = (serve(app).await, open(url, &clock).await);
        let hosts = store.limiter::<str>("hosts", plan("100/s")).unwrap();
        let clients = [hosts.clone(), hosts]
            .map(|hosts| client(Pacer::per_host(move |host| hosts.key(host))));
        for turn in 0..20 {
            assert_eq!(
                clients[turn % 2].get(format!("http://{address}")).send().await.unwrap().status(),
                200
            );
        }
        assert_eq!(clock.now().as_secs(), 180);
    })
    .await;
}

#[tokio::test]
async fn a_seat_is_held_until_the_body_has_been_read_and_the_response_is_whole() {
    let store = memory(&ManualClock::paused());
    let seats = store.in_flight::<str>("seats", 2).unwrap().key("all");
    let points = store.limiter::<str>("points", plan("100/min")).unwrap().key("all");
    let client = client(Upstream::new(points.clone()).seats(seats.clone()));
    let address = serve(axum::Router::new().route("/page", get(async || "hello"))).await;
    let (url, call) = (format!("http://{address}/page"), Call::new().cost(30));

    let mut response = client.get(&url).with_extension(call.clone()).send().await.unwrap();
    assert_eq!(
        (response.url().as_str(), response.remote_addr(), response.content_length()),
        (&*url, Some(address), Some(5))
    );
    assert_eq!(seats.free().await, Ok(1));
    assert_eq!(response.chunk().await.unwrap().unwrap(), "hello");
    assert_eq!((response.chunk().await.unwrap(), seats.free().await), (None, Ok(2)));
    call.settle(12);
    drop(client.get(&url).send().await.unwrap());
    assert_eq!((left(points.peek(0).await), seats.free().await), (87, Ok(2)));

    let unsent = client.get(&url).with_extension(Call::new().cost(101)).send().await;
    let Err(reqwest_middleware::Error::Middleware(error)) = unsent else { panic!("{unsent:?}") };
    assert_eq!(error.downcast::<Denied>().unwrap().reason(), Reason::TooLarge);
}
