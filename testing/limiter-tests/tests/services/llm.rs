//! Two processes call a strict LLM service that allows 500 requests and 200,000 tokens a minute. Each call
//! reserves 4,000 tokens and uses about 1,000. Twenty minutes pass in a moment, on Tokio's paused clock.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use http::{HeaderMap, StatusCode};
use limiter_testkit::shorthand::*;
use limiters::parts::Engine;
use limiters::*;
use tokio::time::{Instant, sleep, timeout};

const TOKENS: u64 = 200_000;
const MINUTES: u64 = 20;

#[derive(Clone, Copy, PartialEq)]
enum Counting {
    RollingMinute,
    Bucket,
}

struct Service {
    counting: Counting,
    random: fastrand::Rng,
    last_minute: VecDeque<(Instant, u64)>,
    level: (Instant, f64),
    served: u64,
    refusals: u64,
}

impl Service {
    fn left(&mut self) -> u64 {
        let now = Instant::now();
        self.last_minute.retain(|&(at, _)| now < at + secs(60));
        let refill = (now - self.level.0).as_secs_f64() * TOKENS as f64 / 60.0;
        self.level = (now, (self.level.1 - refill).max(0.0));
        TOKENS
            - match self.counting {
                Counting::RollingMinute => self.last_minute.iter().map(|it| it.1).sum(),
                Counting::Bucket => self.level.1.ceil() as u64,
            }
    }

    fn spend(&mut self, tokens: u64) -> bool {
        let fits = tokens <= self.left();
        if fits {
            self.last_minute.push_back((Instant::now(), tokens));
            self.level.1 += tokens as f64;
        }
        fits
    }

    fn answer(&mut self) -> (StatusCode, HeaderMap, u64) {
        let tokens = self.random.u64(100..=1_900);
        let status =
            if self.spend(tokens) { StatusCode::OK } else { StatusCode::TOO_MANY_REQUESTS };
        *(if status == 200 { &mut self.served } else { &mut self.refusals }) += tokens;
        let headers =
            [("x-ratelimit-limit-tokens", TOKENS), ("x-ratelimit-remaining-tokens", self.left())];
        (
            status,
            headers
                .into_iter()
                .map(|(name, value)| (name.parse().unwrap(), value.into()))
                .collect(),
            tokens,
        )
    }
}

/// The percentage of the quota that the clients use, when a third party spends `others` before they start.
async fn share_used(counting: Counting, others: u64) -> u64 {
    let service = Arc::new(Mutex::new(Service {
        counting,
        random: fastrand::Rng::with_seed(7),
        last_minute: VecDeque::new(),
        level: (Instant::now(), 0.0),
        served: 0,
        refusals: 0,
    }));
    assert!(service.lock().unwrap().spend(others));
    let store =
        Store::over(Engine::in_memory(Options::with_clock(TokioClock::new())), OnOutage::Deny);
    let key = |name, text| {
        let plan: Plan = match counting {
            Counting::RollingMinute => SlidingLog::new(quota(text)).margin(ms(250)).unwrap().into(),
            Counting::Bucket => quota(text).into(),
        };
        store.limiter::<str>(name, plan).unwrap().key("llm")
    };
    let seats = store.in_flight::<str>("calls", 20).unwrap().key("llm");
    let upstream =
        Upstream::new(key("requests", "500/min")).tokens(key("tokens", "200000/min")).seats(seats);
    let mut workers = tokio::task::JoinSet::new();
    for pacer in [(); 2].map(|()| Pacer::new(upstream.clone())).iter().cycle().take(64) {
        let (pacer, service) = (pacer.clone(), Arc::clone(&service));
        workers.spawn(timeout(secs(60 * MINUTES), async move {
            let call = Call::new().cost(4_000);
            while let Ok(sent) = pacer.admit("", &call).await {
                let network = service.lock().unwrap().random.u64(10..200);
                sleep(ms(network)).await;
                let (status, headers, tokens) = service.lock().unwrap().answer();
                sleep(ms(500 + 2 * tokens)).await;
                let _seat = sent.follow(status, &headers).await;
                call.settle(tokens);
            }
        }));
    }
    workers.join_all().await;
    let service = service.lock().unwrap();
    assert_eq!(service.refusals, 0);
    100 * service.served / (TOKENS * MINUTES)
}

#[tokio::test(start_paused = true)]
async fn clients_draw_no_429_and_use_most_of_the_quota() {
    let mut shares = Vec::new();
    for counting in [Counting::RollingMinute, Counting::Bucket] {
        shares.push([share_used(counting, 0).await, share_used(counting, TOKENS / 2).await]);
    }
    println!("{shares:?}");
    assert!(shares.iter().flatten().all(|&share| share >= 80), "{shares:?}");
}
