use alloc::sync::{Arc, Weak};

use crate::budget::{Budget, Purpose, WAITER_BYTES};
use crate::clock::SteadyClock;
use crate::monitor::HasWaiters;
use crate::{Allowed, Decision, Denied, Monitor, Nanos, Options};

/// What the decisions of one limiter or table share, in memory or in another store.
#[derive(Debug)]
pub struct Context {
    /// The limiter's time.
    pub clock: SteadyClock,
    /// The limiter's name and shadow mode.
    pub monitor: Monitor,
    /// The limiter's memory ceiling.
    pub budget: Arc<Budget>,
    max_waiters: usize,
}

impl Context {
    /// The context that `options` describe.
    pub fn new(options: &Options) -> Self {
        let own_monitor = || {
            Monitor::new(options.name.clone().unwrap_or_else(|| "default".into()), options.shadow)
        };
        Self {
            clock: options.clock.clone(),
            monitor: options.monitor.clone().unwrap_or_else(own_monitor),
            budget: Arc::new(Budget::new(options.max_bytes)),
            max_waiters: options.max_waiters,
        }
    }

    /// Has `limiter`'s waiters woken whenever shadow mode is turned on.
    pub fn wake_on_shadow(&self, limiter: Weak<impl HasWaiters + 'static>) {
        self.monitor.watch(limiter);
    }

    /// Whether one more caller may join a queue of `waiters`.
    pub fn has_room_for_waiter(&self, waiters: usize) -> bool {
        waiters < self.max_waiters && self.budget.has_room(Purpose::Growth, WAITER_BYTES)
    }

    /// Counts a final decision, and returns it as the caller gets it: admitted, in shadow mode.
    #[inline(always)]
    pub fn report(&self, decision: Decision) -> Decision {
        let decision = match decision {
            Err(denied) if self.monitor.is_shadow() => Ok(overlook(denied)),
            other => other,
        };
        self.monitor.count(&decision);
        decision
    }

    /// Records how long a caller was in the queue.
    pub fn report_wait(&self, waited: Nanos) {
        self.monitor.count_wait(waited);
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
