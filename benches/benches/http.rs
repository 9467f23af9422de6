//! The time that a layer adds to a request, beside tower_governor and actix-governor.
//!
//! Each figure is the time through the layer less that of the same request to the bare service.

use std::convert::Infallible;
use std::hint::black_box;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::body::Body;
use axum::extract::ConnectInfo;
use axum::http::response::Builder;
use axum::http::{Request, Response};
use futures::FutureExt;
use limiter_benches::{Bench, Case, inputs};
use limiters::*;
use tower::{Layer, Service, service_fn};
use tower_governor::GovernorLayer;
use tower_governor::governor::GovernorConfigBuilder;
use tower_governor::key_extractor::SmartIpKeyExtractor;

fn main() {
    let mut bench = Bench::from_env();
    // An everyday quota, and more than the rounds use up.
    let bucket = TokenBucket::new(Quota::per_hour(nonzero!(1_000u32)));
    let quota = governor::Quota::per_hour(nonzero!(1_000u32));
    let ours = || RateLimitLayer::per_address_with(Keyed::<IpKey, _>::new(bucket));
    let theirs = || {
        let mut builder = GovernorConfigBuilder::default();
        builder.period(quota.replenish_interval()).burst_size(quota.burst_size().get());
        builder
    };
    // As a handler's would, the response has a header already.
    let app = service_fn(|request: Request<Body>| {
        drop(black_box(request));
        std::future::ready(Ok::<_, Infallible>(
            Response::builder().header("content-type", "text/plain").body(Body::empty()).unwrap(),
        ))
    });

    bench.case("HTTP layer: no headers", |case| {
        let theirs = GovernorLayer::<_, _, Body>::new(Arc::new(theirs().finish().unwrap()));
        let (ours, theirs) = (ours().headers(HeaderStyle::Silent).layer(app), theirs.layer(app));
        compare(
            case,
            "tower_governor",
            1.5,
            [&mut serving(app), &mut serving(ours), &mut serving(theirs)],
        );
    });
    bench.case("HTTP layer: X-RateLimit headers, three to its two", |case| {
        let theirs =
            GovernorLayer::<_, _, Body>::new(Arc::new(theirs().use_headers().finish().unwrap()));
        let (ours, theirs) =
            (ours().headers(HeaderStyle::XRateLimit).layer(app), theirs.layer(app));
        compare(
            case,
            "tower_governor",
            2.0,
            [&mut serving(app), &mut serving(ours), &mut serving(theirs)],
        );
    });
    bench.case("HTTP layer: behind a proxy, no headers", |case| {
        let theirs = GovernorLayer::<_, _, Body>::new(Arc::new(
            theirs().key_extractor(SmartIpKeyExtractor).finish().unwrap(),
        ));
        let proxies = Proxies::hops(ProxyHeader::XForwardedFor, 1).unwrap();
        let (ours, theirs) =
            (ours().behind(proxies).headers(HeaderStyle::Silent).layer(app), theirs.layer(app));
        compare(
            case,
            "tower_governor",
            None,
            [&mut serving(app), &mut serving(ours), &mut serving(theirs)],
        );
    });
    bench.case("HTTP layer: the default, IETF headers", |case| {
        case.figure("ours", None, added(app, ours().layer(app)));
    });
    bench.case("HTTP layer: a rule per request, IETF headers", |case| {
        let limit = Keyed::<ClientKey, _>::new(bucket);
        case.figure(
            "ours",
            None,
            added(app, RateLimitLayer::new(move |_| Rule::by_address(&limit)).layer(app)),
        );
    });
    bench.case("HTTP layer: two stacked, IETF headers", |case| {
        case.figure("ours", None, added(app, ours().layer(ours().layer(app))));
    });
    let store = || Store::open("memory", OnOutage::Deny).blocking().unwrap();
    let roomy = |text: &str| text.replace('N', "1000000").parse::<Plan>().unwrap();
    bench.case("HTTP layer: an async rule with two limits and a seat, in memory", |case| {
        let store = store();
        let (api, seats) = (
            store.limiter::<IpAddr>("api", roomy("N/hour, N/day")).unwrap(),
            store.in_flight("seats", 9).unwrap(),
        );
        let layer = RateLimitLayer::new_async(move |request| {
            let client = ClientAddress::of(&request.extensions).unwrap().0;
            std::future::ready(Rule::claim(
                api.key(&client).claim(1).and(seats.key(&client).claim(1)),
            ))
        });
        case.figure("ours", None, added(app, layer.layer(app)));
    });
    bench.case("HTTP client: PaceLayer on a Limiter", |case| {
        let limiter =
            Limiter::new(TokenBucket::new("1000000/s".parse().unwrap()).burst(1 << 40).unwrap());
        case.figure("ours", None, added(app, PaceLayer::new(limiter).layer(app)));
    });
    bench.case("HTTP client: PaceLayer on a memory store, with OpenAI's headers", |case| {
        let upstream = service_fn(|_: Request<Body>| {
            let headers = [("limit", "1000000"), ("remaining", "999999"), ("reset", "6m0s")];
            let add = |response: Builder, (name, value)| {
                response.header(format!("x-ratelimit-{name}-requests"), value)
            };
            std::future::ready(
                headers.into_iter().fold(Response::builder(), add).body(Body::empty()),
            )
        });
        let key = store().limiter::<str>("api", roomy("N/hour")).unwrap().key("llm");
        case.figure("ours", None, added(upstream, PaceLayer::new(key).layer(upstream)));
    });
    actix_web::rt::System::new().block_on(on_actix(&mut bench, bucket, quota));
}

async fn on_actix(bench: &mut Bench, bucket: TokenBucket, quota: governor::Quota) {
    use actix_web::dev::Service;
    use actix_web::test::{TestRequest, init_service};
    use actix_web::{App, HttpResponse, web};

    macro_rules! routine {
        ($app:expr) => {{
            let service = init_service($app.default_service(web::to(HttpResponse::Ok))).await;
            move |clients: &[IpAddr]| {
                let request = |&client| {
                    TestRequest::default().peer_addr(SocketAddr::new(client, 40_000)).to_request()
                };
                let (requests, start) =
                    (Vec::from_iter(clients.iter().map(request)), Instant::now());
                requests
                    .into_iter()
                    .for_each(|it| assert!(black_box(&service.call(it).now_or_never()).is_some()));
                start.elapsed()
            }
        }};
    }
    let ours =
        |style| actix::RateLimit::per_address_with(Keyed::<IpKey, _>::new(bucket)).headers(style);
    let mut theirs = actix_governor::GovernorConfigBuilder::default();
    theirs.period(quota.replenish_interval()).burst_size(quota.burst_size().get());
    let bare = routine!(App::new());

    let silent = routine!(App::new().wrap(ours(HeaderStyle::Silent)));
    let peer = routine!(App::new().wrap(actix_governor::Governor::new(&theirs.finish().unwrap())));
    bench.case("actix-web: no headers", |case| {
        compare(case, "actix-governor", 2.0, [&mut &bare, &mut &silent, &mut &peer]);
    });
    let telling = routine!(App::new().wrap(ours(HeaderStyle::XRateLimit)));
    let peer = routine!(
        App::new().wrap(actix_governor::Governor::new(&theirs.use_headers().finish().unwrap()))
    );
    bench.case("actix-web: X-RateLimit headers, three to its two", |case| {
        compare(case, "actix-governor", 2.0, [&mut &bare, &mut &telling, &mut &peer]);
    });
}

fn added(bare: impl Service<Request<Body>>, layered: impl Service<Request<Body>>) -> f64 {
    let [added] = median_differences(&mut serving(bare), [&mut serving(layered)]);
    added
}

/// Serves a request from each address, and returns how long that took.
type Round<'a> = &'a mut dyn FnMut(&[IpAddr]) -> Duration;

fn compare(
    case: &mut Case<'_>,
    peer: &str,
    goal: impl Into<Option<f64>>,
    [bare, ours, theirs]: [Round<'_>; 3],
) {
    let [ours, theirs] = median_differences(bare, [ours, theirs]);
    case.figure("ours", None, ours);
    case.figure(peer, goal, theirs);
}

/// The medians over many short rounds, each of which times every service on 1,000 addresses.
fn median_differences<const N: usize>(bare: Round<'_>, mut layered: [Round<'_>; N]) -> [f64; N] {
    let (clients, mut rounds) = (inputs::addresses(1_000), [const { Vec::new() }; N]);
    for _ in 0..301 {
        for (layered, rounds) in layered.iter_mut().zip(&mut rounds) {
            rounds.push(layered(&clients).saturating_sub(bare(&clients)));
        }
    }
    rounds.map(|mut rounds| {
        rounds.sort();
        rounds[rounds.len() / 2].as_nanos() as f64 / clients.len() as f64
    })
}

fn serving(mut service: impl Service<Request<Body>>) -> impl FnMut(&[IpAddr]) -> Duration {
    move |clients| serve(&mut service, clients)
}

fn serve(service: &mut impl Service<Request<Body>>, clients: &[IpAddr]) -> Duration {
    let request = |&client: &IpAddr| {
        let builder = Request::builder().extension(ConnectInfo(SocketAddr::new(client, 40_000)));
        builder.header("x-forwarded-for", client.to_string()).body(Body::empty()).unwrap()
    };
    let requests: Vec<_> = clients.iter().map(request).collect();
    let start = Instant::now();
    for request in requests {
        assert!(black_box(&service.call(request).now_or_never()).is_some());
    }
    start.elapsed()
}
