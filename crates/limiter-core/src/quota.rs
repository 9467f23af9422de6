use core::num::NonZeroU32;
use core::time::Duration;

use crate::{ConfigError, Nanos};

#[cfg(feature = "std")]
mod amount;
#[cfg(feature = "std")]
mod text;

/// So many permits per period.
///
/// ```
/// use limiter_core::{Quota, nonzero};
/// use std::time::Duration;
///
/// const PLAN: Quota = Quota::per_minute(nonzero!(100u32));
/// assert_eq!(Quota::new(100, Duration::from_secs(60))?, PLAN);
/// assert_eq!("100 per minute".parse::<Quota>()?, PLAN);
/// assert_eq!(PLAN.to_string(), "100/min");
/// # Ok::<(), limiter_core::ConfigError>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Quota {
    permits: u64,
    period: Nanos,
}

impl Quota {
    /// `permits` per `period`.
    ///
    /// ```
    /// # use limiter_bucket::*;
    /// # use std::time::Duration;
    /// assert_eq!(Quota::new(5, Duration::from_secs(180))?, "5/3min".parse()?);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If `permits` is 0, or `period` is outside 1 ns to 584 years.
    pub fn new(permits: u64, period: Duration) -> Result<Self, ConfigError> {
        if permits == 0 {
            return Err(ConfigError::new("permits", permits, "at least 1"));
        }
        match u64::try_from(period.as_nanos()) {
            Ok(nanos @ 1..) => Ok(Self { permits, period: Nanos(nanos) }),
            _ => Err(ConfigError::new("period", period, "1 ns to 584 years")),
        }
    }

    /// `permits` a second.
    ///
    /// ```
    /// # use limiter_bucket::*;
    /// const API: Quota = Quota::per_second(nonzero!(10u32));
    /// assert_eq!(API, "10/s".parse()?);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub const fn per_second(permits: NonZeroU32) -> Self {
        Self::per_seconds(permits, 1)
    }

    /// `permits` a minute.
    pub const fn per_minute(permits: NonZeroU32) -> Self {
        Self::per_seconds(permits, 60)
    }

    /// `permits` an hour.
    pub const fn per_hour(permits: NonZeroU32) -> Self {
        Self::per_seconds(permits, 60 * 60)
    }

    /// `permits` a day of 24 hours.
    pub const fn per_day(permits: NonZeroU32) -> Self {
        Self::per_seconds(permits, 24 * 60 * 60)
    }

    const fn per_seconds(permits: NonZeroU32, seconds: u64) -> Self {
        Self { permits: permits.get() as u64, period: Nanos(seconds * 1_000_000_000) }
    }

    /// How many permits each period gives.
    #[inline]
    pub const fn permits(self) -> u64 {
        self.permits
    }

    /// The length of the period.
    #[inline]
    pub const fn period(self) -> Duration {
        Duration::from_nanos(self.period.0)
    }

    /// The length of the period, in the unit that algorithms count in.
    #[inline]
    pub const fn period_nanos(self) -> Nanos {
        self.period
    }
}
