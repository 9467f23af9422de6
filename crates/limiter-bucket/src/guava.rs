use core::fmt;
use core::time::Duration;

use limiter_core::backend::SteadyClock;
use limiter_core::{Allowed, Clock, ConfigError, Limiter, Options};

mod pace;
mod smooth;
mod warmup;

use pace::Pace;
use smooth::Smooth;
pub use warmup::Warmup;

/// Guava's `RateLimiter`: a steady pace, for programs that come from Java.
///
/// It starts with nothing stored and stores up to one second's permits while unused. A request of
/// any size is granted as soon as the previous one has been paid for, and the next caller pays for
/// it. As in Guava, a caller's permits are reserved before it waits, and are not given back if an
/// async wait is dropped. For keys, receipts or a strict bound, use a [`TokenBucket`].
///
/// ```
/// use limiter_bucket::{ManualClock, RateLimiter};
/// use std::time::Duration;
///
/// let limiter = RateLimiter::with_clock(5, Duration::ZERO, ManualClock::new())?;
/// assert_eq!(limiter.acquire_n(10), Duration::ZERO);
/// assert!(!limiter.try_acquire());
/// assert_eq!(limiter.acquire(), Duration::from_secs(2));
/// # Ok::<(), limiter_bucket::ConfigError>(())
/// ```
///
/// [`TokenBucket`]: crate::TokenBucket
#[derive(Clone)]
pub struct RateLimiter {
    limiter: Limiter<Smooth>,
    clock: SteadyClock,
}

impl RateLimiter {
    /// A limiter of `permits_per_second`, which may be a fraction or infinite.
    ///
    /// ```
    /// # use limiter_bucket::*;
    /// assert_eq!(RateLimiter::create(5)?.rate(), 5.0);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the rate is not above 0.
    #[cfg(feature = "std")]
    pub fn create(permits_per_second: impl Into<f64>) -> Result<Self, ConfigError> {
        Self::create_with_warmup(permits_per_second, Duration::ZERO)
    }

    /// A limiter that starts slow, reaches its rate over `warmup`, and cools again while unused.
    /// A warm-up of zero is none.
    #[cfg(feature = "std")]
    pub fn create_with_warmup(
        permits_per_second: impl Into<f64>,
        warmup: impl Into<Warmup>,
    ) -> Result<Self, ConfigError> {
        Self::with_options(permits_per_second.into(), warmup.into(), Options::new())
    }

    /// A limiter on the time of `clock`.
    pub fn with_clock(
        permits_per_second: impl Into<f64>,
        warmup: impl Into<Warmup>,
        clock: impl Clock,
    ) -> Result<Self, ConfigError> {
        Self::with_options(permits_per_second.into(), warmup.into(), Options::with_clock(clock))
    }

    fn with_options(
        permits_per_second: f64,
        warmup: Warmup,
        options: Options,
    ) -> Result<Self, ConfigError> {
        let smooth = Smooth { pace: Pace::new(permits_per_second)?, warmup };
        Ok(Self {
            clock: SteadyClock::of(&options),
            limiter: Limiter::with_options(smooth, options),
        })
    }

    /// Takes a permit if that needs no wait.
    ///
    /// ```
    /// # use limiter_bucket::*;
    /// # use std::time::Duration;
    /// let limiter = RateLimiter::with_clock(5, Duration::ZERO, ManualClock::new())?;
    /// assert_eq!([limiter.try_acquire(), limiter.try_acquire()], [true, false]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[inline]
    #[must_use]
    pub fn try_acquire(&self) -> bool {
        self.try_acquire_n(1)
    }

    /// Takes `n` permits if that needs no wait.
    #[inline]
    #[must_use]
    pub fn try_acquire_n(&self, n: u64) -> bool {
        self.limiter.try_acquire_within(n, Duration::ZERO).is_ok()
    }

    /// Takes `n` permits, blocking for them, if that takes at most `timeout`. Otherwise returns
    /// `false` at once.
    ///
    /// ```
    /// # use limiter_bucket::*;
    /// # use std::time::Duration;
    /// let limiter = RateLimiter::with_clock(5, Duration::ZERO, ManualClock::new())?;
    /// limiter.acquire();
    /// assert!(!limiter.try_acquire_for(1, Duration::from_millis(199)));
    /// assert!(limiter.try_acquire_for(1, Duration::from_millis(200)));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[cfg(feature = "std")]
    #[must_use]
    pub fn try_acquire_for(&self, n: u64, timeout: Duration) -> bool {
        self.limiter.try_acquire_within(n, timeout).map(|reserved| self.block(reserved)).is_ok()
    }

    /// Blocks the thread until it has a permit, and returns how long that took.
    ///
    /// ```
    /// # use limiter_bucket::*;
    /// # use std::time::Duration;
    /// let limiter = RateLimiter::with_clock(5, Duration::ZERO, ManualClock::new())?;
    /// assert_eq!([limiter.acquire(), limiter.acquire()], [Duration::ZERO, Duration::from_millis(200)]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[cfg(feature = "std")]
    pub fn acquire(&self) -> Duration {
        self.acquire_n(1)
    }

    /// Blocks the thread until it has `n` permits, and returns how long that took.
    #[cfg(feature = "std")]
    pub fn acquire_n(&self, n: u64) -> Duration {
        self.block(self.reserve(n))
    }

    /// Waits, on any runtime, until it has a permit, and returns how long that took.
    pub async fn acquire_async(&self) -> Duration {
        self.acquire_n_async(1).await
    }

    /// Waits, on any runtime, until it has `n` permits, and returns how long that took.
    pub async fn acquire_n_async(&self, n: u64) -> Duration {
        let wait = self.reserve(n).delay();
        self.clock.sleep(wait).await;
        wait
    }

    /// Changes the rate. The next caller still pays for the previous request at the old one.
    ///
    /// ```
    /// # use limiter_bucket::*;
    /// # use std::time::Duration;
    /// let limiter = RateLimiter::with_clock(5, Duration::ZERO, ManualClock::new())?;
    /// limiter.set_rate(10)?;
    /// limiter.acquire();
    /// assert_eq!(limiter.acquire(), Duration::from_millis(100));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the rate is not above 0.
    pub fn set_rate(&self, permits_per_second: impl Into<f64>) -> Result<(), ConfigError> {
        let pace = Pace::new(permits_per_second.into())?;
        self.limiter.reconfigure(Smooth { pace, ..self.limiter.algorithm() });
        Ok(())
    }

    /// The rate, in permits a second.
    pub fn rate(&self) -> f64 {
        self.limiter.algorithm().pace.per_second
    }

    fn reserve(&self, n: u64) -> Allowed {
        self.limiter.try_acquire_n(n).expect("every size is granted, after a delay")
    }

    #[cfg(feature = "std")]
    fn block(&self, reserved: Allowed) -> Duration {
        self.clock.block(reserved.delay());
        reserved.delay()
    }
}

impl fmt::Debug for RateLimiter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RateLimiter").field("rate", &self.rate()).finish_non_exhaustive()
    }
}
