use core::fmt;

use limiter_core::{Algorithm, ConfigError, Decision, Nanos, Quota};

use crate::BucketState;
use crate::bucket::{Bucket, shared_bucket_methods};

/// Allows a burst, then a steady rate. This is the algorithm that most people want.
///
/// The bucket holds `burst` permits, starts full and refills continuously. Any one period can
/// therefore see up to `burst` plus the quota; where the quota itself must never be passed, use a
/// sliding log.
///
/// ```
/// use limiter_bucket::{Limiter, ManualClock, TokenBucket};
/// use std::time::Duration;
///
/// let clock = ManualClock::new();
/// let limiter = Limiter::with_clock(TokenBucket::new("60/min".parse()?).burst(5)?, clock.clone());
/// limiter.try_acquire_n(5)?;
/// clock.advance(Duration::from_secs(2));
/// assert_eq!(limiter.peek(0)?.remaining(), 2);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(C)]
pub struct TokenBucket {
    bucket: Bucket,
    /// `u64::MAX` is full, whatever the burst.
    starting_level: u64,
}

impl TokenBucket {
    /// A bucket that refills at `quota`, and holds one period's permits.
    pub fn new(quota: Quota) -> Self {
        Self { bucket: Bucket::new(quota), starting_level: u64::MAX }
    }

    /// Sets how many permits the bucket holds.
    ///
    /// ```
    /// # use limiter_bucket::*;
    /// let limiter = Limiter::new(TokenBucket::new("100/day".parse()?).burst(5)?);
    /// assert_eq!(limiter.peek(0)?.remaining(), 5);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If `burst` is 0, or below a starting level that was set.
    pub fn burst(self, burst: u64) -> Result<Self, ConfigError> {
        let resized = Self { bucket: self.bucket.resize("burst", burst)?, ..self };
        if self.starting_level == u64::MAX {
            Ok(resized)
        } else {
            resized.starting_level(self.starting_level)
        }
    }

    /// Starts with `permits` and not full, so that a restart hands out no fresh burst.
    ///
    /// The level applies when the limiter is made and refills from then, for every key.
    ///
    /// ```
    /// # use limiter_bucket::*;
    /// let limiter = Limiter::new(TokenBucket::new("100/day".parse()?).starting_level(2)?);
    /// assert_eq!(limiter.peek(0)?.remaining(), 2);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If `permits` is above the burst.
    pub fn starting_level(self, permits: u64) -> Result<Self, ConfigError> {
        let burst = self.bucket.size;
        if permits > burst {
            return Err(ConfigError::new(
                "starting_level",
                permits,
                format_args!("0 to the burst, {burst}"),
            ));
        }
        Ok(Self { starting_level: permits, ..self })
    }
}

impl Algorithm for TokenBucket {
    shared_bucket_methods!();

    fn starting(&self, created: Nanos) -> BucketState {
        let mut state = self.fresh();
        self.charge(&mut state, created, self.bucket.size.saturating_sub(self.starting_level));
        state
    }

    #[inline]
    fn check(&self, state: &BucketState, now: Nanos, cost: u64) -> Decision {
        self.bucket.check(state, now, cost)
    }

    fn hold(&self, state: &mut BucketState, from: Nanos, until: Nanos) {
        self.bucket.hold(state, from, until);
    }
}

impl fmt::Debug for TokenBucket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Bucket { quota, size, .. } = &self.bucket;
        f.debug_struct("TokenBucket")
            .field("quota", quota)
            .field("burst", size)
            .finish_non_exhaustive()
    }
}
