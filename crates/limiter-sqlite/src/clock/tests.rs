use super::*;

const SECOND: u64 = 1_000_000_000;
const START: u64 = 1_800_000_000;

/// The file's time at each reading of the wall clock and the uptime, all in seconds.
fn times(is_one_process: bool, readings: &[(u64, u64)]) -> Vec<u64> {
    let (mut clock, mut last) = (FileClock::default(), LastReading::default());
    let read = |&(wall_time, uptime): &(u64, u64)| {
        if !is_one_process {
            clock = FileClock::default();
        }
        let (wall_time, uptime) = (Nanos(wall_time * SECOND), Nanos(uptime * SECOND));
        let time =
            clock.advance(last, Clocks { uptime_before: uptime, wall_time, uptime_after: uptime });
        if time.is_to_be_saved(true) {
            last = time.reading;
        }
        time.now.0 / SECOND
    };
    readings.iter().map(read).collect()
}

#[test]
fn downtime_counts() {
    assert_eq!(times(false, &[(START, 900), (START + 500, 20)]), [START, START + 500]);
}

#[test]
fn a_process_that_runs_through_a_step_back_loses_no_time() {
    let readings = [(START, 900), (START - 3_500, 1_000), (START - 3_490, 1_010)];
    assert_eq!(times(true, &readings), [START, START + 100, START + 110]);
}

#[test]
fn short_runs_go_on_from_the_last_one_before_a_step_back() {
    let readings = [(START, 900), (START - 3_500, 1_000), (START - 3_490, 1_010)];
    assert_eq!(times(false, &readings), [START, START, START + 10]);
}

#[test]
fn a_boot_in_1970_and_its_correction_earn_only_the_time_that_has_passed() {
    let readings = [(START, 900), (20, 20), (50, 50), (START + 200, 60), (START + 201, 61)];
    assert_eq!(times(false, &readings), [START, START, START + 30, START + 200, START + 201]);
}

#[test]
fn processes_that_differ_in_uptime_never_hurry_the_time() {
    let readings = [(START, 10), (START - 60, 9_000), (START - 59, 11), (START - 58, 9_002)];
    assert_eq!(times(false, &readings), [START, START, START + 1, START + 2]);
}

#[test]
fn a_pause_between_the_readings_adds_no_time() {
    let (mut clock, mut last) = (FileClock::default(), LastReading::default());
    for [before, wall, after] in [[0, 5, 5], [6, 6, 11], [12, 12, 12]] {
        let [uptime_before, wall_time, uptime_after] =
            [before, START + wall, after].map(|it| Nanos(it * SECOND));
        last = clock.advance(last, Clocks { uptime_before, wall_time, uptime_after }).reading;
        assert_eq!(last.time, wall_time);
    }
}
