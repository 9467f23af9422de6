//! axum and actix-web pass the same tests, over real sockets.

use std::convert::Infallible;
use std::net::SocketAddr;

use futures::{StreamExt, stream};
use http::Request;
use http_body_util::BodyExt;
use limiter_testkit::shorthand::*;
use limiters::*;

use crate::support::*;

#[derive(Clone)]
struct Limits {
    clock: ManualClock,
    tokens: PolicyLimiter<str>,
    streams: StoreInFlight<str>,
    logins: StoreLockout<str>,
    hourly: Keyed<IpKey, SlidingLog>,
    minutely: Keyed<IpKey, SlidingLog>,
}

impl Limits {
    fn new() -> Self {
        let clock = ManualClock::paused();
        let store = memory(&clock);
        let log = |text| {
            Keyed::with_options(
                SlidingLog::new(quota(text)),
                Options::with_clock(clock.clone()).name(text),
            )
        };
        Self {
            tokens: store.limiter("tokens", plan("1000/day")).unwrap(),
            streams: store.in_flight("streams", 1).unwrap(),
            logins: store
                .lockout("login", BanRule::new(quota("2/hour"), secs(900)).unwrap())
                .unwrap(),
            hourly: log("10/hour"),
            minutely: log("1/min"),
            clock,
        }
    }

    async fn streamed(self) -> Rule {
        tokio::task::yield_now().await;
        let claim = self.tokens.key("ann").claim(1).and(self.streams.key("ann").claim(1));
        Rule::claim(claim).cost(500).settle_after_body(|end| {
            end.metered + end.bytes + if end.is_complete { 0 } else { 100 }
        })
    }

    fn priced(&self) -> Rule {
        let price = |response: &http::response::Parts| {
            response.headers["x-cost"].to_str().unwrap().parse::<u64>().unwrap()
        };
        Rule::claim(self.tokens.key("ann").claim(500)).settle(price)
    }

    async fn tokens_left(&self) -> u64 {
        left(self.tokens.peek("ann", 0).await)
    }
}

/// Two pieces of 3 bytes and 20 tokens each, and then the end or nothing more for ever.
fn pieces(
    meter: CostMeter,
    ends: bool,
) -> impl futures::Stream<Item = Result<axum::body::Bytes, Infallible>> {
    let pieces = stream::iter(["one", "two"]).inspect(move |_| meter.add(20));
    pieces.chain(stream::pending().take(usize::from(!ends))).map(|piece: &str| Ok(piece.into()))
}

fn proxies() -> Proxies {
    Proxies::trusted(ProxyHeader::XForwardedFor, ["127.0.0.1"]).unwrap()
}

fn as_teapot(_: Denied, response: &mut http::Response<axum::body::Bytes>) {
    (*response.status_mut(), *response.body_mut()) =
        (http::StatusCode::IM_A_TEAPOT, "later".into());
}

async fn serve_axum(limits: Limits) -> SocketAddr {
    use axum::routing::get;
    let hello = || get(async |ClientAddress(client)| client.to_string());
    let streaming = |ends| {
        let limits = limits.clone();
        get(async move |axum::Extension(meter)| axum::body::Body::from_stream(pieces(meter, ends)))
            .layer(RateLimitLayer::new_async(move |_| limits.clone().streamed()))
    };
    let (logins, priced) = (limits.logins.clone(), limits.clone());
    let app = axum::Router::new()
        .route("/", hello().layer(RateLimitLayer::per_address(quota("5/hour"))))
        .route(
            "/proxied",
            hello().layer(
                RateLimitLayer::per_network(
                    "nets",
                    quota("2/hour"),
                    Prefixes::new(24, 48).unwrap(),
                )
                .behind(proxies()),
            ),
        )
        .route(
            "/edited",
            hello().layer(
                RateLimitLayer::per_address(quota("1/hour"))
                    .headers(HeaderStyle::XRateLimit)
                    .on_refusal(as_teapot),
            ),
        )
        .route("/stream", streaming(true))
        .route("/endless", streaming(false))
        .route(
            "/priced",
            get(async || [("x-cost", "7")]).layer(RateLimitLayer::new(move |_| priced.priced())),
        )
        .route(
            "/login",
            get(async move || {
                Ok::<_, Refusal>(logins.attempt("ann").await?.remaining().to_string())
            }),
        )
        .route(
            "/stacked",
            hello()
                .layer::<_, Infallible>(RateLimitLayer::per_address_with(limits.minutely))
                .layer(RateLimitLayer::per_address_with(limits.hourly)),
        );
    serve(app).await
}

async fn serve_actix(limits: Limits) -> SocketAddr {
    use actix_web::{App, HttpResponse, HttpServer, web};
    use limiters::actix::{ClientAddress, RateLimit, Refusal};
    let app = move || {
        let hello = |path| {
            web::resource(path).to(async |ClientAddress(client): ClientAddress| client.to_string())
        };
        let streaming = |path, ends| {
            let limits = limits.clone();
            web::resource(path)
                .to(move |meter: web::ReqData<CostMeter>| async move {
                    HttpResponse::Ok().streaming(pieces(meter.into_inner(), ends))
                })
                .wrap(RateLimit::new_async(move |_| limits.clone().streamed()))
        };
        let login = async |limits: web::Data<Limits>| {
            Ok::<_, Refusal>(limits.logins.attempt("ann").await?.remaining().to_string())
        };
        let priced = limits.clone();
        App::new()
            .app_data(web::Data::new(limits.clone()))
            // Around the router, which allows no clone of a request.
            .wrap(RateLimit::new_async(async |_| Rule::exempt()))
            .service(hello("/").wrap(RateLimit::per_address(quota("5/hour"))))
            .service(
                hello("/proxied").wrap(
                    RateLimit::per_network("nets", quota("2/hour"), Prefixes::new(24, 48).unwrap())
                        .behind(proxies()),
                ),
            )
            .service(
                hello("/edited").wrap(
                    RateLimit::per_address(quota("1/hour"))
                        .headers(HeaderStyle::XRateLimit)
                        .on_refusal(as_teapot),
                ),
            )
            .service(streaming("/stream", true))
            .service(streaming("/endless", false))
            .service(
                web::resource("/priced")
                    .to(async || HttpResponse::Ok().insert_header(("x-cost", "7")).finish())
                    .wrap(RateLimit::new(move |_| priced.priced())),
            )
            .route("/login", web::get().to(login))
            .service(
                hello("/stacked")
                    .wrap(RateLimit::per_address_with(limits.minutely.clone()))
                    .wrap(RateLimit::per_address_with(limits.hourly.clone())),
            )
    };
    let server = HttpServer::new(app)
        .workers(3)
        .disable_signals()
        .h1_allow_half_closed(false)
        .bind("127.0.0.1:0")
        .unwrap();
    let address = server.addrs()[0];
    tokio::spawn(server.run());
    address
}

type Get<'a> = &'a dyn Fn(&str) -> http::request::Builder;

async fn all_workers_share_one_limit_whatever_a_client_invents(get: Get<'_>, _: Limits) {
    let first = call(get("/"), "").await;
    assert_eq!(first.body(), "127.0.0.1");
    assert_eq!(
        summary(&first, &["ratelimit-policy", "ratelimit"]),
        r#"200 | "5/hour";q=5;w=3600 | "5/hour";r=4;t=720"#
    );
    assert_eq!(
        count_admitted(50, |n| get("/").header("x-forwarded-for", format!("1.1.1.{n}"))).await,
        4
    );
    let refused = call(get("/"), "").await;
    assert_eq!(
        (refused.body().as_str(), refused.headers().contains_key("retry-after")),
        ("rate limit exceeded\n", true)
    );
}

async fn the_client_is_found_behind_a_proxy_and_grouped(get: Get<'_>, _: Limits) {
    let from = |client: String| {
        get("/proxied").header("x-forwarded-for", "1.1.1.1").header("x-forwarded-for", client)
    };
    assert_eq!(call(from("192.0.2.7".into()), "").await.body(), "192.0.2.7");
    assert_eq!(count_admitted(9, |n| from(format!("192.0.2.{n}"))).await, 1);
    assert_eq!(count_admitted(9, |n| from(format!("2001:db8:{}:{n}::1", n % 2))).await, 4);
}

async fn headers_and_refusals_can_be_changed(get: Get<'_>, _: Limits) {
    let names = ["x-ratelimit-limit", "x-ratelimit-remaining", "ratelimit"];
    assert_eq!(summary(&call(get("/edited"), "").await, &names), "200 | 1 | 0 | -");
    let refused = call(get("/edited"), "").await;
    assert_eq!(
        (summary(&refused, &names).as_str(), refused.body().as_str()),
        ("418 | 1 | 0 | -", "later")
    );
}

async fn a_stream_is_settled_and_its_seat_freed_when_it_ends(get: Get<'_>, limits: Limits) {
    let response = call(get("/stream"), "").await;
    assert_eq!(
        summary(&response, &["ratelimit-policy", "ratelimit"]),
        r#"200 | "tokens";q=1000;w=86400, "streams";q=1;qu="concurrent-requests" | "tokens";r=500;t=87, "streams";r=0"#
    );
    eventually("the seat is free", async || limits.streams.key("ann").free().await == Ok(1)).await;
    assert_eq!((response.body().as_str(), limits.tokens_left().await), ("onetwo", 1_000 - 46));
}

async fn a_stream_holds_its_seat_until_its_client_goes_away(get: Get<'_>, limits: Limits) {
    let (mut response, mut received) = (begin(get("/endless"), "").await, 0);
    while received < 6 {
        received += response.frame().await.unwrap().unwrap().into_data().unwrap().len();
    }
    assert_eq!(summary(&call(get("/stream"), "").await, &["retry-after"]), "429 | 1");
    assert_eq!(limits.tokens_left().await, 500);
    drop(response);
    eventually("the seat is free", async || limits.streams.key("ann").free().await == Ok(1)).await;
    assert_eq!(limits.tokens_left().await, 1_000 - 146);
}

async fn a_response_settles_its_cost(get: Get<'_>, limits: Limits) {
    assert_eq!(call(get("/priced"), "").await.status(), 200);
    assert_eq!(limits.tokens_left().await, 993);
}

async fn a_handler_refuses_with_a_question_mark(get: Get<'_>, _: Limits) {
    for expected in ["200 | -", "200 | -", "429 | 900"] {
        assert_eq!(summary(&call(get("/login"), "").await, &["retry-after"]), expected);
    }
}

async fn what_an_inner_limit_refuses_costs_an_outer_one_nothing(get: Get<'_>, limits: Limits) {
    let mut served = 0;
    for _ in 0..60 {
        served += count_admitted(1, |_| get("/stacked")).await;
        limits.clock.advance(secs(10));
    }
    assert_eq!(served, 10);
}

macro_rules! in_both {
    ($($test:ident),*) => {
        in_both!(@ on_axum, serve_axum, $($test)*);
        in_both!(@ on_actix, serve_actix, $($test)*);
    };
    (@ $module:ident, $serve:ident, $($test:ident)*) => {
        mod $module {
            use super::*;
            $(
                #[actix_web::test]
                async fn $test() {
                    let limits = Limits::new();
                    let address = $serve(limits.clone()).await;
                    super::$test(&|path| Request::get(format!("http://{address}{path}")), limits).await;
                }
            )*
        }
    };
}

in_both!(
    all_workers_share_one_limit_whatever_a_client_invents,
    the_client_is_found_behind_a_proxy_and_grouped,
    headers_and_refusals_can_be_changed,
    a_stream_is_settled_and_its_seat_freed_when_it_ends,
    a_stream_holds_its_seat_until_its_client_goes_away,
    a_response_settles_its_cost,
    a_handler_refuses_with_a_question_mark,
    what_an_inner_limit_refuses_costs_an_outer_one_nothing
);

/// The tests above each have an actix system, and so a limit of their own. This one has none.
#[tokio::test]
async fn workers_share_one_limit_under_plain_tokio_too() {
    let address = serve_actix(Limits::new()).await;
    assert_eq!(count_admitted(30, |_| Request::get(format!("http://{address}/"))).await, 5);
}
