//! What a store outside this process needs to know of a fixed window.

use alloc::format;
use alloc::string::String;

use limiter_core::Nanos;

use super::{Edges, FixedWindow, FixedWindowState, Window};
use crate::Weekday;
use crate::calendar::{Calendar, Length};

/// A fixed window's settings, but for its quota.
#[derive(Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[doc(hidden)]
pub struct StoredEdges {
    pub margin: Nanos,
    pub is_aligned: bool,
    /// The zone and the first day, as `ZONE DAY`, unless they are those of `aligned`. Days of the
    /// week are counted from Monday as 1.
    pub own_calendar: Option<String>,
}

/// The period, and the rest.
impl From<Edges> for (Nanos, StoredEdges) {
    fn from(edges: Edges) -> Self {
        let describe = |Calendar { length, zone }| {
            let first_day = match length {
                Length::Days(_) => 1,
                Length::Weeks { first_day, .. } => first_day as i8 + 1,
                Length::Months { first_day, .. } => first_day,
            };
            format!("{} {first_day}", zone.and_then(|zone| zone.iana_name()).unwrap_or("UTC"))
        };
        let own_calendar = edges.calendar.filter(|&it| Some(it) != Calendar::usual(edges.period));
        let Edges { margin, is_aligned, .. } = edges;
        (edges.period, StoredEdges { margin, is_aligned, own_calendar: own_calendar.map(describe) })
    }
}

/// A zone that this build does not have is taken for UTC. No caller here can have those settings, so they
/// are only ever left, and an open window keeps its stored closing time.
impl From<(Nanos, StoredEdges)> for Edges {
    fn from(
        (period, StoredEdges { margin, is_aligned, own_calendar }): (Nanos, StoredEdges),
    ) -> Self {
        let read = |text: String| {
            let (_zone, day) = text.split_once(' ')?;
            let length = match (Length::of(period)?, day.parse::<u8>().ok()?) {
                (Length::Weeks { count, .. }, day @ 1..=7) => {
                    Length::Weeks { count, first_day: Weekday::ALL[usize::from(day) - 1] }
                }
                (Length::Months { count, .. }, day @ 1..=31) => {
                    Length::Months { count, first_day: day as i8 }
                }
                (length, _) => length,
            };
            #[cfg(feature = "zones")]
            let zone = crate::zone::find(_zone).ok().filter(|_| _zone != "UTC");
            #[cfg(not(feature = "zones"))]
            let zone = None;
            Some(Calendar { length, zone })
        };
        let calendar =
            own_calendar.and_then(read).or(Calendar::usual(period).filter(|_| is_aligned));
        Self { margin, is_aligned, calendar, ..Self::new(period) }
    }
}

impl FixedWindow {
    #[doc(hidden)]
    pub fn stored_edges(&self) -> StoredEdges {
        <(Nanos, StoredEdges)>::from(self.edges).1
    }

    /// For stores: for how long before a window resets it admits nothing.
    #[doc(hidden)]
    pub fn closed_time(&self) -> Nanos {
        self.edges.margin + self.edges.overhang()
    }

    #[doc(hidden)]
    pub fn with_stored_edges(self, edges: StoredEdges) -> Self {
        Self { edges: (self.edges.period, edges).into(), ..self }
    }

    /// When the window that holds `time` closes, if it takes a calendar to say.
    #[doc(hidden)]
    pub fn calendar_closing_time(&self, time: Nanos) -> Option<Nanos> {
        self.edges.calendar.map(|calendar| calendar.closing_time(time))
    }
}

impl FixedWindowState {
    #[doc(hidden)]
    pub fn stored(closes_at: Nanos, used: u64) -> Self {
        Window::new(closes_at, used).into()
    }
}
