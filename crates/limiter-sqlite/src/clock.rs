//! The file's time. It is the wall clock's, unless that has gone back.
//!
//! Standing still until the wall clock caught up would lock every spent key out. Adding the step from then
//! on would be wrong too: a machine that boots in 1970 and is then corrected would earn decades of permits.
//!
//! So the file's time is the later of the wall clock's, and its own last time plus the time that has
//! certainly passed. It goes on at the true pace, ahead of the wall clock, until that overtakes it.

use std::time::SystemTime;

use limiter_core::backend::{SteadyClock, WallClock, uptime};
use limiter_core::{ManualClock, Nanos, Options};

#[cfg(test)]
mod tests;

/// Through a shorter step back, each limit's time just stands still.
const SHORTEST_STEP: Nanos = Nanos(100_000_000);
/// The last reading is saved this seldom, to spare most commits a page.
const SAVE_INTERVAL: Nanos = Nanos(1_000_000_000);
const DAY: u64 = 86_400_000_000_000;

/// What the file keeps of its time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct LastReading {
    pub(crate) time: Nanos,
    pub(crate) wall_time: Nanos,
    pub(crate) uptime: Nanos,
    /// When the distance to the wall clock last changed, and what it was until then.
    pub(crate) stepped_at: Nanos,
    pub(crate) ahead_before: Nanos,
}

/// The system's clocks. Uptime is read on both sides, so that a pause in between adds no time.
#[derive(Clone, Copy)]
struct Clocks {
    uptime_before: Nanos,
    wall_time: Nanos,
    uptime_after: Nanos,
}

/// The time of one transaction.
pub(crate) struct Time {
    pub(crate) now: Nanos,
    /// For aligned windows, while the file's time is ahead.
    pub(crate) wall_clock: Option<&'static WallClock>,
    pub(crate) reading: LastReading,
    last: LastReading,
}

#[derive(Default)]
pub(crate) struct FileClock {
    /// A test's wall clock, and for its uptime the same clock held from going back.
    manual: Option<(ManualClock, SteadyClock)>,
    /// The file's time at an uptime of zero. It spans a step, which the file's last reading cannot.
    boot_time: Option<i128>,
    wall_clock: Option<&'static WallClock>,
}

impl FileClock {
    pub(crate) fn new(manual: Option<ManualClock>) -> Self {
        let steady = |clock: &ManualClock| SteadyClock::of(&Options::with_clock(clock.clone()));
        Self { manual: manual.map(|clock| (clock.clone(), steady(&clock))), ..Self::default() }
    }

    /// Call it under the write lock, so that processes read the clocks in the order of their commits.
    pub(crate) fn read(&mut self, last: LastReading) -> Time {
        let clocks =
            match self.manual.as_ref().map(|(wall, uptime)| (wall.now().into(), uptime.now())) {
                Some((wall_time, uptime)) => {
                    Clocks { uptime_before: uptime, wall_time, uptime_after: uptime }
                }
                None => Clocks {
                    uptime_before: uptime(),
                    wall_time: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().into(),
                    uptime_after: uptime(),
                },
            };
        self.advance(last, clocks)
    }

    fn advance(&mut self, last: LastReading, clocks: Clocks) -> Time {
        let Clocks { uptime_before, wall_time, uptime_after } = clocks;
        // A lower uptime means a reboot. After one that goes unseen, the difference is only too small.
        let by_uptime =
            if uptime_after < last.uptime { uptime_before } else { uptime_before - last.uptime };
        // Containers can differ in uptime, so that alone proves nothing.
        let passed = by_uptime.min(wall_time - last.wall_time);
        let own = self.boot_time.map_or(0, |boot| (boot + i128::from(uptime_before.0)).max(0));
        let steady = (last.time + passed).max(Nanos::saturating_from(own as u128));
        let now = if steady - wall_time < SHORTEST_STEP { wall_time } else { steady };
        self.boot_time = self.boot_time.max(Some(i128::from(now.0) - i128::from(uptime_after.0)));

        let mut reading = LastReading { time: now, wall_time, uptime: uptime_after, ..last };
        if reading.ahead().0.abs_diff(last.ahead().0) >= SHORTEST_STEP.0 {
            (reading.stepped_at, reading.ahead_before) = (now, last.ahead());
        }
        let wall_clock = (now > wall_time).then(|| self.wall_clock(&reading));
        Time { now, wall_clock, reading, last }
    }

    /// A window that follows the calendar waits for the wall clock. Whole days are left out, so that a clock
    /// which was once years ahead does not keep it waiting for years.
    fn wall_clock(&mut self, reading: &LastReading) -> &'static WallClock {
        // Settings are `Copy`, so they can only point to it. It takes 24 bytes, once a clock has gone back.
        let clock = *self.wall_clock.get_or_insert_with(|| Box::leak(Box::default()));
        for ahead in [reading.ahead_before, reading.ahead()] {
            clock.set_lead(reading.stepped_at, -((ahead.0 % DAY) as i64));
        }
        clock
    }
}

impl LastReading {
    fn ahead(&self) -> Nanos {
        self.time - self.wall_time
    }
}

impl Time {
    /// Rows whose `expires_at` is no later have certainly expired. An aligned window that was written before
    /// a step back lasts longer than its row says.
    pub(crate) fn expired_up_to(&self) -> Nanos {
        self.now - Nanos(self.reading.ahead().0 % DAY)
    }

    /// Whether the reading has to be saved, by a transaction that `writes` anyway or by one that does not.
    pub(crate) fn is_to_be_saved(&self, writes: bool) -> bool {
        let is_old = self.now - self.last.time >= SAVE_INTERVAL;
        // Refusals write nothing, and without this they would never see time pass after a step back.
        self.reading.stepped_at != self.last.stepped_at
            || self.reading.ahead_before != self.last.ahead_before
            || is_old && (writes || self.wall_clock.is_some())
    }
}
