//! How long tests wait.

use std::time::{Duration, Instant};

/// The deadline for tests: the product's default if `LIMITER_TEST_DEFAULT_DEADLINE` is set, and else one
/// that no busy machine can keep a server silent for.
pub fn deadline() -> Duration {
    let is_default = std::env::var_os("LIMITER_TEST_DEFAULT_DEADLINE").is_some();
    Duration::from_millis(if is_default { 250 } else { 60_000 })
}

/// Polls until `is_so` holds.
///
/// # Panics
///
/// After a minute, saying `what` it waited for.
pub fn wait_until(what: &str, mut is_so: impl FnMut() -> bool) {
    let start = Instant::now();
    while !is_so() {
        assert!(start.elapsed() < Duration::from_secs(60), "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}
