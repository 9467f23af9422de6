//! Windows that are days, weeks or months of a calendar, and so differ in length.

use jiff::civil::{Date, date};
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp};
use limiter_core::Nanos;

use crate::Weekday;

pub(crate) const DAY: Nanos = Nanos(86_400_000_000_000);
/// The lengths that a quota's text gives these words: 30.44 and 365.25 days.
const MONTH: Nanos = Nanos(2_630_016_000_000_000);
const YEAR: Nanos = Nanos(31_557_600_000_000_000);

/// Windows are counted from here, so that quarters start in January.
const EPOCH: Date = date(1970, 1, 1);
const FIRST_MONDAY: Date = date(1970, 1, 5);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Calendar {
    pub(crate) length: Length,
    /// `None` is UTC.
    pub(crate) zone: Option<&'static TimeZone>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Length {
    Days(i32),
    Weeks {
        count: i32,
        first_day: Weekday,
    },
    /// A month that has no `first_day` starts its window on its last day.
    Months {
        count: i32,
        first_day: i8,
    },
}

impl Length {
    /// What `period` is in the calendar, if it is a whole number of anything there.
    pub(crate) fn of(period: Nanos) -> Option<Self> {
        let count =
            |unit: Nanos| period.0.is_multiple_of(unit.0).then(|| (period.0 / unit.0) as i32);
        let months = count(YEAR).map(|years| 12 * years).or(count(MONTH));
        months.map(|count| Self::Months { count, first_day: 1 }).or(match count(DAY) {
            Some(days) if days % 7 == 0 => {
                Some(Self::Weeks { count: days / 7, first_day: Weekday::Monday })
            }
            days => days.map(Self::Days),
        })
    }

    /// The first day after `day` on which a window starts.
    fn next_start(self, day: Date) -> Result<Date, jiff::Error> {
        let every = |days: i32, first: Date| {
            let into_window = (day - first).get_days().rem_euclid(days);
            day.checked_add(Span::new().try_days(days - into_window)?)
        };
        match self {
            Self::Days(count) => every(count, EPOCH),
            Self::Weeks { count, first_day } => {
                every(7 * count, FIRST_MONDAY + Span::new().days(first_day as i32))
            }
            Self::Months { count, first_day } => {
                let month = 12 * i32::from(day.year() - EPOCH.year()) + i32::from(day.month() - 1);
                // Adding months keeps the day, or takes the last one of a month that is too short.
                let first = date(EPOCH.year(), 1, first_day);
                let start = |month| first.checked_add(Span::new().try_months(month)?);
                let month = month - month.rem_euclid(count);
                Ok(start(month)?)
                    .and_then(|it| if it > day { Ok(it) } else { start(month + count) })
            }
        }
    }
}

impl Calendar {
    /// That of an aligned window of `period`. Days in UTC are all of one length, and need none.
    pub(crate) fn usual(period: Nanos) -> Option<Self> {
        let length = Length::of(period).filter(|it| !matches!(it, Length::Days(_)))?;
        Some(Self { length, zone: None })
    }

    /// When the window that holds `time` closes.
    pub(crate) fn closing_time(&self, time: Nanos) -> Nanos {
        let nanos = self.next_start(time).ok().and_then(|at| at.as_nanosecond().try_into().ok());
        nanos.map_or(Nanos::NEVER, Nanos)
    }

    fn next_start(&self, time: Nanos) -> Result<Timestamp, jiff::Error> {
        static UTC: TimeZone = TimeZone::UTC;
        let (zone, time) = (self.zone.unwrap_or(&UTC), Timestamp::from_nanosecond(time.0.into())?);
        let mut day = zone.to_datetime(time).date();
        loop {
            day = self.length.next_start(day)?;
            let start = zone.to_timestamp(day.into())?;
            // Where clocks are put back across midnight, a day can have begun before its eve ends.
            if start > time {
                return Ok(start);
            }
        }
    }
}
