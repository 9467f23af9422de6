//! `examples/server` over real sockets, in each store. Outside memory it has two replicas.

#[path = "../../../../crates/limiters/examples/server/app.rs"]
mod app;
#[path = "../../../../crates/limiters/examples/server/database.rs"]
mod database;

use std::net::SocketAddr;

use http::Request;
use http::request::Builder;
use limiter_testkit::shorthand::*;
use limiters::*;

use crate::support::*;

struct Replicas([SocketAddr; 2], ManualClock);

impl Replicas {
    async fn start(url: &str) -> Self {
        let clock = ManualClock::paused();
        let replica = async || {
            let proxies = Proxies::trusted(ProxyHeader::XForwardedFor, ["10.0.0.0/8"]).unwrap();
            serve(app::build(&open(url, &clock).await, proxies).unwrap()).await
        };
        let first = replica().await;
        Self([first, if url == "memory" { first } else { replica().await }], clock)
    }

    fn get(&self, turn: usize, path: &str, key: &str) -> Builder {
        Request::get(format!("http://{}{path}", self.0[turn % 2])).header("x-api-key", key)
    }
}

#[tokio::test]
async fn an_address_gets_five_a_minute_whatever_it_invents() {
    in_each_store(async |url| {
        let replicas = Replicas::start(url).await;
        let first = call(replicas.get(0, "/", ""), "").await;
        assert_eq!(first.body(), "Hello, 127.0.0.1\n");
        assert_eq!(
            summary(&first, &["ratelimit-policy", "ratelimit"]),
            r#"200 | "anonymous";q=5;w=60 | "anonymous";r=4;t=60"#
        );
        let inventive = |n: usize| {
            replicas.get(n, "/", &n.to_string()).header("x-forwarded-for", format!("1.1.1.{n}"))
        };
        assert_eq!(count_admitted(50, inventive).await, 4);
    })
    .await;
}

#[tokio::test]
async fn plans_and_organisations_are_charged_together_or_not_at_all() {
    in_each_store(async |url| {
        let replicas = Replicas::start(url).await;
        let burst = async |key, calls| count_admitted(calls, |n| replicas.get(n, "/", key)).await;
        assert_eq!([burst("ann", 30).await, burst("bob", 120).await, burst("cy", 120).await], [10, 100, 50]);
        let refused = call(replicas.get(1, "/", "cy"), "").await;
        assert_eq!(
            summary(&refused, &["ratelimit", "retry-after"]),
            r#"429 | "user/s";r=50;t=1, "user/min";r=550;t=1, "user/month";r=99950;t=2678400, "organisation";r=0;t=1 | 1"#
        );
        replicas.1.advance(secs(1));
        assert_eq!(burst("ann", 30).await, 10);
        let usage = call(replicas.get(0, "/usage", "ann"), "").await;
        assert_eq!(usage.body(), "0 left of 10/s\n0 left of 20/min\n980 left of 1000/month\n");
    })
    .await;
}

#[tokio::test]
async fn three_exports_stream_at_a_time() {
    in_each_store(async |url| {
        let replicas = Replicas::start(url).await;
        let export = async |turn, key| begin(replicas.get(turn, "/export", key), "").await;
        let mut running =
            vec![export(0, "bob").await, export(1, "bob").await, export(0, "bob").await];
        assert!(running.iter().all(|response| response.status() == 200));
        assert_eq!(summary(&export(1, "bob").await, &["retry-after"]), "429 | 1");
        assert_eq!(export(1, "cy").await.status(), 200);
        let usage = call(replicas.get(0, "/usage", "bob"), "").await;
        assert!(usage.body().starts_with("97 left"), "{}", usage.body());
        running.pop();
        eventually("the seat is free", async || export(1, "bob").await.status() == 200).await;
    })
    .await;
}

#[tokio::test]
async fn five_of_fifty_parallel_guesses_are_evaluated() {
    in_each_store(async |url| {
        let replicas = Replicas::start(url).await;
        let login = async |turn, password: &str| {
            let form = replicas
                .get(turn, "/login", "")
                .method("POST")
                .header("content-type", "application/x-www-form-urlencoded");
            call(form, &format!("user=ann&password={password}")).await
        };
        for _ in 0..10 {
            assert_eq!(login(0, "wonderland").await.status(), 200);
        }
        // The first replica's store has had the last success by the time that it answers this.
        call(replicas.get(0, "/usage", "ann"), "").await;
        let guesses = futures::future::join_all((0..50).map(|turn| login(turn, "guess"))).await;
        let count = |status| guesses.iter().filter(|response| response.status() == status).count();
        assert_eq!([count(401), count(429)], [5, 45]);
        replicas.1.advance(secs(30));
        assert_eq!(summary(&login(1, "wonderland").await, &["retry-after"]), "429 | 870");
    })
    .await;
}
