use std::task::Waker;
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::task::AbortHandle;
use tokio::time::{Instant, sleep_until};

use super::alarm::Alarm;
use super::source::Clock;
use super::system::SYSTEM;

/// Tokio's time: limiters and their cleaning follow `tokio::time::pause` and `advance`.
///
/// Waiting works under Tokio without this clock; it is for tests on paused time.
///
/// ```
/// use limiter_bucket::TokenBucket;
/// use limiter_core::{Limiter, TokioClock};
///
/// # #[tokio::main(flavor = "current_thread", start_paused = true)]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let limiter = Limiter::with_clock(TokenBucket::new("1/hour".parse()?), TokioClock::new());
/// let start = tokio::time::Instant::now();
/// limiter.acquire_async().await?;
/// limiter.acquire_async().await?;
/// assert_eq!(start.elapsed().as_secs(), 3600);
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct TokioClock {
    runtime: Handle,
    started: Instant,
    since_epoch: Duration,
}

impl TokioClock {
    /// The clock of the current runtime.
    ///
    /// # Panics
    ///
    /// Outside a Tokio runtime.
    #[expect(clippy::new_without_default, reason = "a default should not need a runtime")]
    pub fn new() -> Self {
        Self {
            runtime: Handle::current(),
            started: Instant::now(),
            since_epoch: SYSTEM.now().into(),
        }
    }
}

impl Clock for TokioClock {
    fn now(&self) -> Duration {
        // Outside its runtime, Tokio would answer with real time.
        let _context = self.runtime.enter();
        self.since_epoch + self.started.elapsed()
    }

    fn alarm(&self, at: Duration, waker: Waker) -> Alarm {
        let deadline = self.started + at.saturating_sub(self.since_epoch);
        let task = self.runtime.spawn(async move {
            sleep_until(deadline).await;
            waker.wake();
        });
        Alarm::new(AbortOnDrop(task.abort_handle()))
    }

    fn chore(&self, at: Duration, waker: Waker) -> Alarm {
        self.alarm(at, waker)
    }
}

struct AbortOnDrop(AbortHandle);

impl Drop for AbortOnDrop {
    fn drop(&mut self) {
        self.0.abort();
    }
}
