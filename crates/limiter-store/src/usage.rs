use std::time::Duration;

use limiter_core::Quota;

/// Where one key stands under its plan.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Usage {
    /// In the order of the plan. There are none if that is unlimited or zero.
    pub limits: Vec<LimitUsage>,
    /// How much longer the key is blocked, if it is. Nothing remains meanwhile.
    pub blocked_for: Option<Duration>,
}

/// Where one key stands under one limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LimitUsage {
    /// The limit's quota.
    pub quota: Quota,
    /// How many permits could be taken now.
    pub remaining: u64,
    /// How long until the limit is as if it had never been used.
    pub reset_after: Duration,
}
