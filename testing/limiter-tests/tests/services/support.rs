use std::convert::Infallible;
use std::net::SocketAddr;

use axum::body::Body;
use http::{Request, Response};
use http_body_util::BodyExt;
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use limiters::parts::*;
use limiters::*;
use tower::{Layer, ServiceExt, service_fn};

pub(crate) fn bucket(text: &str) -> TokenBucket {
    TokenBucket::new(text.parse().unwrap())
}

pub(crate) fn table<K: Key>(
    text: &str,
    options: impl Fn(Options) -> Options,
) -> (Keyed<K, TokenBucket>, ManualClock) {
    let clock = ManualClock::paused();
    (Keyed::with_options(bucket(text), options(Options::with_clock(clock.clone()))), clock)
}

/// A request as hyper's server would be told to pass it on. An empty `peer` is none.
pub(crate) fn request(peer: &str, headers: &[(&str, &str)]) -> Request<Body> {
    let builder = headers
        .iter()
        .fold(Request::builder(), |builder, &(name, value)| builder.header(name, value));
    let mut request = builder.body(Body::empty()).unwrap();
    if !peer.is_empty() {
        request.extensions_mut().insert(SocketAddr::new(peer.parse().unwrap(), 40_000));
    }
    request
}

/// Sends `request` through a new service of `layer`. The handler answers with the client's address.
pub(crate) fn send(
    layer: &RateLimitLayer,
    request: Request<Body>,
) -> impl Future<Output = Response<String>> + Send + use<> {
    let handler = service_fn(|request: Request<Body>| async move {
        let client = ClientAddress::of(request.extensions()).map(|client| client.0.to_string());
        Ok::<_, Infallible>(Response::new(Body::from(client.unwrap_or_default())))
    });
    let service = layer.clone().layer(handler);
    async { with_text(service.oneshot(request).await.unwrap()).await }
}

pub(crate) async fn with_text<B: BodyExt<Error: std::fmt::Debug>>(
    response: Response<B>,
) -> Response<String> {
    let (head, body) = response.into_parts();
    Response::from_parts(
        head,
        String::from_utf8(body.collect().await.unwrap().to_bytes().into()).unwrap(),
    )
}

/// The status and the named headers, between bars. A missing header is a dash.
pub(crate) fn summary<B>(response: &Response<B>, names: &[&str]) -> String {
    let value = |&name: &&str| {
        let lines: Vec<_> =
            response.headers().get_all(name).iter().map(|line| line.to_str().unwrap()).collect();
        if lines.is_empty() { "-".into() } else { lines.join(", ") }
    };
    [response.status().as_str().into()]
        .into_iter()
        .chain(names.iter().map(value))
        .collect::<Vec<String>>()
        .join(" | ")
}

pub(crate) fn plan(text: &str) -> Plan {
    text.parse().unwrap()
}

pub(crate) async fn open(url: &str, clock: &ManualClock) -> Store {
    let options =
        StoreOptions::new().deadline(limiter_testservers::deadline()).manual_clock(clock.clone());
    Store::open_with(url, OnOutage::Deny, options).await.unwrap()
}

pub(crate) fn memory(clock: &ManualClock) -> Store {
    open("memory", clock).blocking()
}

/// Runs `test` on the URL of each kind of store.
pub(crate) async fn in_each_store(test: impl AsyncFn(&str)) {
    let (folder, redis) = (tempfile::tempdir().unwrap(), limiter_testservers::Server::start());
    for url in
        ["memory".into(), format!("sqlite:{}/limits.db", folder.path().display()), redis.url()]
    {
        println!("in {url}");
        test(&url).await;
    }
}

pub(crate) async fn listen() -> (tokio::net::TcpListener, SocketAddr) {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    (listener, address)
}

pub(crate) async fn serve(app: axum::Router) -> SocketAddr {
    let (listener, address) = listen().await;
    tokio::spawn(
        axum::serve(listener, app.into_make_service_with_connect_info::<SocketAddr>())
            .into_future(),
    );
    address
}

/// Each call is a connection of its own. This returns before the body has come.
pub(crate) async fn begin(
    request: http::request::Builder,
    body: &str,
) -> Response<hyper::body::Incoming> {
    let client = Client::builder(TokioExecutor::new()).build_http();
    client.request(request.body(Body::from(body.to_owned())).unwrap()).await.unwrap()
}

pub(crate) async fn call(request: http::request::Builder, body: &str) -> Response<String> {
    with_text(begin(request, body).await).await
}

pub(crate) async fn count_admitted(
    calls: usize,
    request: impl Fn(usize) -> http::request::Builder,
) -> usize {
    let responses = futures::future::join_all((0..calls).map(|n| call(request(n), ""))).await;
    assert!(responses.iter().all(|response| [200, 429].contains(&response.status().as_u16())));
    responses.iter().filter(|response| response.status() == 200).count()
}
