//! A strict mock of an LLM service, with OpenAI's headers. Somebody else spends half of its quota.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{AppendHeaders, IntoResponse};
use axum::{Json, Router};
use serde_json::json;

const QUOTAS: [(&str, f64); 2] = [("requests", 600.0), ("tokens", 60_000.0)];

pub(crate) struct Books {
    random: fastrand::Rng,
    left: [f64; 2],
    refilled_at: Instant,
    pub(crate) served: u32,
    pub(crate) refused: u32,
}

pub(crate) fn new() -> (Router, Arc<Mutex<Books>>) {
    let (random, left) = (fastrand::Rng::with_seed(7), QUOTAS.map(|(_, quota)| quota));
    let books = Arc::new(Mutex::new(Books {
        random,
        left,
        refilled_at: Instant::now(),
        served: 0,
        refused: 0,
    }));
    (Router::new().fallback(answer).with_state(Arc::clone(&books)), books)
}

async fn answer(State(books): State<Arc<Mutex<Books>>>) -> impl IntoResponse {
    let (status, headers, tokens) = books.lock().expect("the mock does not panic").admit();
    tokio::time::sleep(Duration::from_millis(10 + tokens / 10)).await;
    (status, AppendHeaders(headers), Json(json!({ "usage": { "total_tokens": tokens } })))
}

impl Books {
    fn admit(&mut self) -> (StatusCode, Vec<(String, String)>, u64) {
        let (now, tokens) = (Instant::now(), self.random.u64(10..=190));
        let minutes = (now - std::mem::replace(&mut self.refilled_at, now)).as_secs_f64() / 60.0;
        // A quarter before the first call, and a quarter in the middle of the clients' first burst.
        let others_share = if matches!(self.served, 0 | 50) { 0.25 } else { 0.0 };
        for (left, (_, quota)) in self.left.iter_mut().zip(QUOTAS) {
            *left = (*left + minutes * quota).min(quota) - others_share * quota;
        }
        let after = [self.left[0] - 1.0, self.left[1] - tokens as f64];
        let status = if after.iter().all(|&left| left >= 0.0) {
            (self.left, self.served) = (after, self.served + 1);
            StatusCode::OK
        } else {
            self.refused += 1;
            StatusCode::TOO_MANY_REQUESTS
        };
        let headers = self.left.iter().zip(QUOTAS).flat_map(|(left, (unit, quota))| {
            let whole_in = format!("{:.3}s", 60.0 * (quota - left) / quota);
            [
                ("limit", quota.to_string()),
                ("remaining", left.floor().to_string()),
                ("reset", whole_in),
            ]
            .map(|(field, value)| (format!("x-ratelimit-{field}-{unit}"), value))
        });
        (status, headers.collect(), tokens)
    }
}
