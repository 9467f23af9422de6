use std::convert::Infallible;
use std::net::SocketAddr;

use axum::body::Body;
use http::{Request, Response};
use http_body_util::BodyExt;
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
