//! Aligned windows of days and longer.

use std::time::Duration;

use jiff::Timestamp;
use limiter_core::backend::WallClock;
use limiters::*;

use crate::support::*;

fn window(period: &str) -> FixedWindow {
    FixedWindow::new(quota(&format!("5/{period}")))
}

fn time(text: &str) -> Duration {
    text.parse::<Timestamp>().unwrap().as_duration().unsigned_abs()
}

/// When the next `N` windows close, from `start` on. Each gives its quota once, up to its last
/// nanosecond, as one limit and as a key.
fn closings<const N: usize>(window: FixedWindow, start: &str) -> [String; N] {
    let clock = ManualClock::new();
    clock.set(time(start));
    let (one, table) = (
        Limiter::with_clock(window, clock.clone()),
        Keyed::<u8, _>::with_clock(window, clock.clone()),
    );
    let take = |n| {
        let decision = one.try_acquire_n(n);
        assert_eq!(table.try_acquire_n(&0, n), decision);
        decision
    };
    [(); N].map(|()| {
        let tick = Duration::from_nanos(1);
        clock.advance(take(5).unwrap().reset_after() - tick);
        assert_eq!(refusal(take(1)), (Reason::Limited, Some(tick)));
        clock.advance(tick);
        (Timestamp::UNIX_EPOCH + clock.now()).strftime("%a %F %R").to_string()
    })
}

#[test]
fn aligned_weeks_months_and_years_follow_the_calendar() {
    let from_january = |period| closings::<2>(window(period).aligned(), "2028-01-20T09:00Z");
    assert_eq!(from_january("day"), ["Fri 2028-01-21 00:00", "Sat 2028-01-22 00:00"]);
    assert_eq!(from_january("week"), ["Mon 2028-01-24 00:00", "Mon 2028-01-31 00:00"]);
    assert_eq!(from_january("2 weeks"), ["Mon 2028-01-31 00:00", "Mon 2028-02-14 00:00"]);
    assert_eq!(from_january("month"), ["Tue 2028-02-01 00:00", "Wed 2028-03-01 00:00"]);
    assert_eq!(from_january("3 months"), ["Sat 2028-04-01 00:00", "Sat 2028-07-01 00:00"]);
    assert_eq!(from_january("year"), ["Mon 2029-01-01 00:00", "Tue 2030-01-01 00:00"]);
    assert_eq!(closings(window("week").aligned(), "1970-01-01T00:00Z"), ["Mon 1970-01-05 00:00"]);
}

#[test]
fn a_billing_cycle_starts_on_its_day_or_on_the_last_of_a_short_month() {
    assert_eq!(
        closings(window("month").starting_on_day(31).unwrap(), "2027-01-30T12:00Z"),
        [
            "Sun 2027-01-31 00:00",
            "Sun 2027-02-28 00:00",
            "Wed 2027-03-31 00:00",
            "Fri 2027-04-30 00:00"
        ]
    );
    assert_eq!(
        closings(window("month").starting_on_day(30).unwrap().aligned(), "2028-01-30T00:00Z"),
        ["Tue 2028-02-29 00:00", "Thu 2028-03-30 00:00"]
    );
    assert_eq!(
        closings(window("week").starting_on(Weekday::Sunday).unwrap(), "2027-01-03T00:00Z"),
        ["Sun 2027-01-10 00:00"]
    );
}

#[test]
fn a_zone_moves_days_and_longer_to_local_midnight() {
    let zoned = |period, zone| window(period).zone(zone).unwrap();
    assert_eq!(
        closings(zoned("month", " asia/tokyo"), "2027-01-31T14:00Z"),
        ["Sun 2027-01-31 15:00", "Sun 2027-02-28 15:00"]
    );
    // A day of 23 hours, and one of 25.
    let berlin = zoned("day", "Europe/Berlin");
    assert_eq!(
        closings(berlin, "2027-03-27T12:00Z"),
        ["Sat 2027-03-27 23:00", "Sun 2027-03-28 22:00"]
    );
    assert_eq!(
        closings(berlin, "2027-10-30T12:00Z"),
        ["Sat 2027-10-30 22:00", "Sun 2027-10-31 23:00"]
    );
    // A day with no midnight, a midnight that came twice, and a day that never was.
    assert_eq!(
        closings(zoned("day", "America/Sao_Paulo"), "2018-11-03T12:00Z"),
        ["Sun 2018-11-04 03:00", "Mon 2018-11-05 02:00"]
    );
    assert_eq!(
        closings(zoned("day", "America/St_Johns"), "2006-10-29T02:45Z"),
        ["Mon 2006-10-30 03:30"]
    );
    assert_eq!(
        closings(zoned("day", "Pacific/Apia"), "2011-12-29T12:00Z"),
        ["Fri 2011-12-30 10:00", "Sat 2011-12-31 10:00"]
    );

    assert_eq!(zoned("hour", "Asia/Kolkata"), window("hour").aligned());
    assert_eq!(zoned("day", "UTC"), window("day").aligned());
    assert_eq!(
        zoned("month", "Asia/Tokyo").starting_on_day(9),
        window("month").starting_on_day(9).unwrap().zone("Asia/Tokyo")
    );
}

#[test]
fn a_setting_that_does_not_suit_is_named() {
    let errors = [
        (
            window("day").zone("Asia/Tokio"),
            r#"invalid zone "Asia/Tokio": expected an IANA time zone, like "Asia/Tokyo""#,
        ),
        (
            window("day").zone("Etc/Unknown"),
            r#"invalid zone "Etc/Unknown": expected an IANA time zone, like "Asia/Tokyo""#,
        ),
        (
            window("36h").zone("UTC"),
            "invalid zone for a period of 129600s: expected a period in whole days, weeks, months or years",
        ),
        (window("month").starting_on_day(32), "invalid starting day 32: expected 1 to 31"),
        (
            window("30days").starting_on_day(2),
            "invalid starting day for a period of 2592000s: expected a period in months or years",
        ),
        (
            window("day").starting_on(Weekday::Friday),
            "invalid starting weekday for a period of 86400s: expected a period in weeks",
        ),
    ];
    for (error, message) in errors {
        assert_eq!(error.unwrap_err().to_string(), message);
    }
}

#[test]
fn a_policy_has_a_zone_and_a_first_day() {
    let reset_after = |fields: &str| {
        let policy: Policy = toml::from_str(&format!("algorithm = 'fixed_window'\n{fields}"))?;
        let limiter = policy.build_with::<str>(Options::with_clock(ManualClock::new()));
        let limiter = futures::executor::block_on(limiter).unwrap();
        let allowed = futures::executor::block_on(limiter.try_acquire("ann")).unwrap();
        Ok::<_, toml::de::Error>(allowed.reset_after().as_secs() / 3_600)
    };
    assert_eq!(reset_after("quota = '9/month'\nzone = 'Asia/Tokyo'\nstarts_on = 3"), Ok(39));
    assert_eq!(reset_after("quota = '9/week'\nstarts_on = 'Saturday'"), Ok(48));
    for (fields, fault) in
        [("starts_on = 'payday'", "starts_on"), ("zone = 'UTC'\naligned = false", "aligned")]
    {
        let error = reset_after(&format!("quota = '9/week'\n{fields}")).unwrap_err();
        assert!(error.to_string().contains(&format!("invalid {fault}")), "{error}");
    }
}

/// A window on a wall clock that is set `lead` seconds ahead at `corrected`, just after its quota was
/// spent at `spent`. Returns the seconds from `corrected` to each of the next two quotas.
fn after_correction(window: FixedWindow, spent: &str, corrected: &str, lead: i64) -> [u64; 2] {
    let wall_clock: &WallClock = Box::leak(Box::default());
    let (window, corrected) =
        (window.with_wall_clock(Some(wall_clock)), Nanos::from(time(corrected)));
    let (mut state, base) = (window.fresh(), Nanos::from(time(spent)));
    window.charge(&mut state, base, 5);
    wall_clock.set_lead(corrected, lead * 1_000_000_000);
    let mut now = corrected;
    [(); 2].map(|()| {
        // As a table would keep it, if it can.
        state = window.pack(&state, now).map_or(state.clone(), |word| window.unpack(word, now));
        now = now
            + window
                .check(&state, now, 1)
                .err()
                .and_then(|it| it.retry_after())
                .unwrap_or_default()
                .into();
        assert_eq!(window.check(&state, now, 5).unwrap().remaining(), 0);
        window.charge(&mut state, now, 5);
        Duration::from(now - corrected).as_secs()
    })
}

#[test]
fn aligned_windows_follow_a_corrected_wall_clock_and_give_no_window_twice() {
    let (minute, month) = (window("min").aligned(), window("month").aligned());
    let (spent, corrected) = ("2027-01-31T23:00:10Z", "2027-01-31T23:00:20Z");
    assert_eq!(after_correction(minute, spent, corrected, 15), [25, 85]);
    assert_eq!(after_correction(minute, spent, corrected, -30), [70, 130]);
    // An hour back stops no minute for an hour.
    assert_eq!(after_correction(minute, spent, corrected, -3_605), [45, 105]);
    assert_eq!(after_correction(month, spent, corrected, -3_600), [7_180, 7_180 + 28 * 86_400]);
    assert_eq!(after_correction(window("min"), spent, corrected, -30), [50, 110]);
    // Set back into a window that had closed, it stays in the new one.
    assert_eq!(after_correction(minute, spent, "2027-01-31T23:01:05Z", -30), [0, 85]);
}
