//! Short ways to say what the tests keep saying.

use std::fmt::Debug;
use std::time::{Duration, Instant};

use limiter_core::{Decision, Denied, Outage, Quota, Reason};

/// The quota that `text` gives.
pub fn quota(text: &str) -> Quota {
    text.parse().expect("a valid quota")
}

/// So many milliseconds.
pub const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// So many seconds.
pub const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

/// What is left after an admission that the store made.
#[track_caller]
pub fn left(decision: Decision) -> u64 {
    let allowed = decision.expect("an admission");
    assert_eq!(allowed.degraded(), None);
    allowed.remaining()
}

/// The reason and the retry time of a refusal.
#[track_caller]
pub fn refusal<T: Debug>(result: Result<T, Denied>) -> (Reason, Option<Duration>) {
    let denied = result.expect_err("a refusal");
    (denied.reason(), denied.retry_after())
}

/// Why the store did not make `decision`, if it did not.
pub fn outage(decision: Decision) -> Option<Outage> {
    decision.map_or_else(|denied| denied.degraded(), |allowed| allowed.degraded())
}

/// Polls until `is_so`, for what happens in the background. It panics after a minute.
pub async fn eventually(what: &str, mut is_so: impl AsyncFnMut() -> bool) {
    let start = Instant::now();
    while !is_so().await {
        assert!(start.elapsed() < secs(60), "gave up waiting until {what}");
        tokio::time::sleep(ms(2)).await;
    }
}
