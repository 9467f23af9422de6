use limiter_core::Outage;

/// Who decides when the store does not. Such a decision says why, in `degraded()`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum OnOutage {
    /// Each process enforces the whole limit by itself. It goes on from what it last knew of each key,
    /// and charges the store afterwards. For that it keeps a copy of its live keys in memory.
    Local,
    /// Everything is admitted, and nothing is counted.
    Allow,
    /// Everything is refused, with [`Reason::Unavailable`](limiter_core::Reason::Unavailable).
    Deny,
}

#[cfg_attr(not(any(feature = "metrics", feature = "tracing")), expect(unused_variables))]
pub(crate) fn count(store: &str, limiter: &str, outage: Outage) {
    #[cfg(feature = "metrics")]
    {
        let name = format!("limiter_{store}_degraded_total");
        metrics::describe_counter!(name.clone(), "Requests decided without the store, by cause");
        metrics::counter!(name, "limiter" => limiter.to_owned(), "outage" => outage.name())
            .increment(1);
    }
    #[cfg(feature = "tracing")]
    tracing::debug!(store, limiter, ?outage, "decided without the store");
}
