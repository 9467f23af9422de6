use limiter_core::Nanos;
use limiter_core::backend::WallClock;

use crate::calendar::{Calendar, DAY};

/// When a fixed window's windows open and close: all of its settings but the permits.
///
/// Closing times are readings of the wall clock if windows are aligned to one, so that they move
/// when it is corrected. [`reading`](Self::reading) and [`time_of`](Self::time_of) convert.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(
    feature = "serde",
    serde(
        from = "(Nanos, super::stored::StoredEdges)",
        into = "(Nanos, super::stored::StoredEdges)"
    )
)]
pub(super) struct Edges {
    pub(super) period: Nanos,
    pub(super) margin: Nanos,
    pub(super) is_aligned: bool,
    /// Set when aligned windows differ in length, or do not start at multiples of it.
    pub(super) calendar: Option<Calendar>,
    pub(super) wall_clock: Option<&'static WallClock>,
}

impl Edges {
    pub(super) fn new(period: Nanos) -> Self {
        Self { period, margin: Nanos::ZERO, is_aligned: false, calendar: None, wall_clock: None }
    }

    pub(super) fn with_wall_clock(self, wall_clock: Option<&'static WallClock>) -> Self {
        Self { wall_clock: wall_clock.filter(|_| self.is_aligned), ..self }
    }

    /// How long a window outlasts its period, because the upstream's may have opened late.
    #[inline]
    pub(super) fn overhang(&self) -> Nanos {
        if self.is_aligned { Nanos::ZERO } else { self.margin }
    }

    /// Whether a window of settings that have been left opens again, to count for them. One that may
    /// need a calendar does not, since in Redis only a caller under those settings has it.
    pub(super) fn reopens_when_left(&self) -> bool {
        !self.is_aligned || self.period < DAY
    }

    /// The reading at which the window closes that an admission at `opened` would open.
    #[inline(never)] // It is needed once a window, and would crowd the decisions in between.
    pub(super) fn closing_time(&self, opened: Nanos) -> Nanos {
        let reading = self.reading(opened);
        match &self.calendar {
            Some(calendar) => calendar.closing_time(reading),
            None if self.is_aligned => reading - Nanos(reading.0 % self.period.0) + self.period,
            None => reading + self.period + self.margin,
        }
    }

    #[inline]
    pub(super) fn reading(&self, now: Nanos) -> Nanos {
        self.wall_clock.map_or(now, |clock| clock.reading(now, self.repeats_after()))
    }

    #[inline]
    pub(super) fn time_of(&self, reading: Nanos) -> Nanos {
        self.wall_clock.map_or(reading, |clock| clock.time_of(reading, self.repeats_after()))
    }

    #[inline]
    fn repeats_after(&self) -> Nanos {
        if self.calendar.is_some() { Nanos::NEVER } else { self.period }
    }
}

/// The wall clock is no setting: it comes from the limiter.
impl PartialEq for Edges {
    fn eq(&self, other: &Self) -> bool {
        let settings = |it: &Self| (it.period, it.margin, it.is_aligned, it.calendar);
        settings(self) == settings(other)
    }
}

impl Eq for Edges {}
