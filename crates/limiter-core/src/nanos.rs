use core::ops::{Add, Sub};
use core::time::Duration;

/// A span of time, or an instant counted from the Unix epoch, in whole nanoseconds.
///
/// Sums stop at [`Nanos::NEVER`] and differences at zero, so no arithmetic on time can wrap.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Nanos(pub u64);

impl Nanos {
    /// No time at all, or the epoch.
    pub const ZERO: Self = Self(0);
    /// The smallest step of time.
    pub const TICK: Self = Self(1);
    /// An instant that no clock reaches, 584 years after the epoch.
    pub const NEVER: Self = Self(u64::MAX);

    /// Narrows a count of nanoseconds, stopping at [`Nanos::NEVER`].
    #[inline]
    pub fn saturating_from(nanos: u128) -> Self {
        u64::try_from(nanos).map_or(Self::NEVER, Self)
    }
}

impl From<Duration> for Nanos {
    #[inline]
    fn from(duration: Duration) -> Self {
        Self::saturating_from(duration.as_nanos())
    }
}

impl From<Nanos> for Duration {
    #[inline]
    fn from(nanos: Nanos) -> Self {
        Self::from_nanos(nanos.0)
    }
}

impl Add for Nanos {
    type Output = Self;

    #[inline]
    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl Sub for Nanos {
    type Output = Self;

    #[inline]
    fn sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}
