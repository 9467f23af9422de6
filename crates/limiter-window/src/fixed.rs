use core::time::Duration;

use limiter_core::backend::WallClock;
use limiter_core::{Algorithm, Allowed, Charge, ConfigError, Decision, Denied, Nanos, Quota};

use crate::Weekday;
use crate::calendar::{Calendar, Length};
use crate::earlier::Earlier;
use crate::margin::checked_margin;

mod edges;
pub(crate) mod stored;
mod window;

use edges::Edges;

use window::Window;

/// Counts within a window, and starts again when the window closes.
///
/// A window opens at the first admission after the last one closed. Up to twice the quota can pass
/// around the moment between two windows.
///
/// ```
/// use limiter_window::{FixedWindow, Limiter, ManualClock};
/// use std::time::Duration;
///
/// let clock = ManualClock::new();
/// let limiter = Limiter::with_clock(FixedWindow::new("2/min".parse()?).aligned(), clock.clone());
/// clock.advance(Duration::from_secs(50));
/// limiter.try_acquire_n(2)?;
/// assert_eq!(limiter.try_acquire().unwrap_err().retry_after(), Some(Duration::from_secs(10)));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FixedWindow {
    quota: Quota,
    /// A packed state is its closing time above this many bits of count.
    count_bits: u32,
    edges: Edges,
}

/// What a [`FixedWindow`] remembers.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct FixedWindowState {
    window: Window,
    earlier: Earlier<Edges, Window>,
}

impl FixedWindow {
    /// Windows of `quota`'s period.
    pub fn new(quota: Quota) -> Self {
        let count_bits = (u64::BITS - quota.permits().leading_zeros()).min(u64::BITS - 1);
        Self { quota, count_bits, edges: Edges::new(quota.period_nanos()) }
    }

    /// Opens windows by the clock and the calendar, in UTC: on the minute, on the hour, at midnight,
    /// on Monday, on the 1st of the month, or on 1 January.
    ///
    /// Windows of several units, such as 3 months, are counted from the start of 1970.
    ///
    /// ```
    /// # use limiter_window::*;
    /// # use std::time::Duration;
    /// let clock = ManualClock::new();
    /// clock.advance(Duration::from_secs(45));
    /// let limiter = Limiter::with_clock(FixedWindow::new("10/min".parse()?).aligned(), clock);
    /// assert_eq!(limiter.try_acquire()?.reset_after(), Duration::from_secs(15));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[must_use]
    pub fn aligned(self) -> Self {
        self.with_calendar(self.edges.calendar.or(Calendar::usual(self.edges.period)))
    }

    /// Aligns windows of days or longer to midnight in the time zone `name`, such as `Asia/Tokyo`.
    /// A day is then 23 or 25 hours long when the clocks change. Shorter windows are just
    /// [aligned](Self::aligned).
    ///
    /// ```
    /// use limiter_window::{FixedWindow, Limiter, ManualClock};
    ///
    /// let daily = FixedWindow::new("1000/day".parse()?).zone("Asia/Tokyo")?;
    /// let limiter = Limiter::with_clock(daily, ManualClock::new()); // 09:00 in Tokyo
    /// assert_eq!(limiter.try_acquire()?.reset_after().as_secs(), 15 * 3600);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If there is no such zone, or the period is over a day and no whole number of them.
    #[cfg(feature = "zones")]
    pub fn zone(self, name: &str) -> Result<Self, ConfigError> {
        let zone = Some(crate::zone::find(name)?).filter(|zone| zone.iana_name() != Some("UTC"));
        let length = self.edges.calendar.map(|it| it.length).or(Length::of(self.edges.period));
        if length.is_none() && self.edges.period > crate::calendar::DAY {
            return Err(self.unsuited("zone", "whole days, weeks, months or years"));
        }
        let length = length.filter(|length| zone.is_some() || !matches!(length, Length::Days(_)));
        Ok(self.with_calendar(length.map(|length| Calendar { length, zone })))
    }

    /// Aligns windows of months to start on `day` of the month, as a billing cycle does. In a month
    /// that is too short for that, they start on its last day.
    ///
    /// ```
    /// use limiter_window::{FixedWindow, Limiter, ManualClock};
    ///
    /// let cycle = FixedWindow::new("1000/month".parse()?).starting_on_day(15)?;
    /// let limiter = Limiter::with_clock(cycle, ManualClock::new()); // 1 January
    /// assert_eq!(limiter.try_acquire()?.reset_after().as_secs(), 14 * 86_400);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If `day` is outside 1 to 31, or the period is not in months or years.
    pub fn starting_on_day(self, day: u8) -> Result<Self, ConfigError> {
        if !(1..=31).contains(&day) {
            return Err(ConfigError::new("starting day", day, "1 to 31"));
        }
        let Some(Calendar { length: Length::Months { count, .. }, zone }) =
            self.aligned().edges.calendar
        else {
            return Err(self.unsuited("starting day", "months or years"));
        };
        let length = Length::Months { count, first_day: day as i8 };
        Ok(self.with_calendar(Some(Calendar { length, zone })))
    }

    /// Aligns windows of weeks to start on `day`.
    ///
    /// ```
    /// use limiter_window::{FixedWindow, Limiter, ManualClock, Weekday};
    ///
    /// let weekly = FixedWindow::new("100/week".parse()?).starting_on(Weekday::Sunday)?;
    /// let limiter = Limiter::with_clock(weekly, ManualClock::new()); // a Thursday
    /// assert_eq!(limiter.try_acquire()?.reset_after().as_secs(), 3 * 86_400);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the period is not in weeks.
    pub fn starting_on(self, day: Weekday) -> Result<Self, ConfigError> {
        let Some(Calendar { length: Length::Weeks { count, .. }, zone }) =
            self.aligned().edges.calendar
        else {
            return Err(self.unsuited("starting weekday", "weeks"));
        };
        let length = Length::Weeks { count, first_day: day };
        Ok(self.with_calendar(Some(Calendar { length, zone })))
    }

    /// Keeps within an upstream's window although requests take up to `margin` to reach it.
    ///
    /// Nothing is admitted in the last `margin` of a period. Unless windows are aligned, the next
    /// one also opens `margin` later.
    ///
    /// # Errors
    ///
    /// If `margin` is not less than the period.
    pub fn margin(self, margin: Duration) -> Result<Self, ConfigError> {
        let margin = checked_margin(margin, self.quota)?;
        Ok(Self { edges: Edges { margin, ..self.edges }, ..self })
    }

    fn with_calendar(self, calendar: Option<Calendar>) -> Self {
        Self { edges: Edges { is_aligned: true, calendar, ..self.edges }, ..self }
    }

    fn unsuited(&self, setting: &'static str, units: &str) -> ConfigError {
        let period = self.quota.period();
        ConfigError::new(
            setting,
            format_args!("for a period of {period:?}"),
            format_args!("a period in {units}"),
        )
    }
}

impl Algorithm for FixedWindow {
    type State = FixedWindowState;

    const PACKS: bool = true;

    #[inline]
    fn quota(&self) -> Quota {
        self.quota
    }

    fn fresh(&self) -> FixedWindowState {
        FixedWindowState::default()
    }

    #[inline]
    fn check(&self, state: &FixedWindowState, now: Nanos, cost: u64) -> Decision {
        let window = state.window.at(&self.edges, now);
        let time_left = self.edges.time_of(window.closes_at) - now;
        match self.quota.permits().saturating_sub(window.used).checked_sub(cost) {
            Some(remaining) if time_left > self.edges.margin + self.edges.overhang() => {
                Ok(Allowed::new(remaining, time_left))
            }
            _ => Err(Denied::limited(time_left)),
        }
    }

    #[inline]
    fn charge(&self, state: &mut FixedWindowState, now: Nanos, cost: u64) {
        state.window = state.window.at(&self.edges, now);
        state.window.used = state.window.used.saturating_add(cost);
        state.earlier.charge(now, |edges, window| window.charge_while_left(edges, now, cost));
    }

    fn next_permit_after(&self, allowed: &Allowed) -> Option<Nanos> {
        Some(allowed.reset_after().into())
    }

    #[inline]
    fn idle_at(&self, state: &FixedWindowState) -> Nanos {
        state.window.idle_at(&self.edges)
    }

    #[inline]
    fn forget_at(&self, state: &FixedWindowState) -> Nanos {
        self.idle_at(state).max(state.earlier.until())
    }

    fn refund(&self, state: &mut FixedWindowState, now: Nanos, charge: &Charge, amount: u64) {
        state.window.refund(&self.edges, now, charge, amount);
        state.earlier.each().for_each(|(edges, window)| window.refund(edges, now, charge, amount));
    }

    fn rescale(&self, old: &Self, state: &mut FixedWindowState, now: Nanos) {
        let (new, old) = (&self.edges, &old.edges);
        if new == old {
            return;
        }
        let (left, last_charge) = (state.window.left(old, now), state.earlier.last_charge(now));
        let until = left.idle_at(old).max(new.time_of(new.closing_time(now)));
        let window = state.earlier.exchange((*old, left), |edges| edges == new, now, until);
        state.window = match window.unwrap_or_else(|| left.moved(old, new, now)) {
            window if window.is_open(new, now) => window,
            _ => Window::unused_since(now.max(last_charge + Nanos::TICK)),
        };
    }

    #[inline]
    fn heap_bytes(&self, state: &FixedWindowState) -> usize {
        state.earlier.heap_bytes(|_| 0)
    }

    fn with_wall_clock(self, wall_clock: Option<&'static WallClock>) -> Self {
        Self { edges: self.edges.with_wall_clock(wall_clock), ..self }
    }

    #[inline]
    fn pack(&self, state: &FixedWindowState, base: Nanos) -> Option<u64> {
        let Window { closes_at, used, .. } = state.window;
        if state.earlier.until() > base {
            return None;
        }
        let Some(time) = closes_at.0.checked_sub(base.0) else {
            // It can still be open, by a wall clock that is behind.
            return (!state.window.is_open(&self.edges, base)).then_some(0);
        };
        let bits = self.count_bits;
        (used >> bits == 0 && time <= u64::MAX >> bits).then_some(time << bits | used)
    }

    #[inline]
    fn unpack(&self, word: u64, base: Nanos) -> FixedWindowState {
        let bits = self.count_bits;
        Window::new(base + Nanos(word >> bits), word & ((1 << bits) - 1)).into()
    }
}

impl From<Window> for FixedWindowState {
    #[inline]
    fn from(window: Window) -> Self {
        Self { window, earlier: Earlier::NONE }
    }
}
