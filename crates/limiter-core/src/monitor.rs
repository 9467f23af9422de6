use alloc::sync::{Arc, Weak};
use alloc::vec::Vec;
use core::fmt;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use portable_atomic::AtomicU64;

use crate::sync::Mutex;
use crate::telemetry::Telemetry;
use crate::{Decision, Nanos};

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
#[derive(Clone)]
pub struct Monitor(Arc<Shared>);

struct Shared {
    name: Arc<str>,
    shadow: AtomicBool,
    shadowed: AtomicU64,
    telemetry: Telemetry,
    limiters: Mutex<Vec<Weak<dyn HasWaiters>>>,
}

impl Monitor {
    /// The limiter's [name](crate::Options::name).
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// Whether the limiter is in [shadow mode](crate::Options::shadow).
    #[inline]
    pub fn is_shadow(&self) -> bool {
        self.0.shadow.load(Relaxed)
    }

    /// Turns shadow mode on or off. Turning it on lets every waiter go.
    pub fn set_shadow(&self, shadow: bool) {
        let was_shadow = self.is_shadow();
        self.0.shadow.store(shadow, Relaxed);
        if shadow && !was_shadow {
            let limiters = self.0.limiters.lock().clone();
            limiters.iter().filter_map(Weak::upgrade).for_each(|it| it.wake_first_waiters());
        }
    }

    /// How many requests shadow mode has let through that would have been refused.
    pub fn shadowed(&self) -> u64 {
        self.0.shadowed.load(Relaxed)
    }

    pub(crate) fn new(name: Arc<str>, shadow: bool) -> Self {
        Self(Arc::new(Shared {
            name,
            shadow: AtomicBool::new(shadow),
            shadowed: AtomicU64::new(0),
            telemetry: Telemetry::default(),
            limiters: Mutex::new(Vec::new()),
        }))
    }

    pub(crate) fn watch(&self, limiter: Weak<dyn HasWaiters>) {
        let mut limiters = self.0.limiters.lock();
        if limiters.len() == limiters.capacity() {
            limiters.retain(|limiter| limiter.strong_count() > 0);
        }
        limiters.push(limiter);
    }

    /// Counts a decision that shadow mode has already been applied to.
    #[inline(always)]
    pub(crate) fn count(&self, decision: &Decision) {
        if decision.is_ok_and(|allowed| allowed.shadowed.is_some()) {
            self.0.shadowed.fetch_add(1, Relaxed);
        }
        self.0.telemetry.decided(&self.0.name, decision);
    }

    pub(crate) fn count_wait(&self, waited: Nanos) {
        self.0.telemetry.waited(&self.0.name, waited);
    }

    /// A table has gained `change` keys, and holds `keys`.
    #[cfg(feature = "std")]
    #[inline]
    pub(crate) fn count_keys(&self, change: isize, keys: usize) {
        self.0.telemetry.resized(&self.0.name, change, keys);
    }
}

/// A limiter or table that may have callers waiting.
pub trait HasWaiters: Send + Sync {
    /// Makes the first in each queue try again.
    fn wake_first_waiters(&self);
}

impl fmt::Debug for Monitor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Monitor")
            .field("name", &self.name())
            .field("is_shadow", &self.is_shadow())
            .finish_non_exhaustive()
    }
}
