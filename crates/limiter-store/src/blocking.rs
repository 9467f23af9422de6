use std::cell::Cell;

thread_local!(static IS_BLOCKING: Cell<bool> = const { Cell::new(false) });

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
        with_blocking(true, || pollster::block_on(self))
    }
}

impl<F: Future> Blocking for F {}

/// Whether this thread is in [`Blocking::blocking`]. It would only wait for the store, so a store may do
/// its work here and spare it two wake-ups.
pub fn caller_is_blocking() -> bool {
    IS_BLOCKING.get()
}

/// Runs `send`, whose calls to a store nobody waits for.
pub(crate) fn in_background<T>(send: impl FnOnce() -> T) -> T {
    with_blocking(false, send)
}

fn with_blocking<T>(is_blocking: bool, work: impl FnOnce() -> T) -> T {
    struct Restore(bool);

    impl Drop for Restore {
        fn drop(&mut self) {
            IS_BLOCKING.set(self.0);
        }
    }

    let _restore = Restore(IS_BLOCKING.replace(is_blocking));
    work()
}
