/// Makes any call to a store block the thread, in place of `.await`.
///
/// ```
/// use limiter_core::Options;
/// use limiter_store::{Blocking, Engine, OnOutage};
///
/// let engine = Engine::in_memory(Options::new());
/// let jobs = engine.limiter("jobs", "5/s".parse()?, OnOutage::Deny, Options::new())?;
/// assert_eq!(jobs.acquire("reports").blocking()?.remaining(), 4);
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
