/// Makes any of this crate's calls block the thread, in place of `.await`.
///
/// ```no_run
/// use limiter_bucket::TokenBucket;
/// use limiter_redis::{Blocking, OnOutage, Redis, RedisLimiter};
///
/// let redis = Redis::connect_blocking("redis://127.0.0.1")?;
/// let jobs = RedisLimiter::new(&redis, "jobs", TokenBucket::new("5/s".parse()?), OnOutage::Deny)?;
/// jobs.acquire("reports").blocking()?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// Like any blocking call it does not belong in async code, where it may stop the very thread that
/// the connection runs on.
pub trait Blocking: Future + Sized {
    /// Blocks the thread until the call is complete.
    fn blocking(self) -> Self::Output {
        pollster::block_on(self)
    }
}

impl<F: Future> Blocking for F {}
