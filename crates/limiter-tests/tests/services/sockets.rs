//! Real servers on loopback: the example's axum service, plain hyper, and tonic.

#[path = "../../../limiters/examples/server/app.rs"]
mod app;

use std::net::SocketAddr;

use axum::body::Body;
use http::{Request, Response};
use hyper_util::client::legacy::Client;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::service::TowerToHyperService;
use limiters::*;
use tokio::net::TcpListener;
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_client::HealthClient;
use tower::{Layer, ServiceExt};

use crate::support::*;

async fn listen() -> (TcpListener, SocketAddr) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    (listener, address)
}

async fn serve_example(policy: &str) -> (SocketAddr, app::Limits) {
    let ((app, limits), (listener, address)) =
        (app::build(&toml::from_str(policy).unwrap()).await.unwrap(), listen().await);
    tokio::spawn(
        axum::serve(listener, app.into_make_service_with_connect_info::<SocketAddr>())
            .into_future(),
    );
    (address, limits)
}

/// Each call is a connection of its own.
async fn call(request: http::request::Builder, body: &str) -> Response<String> {
    let client = Client::builder(TokioExecutor::new()).build_http();
    with_text(client.request(request.body(Body::from(body.to_owned())).unwrap()).await.unwrap())
        .await
}

async fn count_admitted(calls: usize, request: impl Fn(usize) -> http::request::Builder) -> usize {
    let responses = futures::future::join_all((0..calls).map(|n| call(request(n), ""))).await;
    assert!(responses.iter().all(|response| [200, 429].contains(&response.status().as_u16())));
    responses.iter().filter(|response| response.status() == 200).count()
}

#[tokio::test]
async fn the_example_serves_five_a_minute_whatever_a_client_invents() {
    let (address, _) = serve_example(app::DEFAULT_POLICY).await;
    let get = || Request::get(format!("http://{address}/"));
    let first = call(get(), "").await;
    assert_eq!(first.body(), "Hello, 127.0.0.1\n");
    assert_eq!(
        summary(&first, &["ratelimit-policy", "ratelimit"]),
        r#"200 | "anonymous";q=5;w=60 | "anonymous";r=4;t=60"#
    );
    assert_eq!(
        count_admitted(50, |n| get()
            .header("x-forwarded-for", format!("1.1.1.{n}"))
            .header("x-api-key", n))
        .await,
        4
    );
    assert_eq!(count_admitted(100, |_| get().header("x-api-key", "demo-pro")).await, 100);
}

#[tokio::test]
async fn the_example_follows_its_policy_live_and_behind_a_proxy() {
    let policy =
        |quota| app::DEFAULT_POLICY.replace("[]", r#"["127.0.0.1"]"#).replace("20/min", quota);
    let (address, limits) = serve_example(&policy("3/day")).await;
    let get = |name, value| Request::get(format!("http://{address}/")).header(name, value);
    assert_eq!(
        call(get("x-forwarded-for", "1.1.1.1, 192.0.2.7"), "").await.body(),
        "Hello, 192.0.2.7\n"
    );
    assert_eq!(count_admitted(9, |_| get("x-api-key", "demo-free")).await, 3);
    limits.apply(&toml::from_str(&policy("5/day")).unwrap()).await.unwrap();
    assert_eq!(count_admitted(9, |_| get("x-api-key", "demo-free")).await, 2);
}

#[tokio::test]
async fn the_examples_login_evaluates_five_of_fifty_parallel_guesses() {
    let (address, _) = serve_example(app::DEFAULT_POLICY).await;
    let login = async |password: &str| {
        let request = Request::post(format!("http://{address}/login"))
            .header("content-type", "application/x-www-form-urlencoded");
        call(request, &format!("user=alice&password={password}")).await.status().as_u16()
    };
    for _ in 0..10 {
        assert_eq!(login("wonderland").await, 200);
    }
    let mut statuses = futures::future::join_all((0..50).map(|_| login("guess"))).await;
    statuses.sort_unstable();
    assert_eq!(statuses, [[401; 5].as_slice(), &[429; 45]].concat());
    assert_eq!(login("wonderland").await, 429);
}

#[tokio::test]
async fn hyper_shares_one_limit_over_its_connections() {
    let ((listener, address), layer) =
        (listen().await, RateLimitLayer::per_address("3/hour".parse().unwrap()));
    tokio::spawn(async move {
        while let Ok((socket, peer)) = listener.accept().await {
            let handler =
                tower::service_fn(async |_| Response::builder().body(String::from("hello")));
            let service = layer.layer(handler).map_request(move |mut request: Request<_>| {
                request.extensions_mut().insert(peer);
                request
            });
            let http = hyper::server::conn::http1::Builder::new();
            tokio::spawn(
                http.serve_connection(TokioIo::new(socket), TowerToHyperService::new(service)),
            );
        }
    });
    assert_eq!(count_admitted(10, |_| Request::get(format!("http://{address}/"))).await, 3);
}

#[tokio::test]
async fn tonic_answers_resource_exhausted() {
    let ((listener, address), (_reporter, health)) =
        (listen().await, tonic_health::server::health_reporter());
    let layer = RateLimitLayer::per_address_with(table::<IpKey>("2/min", |options| options).0);
    let server = tonic::transport::Server::builder().layer(layer).add_service(health);
    tokio::spawn(server.serve_with_incoming(tonic::transport::server::TcpIncoming::from(listener)));

    let channel = tonic::transport::Endpoint::from_shared(format!("http://{address}"))
        .unwrap()
        .connect()
        .await
        .unwrap();
    let check =
        async || HealthClient::new(channel.clone()).check(HealthCheckRequest::default()).await;
    assert_eq!(
        check().await.unwrap().metadata().get("ratelimit").unwrap(),
        r#""default";r=1;t=30"#
    );
    check().await.unwrap();
    let status = check().await.unwrap_err();
    assert_eq!(
        (status.code(), status.message()),
        (tonic::Code::ResourceExhausted, "rate limit exceeded")
    );
    assert_eq!(status.metadata().get("retry-after").unwrap(), "30");
}
