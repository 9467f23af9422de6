use core::num::NonZeroU64;

use num_integer::Integer;

use crate::{Nanos, Quota};

/// An amount on a [`Rate`]'s scale, on which nanoseconds and permits are both whole numbers.
pub type Ticks = u128;

/// Converts between time and permits without rounding.
///
/// At 3 permits a second a permit lasts 333,333,333.3... ns, and any rounding of that drifts. So
/// both are counted in ticks: with the rate in lowest terms as n permits per p nanoseconds, a
/// nanosecond is n ticks and a permit is p ticks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rate {
    per_nano: NonZeroU64,
    per_permit: NonZeroU64,
    /// `u64::MAX / per_permit`. Every admission divides by `per_permit`, and multiplying is faster.
    reciprocal: u64,
}

impl Rate {
    /// The rate of `quota`.
    pub fn new(quota: Quota) -> Self {
        let (permits, nanos) = (quota.permits(), quota.period_nanos().0);
        let common = permits.gcd(&nanos);
        let reduce = |n| NonZeroU64::new(n / common).expect("a quota has no zero in it");
        Self {
            per_nano: reduce(permits),
            per_permit: reduce(nanos),
            reciprocal: u64::MAX / reduce(nanos),
        }
    }

    /// The ticks in `time`.
    #[inline]
    pub fn time_ticks(self, time: Nanos) -> Ticks {
        Ticks::from(time.0) * Ticks::from(self.per_nano.get())
    }

    /// The ticks in `permits`.
    #[inline]
    pub fn permit_ticks(self, permits: u64) -> Ticks {
        Ticks::from(permits) * Ticks::from(self.per_permit.get())
    }

    /// The time that `ticks` take, rounded up.
    #[inline]
    pub fn time(self, ticks: Ticks) -> Nanos {
        let per_nano = self.per_nano.get();
        match u64::try_from(ticks) {
            // Most quotas have a whole number of nanoseconds per permit, and need no division.
            Ok(ticks) if per_nano == 1 => Nanos(ticks),
            Ok(ticks) => Nanos(ticks.div_ceil(per_nano)),
            Err(_) => Nanos(divide_wide(ticks - 1, self.per_nano)) + Nanos::TICK,
        }
    }

    /// The permits in `ticks`, rounded down.
    #[inline]
    pub fn permits(self, ticks: Ticks) -> u64 {
        let Ok(narrow) = u64::try_from(ticks) else { return divide_wide(ticks, self.per_permit) };
        // The reciprocal was rounded down, which leaves this short by one at most.
        let estimate = ((Ticks::from(narrow) * Ticks::from(self.reciprocal)) >> 64) as u64;
        estimate + u64::from(narrow - estimate * self.per_permit.get() >= self.per_permit.get())
    }

    /// The same number of permits as `ticks` are at the rate `old`, rounded down. That gives away
    /// less than a nanosecond refills, where rounding up could undo all that a slow rate refills.
    pub fn same_permits(self, old: Self, ticks: Ticks) -> Ticks {
        convert(ticks, old.permit_ticks(1), self.permit_ticks(1), Ticks::div_euclid)
    }

    /// The same time as `ticks` are at the rate `old`, rounded up.
    pub fn same_time(self, old: Self, ticks: Ticks) -> Ticks {
        convert(ticks, old.time_ticks(Nanos::TICK), self.time_ticks(Nanos::TICK), Ticks::div_ceil)
    }
}

/// Rounds down, and stops at `u64::MAX`.
#[cold]
fn divide_wide(ticks: Ticks, unit: NonZeroU64) -> u64 {
    u64::try_from(ticks / Ticks::from(unit.get())).unwrap_or(u64::MAX)
}

/// Whole units and the fraction are scaled apart, so that only a result too large can overflow.
fn convert(
    ticks: Ticks,
    old_unit: Ticks,
    new_unit: Ticks,
    divide: fn(Ticks, Ticks) -> Ticks,
) -> Ticks {
    let (whole, fraction) = ticks.div_rem(&old_unit);
    whole.saturating_mul(new_unit).saturating_add(divide(fraction * new_unit, old_unit))
}
