use alloc::sync::Arc;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use portable_atomic::AtomicU64;

use crate::telemetry::Telemetry;
use crate::{Allowed, Decision, Denied, Nanos, Options};

/// The operator's view of a limiter: its name and its shadow mode. Clones share them.
///
/// ```
/// use limiter_bucket::TokenBucket;
/// use limiter_core::{Limiter, Reason};
///
/// let limiter = Limiter::new(TokenBucket::new("1/hour".parse()?));
/// limiter.monitor().set_shadow(true);
/// assert_eq!(limiter.try_acquire()?.shadowed(), None);
/// assert_eq!(limiter.try_acquire()?.shadowed(), Some(Reason::Limited));
/// assert_eq!(limiter.monitor().shadowed(), 1);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Monitor(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    name: Arc<str>,
    shadow: AtomicBool,
    shadowed: AtomicU64,
    telemetry: Telemetry,
}

impl Monitor {
    /// The limiter's [name](Options::name).
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// Whether the limiter is in [shadow mode](Options::shadow).
    #[inline]
    pub fn is_shadow(&self) -> bool {
        self.0.shadow.load(Relaxed)
    }

    /// Turns shadow mode on or off.
    pub fn set_shadow(&self, shadow: bool) {
        self.0.shadow.store(shadow, Relaxed);
    }

    /// How many requests shadow mode has let through that would have been refused.
    pub fn shadowed(&self) -> u64 {
        self.0.shadowed.load(Relaxed)
    }

    fn new(options: &Options) -> Self {
        Self(Arc::new(Shared {
            name: Arc::clone(&options.name),
            shadow: AtomicBool::new(options.shadow),
            shadowed: AtomicU64::new(0),
            telemetry: Telemetry::default(),
        }))
    }
}

/// What the decisions of one limiter or table share, in memory or in another store.
#[derive(Debug)]
pub struct Context {
    /// The limiter's time.
    pub clock: crate::clock::SteadyClock,
    /// The limiter's name and shadow mode.
    pub monitor: Monitor,
    /// The most callers that may wait for one limit or key.
    pub max_waiters: usize,
}

impl Context {
    /// The context that `options` describe.
    pub fn new(options: &Options) -> Self {
        let monitor = options.monitor.clone().unwrap_or_else(|| Monitor::new(options));
        Self { clock: options.clock.clone(), monitor, max_waiters: options.max_waiters }
    }

    /// Counts a final decision, and returns it as the caller gets it: admitted, in shadow mode.
    #[inline(always)]
    pub fn report(&self, decision: Decision) -> Decision {
        let decision = match decision {
            Err(denied) if self.monitor.is_shadow() => {
                self.monitor.0.shadowed.fetch_add(1, Relaxed);
                Ok(overlook(denied))
            }
            other => other,
        };
        self.monitor.0.telemetry.decided(&self.monitor.0.name, &decision);
        decision
    }

    /// Counts a decision that shadow mode has already been applied to.
    pub(crate) fn count(&self, decision: &Decision) {
        if matches!(decision, Ok(Allowed { shadowed: Some(_), .. })) {
            self.monitor.0.shadowed.fetch_add(1, Relaxed);
        }
        self.monitor.0.telemetry.decided(&self.monitor.0.name, decision);
    }

    /// Records how long a caller was in the queue.
    pub fn report_wait(&self, waited: Nanos) {
        self.monitor.0.telemetry.waited(&self.monitor.0.name, waited);
    }

    #[cfg(feature = "std")]
    pub(crate) fn report_keys(&self, keys: usize) {
        self.monitor.0.telemetry.resized(&self.monitor.0.name, keys);
    }
}

/// The admission that shadow mode gives in place of `denied`.
#[inline]
pub(crate) fn overlook(denied: Denied) -> Allowed {
    let reset_after = denied.retry_after().map_or(Nanos::ZERO, |_| denied.wait);
    Allowed {
        shadowed: Some(denied.reason),
        degraded: denied.degraded(),
        ..Allowed::new(0, reset_after)
    }
}
