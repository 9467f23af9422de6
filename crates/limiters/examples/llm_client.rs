//! Paces calls to an LLM service that allows 500 requests and 200,000 tokens a minute.
//!
//! A call's tokens are known only afterwards, so each reserves an estimate and settles later. The
//! service is a strict mock, and twenty minutes pass in a moment on Tokio's paused clock.

use std::collections::VecDeque;
use std::error::Error;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use limiter_core::TokioClock; // in `limiters` with the `tokio` feature
use limiters::*;
use tokio::time::{Instant, sleep, timeout};

const REQUESTS_A_MINUTE: u64 = 500;
const TOKENS_A_MINUTE: u64 = 200_000;
const ESTIMATE: u64 = 4_000;
const MINUTE: Duration = Duration::from_secs(60);
const MINUTES: u32 = 20;

#[derive(Clone)]
struct Client {
    requests: Limiter<SlidingLog>,
    tokens: Limiter<SlidingLog>,
    service: Arc<Service>,
}

impl Client {
    fn new(service: Arc<Service>) -> Result<Self, ConfigError> {
        let limit = |permits| {
            // The margin covers the time that a request spends on the network.
            let log =
                SlidingLog::new(Quota::new(permits, MINUTE)?).margin(Duration::from_millis(250))?;
            Ok::<_, ConfigError>(Limiter::with_clock(log, TokioClock::new()))
        };
        Ok(Self { requests: limit(REQUESTS_A_MINUTE)?, tokens: limit(TOKENS_A_MINUTE)?, service })
    }

    async fn complete(&self) -> Result<(), Denied> {
        let receipt =
            self.requests.claim(1).and(self.tokens.claim(ESTIMATE)).reserve_async().await?;
        match self.service.call().await {
            Ok(tokens) => receipt.settle([1, tokens]),
            Err(retry_after) => {
                self.requests.block_for(retry_after);
                receipt.cancel();
            }
        }
        Ok(())
    }
}

/// Counts over a rolling minute, and answers 429 to a call that would pass either limit.
struct Service(Mutex<Books>);

struct Books {
    random: fastrand::Rng,
    last_minute: VecDeque<(Instant, u64)>,
    tokens_served: u64,
    busiest_minute: u64,
    refusals: u64,
}

impl Service {
    fn new() -> Self {
        let random = fastrand::Rng::with_seed(7);
        Self(Mutex::new(Books {
            random,
            last_minute: VecDeque::new(),
            tokens_served: 0,
            busiest_minute: 0,
            refusals: 0,
        }))
    }

    fn books(&self) -> std::sync::MutexGuard<'_, Books> {
        self.0.lock().expect("the mock does not panic")
    }

    /// The tokens used, or the `Retry-After` of a 429.
    async fn call(&self) -> Result<u64, Duration> {
        let network = self.books().random.u64(10..200);
        sleep(Duration::from_millis(network)).await;
        let tokens = self.books().admit()?;
        sleep(Duration::from_millis(500 + 2 * tokens)).await;
        Ok(tokens)
    }
}

impl Books {
    fn admit(&mut self) -> Result<u64, Duration> {
        let (now, tokens) = (Instant::now(), self.random.u64(100..=1_900));
        self.last_minute.retain(|&(at, _)| now < at + MINUTE);
        let used = tokens + self.last_minute.iter().map(|&(_, tokens)| tokens).sum::<u64>();
        if used > TOKENS_A_MINUTE || self.last_minute.len() as u64 >= REQUESTS_A_MINUTE {
            self.refusals += 1;
            return Err(Duration::from_secs(5));
        }
        self.last_minute.push_back((now, tokens));
        self.tokens_served += tokens;
        self.busiest_minute = self.busiest_minute.max(used);
        Ok(tokens)
    }
}

#[tokio::main(flavor = "current_thread", start_paused = true)]
async fn main() -> Result<(), Box<dyn Error>> {
    let client = Client::new(Arc::new(Service::new()))?;
    let mut workers = tokio::task::JoinSet::new();
    for client in std::iter::repeat_n(client.clone(), 64) {
        workers.spawn(timeout(MINUTES * MINUTE, async move {
            while client.complete().await.is_ok() {}
        }));
    }
    workers.join_all().await;

    let books = client.service.books();
    let percent = 100 * books.tokens_served / (TOKENS_A_MINUTE * u64::from(MINUTES));
    println!(
        "64 workers, {MINUTES} minutes, {ESTIMATE} tokens reserved for calls that average 1000"
    );
    println!("429s: {}", books.refusals);
    println!("token quota used: {percent}%");
    println!("busiest minute: {} of {TOKENS_A_MINUTE} tokens", books.busiest_minute);
    if books.refusals > 0 || percent < 80 {
        return Err("the client drew a 429, or left more than a fifth of its quota unused".into());
    }
    Ok(())
}

#[test]
fn draws_no_429_and_uses_most_of_the_quota() {
    assert_eq!(main().map_err(|error| error.to_string()), Ok(()));
}
