//! The clock on a machine whose counter and wall clock go wrong.

use std::cell::Cell;
use std::time::Duration;

use super::*;

const TODAY: Duration = Duration::from_secs(1_800_000_000);
const HOUR: Duration = Duration::from_secs(3_600);

/// It claims three counts a nanosecond, and has been up for a day.
struct Faulty {
    counts: Cell<u64>,
    uptime: Cell<Duration>,
    wall_time: Cell<Duration>,
    error_ppm: i64,
}

impl Sources for Faulty {
    fn counts(&self) -> u64 {
        self.counts.get()
    }

    fn duration_of(&self, counts: u64) -> Nanos {
        Nanos(counts / 3)
    }

    fn uptime(&self) -> Nanos {
        self.uptime.get().into()
    }

    fn wall_time(&self) -> Nanos {
        self.wall_time.get().into()
    }
}

impl SystemClock<Faulty> {
    fn with_error(error_ppm: i64) -> Self {
        let (uptime, counts) = (24 * HOUR, 3 * Nanos::from(24 * HOUR).0);
        Self::new(Faulty {
            counts: counts.into(),
            uptime: uptime.into(),
            wall_time: TODAY.into(),
            error_ppm,
        })
    }

    /// Lets `time` pass, and returns how long the clock has run by its own account.
    fn after(&self, time: Duration) -> Duration {
        let Faulty { counts, uptime, wall_time, error_ppm } = &self.sources;
        let made = 3 * time.as_nanos() * (1_000_000 + error_ppm) as u128 / 1_000_000;
        counts.set(counts.get() + made as u64);
        uptime.set(uptime.get() + time);
        wall_time.set(wall_time.get() + time);
        Duration::from(self.now()) - TODAY
    }
}

#[test]
fn a_counter_that_is_off_neither_drifts_nor_goes_back() {
    for error_ppm in [18, -18, 20_000, -20_000] {
        let (clock, mut random) = (SystemClock::with_error(error_ppm), fastrand::Rng::with_seed(1));
        let (mut passed, mut last) = (Duration::ZERO, Duration::ZERO);
        // One stretch's worth of the error, and the scale's rounding.
        let tolerance = Duration::from_nanos(110 * error_ppm.unsigned_abs());
        while passed < 31 * 24 * HOUR {
            let longest = if random.u8(..100) == 0 { 2 * HOUR } else { Duration::from_millis(30) };
            let step = longest.mul_f64(random.f64());
            passed += step;
            let reading = clock.after(step);
            assert!(reading >= last && reading.abs_diff(passed) <= tolerance, "{error_ppm} ppm");
            last = reading;
        }
    }
}

#[test]
fn time_goes_on_when_the_counter_starts_over_or_stops_in_a_suspend() {
    for counts_on_resume in [|_| 0, |before| before + 3 * STRETCH.0] {
        let clock = SystemClock::with_error(0);
        let before = clock.sources.counts();
        clock.sources.uptime.set(32 * HOUR);
        clock.sources.wall_time.set(TODAY + 8 * HOUR);
        clock.sources.counts.set(counts_on_resume(before));
        assert_eq!([Duration::ZERO, HOUR].map(|time| clock.after(time)), [8 * HOUR, 9 * HOUR]);
    }
}

#[test]
fn cores_whose_counters_disagree_do_not_make_time_run_away() {
    let (clock, apart) = (SystemClock::with_error(0), 3_000_000_000);
    let (mut last, step) = (Duration::ZERO, Duration::from_millis(1));
    for turn in 1..=10_000 {
        let counts = clock.sources.counts();
        clock.sources.counts.set(if turn % 2 == 0 { counts + apart } else { counts - apart });
        let reading = clock.after(step);
        assert!(reading >= last && reading - step * turn < Duration::from_millis(7));
        last = reading;
    }
}

#[test]
fn a_corrected_wall_clock_moves_the_calendar_and_no_duration() {
    let day = Nanos::from(24 * HOUR);
    for corrected in [TODAY + HOUR, TODAY - HOUR] {
        let clock = SystemClock::with_error(0);
        clock.sources.wall_time.set(corrected);
        assert_eq!([HOUR, 2 * HOUR].map(|time| clock.after(time)), [HOUR, 3 * HOUR]);
        assert_eq!(clock.wall.reading(clock.now(), day), (corrected + 3 * HOUR).into());
    }
}
