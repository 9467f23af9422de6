use core::fmt;

use limiter_core::{Algorithm, ConfigError, Decision, Nanos, Quota};

use crate::BucketState;
use crate::bucket::{Bucket, shared_bucket_methods};

/// Takes a burst in, and lets it out evenly spaced.
///
/// The bucket starts empty and drains at the quota. `try_acquire` admits what fits, with a
/// [`delay`](limiter_core::Allowed::delay): the time for the level ahead of it to drain. `acquire`
/// waits in the queue until there is no delay, and only then is charged.
///
/// ```
/// use limiter_bucket::{LeakyBucket, Limiter, ManualClock};
///
/// let bucket = LeakyBucket::new("10/s".parse()?).capacity(3)?;
/// let limiter = Limiter::with_clock(bucket, ManualClock::new());
/// let delays = [(); 4].map(|()| limiter.try_acquire().ok().map(|ok| ok.delay().as_millis()));
/// assert_eq!(delays, [Some(0), Some(100), Some(200), None]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct LeakyBucket {
    bucket: Bucket,
}

impl LeakyBucket {
    /// A bucket that drains at `quota`, and holds one period's permits.
    pub fn new(quota: Quota) -> Self {
        Self { bucket: Bucket::new(quota) }
    }

    /// Sets how many permits the bucket holds.
    ///
    /// ```
    /// # use limiter_bucket::*;
    /// let limiter = Limiter::new(LeakyBucket::new("100/day".parse()?).capacity(3)?);
    /// assert_eq!(limiter.try_acquire()?.remaining(), 2);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If `capacity` is 0.
    pub fn capacity(self, capacity: u64) -> Result<Self, ConfigError> {
        Ok(Self { bucket: self.bucket.resize("capacity", capacity)? })
    }
}

impl Algorithm for LeakyBucket {
    shared_bucket_methods!();

    #[inline]
    fn check(&self, state: &BucketState, now: Nanos, cost: u64) -> Decision {
        let delay = self.bucket.rate.time(self.bucket.level(state, now));
        self.bucket.check(state, now, cost).map(|allowed| allowed.with_delay(delay))
    }
}

impl fmt::Debug for LeakyBucket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Bucket { quota, size, .. } = &self.bucket;
        f.debug_struct("LeakyBucket").field("quota", quota).field("capacity", size).finish()
    }
}
