//! A wall clock that steps back between short runs. `limiter-sqlite` tests the time of a longer one.

use limiters::*;

use crate::support::*;

fn each_algorithm() -> [Plan; 5] {
    let quota = quota("2/min");
    [
        TokenBucket::new(quota).into(),
        LeakyBucket::new(quota).into(),
        FixedWindow::new(quota).into(),
        SlidingWindow::new(quota).into(),
        SlidingLog::new(quota).into(),
    ]
}

#[test]
fn a_step_back_earns_nothing_and_a_spent_key_waits_no_longer() {
    for plan in each_algorithm() {
        let file = File::new();
        let take = |n| file.run(plan.clone()).try_acquire_n("ann", n).blocking();
        take(2).unwrap();
        let (_, Some(wait)) = refusal(take(2)) else { panic!("no retry time") };
        file.clock.set(START - secs(3_600));
        assert_eq!(refusal(take(2)), (Reason::Limited, Some(wait)), "{plan:?}");
        file.clock.advance(wait - ms(1));
        assert_eq!(refusal(take(2)), (Reason::Limited, Some(ms(1))), "{plan:?}");
        file.clock.advance(ms(1));
        assert_eq!(left(take(2)), 0, "{plan:?}");
    }
}

#[test]
fn a_block_lasts_as_long_as_it_would_have() {
    let file = File::new();
    file.run(plan("9/s")).key("ann").block_for(secs(60)).blocking().unwrap();
    file.clock.set(secs(5));
    let take = || file.run(plan("9/s")).try_acquire("ann").blocking();
    assert_eq!(refusal(take()), (Reason::Blocked, Some(secs(60))));
    file.clock.advance(secs(60));
    assert_eq!(left(take()), 8);
}

#[test]
fn aligned_windows_go_on_closing_by_the_wall_clock() {
    let (hour, day) = (3_600, 86_400);
    for (quota_text, closes_at, period) in [("1/day", day, day), ("1/week", 3 * day, 7 * day)] {
        let file = File::new();
        let take = || {
            file.run(FixedWindow::new(quota(quota_text)).aligned()).try_acquire("ann").blocking()
        };
        file.clock.set(START + secs(12 * hour));
        take().unwrap();
        file.clock.set(START + secs(10 * hour));
        assert_eq!(refusal(take()), (Reason::Limited, Some(secs(closes_at - 10 * hour))));
        file.clock.set(START + secs(closes_at - 1));
        assert_eq!(refusal(take()), (Reason::Limited, Some(secs(1))), "{quota_text}");
        file.clock.advance(secs(1));
        assert_eq!(take().unwrap().reset_after(), secs(period));
    }
}

#[test]
fn a_step_back_over_midnight_does_not_open_yesterday_again() {
    let file = File::new();
    let take =
        |key| file.run(FixedWindow::new(quota("1/day")).aligned()).try_acquire(key).blocking();
    file.clock.set(START - secs(60));
    take("ann").unwrap();
    file.clock.set(START + secs(60));
    take("bob").unwrap();
    file.clock.set(START - secs(600));
    assert_eq!(take("ann").unwrap().reset_after(), secs(86_400 + 600));
    file.clock.set(START + secs(60));
    assert_eq!(refusal(take("ann")), (Reason::Limited, Some(secs(86_400 - 60))));
}

#[test]
fn a_clock_that_was_years_ahead_shuts_no_calendar_window_for_years() {
    let file = File::new();
    let take =
        || file.run(FixedWindow::new(quota("1/month")).aligned()).try_acquire("ann").blocking();
    file.clock.set(START + secs(3_652 * 86_400));
    take().unwrap();
    file.clock.set(START);
    assert_eq!(refusal(take()), (Reason::Limited, Some(secs(18 * 86_400))));
    file.clock.advance(secs(18 * 86_400));
    assert_eq!(left(take()), 0);
}
