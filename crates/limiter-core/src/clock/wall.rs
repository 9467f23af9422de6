use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use portable_atomic::{AtomicI64, AtomicU64};

use crate::Nanos;

/// Less than this is noise in the measurement, and no correction.
const SMALLEST_CORRECTION: u64 = 50_000_000;

/// How the system's wall clock stands to a limiter's time.
///
/// The two start level. When the wall clock is set, a limiter's time goes on as it was, since no
/// more and no less time has passed. Only a window that is aligned to the wall clock should move,
/// and it finds out here how far.
#[derive(Debug, Default)]
pub struct WallClock {
    /// The nanoseconds by which the wall clock is ahead.
    lead: AtomicI64,
    /// The lead before the last correction, and the limiter's time of that.
    earlier_lead: AtomicI64,
    corrected_at: AtomicU64,
}

impl WallClock {
    /// Notes that from `now` on, the wall clock is `lead` nanoseconds ahead. One thread at a time
    /// may call this.
    pub fn set_lead(&self, now: Nanos, lead: i64) {
        let earlier = self.lead.load(Relaxed);
        if lead.abs_diff(earlier) >= SMALLEST_CORRECTION {
            self.earlier_lead.store(earlier, Relaxed);
            self.corrected_at.store(now.0, Release);
            self.lead.store(lead, Release);
        }
    }

    /// The wall clock at `now`, for telling which window of `period` that is in.
    ///
    /// It does not go back into a window that has closed: it stands still instead. Whole periods of
    /// a correction are left out, so that it never has to stand still for long. A `period` of
    /// [`Nanos::NEVER`] leaves nothing out.
    #[inline]
    pub fn reading(&self, now: Nanos, period: Nanos) -> Nanos {
        match self.corrected_at.load(Acquire) {
            0 => now,
            corrected_at => self.corrected_reading(now, period, Nanos(corrected_at)),
        }
    }

    #[cold]
    fn corrected_reading(&self, now: Nanos, period: Nanos, corrected_at: Nanos) -> Nanos {
        shift(now, &self.lead, period, 1).max(shift(corrected_at, &self.earlier_lead, period, 1))
    }

    /// The limiter's time at which [`reading`](Self::reading) reaches `reading`.
    #[inline]
    pub fn time_of(&self, reading: Nanos, period: Nanos) -> Nanos {
        match self.corrected_at.load(Acquire) {
            0 => reading,
            _ => shift(reading, &self.lead, period, -1),
        }
    }
}

#[cold]
fn shift(time: Nanos, lead: &AtomicI64, period: Nanos, direction: i64) -> Nanos {
    let lead = lead.load(Acquire);
    let lead = if lead.unsigned_abs() < period.0 { lead } else { lead % period.0 as i64 };
    Nanos(time.0.saturating_add_signed(lead.saturating_mul(direction)))
}
