use limiters::*;

use crate::support::*;

#[test]
fn a_receipt_is_settled_cancelled_or_kept() {
    for_each_algorithm!(|new| {
        let (limiter, clock) = paused(new("100/min"));
        let table = Keyed::<u8, _>::with_clock(new("100/min"), clock);
        for limiter in [limiter, table.key(&0).unwrap()] {
            let [down, up, cancelled, dropped] =
                [40, 10, 20, 5].map(|n| limiter.claim(n).try_reserve().unwrap());
            assert_eq!(left(&limiter), 25);
            cancelled.cancel();
            down.settle(15);
            up.settle(30);
            drop(dropped);
            assert_eq!(left(&limiter), 50);
        }
    });
}

#[test]
fn cancelling_everything_leaves_a_fresh_limit() {
    for_each_algorithm!(|new| {
        let (limiter, clock) = paused(new("7/3s"));
        clock.advance(ms(123));
        let fresh = limiter.peek(0);
        let receipts = [3, 2, 2].map(|n| limiter.claim(n).try_reserve().unwrap());
        receipts.into_iter().rev().for_each(Receipt::cancel);
        assert_eq!(limiter.peek(0), fresh);
    });
}

#[test]
fn settling_upward_is_a_debt_that_later_requests_repay() {
    let (limiter, _) = paused(bucket("10/10s"));
    limiter.claim(10).try_reserve().unwrap().settle(25);
    assert_eq!(refusal(limiter.try_acquire()), (Reason::Limited, Some(secs(16))));
    assert_eq!(limiter.peek(0).map(|ok| (ok.remaining(), ok.reset_after())), Ok((0, secs(25))));

    for_each_algorithm!(|new| {
        let (limiter, clock) = paused(new("10/10s"));
        let receipts = [1, 1, 1].map(|n| limiter.claim(n).try_reserve().unwrap());
        for receipt in receipts {
            clock.advance(secs(1));
            receipt.settle(u64::MAX);
        }
        assert_eq!(limiter.try_acquire().unwrap_err().reason(), Reason::Limited);
    });
}

#[test]
fn a_refund_never_gives_more_than_the_quota() {
    for_each_algorithm!(|new| {
        let (limiter, clock) = paused(new("10/s"));
        limiter.claim(1).try_reserve().unwrap().cancel();
        clock.advance(ms(1_100));
        assert_eq!(left(&limiter), 10);
    });
}

#[test]
fn a_late_refund_erases_nobody_elses_use() {
    for_each_algorithm!(|new| {
        let (limiter, clock) = paused(new("10/s"));
        let expired = limiter.claim(10).try_reserve().unwrap();
        clock.advance(ms(1_100));
        limiter.try_acquire_n(10).unwrap();
        expired.cancel();
        assert_eq!(left(&limiter), 0);
    });
}

#[test]
fn a_refund_from_before_a_reset_erases_nothing() {
    for_each_algorithm!(|new| {
        let (limiter, _) = paused(new("10/s"));
        let forgiven = limiter.claim(10).try_reserve().unwrap();
        limiter.reset();
        limiter.try_acquire_n(10).unwrap();
        forgiven.cancel();
        assert_eq!(left(&limiter), 0);
    });
}

#[test]
fn a_refund_goes_to_its_own_admission() {
    fn waits(algorithm: impl Algorithm) -> [u64; 2] {
        let (limiter, clock) = paused(algorithm);
        let early = limiter.claim(6).try_reserve().unwrap();
        clock.advance(secs(4));
        limiter.try_acquire_n(4).unwrap();
        early.settle(1);
        [6, 7].map(|n| limiter.peek(n).unwrap_err().retry_after().unwrap().as_secs())
    }
    assert_eq!(waits(log("10/10s")), [6, 10]);
    assert_eq!(waits(SlidingWindow::new(quota("10/10s"))), [7, 11]);
}

#[test]
fn a_bucket_refunds_what_it_would_not_have_refilled_anyway() {
    // Alone in the bucket, three of the five have come back by themselves.
    let (limiter, clock) = paused(bucket("20/20s"));
    let alone = limiter.claim(5).try_reserve().unwrap();
    clock.advance(secs(3));
    limiter.try_acquire_n(10).unwrap();
    alone.cancel();
    assert_eq!(left(&limiter), 10);

    // Behind other usage, none has.
    let behind = limiter.claim(5).try_reserve().unwrap();
    clock.advance(secs(9));
    behind.cancel();
    assert_eq!(left(&limiter), 19);

    // Unless that usage was refunded too.
    limiter.reset();
    let [first, second] = [10, 10].map(|n| limiter.claim(n).try_reserve().unwrap());
    first.cancel();
    clock.advance(secs(10));
    limiter.try_acquire_n(20).unwrap();
    second.cancel();
    assert_eq!(left(&limiter), 0);
}

#[test]
fn a_bucket_that_was_kept_empty_refunds_everything() {
    let (limiter, clock) = paused(bucket("10/s"));
    limiter.try_acquire_n(5).unwrap();
    let receipt = limiter.claim(5).try_reserve().unwrap();
    for _ in 0..10 {
        clock.advance(ms(100));
        assert_eq!(limiter.try_acquire().unwrap().remaining(), 0);
    }
    receipt.cancel();
    assert_eq!(left(&limiter), 5);
}

#[test]
fn a_bucket_refunds_what_a_block_kept_from_refilling() {
    let (limiter, clock) = paused(bucket("10/s"));
    let receipt = limiter.claim(6).try_reserve().unwrap();
    limiter.try_acquire_n(2).unwrap();
    limiter.block_for(secs(30));
    receipt.cancel();
    clock.advance(secs(30));
    assert_eq!(left(&limiter), 8);
}

/// The share of 200,000 tokens a minute that an hour of calls uses, when each reserves 4,000, takes
/// 30 s and costs 1,000.
fn percent_used_by_slow_calls(burst: u64) -> u64 {
    let (limiter, clock) = paused(bucket("200_000/min").burst(burst).unwrap());
    let (mut calls, mut used) = (std::collections::VecDeque::<(_, Receipt)>::new(), 0);
    while clock.now() < secs(3_600) {
        while calls.front().is_some_and(|&(ends, _)| ends <= clock.now()) {
            calls.pop_front().unwrap().1.settle(1_000);
        }
        while let Ok(receipt) = limiter.claim(4_000).try_reserve() {
            calls.push_back((clock.now() + secs(30), receipt));
            used += 1_000;
        }
        clock.advance(ms(100));
    }
    100 * used / (60 * 200_000)
}

/// In any 30 s a bucket may reserve its burst and 100,000, and a quarter of that is used. So with
/// the default burst no refund can make it more than 75%.
#[test]
fn a_client_with_slow_calls_uses_nearly_all_that_its_estimates_allow() {
    assert_eq!([200_000, 240_000, 320_000].map(percent_used_by_slow_calls), [74, 84, 100]);
}

#[test]
fn a_refund_wakes_the_first_waiter_even_one_with_a_short_timeout() {
    for_each_algorithm!(|new| {
        let (limiter, clock) = paused(new("10/hour"));
        let receipt = limiter.claim(10).reserve().unwrap();
        let claim = limiter.claim(4).timeout(secs(2));
        let mut task = Task::start(async move { claim.reserve_async().await });
        clock.advance(secs(1));
        assert!(task.take().is_none());
        receipt.cancel();
        assert_eq!(task.take().unwrap().unwrap().allowed().remaining(), 6);
        assert_eq!(
            limiter.claim(10).timeout(secs(2)).acquire().unwrap_err().reason(),
            Reason::TimedOut
        );
    });
}

#[test]
fn up_to_takes_what_there_is() {
    let (limiter, _) = paused(bucket("10/10s"));
    assert_eq!([0, 4, u64::MAX].map(|most| limiter.try_acquire_up_to(most)), [Ok(0), Ok(4), Ok(6)]);
    assert_eq!(refusal(limiter.try_acquire_up_to(5)), (Reason::Limited, Some(secs(1))));
}

#[test]
fn leases_share_the_quota_and_return_what_they_did_not_use() {
    for_each_algorithm!(|new| {
        let (limiter, _) = paused(new("100/min"));
        let (mut first, mut second) = (limiter.lease(30), limiter.lease(30));
        first.try_acquire().unwrap();
        assert_eq!(std::iter::from_fn(|| second.try_acquire().ok()).count(), 70);
        drop((first, second));
        assert_eq!(left(&limiter), 29);
    });
}

#[test]
fn a_buckets_partial_refund_is_exact_to_the_nanosecond() {
    let (limiter, clock) = paused(bucket("20/20s"));
    limiter.try_acquire_n(4).unwrap();
    let receipt = limiter.claim(5).try_reserve().unwrap();
    clock.advance(secs(6));
    limiter.try_acquire_n(10).unwrap();
    receipt.cancel();
    assert_eq!(limiter.peek(0).unwrap().reset_after(), secs(10));
}

#[test]
fn a_sliding_window_is_idle_when_its_last_unrefunded_slot_ends() {
    let (limiter, clock) = paused(SlidingWindow::new(quota("10/10s")));
    clock.advance(secs(100));
    limiter.try_acquire().unwrap();
    clock.advance(secs(4));
    limiter.claim(1).try_reserve().unwrap().cancel();
    assert_eq!(limiter.peek(0).unwrap().reset_after(), secs(7));
}
