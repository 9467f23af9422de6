use limiters::*;

use crate::support::*;

#[test]
fn a_new_quota_keeps_usage_and_gives_no_fresh_burst() {
    for_each_algorithm!(|new| {
        let (limiter, clock) = paused(new("10/min"));
        let table = Keyed::<u8, _>::with_clock(new("10/min"), clock);
        let held = table.key(&1).unwrap();
        assert!(
            [limiter.try_acquire_n(8), table.try_acquire_n(&0, 8), held.try_acquire_n(8)]
                .iter()
                .all(Result::is_ok)
        );
        for (quota, remaining) in [
            ("10/min", 2),
            ("100/min", 92),
            ("2/min", 0),
            ("1/min", 0),
            ("7919/7s", 7_911),
            ("10/min", 2),
        ] {
            limiter.reconfigure(new(quota));
            table.reconfigure(new(quota));
            assert_eq!(
                [left(&limiter), table.peek(&0, 0).unwrap().remaining(), left(&held)],
                [remaining; 3],
                "{quota}"
            );
            assert_eq!((limiter.algorithm(), table.algorithm()), (new(quota), new(quota)));
        }
    });
}

#[test]
fn a_smaller_bucket_is_empty_but_not_in_debt() {
    let (limiter, clock) = paused(bucket("1000/min"));
    limiter.try_acquire_n(1_000).unwrap();
    limiter.reconfigure(bucket("60/min").burst(10).unwrap());
    assert_eq!(refusal(limiter.try_acquire()), (Reason::Limited, Some(secs(1))));
    // What did not fit drains while the bucket is full, and is forgotten once the old one would be.
    clock.advance(secs(59));
    assert_eq!(left(&limiter), 10);
    limiter.reconfigure(bucket("1000/min").burst(995).unwrap());
    assert_eq!(left(&limiter), 54);

    limiter.reconfigure(bucket("60/min").burst(10).unwrap());
    clock.advance(secs(60));
    limiter.try_acquire().unwrap();
    limiter.reconfigure(bucket("1000/min"));
    assert_eq!(left(&limiter), 999);
}

#[test]
fn a_settlements_debt_survives_a_change() {
    let (limiter, _) = paused(bucket("10/10s"));
    limiter.claim(10).try_reserve().unwrap().settle(15);
    limiter.reconfigure(bucket("4/4s"));
    assert_eq!(refusal(limiter.try_acquire()).1, Some(secs(6)));
}

#[test]
fn a_longer_period_does_not_revive_what_has_expired() {
    for_each_algorithm!(|new| {
        let (limiter, clock) = paused(new("10/s"));
        limiter.try_acquire_n(10).unwrap();
        clock.advance(secs(2));
        limiter.reconfigure(new("10/hour"));
        assert_eq!(left(&limiter), 10);
    });
    fn after_lengthening<A: Algorithm>(new: fn(Quota) -> A) -> u64 {
        let (limiter, clock) = paused(new(quota("10/10s")));
        for (at, cost) in [(0, 3), (8, 2)] {
            clock.set(secs(at));
            limiter.try_acquire_n(cost).unwrap();
        }
        clock.set(secs(12));
        limiter.reconfigure(new(quota("10/hour")));
        left(&limiter)
    }
    assert_eq!([after_lengthening(SlidingLog::new), after_lengthening(SlidingWindow::new)], [8, 8]);
}

#[test]
fn a_window_follows_its_new_period() {
    fn reset_after<A: Algorithm>(old: A, new: A) -> u64 {
        let (limiter, clock) = paused(old);
        clock.set(secs(105));
        limiter.try_acquire().unwrap();
        clock.set(secs(109));
        limiter.reconfigure(new);
        limiter.peek(0).unwrap().reset_after().as_secs()
    }
    let (fixed, sliding) =
        (|text| FixedWindow::new(quota(text)), |text| SlidingWindow::new(quota(text)));
    assert_eq!(reset_after(fixed("5/10s"), fixed("5/min")), 56);
    assert_eq!(reset_after(fixed("5/10s").margin(secs(1)).unwrap(), fixed("5/min")), 56);
    assert_eq!(reset_after(fixed("5/min"), fixed("5/10s")), 6);
    assert_eq!(reset_after(fixed("5/min"), fixed("5/4s")), 4);
    assert_eq!(reset_after(fixed("5/min").aligned(), fixed("5/50s")), 50);
    assert_eq!(reset_after(fixed("5/10s"), fixed("5/106s").aligned()), 103);
    assert_eq!(reset_after(sliding("5/10s"), sliding("5/20s")), 17);
    assert_eq!(reset_after(sliding("5/100s"), sliding("5/10s")), 11);
    assert_eq!(reset_after(log("5/10s"), log("5/min")), 56);
}

#[test]
fn a_receipt_outlives_a_change_of_permits() {
    for_each_algorithm!(|new| {
        let (limiter, _) = paused(new("10/min"));
        limiter.reconfigure(new("9/min"));
        let receipt = limiter.claim(8).try_reserve().unwrap();
        limiter.reconfigure(new("20/min"));
        receipt.settle(3);
        assert_eq!(left(&limiter), 17);
    });
}

#[test]
fn a_refund_from_before_a_slower_quota_gives_only_what_the_change_kept() {
    let (limiter, clock) = paused(bucket("1000/s"));
    let [first, second] = [300, 200].map(|n| limiter.claim(n).try_reserve().unwrap());
    clock.advance(ms(497));
    limiter.reconfigure(bucket("10/10s"));
    limiter.try_acquire_n(7).unwrap();
    clock.advance(secs(1));
    first.cancel();
    second.cancel();
    assert_eq!(left(&limiter), 4);
}

#[test]
fn a_larger_quota_wakes_the_first_waiter() {
    let (limiter, clock) = paused(log("1/hour"));
    let table = Keyed::<u8, _>::with_clock(log("1/hour"), clock);
    let claims = [limiter.claim(1), table.key(&0).unwrap().claim(1)];
    assert!(claims.iter().all(|claim| claim.try_acquire().is_ok()));
    let mut tasks = claims.map(waiter);
    limiter.reconfigure(log("2/hour"));
    table.reconfigure(log("2/hour"));
    assert_eq!(finished(&mut tasks), [0, 1]);
}

#[test]
fn a_limit_stays_exact_through_hundreds_of_changes() {
    let (limiter, _) = paused(bucket("1000/hour"));
    for change in 1..=600 {
        limiter.reconfigure(
            TokenBucket::new(Quota::new(1_000 + change, secs(3_600)).unwrap())
                .burst(1_000)
                .unwrap(),
        );
        assert_eq!(limiter.try_acquire().unwrap().remaining(), 1_000 - change);
    }
}

#[test]
fn a_plan_passed_with_the_call_carries_usage_over_an_upgrade() {
    for_each_algorithm!(|new| {
        let clock = ManualClock::new();
        let table = Keyed::<String, _>::with_clock(new("1/min"), clock.clone());
        let take = |user, plan, n| {
            table.key_with(user, new(plan))?.try_acquire_n(n).map(|ok| ok.remaining())
        };
        assert_eq!((take("ann", "10/day", 10), take("bob", "3/day", 1)), (Ok(0), Ok(2)));
        clock.advance(secs(120));
        table.reconfigure(new("2/min"));
        assert!(take("ann", "10/day", 1).is_err());
        assert_eq!(take("ann", "50/day", 1), Ok(39));
        clock.advance(secs(2 * 86_400));
        assert_eq!((table.len(), table.peek("ann", 0).unwrap().remaining()), (0, 2));
    });
}

#[test]
fn a_new_rate_keeps_the_fraction_of_a_permit() {
    let (limiter, clock) = paused(bucket("10/10s"));
    limiter.try_acquire_n(10).unwrap();
    clock.advance(ms(250));
    limiter.reconfigure(bucket("10/s"));
    assert_eq!(refusal(limiter.try_acquire()).1, Some(ms(75)));
    assert_eq!(limiter.peek(0).unwrap().reset_after(), ms(975));
}

#[test]
fn what_did_not_fit_a_smaller_bucket_is_forgotten_exactly_on_time() {
    let (limiter, clock) = paused(bucket("100/100s"));
    limiter.try_acquire_n(100).unwrap();
    limiter.reconfigure(bucket("1/200s"));
    clock.advance(secs(100));
    limiter.reconfigure(bucket("100/100s"));
    assert_eq!(left(&limiter), 99);
}

#[test]
fn a_limit_that_was_in_debt_at_a_change_refunds_only_that_debt() {
    let (limiter, clock) = paused(bucket("1000/s"));
    clock.advance(secs(1_000));
    let [early, overrun] = [500, 1].map(|n| limiter.claim(n).try_reserve().unwrap());
    clock.advance(ms(501));
    overrun.settle(1_003);
    limiter.reconfigure(bucket("10/10s"));
    clock.advance(secs(12));
    limiter.try_acquire_n(10).unwrap();
    early.cancel();
    assert_eq!(left(&limiter), 0);
}

#[test]
fn a_plan_that_equals_the_tables_quota_is_still_the_keys_own() {
    let clock = ManualClock::new();
    let table = Keyed::<u8, _>::with_clock(log("5/hour"), clock.clone());
    table.key_with(&0, log("5/hour")).unwrap().try_acquire().unwrap();
    clock.advance(secs(5));
    table.reconfigure(log("50/hour"));
    assert_eq!(table.peek(&0, 0).unwrap().remaining(), 4);
}

#[test]
fn a_sliding_window_refiles_each_slot_by_its_own_age() {
    let (limiter, clock) = paused(SlidingWindow::new(quota("10/10s")));
    for (at, cost) in [(100, 6), (104, 4)] {
        clock.set(secs(at));
        limiter.try_acquire_n(cost).unwrap();
    }
    limiter.reconfigure(SlidingWindow::new(quota("10/20s")));
    assert_eq!([6, 7].map(|n| refusal(limiter.peek(n)).1), [18, 22].map(|wait| Some(secs(wait))));
}

#[test]
fn a_refund_is_dropped_when_its_window_can_no_longer_be_told() {
    fn left_after<A: Algorithm>(old: A, new: A, change_at: u64, refund_at: u64) -> u64 {
        let (limiter, clock) = paused(old);
        let receipt = limiter.claim(4).try_reserve().unwrap();
        clock.set(secs(change_at));
        limiter.try_acquire_n(3).unwrap();
        limiter.reconfigure(new);
        clock.set(secs(refund_at));
        receipt.cancel();
        left(&limiter)
    }
    let (fixed, sliding) =
        (|text| FixedWindow::new(quota(text)), |text| SlidingWindow::new(quota(text)));
    assert_eq!(left_after(fixed("10/10s").aligned(), fixed("10/min").aligned(), 10, 10), 7);
    assert_eq!(left_after(sliding("10/s"), sliding("10/hour"), 5, 5), 7);
}

#[test]
fn usage_counts_again_when_its_settings_return_and_can_still_be_refunded() {
    fn check<A: Algorithm>(new: fn(Quota) -> A) {
        let (limiter, clock) = paused(new(quota("10/min")));
        let receipt = limiter.claim(4).try_reserve().unwrap();
        limiter.reconfigure(new(quota("10/s")));
        clock.advance(secs(2));
        assert_eq!(limiter.try_acquire().unwrap().remaining(), 9);
        receipt.settle(3);
        assert_eq!(left(&limiter), 9);
        limiter.reconfigure(new(quota("10/min")));
        assert_eq!(left(&limiter), 6);
    }
    check(FixedWindow::new);
    check(|quota| FixedWindow::new(quota).aligned());
    check(SlidingWindow::new);
    check(SlidingLog::new);
}

#[test]
fn a_refund_erases_nothing_when_its_admission_lapsed_before_a_change() {
    fn check<A: Algorithm>(new: fn(Quota) -> A) {
        for is_used_since in [false, true] {
            let (limiter, clock) = paused(new(quota("10/s")));
            let lapsed = limiter.claim(4).try_reserve().unwrap();
            clock.advance(secs(2));
            limiter.try_acquire_n(is_used_since.into()).unwrap();
            limiter.reconfigure(new(quota("10/min")));
            limiter.try_acquire_up_to(10).unwrap();
            lapsed.cancel();
            assert_eq!(left(&limiter), 0);
        }
    }
    check(TokenBucket::new);
    check(|quota| FixedWindow::new(quota).aligned());
    check(SlidingWindow::new);
    check(SlidingLog::new);
}

#[test]
fn a_refund_comes_off_what_did_not_fit_a_smaller_bucket_first() {
    let (limiter, _) = paused(bucket("100/hour"));
    let [large, small] = [60, 35].map(|n| limiter.claim(n).try_reserve().unwrap());
    limiter.reconfigure(bucket("10/hour"));
    large.cancel();
    assert_eq!(left(&limiter), 0);
    small.settle(3);
    assert_eq!(left(&limiter), 7);
}
