//! Counters and events for outages. With their features off this compiles to nothing. Keys never
//! reach here.
#![cfg_attr(not(all(feature = "metrics", feature = "tracing")), allow(unused_variables))]

use crate::RedisError;

pub(crate) fn server_lost(server: &str, error: &RedisError) {
    #[cfg(feature = "metrics")]
    {
        let labels = [("server", server.to_owned()), ("outage", error.cause().name().to_owned())];
        metrics::describe_counter!("limiter_redis_outages_total", "Times that a server was lost");
        metrics::describe_counter!(
            "limiter_redis_recoveries_total",
            "Times that a server came back"
        );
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
