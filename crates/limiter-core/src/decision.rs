use core::fmt;
use core::time::Duration;

use crate::Nanos;

/// A limiter's answer.
pub type Decision = Result<Allowed, Denied>;

/// A request was admitted. Describes the limit just after the charge.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Allowed {
    pub(crate) remaining: u64,
    pub(crate) reset_after: Nanos,
    pub(crate) delay: Nanos,
    pub(crate) degraded: Option<Outage>,
    pub(crate) shadowed: Option<Reason>,
}

impl Allowed {
    /// An admission that leaves `remaining` permits, and a full limit in `reset_after`.
    #[inline]
    pub const fn new(remaining: u64, reset_after: Nanos) -> Self {
        Self { remaining, reset_after, delay: Nanos::ZERO, degraded: None, shadowed: None }
    }

    /// The same admission, for work that is to start after `delay`.
    #[inline]
    #[must_use]
    pub const fn with_delay(self, delay: Nanos) -> Self {
        Self { delay, ..self }
    }

    /// The same admission, made without the shared store.
    #[must_use]
    pub const fn with_outage(self, outage: Outage) -> Self {
        Self { degraded: Some(outage), ..self }
    }

    /// How many more permits could be taken right now.
    #[inline]
    pub const fn remaining(&self) -> u64 {
        self.remaining
    }

    /// How long until the limit is as if it had never been used.
    #[inline]
    pub fn reset_after(&self) -> Duration {
        self.reset_after.into()
    }

    /// How long to hold the work back so that it leaves evenly spaced.
    ///
    /// Zero except from a leaky bucket's `try_acquire`: `acquire` has already waited.
    #[inline]
    pub fn delay(&self) -> Duration {
        self.delay.into()
    }

    /// Why the shared store did not make this decision, if it did not.
    pub const fn degraded(&self) -> Option<Outage> {
        self.degraded
    }

    /// Why the request would have been refused, had the limiter not been in shadow mode.
    pub const fn shadowed(&self) -> Option<Reason> {
        self.shadowed
    }

    /// What holds for two limits together: the fewer permits and the longer times.
    #[inline]
    #[must_use]
    pub fn and(self, other: Self) -> Self {
        Self {
            remaining: self.remaining.min(other.remaining),
            reset_after: self.reset_after.max(other.reset_after),
            delay: self.delay.max(other.delay),
            degraded: self.degraded.or(other.degraded),
            shadowed: self.shadowed.or(other.shadowed),
        }
    }
}

/// A request was refused, and nothing was charged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Denied {
    /// `NEVER` when no time can be given.
    pub(crate) wait: Nanos,
    pub(crate) reason: Reason,
    pub(crate) degraded: Option<Outage>,
    pub(crate) limit: usize,
}

impl Denied {
    /// A refusal because the quota is used up for the next `wait`.
    #[inline]
    pub const fn limited(wait: Nanos) -> Self {
        Self::new(Reason::Limited, wait)
    }

    /// A refusal that lasts `wait`. [`Nanos::NEVER`] says that there is no time to give.
    #[inline]
    pub const fn new(reason: Reason, wait: Nanos) -> Self {
        Self { wait, reason, limit: 0, degraded: None }
    }

    /// The same refusal for another reason.
    #[must_use]
    pub const fn with_reason(self, reason: Reason) -> Self {
        Self { reason, ..self }
    }

    /// The same refusal, by the limit at `position` among several.
    #[must_use]
    pub const fn with_limit(self, position: usize) -> Self {
        Self { limit: position, ..self }
    }

    /// The same refusal, made without the shared store.
    #[must_use]
    pub const fn with_outage(self, outage: Outage) -> Self {
        Self { degraded: Some(outage), ..self }
    }

    /// Why the request was refused.
    #[inline]
    pub const fn reason(&self) -> Reason {
        self.reason
    }

    /// How long until the same request passes, or `None` if the passing of time cannot help.
    ///
    /// Exact when there is no other traffic. Behind waiters or at a full table it is a lower bound.
    #[inline]
    pub fn retry_after(&self) -> Option<Duration> {
        (self.wait != Nanos::NEVER).then(|| self.wait.into())
    }

    /// Which limit of a claim or a plan refused, counted from 0. If more than one did, this is the
    /// one with the longest retry time.
    pub const fn limit(&self) -> usize {
        self.limit
    }

    /// Why the shared store did not make this decision, if it did not.
    pub const fn degraded(&self) -> Option<Outage> {
        self.degraded
    }
}

impl fmt::Display for Denied {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.reason.fmt(f)?;
        self.retry_after().map_or(Ok(()), |wait| write!(f, "; retry in {wait:?}"))
    }
}

impl core::error::Error for Denied {}

/// Why a request was refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "snake_case"))]
#[non_exhaustive]
#[repr(u32)] // With this, decisions have no padding and are copied in whole words.
pub enum Reason {
    /// The quota is used up for now.
    Limited,
    /// The cost is more than the limit can ever hold.
    TooLarge,
    /// The limit or key is blocked or banned.
    Blocked,
    /// Earlier callers are waiting for these permits.
    Queued,
    /// The queue of waiters is full.
    QueueFull,
    /// The permits did not, or could not, come within the timeout.
    TimedOut,
    /// The table has no room for this key: it is full, or the key's network has had its share.
    TableFull,
    /// Too many requests are in flight, or too many logins are still being checked.
    Busy,
    /// The address is on a deny list.
    Forbidden,
    /// The shared store did not answer.
    Unavailable,
    /// The key is longer than the table [takes](crate::Options::max_key_len).
    KeyTooLong,
    /// The key's plan has a quota of zero.
    ZeroQuota,
    /// The plan that came with the call cannot be used. Its `check` says why.
    InvalidPlan,
    /// The limiter has been closed, and serves no waiters.
    Closed,
}

impl Reason {
    /// Its name in metrics and in serialized decisions, such as `too_large`.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Limited => "limited",
            Self::TooLarge => "too_large",
            Self::Blocked => "blocked",
            Self::Queued => "queued",
            Self::QueueFull => "queue_full",
            Self::TimedOut => "timed_out",
            Self::TableFull => "table_full",
            Self::Busy => "busy",
            Self::Forbidden => "forbidden",
            Self::Unavailable => "unavailable",
            Self::KeyTooLong => "key_too_long",
            Self::ZeroQuota => "zero_quota",
            Self::InvalidPlan => "invalid_plan",
            Self::Closed => "closed",
        }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Limited => "rate limit exceeded",
            Self::TooLarge => "the cost is more than the limit can ever hold",
            Self::Blocked => "blocked",
            Self::Queued => "earlier callers are waiting",
            Self::QueueFull => "too many callers are waiting",
            Self::TimedOut => "no permit within the timeout",
            Self::TableFull => "the limiter has no room for a new key",
            Self::Busy => "too many requests in flight",
            Self::Forbidden => "the address is on a deny list",
            Self::Unavailable => "the limiter's store is unavailable",
            Self::KeyTooLong => "the key is longer than the limiter takes",
            Self::ZeroQuota => "the plan allows no requests",
            Self::InvalidPlan => "the plan cannot be used",
            Self::Closed => "the limiter is closed",
        })
    }
}

/// Why a shared store did not make a decision.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "snake_case"))]
#[non_exhaustive]
#[repr(u32)]
pub enum Outage {
    /// No answer came within the deadline.
    Timeout,
    /// There is no connection.
    Disconnected,
    /// The queue of calls to the store is full.
    Overloaded,
    /// The store answered with an error, such as being out of memory.
    Rejected,
    /// What is stored under this key cannot be read.
    BadValue,
}

impl Outage {
    /// Its name in metrics and in serialized decisions, such as `bad_value`.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Timeout => "timeout",
            Self::Disconnected => "disconnected",
            Self::Overloaded => "overloaded",
            Self::Rejected => "rejected",
            Self::BadValue => "bad_value",
        }
    }
}
