use std::time::Duration;

use smallvec::SmallVec;

use crate::{Algorithm, Decision, Monitor, Quota};

/// The status of each limit that had a say in a decision.
pub type Statuses = SmallVec<LimitStatus, 1>;

/// One limit just after a decision, as a client is told of it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LimitStatus {
    /// Its limiter's name and shadow mode.
    pub monitor: Monitor,
    /// Its place in that limiter.
    pub role: LimitRole,
    /// Its rate.
    pub quota: Quota,
    /// The most permits that it holds.
    pub size: u64,
    /// The permits that are left. It is 0 if the limit refused.
    pub remaining: u64,
    /// What the request was to take of it, if that is a claim, whose parts each have their own cost.
    pub claimed: Option<u64>,
    /// When there will be more, at the latest. If the limit refused, this is the retry time.
    pub more_after: Option<Duration>,
    /// Whether nothing remains and `more_after` may be far too long, so that it is worth a peek.
    pub needs_peek: bool,
}

/// What a limit is to its limiter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LimitRole {
    /// Its only one.
    Only,
    /// One of a plan of several.
    OneOfPlan,
    /// Its seats for requests in flight.
    Seats,
}

impl LimitStatus {
    /// The status of a limiter's only limit, which made `decision`.
    #[inline]
    pub fn new(monitor: &Monitor, algorithm: &impl Algorithm, decision: Decision) -> Self {
        let (remaining, more_after, needs_peek) = match decision {
            Ok(allowed) => {
                let exact = algorithm.next_permit_after(&allowed).map(Duration::from);
                let needs_peek = exact.is_none() && allowed.remaining() == 0;
                (allowed.remaining(), exact.or(Some(allowed.reset_after())), needs_peek)
            }
            Err(denied) => (0, denied.retry_after(), false),
        };
        let (monitor, quota, size) = (monitor.clone(), algorithm.quota(), algorithm.max_cost());
        Self {
            monitor,
            role: LimitRole::Only,
            quota,
            size,
            remaining,
            claimed: None,
            more_after,
            needs_peek,
        }
    }

    /// Learns when there will be more from what a peek for one permit says, if it needs to.
    #[inline]
    #[must_use]
    pub fn sharpened(self, peek: impl FnOnce() -> Decision) -> Self {
        if !self.needs_peek {
            return self;
        }
        let wait = peek().map_or_else(|denied| denied.retry_after(), |_| Some(Duration::ZERO));
        Self { more_after: wait.or(self.more_after), needs_peek: false, ..self }
    }
}
