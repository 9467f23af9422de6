//! Real servers on loopback: plain hyper, and tonic.

use http::{Request, Response};
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use limiters::*;
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_client::HealthClient;
use tower::{Layer, ServiceExt};

use crate::support::*;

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

/// Its status is 429, and a gRPC client goes by the headers all the same.
#[tokio::test]
async fn grpc_behind_axum_answers_resource_exhausted() {
    let routes = tonic::service::Routes::new(tonic_health::server::health_reporter().1);
    let app =
        routes.into_axum_router().layer(RateLimitLayer::per_address("1/hour".parse().unwrap()));
    let endpoint = tonic::transport::Endpoint::from_shared(format!("http://{}", serve(app).await));
    let mut client = HealthClient::new(endpoint.unwrap().connect().await.unwrap());
    client.check(HealthCheckRequest::default()).await.unwrap();
    let status = client.check(HealthCheckRequest::default()).await.unwrap_err();
    assert_eq!(status.code(), tonic::Code::ResourceExhausted);
}
