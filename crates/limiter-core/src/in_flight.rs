use std::borrow::Borrow;
use std::fmt;
use std::time::Duration;

use crate::{
    Algorithm, Allowed, Charge, ConfigError, Decision, Denied, Key, KeyRef, Keyed, Nanos, Options,
    Quota, Reason, Receipt,
};

/// At most so many requests at a time for each key. Clones share the limit.
///
/// ```
/// use limiter_core::{InFlight, Reason};
///
/// let uploads: InFlight<String> = InFlight::new(1)?;
/// let first = uploads.try_acquire("alice")?;
/// assert_eq!(uploads.try_acquire("alice").unwrap_err().reason(), Reason::Busy);
/// drop(first);
/// assert!(uploads.try_acquire("alice").is_ok());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct InFlight<K>(Keyed<K, Seats>);

/// A request in flight. Dropping it lets the next one in.
#[derive(Debug)]
#[must_use = "the request stops counting when this is dropped"]
pub struct InFlightGuard(Receipt);

impl<K: Key> InFlight<K> {
    /// Lets each key have `most` requests in flight.
    ///
    /// # Errors
    ///
    /// If `most` is 0.
    pub fn new(most: u64) -> Result<Self, ConfigError> {
        Self::with_options(most, Options::new())
    }

    /// Like [`new`](Self::new), with options of your choice.
    pub fn with_options(most: u64, options: Options) -> Result<Self, ConfigError> {
        let seats = Seats(Quota::new(most, Nanos::NEVER.into())?);
        Ok(Self(Keyed::with_options(seats, options)))
    }

    /// Starts a request if `key` has room now.
    ///
    /// ```
    /// # use limiter_bucket::*;
    /// let uploads: InFlight<String> = InFlight::with_options(1, Options::with_clock(ManualClock::new()))?;
    /// let _first = uploads.try_acquire("alice")?;
    /// assert!(uploads.try_acquire("alice").is_err() && uploads.try_acquire("bob").is_ok());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn try_acquire<Q: KeyRef<K> + ?Sized>(&self, key: &Q) -> Result<InFlightGuard, Denied>
    where
        K: Borrow<Q>,
    {
        self.0.try_reserve(key, 1).map(InFlightGuard)
    }

    /// Blocks the thread until `key` has room, for up to `timeout`. `Duration::MAX` is no timeout.
    ///
    /// ```
    /// # use limiter_bucket::*;
    /// # use std::time::Duration;
    /// let uploads: InFlight<String> = InFlight::with_options(1, Options::with_clock(ManualClock::new()))?;
    /// let _first = uploads.try_acquire("alice")?;
    /// assert_eq!(uploads.acquire("alice", Duration::from_secs(5)).unwrap_err().reason(), Reason::TimedOut);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn acquire<Q: KeyRef<K> + ?Sized>(
        &self,
        key: &Q,
        timeout: Duration,
    ) -> Result<InFlightGuard, Denied>
    where
        K: Borrow<Q>,
    {
        pollster::block_on(self.acquire_async(key, timeout))
    }

    /// Waits, on any runtime, until `key` has room, for up to `timeout`.
    pub async fn acquire_async<Q: KeyRef<K> + ?Sized>(
        &self,
        key: &Q,
        timeout: Duration,
    ) -> Result<InFlightGuard, Denied>
    where
        K: Borrow<Q>,
    {
        self.0.key(key)?.claim(1).timeout(timeout).reserve_async().await.map(InFlightGuard)
    }
}

impl Drop for InFlightGuard {
    fn drop(&mut self) {
        self.0.close([0]);
    }
}

impl<K> Clone for InFlight<K> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<K: Key> fmt::Debug for InFlight<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("InFlight").field("most", &self.0.algorithm().max_cost()).finish()
    }
}

/// A quota that time never refills: only a refund does. The state is the number taken.
#[derive(Clone, Debug, PartialEq)]
struct Seats(Quota);

impl Algorithm for Seats {
    type State = u64;

    fn quota(&self) -> Quota {
        self.0
    }

    fn fresh(&self) -> u64 {
        0
    }

    fn check(&self, taken: &u64, _now: Nanos, cost: u64) -> Decision {
        let left = self.0.permits().saturating_sub(*taken).checked_sub(cost);
        left.map(|left| Allowed::new(left, Nanos::ZERO))
            .ok_or(Denied::new(Reason::Busy, Nanos::NEVER))
    }

    fn charge(&self, taken: &mut u64, _now: Nanos, cost: u64) {
        *taken += cost;
    }

    fn idle_at(&self, taken: &u64) -> Nanos {
        if *taken == 0 { Nanos::ZERO } else { Nanos::NEVER }
    }

    fn refund(&self, taken: &mut u64, _now: Nanos, _charge: &Charge, amount: u64) {
        *taken -= amount;
    }

    fn rescale(&self, _old: &Self, _taken: &mut u64, _now: Nanos) {}
}
