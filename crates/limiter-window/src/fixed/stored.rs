//! What a store outside this process needs to know of a fixed window.

use alloc::format;
use alloc::string::String;

use limiter_core::Nanos;

use super::{FixedWindow, FixedWindowState, Window};
use crate::calendar::{Calendar, Length};

/// A fixed window's settings, but for its quota.
#[derive(Debug)]
#[doc(hidden)]
pub struct StoredEdges {
    pub margin: Nanos,
    pub is_aligned: bool,
    /// The zone and the first day, as `ZONE DAY`, unless they are those of `aligned`. Days of the
    /// week are counted from Monday as 1.
    pub own_calendar: Option<String>,
}

impl FixedWindow {
    #[doc(hidden)]
    pub fn stored_edges(&self) -> StoredEdges {
        let usual = Self::new(self.quota).aligned().edges.calendar;
        let describe = |Calendar { length, zone }| {
            let first_day = match length {
                Length::Days(_) => 1,
                Length::Weeks { first_day, .. } => first_day as i8 + 1,
                Length::Months { first_day, .. } => first_day,
            };
            format!("{} {first_day}", zone.and_then(|zone| zone.iana_name()).unwrap_or("UTC"))
        };
        StoredEdges {
            margin: self.edges.margin,
            is_aligned: self.edges.is_aligned,
            own_calendar: self.edges.calendar.filter(|&it| Some(it) != usual).map(describe),
        }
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
