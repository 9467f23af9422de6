//! Counters and events. With their features off this compiles to nothing. Keys never reach here.
#![cfg_attr(not(all(feature = "metrics", feature = "tracing")), allow(unused_variables))]

#[cfg(feature = "metrics")]
use std::sync::{OnceLock, atomic::AtomicIsize, atomic::Ordering::Relaxed};

use crate::{Decision, Nanos};

#[derive(Default)]
pub(crate) struct Telemetry {
    /// Registered on first use, so that the recorder may be installed after the limiter is made.
    #[cfg(feature = "metrics")]
    handles: OnceLock<Box<Handles>>,
    #[cfg(feature = "metrics")]
    keys: OnceLock<metrics::Gauge>,
    #[cfg(feature = "metrics")]
    unreported_keys: AtomicIsize,
}

#[cfg(feature = "metrics")]
const REASONS: usize = crate::Reason::Closed as usize + 1;

#[cfg(feature = "metrics")]
struct Handles {
    allowed: metrics::Counter,
    /// By reason, and registered as each is first seen.
    denied: [OnceLock<metrics::Counter>; REASONS],
    shadowed: [OnceLock<metrics::Counter>; REASONS],
    waits: metrics::Histogram,
}

impl Telemetry {
    #[inline]
    pub(crate) fn decided(&self, limiter: &str, decision: &Decision) {
        #[cfg(feature = "metrics")]
        if let Some(handles) = self.handles(limiter) {
            let by_reason = |counters: &[OnceLock<_>], outcome, reason: crate::Reason| {
                let register = || decisions(limiter, outcome, reason.name());
                registered(&counters[reason as usize], register).inspect(|it| it.increment(1));
            };
            match decision.map(|allowed| allowed.shadowed) {
                Ok(None) => handles.allowed.increment(1),
                Ok(Some(reason)) => by_reason(&handles.shadowed, "shadowed", reason),
                Err(denied) => by_reason(&handles.denied, "denied", denied.reason),
            }
        }
        #[cfg(feature = "tracing")]
        match decision {
            Ok(allowed) => match allowed.shadowed {
                None => tracing::trace!(limiter, remaining = allowed.remaining, "allowed"),
                Some(reason) => tracing::debug!(limiter, ?reason, "shadowed"),
            },
            Err(denied) => {
                let (reason, retry_after) = (denied.reason, denied.retry_after());
                tracing::debug!(limiter, ?reason, ?retry_after, "denied");
            }
        }
    }

    pub(crate) fn waited(&self, limiter: &str, waited: Nanos) {
        let waited = core::time::Duration::from(waited);
        #[cfg(feature = "metrics")]
        self.handles(limiter).inspect(|handles| handles.waits.record(waited));
        #[cfg(feature = "tracing")]
        tracing::debug!(limiter, ?waited, "waited");
    }

    /// The gauge moves by `change`, because tables of one name share it.
    #[cfg(feature = "std")]
    #[inline]
    pub(crate) fn resized(&self, limiter: &str, change: isize, keys: usize) {
        #[cfg(feature = "metrics")]
        {
            let register = || {
                metrics::describe_gauge!("limiter_keys", "Keys held in memory");
                metrics::gauge!("limiter_keys", "limiter" => limiter.to_owned())
            };
            let unreported = self.unreported_keys.swap(0, Relaxed) + change;
            match registered(&self.keys, register) {
                Some(gauge) => gauge.increment(unreported as f64),
                None => _ = self.unreported_keys.fetch_add(unreported, Relaxed),
            }
        }
        #[cfg(feature = "tracing")]
        tracing::trace!(limiter, keys, "resized");
    }

    #[cfg(feature = "metrics")]
    #[inline]
    fn handles(&self, limiter: &str) -> Option<&Handles> {
        registered(&self.handles, || {
            metrics::describe_counter!(
                "limiter_decisions_total",
                "Requests decided, by outcome and reason"
            );
            metrics::describe_histogram!(
                "limiter_wait_seconds",
                metrics::Unit::Seconds,
                "Time that callers queued"
            );
            Box::new(Handles {
                allowed: decisions(limiter, "allowed", "none"),
                denied: Default::default(),
                shadowed: Default::default(),
                waits: metrics::histogram!("limiter_wait_seconds", "limiter" => limiter.to_owned()),
            })
        })
        .map(|handles| &**handles)
    }
}

#[cfg(feature = "metrics")]
fn decisions(limiter: &str, outcome: &'static str, reason: &'static str) -> metrics::Counter {
    let limiter = limiter.to_owned();
    metrics::counter!("limiter_decisions_total", "limiter" => limiter, "outcome" => outcome, "reason" => reason)
}

/// The handles in `cell`, or `None` for a call that the recorder itself makes while registering.
#[cfg(feature = "metrics")]
#[inline]
fn registered<T>(cell: &OnceLock<T>, register: impl FnOnce() -> T) -> Option<&T> {
    thread_local!(static IS_REGISTERING: core::cell::Cell<bool> = const { core::cell::Cell::new(false) });

    struct Registering;

    impl Drop for Registering {
        fn drop(&mut self) {
            IS_REGISTERING.set(false);
        }
    }

    cell.get().or_else(|| {
        let _registering = (!IS_REGISTERING.replace(true)).then(|| Registering)?;
        // Outside `get_or_init`, which is a lock.
        let handles = register();
        Some(cell.get_or_init(|| handles))
    })
}
