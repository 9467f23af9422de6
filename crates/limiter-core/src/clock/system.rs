//! Real time, for the price of one read of the processor's counter.
//!
//! The counter is trusted for a stretch of a tenth of a second. The first reading outside the
//! stretch asks the system for its uptime, and starts the next one from there. So neither an error
//! in the counter's rate nor a counter that starts over can do lasting harm.

use std::sync::LazyLock;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use portable_atomic::AtomicU64;

use super::machine::{Machine, Sources};
use super::wall::WallClock;
use crate::Nanos;

#[cfg(test)]
mod tests;

pub(super) static SYSTEM: LazyLock<SystemClock> =
    LazyLock::new(|| SystemClock::new(Machine::new()));

const STRETCH: Nanos = Nanos(100_000_000);

/// A scale is the nanoseconds in one count, with this many bits of fraction.
const SCALE_BITS: u32 = 32;

/// Added to `first_count`, it puts every reading outside the stretch.
const FAR: u64 = 1 << 63;

/// Starts at the wall clock's time, and then goes at the pace of the system's uptime.
#[repr(C)] // What a decision reads comes first.
pub(super) struct SystemClock<S = Machine> {
    /// Read before and after the next two, which are only written while it is `FAR` away.
    first_count: AtomicU64,
    first_time: AtomicU64,
    scale: AtomicU64,
    stretch_counts: u64,
    sources: S,
    full_scale: u64,
    /// The wall clock's time at an uptime of zero, as of our own start. It wraps.
    boot_time: u64,
    /// The system's time when the stretch began. `first_time` is never earlier.
    system_time: AtomicU64,
    /// A lock: the id of the process that is starting a stretch, or 0. A forked child may find it
    /// held by a thread that it does not have, and takes it over.
    writer: AtomicU32,
    pub(super) wall: WallClock,
}

impl<S: Sources> SystemClock<S> {
    fn new(sources: S) -> Self {
        let full_scale = sources.duration_of(1 << SCALE_BITS).0.max(1);
        let boot_time = (0..100).find_map(|_| boot_time(&sources));
        let boot_time =
            boot_time.unwrap_or_else(|| sources.wall_time().0.wrapping_sub(sources.uptime().0));
        let start = boot_time.wrapping_add(sources.uptime().0);
        Self {
            first_count: sources.counts().into(),
            first_time: start.into(),
            scale: full_scale.into(),
            stretch_counts: (STRETCH.0 << SCALE_BITS) / full_scale,
            sources,
            full_scale,
            boot_time,
            system_time: start.into(),
            writer: 0.into(),
            wall: WallClock::default(),
        }
    }

    #[inline]
    pub(super) fn now(&self) -> Nanos {
        self.within_stretch().unwrap_or_else(|| self.in_next_stretch())
    }

    #[inline(always)]
    fn within_stretch(&self) -> Option<Nanos> {
        // The counter comes first, so that nothing else has to be kept across that call.
        let (counts, first_count) = (self.sources.counts(), self.first_count.load(Acquire));
        let (first_time, scale) = (self.first_time.load(Acquire), self.scale.load(Acquire));
        let is_whole = self.first_count.load(Relaxed) == first_count;
        let counts = counts.wrapping_sub(first_count);
        (is_whole && counts < self.stretch_counts)
            .then(|| Nanos(first_time + ((counts * scale) >> SCALE_BITS)))
    }

    #[cold]
    #[inline(never)]
    fn in_next_stretch(&self) -> Nanos {
        let process = std::process::id();
        while self.writer.swap(process, Acquire) == process {
            std::thread::yield_now();
        }
        let now = self.within_stretch().unwrap_or_else(|| self.start_stretch());
        self.writer.store(0, Release);
        self.sources.maintain();
        now
    }

    fn start_stretch(&self) -> Nanos {
        self.first_count.store(self.sources.counts().wrapping_add(FAR), Release);
        let system_time = Nanos(self.boot_time.wrapping_add(self.sources.uptime().0));
        let first_count = self.sources.counts();
        let first_time = system_time.max(self.latest_reading(system_time));
        // Time never goes back, so a clock that is ahead goes slower until it is level.
        let left = STRETCH - (first_time - system_time).min(Nanos(STRETCH.0 / 2));
        let scale = u128::from(self.full_scale) * u128::from(left.0) / u128::from(STRETCH.0);

        self.system_time.store(system_time.0, Relaxed);
        self.first_time.store(first_time.0, Release);
        self.scale.store(scale as u64, Release);
        if let Some(boot_time) = boot_time(&self.sources) {
            self.wall.set_lead(first_time, boot_time.wrapping_sub(self.boot_time) as i64);
        }
        self.first_count.store(first_count, Release);
        first_time
    }

    /// The most that the last stretch can have read by `system_time`, if the counter's rate is
    /// right to within 1 part in 16.
    fn latest_reading(&self, system_time: Nanos) -> Nanos {
        let elapsed = (system_time - Nanos(self.system_time.load(Relaxed))).min(STRETCH).0;
        let counts = ((elapsed + elapsed / 16) << SCALE_BITS) / self.full_scale;
        let run = (counts.min(self.stretch_counts) * self.scale.load(Relaxed)) >> SCALE_BITS;
        Nanos(self.first_time.load(Relaxed) + run)
    }
}

/// The wall clock less the uptime, unless the thread was interrupted between reading the two.
fn boot_time(sources: &impl Sources) -> Option<u64> {
    const INTERRUPTION: Nanos = Nanos(1_000_000);
    let (uptime, wall_time) = (sources.uptime(), sources.wall_time());
    (sources.uptime() - uptime < INTERRUPTION).then(|| wall_time.0.wrapping_sub(uptime.0))
}
