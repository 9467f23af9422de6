//! Counters and events. With their features off this compiles to nothing. Keys never reach here.
#![cfg_attr(not(any(feature = "metrics", feature = "tracing")), allow(unused_variables))]

use crate::{Decision, Nanos};

#[derive(Debug, Default)]
pub(crate) struct Telemetry {
    /// Registered on first use, so that the recorder may be installed after the limiter is made.
    #[cfg(feature = "metrics")]
    handles: std::sync::OnceLock<Handles>,
}

#[cfg(feature = "metrics")]
#[derive(Debug)]
struct Handles {
    allowed: metrics::Counter,
    denied: metrics::Counter,
    shadowed: metrics::Counter,
    waits: metrics::Histogram,
    keys: std::sync::OnceLock<metrics::Gauge>,
}

impl Telemetry {
    #[inline]
    pub(crate) fn decided(&self, limiter: &str, decision: &Decision) {
        #[cfg(feature = "metrics")]
        match decision {
            Ok(allowed) if allowed.shadowed.is_none() => self.handles(limiter).allowed.increment(1),
            Ok(_) => self.handles(limiter).shadowed.increment(1),
            Err(_) => self.handles(limiter).denied.increment(1),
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
        self.handles(limiter).waits.record(waited);
        #[cfg(feature = "tracing")]
        tracing::debug!(limiter, ?waited, "waited");
    }

    #[cfg(feature = "std")]
    #[inline]
    pub(crate) fn resized(&self, limiter: &str, keys: usize) {
        #[cfg(feature = "metrics")]
        {
            let register = || metrics::gauge!("limiter_keys", "limiter" => limiter.to_owned());
            self.handles(limiter).keys.get_or_init(register).set(keys as f64);
        }
        #[cfg(feature = "tracing")]
        tracing::trace!(limiter, keys, "resized");
    }

    #[cfg(feature = "metrics")]
    fn handles(&self, limiter: &str) -> &Handles {
        self.handles.get_or_init(|| {
            let decisions = |outcome: &'static str| {
                let labels = [("limiter", limiter.to_owned()), ("outcome", outcome.to_owned())];
                metrics::counter!("limiter_decisions_total", &labels)
            };
            Handles {
                allowed: decisions("allowed"),
                denied: decisions("denied"),
                shadowed: decisions("shadowed"),
                waits: metrics::histogram!("limiter_wait_seconds", "limiter" => limiter.to_owned()),
                keys: std::sync::OnceLock::new(),
            }
        })
    }
}
