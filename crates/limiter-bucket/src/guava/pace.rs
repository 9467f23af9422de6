use core::time::Duration;

use limiter_core::backend::{Rate, Ticks};
use limiter_core::{ConfigError, Quota};

/// A rate with a fraction is kept to this many parts of a permit a second.
const PARTS: u64 = 10_000_000;

/// A rate given as a float, made exact.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Pace {
    pub(super) rate: Rate,
    /// What a permit costs: nothing, at an infinite rate.
    permit_ticks: u64,
    pub(super) quota: Quota,
    pub(super) per_second: f64,
}

impl Pace {
    pub(super) fn new(per_second: f64) -> Result<Self, ConfigError> {
        if per_second.is_nan() || per_second <= 0.0 {
            return Err(ConfigError::new("rate", per_second, "more than 0 permits a second"));
        }
        let quota = nearest_quota(per_second)?;
        let rate = Rate::new(quota);
        let permit_ticks = if per_second.is_finite() { rate.permit_ticks(1) as u64 } else { 0 };
        Ok(Self { rate, permit_ticks, quota, per_second })
    }

    #[inline]
    pub(super) fn price(&self, permits: u64) -> Ticks {
        Ticks::from(permits) * Ticks::from(self.permit_ticks)
    }
}

/// Within one part in ten million. Casts from `f64` saturate, which settles the extremes.
fn nearest_quota(per_second: f64) -> Result<Quota, ConfigError> {
    let round = |x: f64| (x + 0.5) as u64;
    if per_second < 1.0 || per_second.is_infinite() {
        Quota::new(1, Duration::from_nanos(round(1e9 / per_second).max(1)))
    } else if per_second < PARTS as f64 {
        Quota::new(round(per_second * PARTS as f64), Duration::from_secs(PARTS))
    } else {
        Quota::new(round(per_second), Duration::from_secs(1))
    }
}
