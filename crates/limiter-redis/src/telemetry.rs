//! Counters and events for outages. With their features off this compiles to nothing. Keys never
//! reach here.
#![cfg_attr(not(all(feature = "metrics", feature = "tracing")), allow(unused_variables))]

use limiter_core::Outage;

use crate::RedisError;

/// A decision was made without Redis.
pub(crate) fn degraded(limiter: &str, outage: Outage) {
    #[cfg(feature = "metrics")]
    metrics::counter!(
        "limiter_redis_degraded_total", "limiter" => limiter.to_owned(), "outage" => label(outage)
    )
    .increment(1);
    #[cfg(feature = "tracing")]
    tracing::debug!(limiter, ?outage, "decided without Redis");
}

pub(crate) fn server_lost(server: &str, error: &RedisError) {
    #[cfg(feature = "metrics")]
    {
        let labels = [("server", server.to_owned()), ("outage", label(error.cause()).to_owned())];
        metrics::counter!("limiter_redis_outages_total", &labels).increment(1);
    }
    #[cfg(feature = "tracing")]
    tracing::warn!(server, %error, "Redis is unavailable");
}

pub(crate) fn server_back(server: &str) {
    #[cfg(feature = "metrics")]
    metrics::counter!("limiter_redis_recoveries_total", "server" => server.to_owned()).increment(1);
    #[cfg(feature = "tracing")]
    tracing::info!(server, "Redis is back");
}

/// A server that is up refused a call, as when it is out of memory.
pub(crate) fn call_rejected(server: &str, error: &RedisError) {
    #[cfg(feature = "tracing")]
    tracing::warn!(server, %error, "Redis rejected a call");
}

#[cfg(feature = "metrics")]
fn label(outage: Outage) -> &'static str {
    match outage {
        Outage::Timeout => "timeout",
        Outage::Disconnected => "disconnected",
        Outage::Overloaded => "overloaded",
        Outage::BadValue => "bad_value",
        _ => "rejected",
    }
}
