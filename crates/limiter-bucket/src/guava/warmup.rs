use core::time::Duration;

use limiter_core::{ConfigError, Nanos};

/// How a [`RateLimiter`](crate::RateLimiter) speeds up after it has been unused. A `Duration`
/// converts into one.
///
/// ```
/// use limiter_bucket::{ManualClock, RateLimiter, Warmup};
/// use std::time::Duration;
///
/// let warmup = Warmup::new(Duration::from_secs(4)).cold_factor(3.0)?;
/// let limiter = RateLimiter::with_clock(2, warmup, ManualClock::new())?;
/// let waits = [(); 6].map(|()| limiter.acquire().as_millis());
/// assert_eq!(waits, [0, 1375, 1125, 875, 625, 500]);
/// # Ok::<(), limiter_bucket::ConfigError>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Warmup {
    period: Nanos,
    cold_factor: f64,
}

// Stored permits are counted in nanoseconds at the stable rate, which makes the curve the same for
// every rate. The first half period of them costs the stable price. Above that the price climbs in
// a line to `cold_factor` times as much, over a stretch that takes one period to spend.
impl Warmup {
    /// Reaches the full rate after `period` of steady use, from a third of it.
    pub fn new(period: Duration) -> Self {
        Self { period: period.into(), cold_factor: 3.0 }
    }

    /// Sets how many times slower a cold limiter is. Guava's is 3.
    ///
    /// # Errors
    ///
    /// If `factor` is below 1 or not finite.
    pub fn cold_factor(self, factor: f64) -> Result<Self, ConfigError> {
        if !(1.0..f64::INFINITY).contains(&factor) {
            return Err(ConfigError::new("cold factor", factor, "a finite number of at least 1"));
        }
        Ok(Self { cold_factor: factor, ..self })
    }

    #[inline]
    pub(super) fn is_none(&self) -> bool {
        self.period == Nanos::ZERO
    }

    fn threshold(&self) -> f64 {
        self.period.0 as f64 / 2.0
    }

    fn ramp(&self) -> f64 {
        2.0 * self.period.0 as f64 / (1.0 + self.cold_factor)
    }

    pub(super) fn coldest(&self) -> f64 {
        self.threshold() + self.ramp()
    }

    /// What is stored after `idle` more time unused. One period cools it completely.
    pub(super) fn cool(&self, stored: f64, idle: Nanos) -> f64 {
        self.coldest().min(stored + idle.0 as f64 * self.coldest() / self.period.0 as f64)
    }

    /// The nanoseconds, above the stable price, that it costs to go from `stored` down to `left`.
    pub(super) fn surcharge(&self, stored: f64, left: f64) -> f64 {
        let area = |stored: f64| {
            let height = (stored - self.threshold()).max(0.0);
            (self.cold_factor - 1.0) * height * (height / self.ramp()) / 2.0
        };
        area(stored) - area(left)
    }
}

impl From<Duration> for Warmup {
    fn from(period: Duration) -> Self {
        Self::new(period)
    }
}
