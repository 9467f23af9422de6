use limiters::*;

use crate::support::*;

fn lockout(rule: impl Fn(BanRule) -> BanRule) -> (Lockout<String>, ManualClock) {
    let clock = ManualClock::new();
    (
        Lockout::with_clock(rule(BanRule::new(quota("5/min"), secs(600)).unwrap()), clock.clone()),
        clock,
    )
}

/// Fails until refused, and says how many attempts that took and how many seconds the ban has left.
fn fail_until_banned(logins: &Lockout<String>) -> (usize, u64) {
    let attempts = std::iter::from_fn(|| logins.attempt("ann").ok()).take(100).count();
    let (reason, wait) = refusal(logins.peek("ann"));
    assert_eq!(reason, Reason::Blocked);
    (attempts, wait.unwrap().as_secs())
}

#[test]
fn of_fifty_parallel_guesses_five_are_evaluated() {
    let (logins, _) = lockout(|rule| rule);
    let in_flight: Vec<_> = std::thread::scope(|scope| {
        [(); 50]
            .map(|()| scope.spawn(|| logins.attempt("ann")))
            .into_iter()
            .flat_map(|guess| guess.join().unwrap())
            .collect()
    });
    assert_eq!(in_flight.len(), 5);
    assert!(logins.attempt("bob").is_ok());
}

#[test]
fn correct_logins_at_once_are_told_to_retry_in_a_moment_and_not_of_a_ban() {
    let (logins, clock) = lockout(|rule| rule);
    let mut rounds = 0;
    let mut waiting = 20;
    while waiting > 0 {
        let (started, refused): (Vec<_>, Vec<_>) =
            (0..waiting).map(|_| logins.attempt("ann")).partition(Result::is_ok);
        (rounds, waiting) = (rounds + 1, refused.len());
        assert!(refused.into_iter().all(|it| refusal(it) == (Reason::Busy, Some(ms(250)))));
        clock.advance(ms(250));
        started.into_iter().flatten().for_each(LoginAttempt::succeed);
    }
    assert_eq!((rounds, logins.peek("ann").unwrap().remaining()), (4, 4));
}

#[test]
fn a_ban_is_told_once_its_attempts_have_failed_or_taken_half_a_minute() {
    let (logins, clock) = lockout(|rule| rule);
    let mut attempts = Vec::from_iter((0..5).map(|_| logins.attempt("ann").unwrap()));
    let _stuck = Vec::from_iter((0..5).map(|_| logins.attempt("bob").unwrap()));
    attempts.truncate(1);
    assert_eq!(refusal(logins.peek("ann")).0, Reason::Busy);
    attempts.clear();
    assert_eq!(refusal(logins.peek("ann")), (Reason::Blocked, Some(secs(600))));
    clock.advance(ms(29_999));
    assert_eq!(refusal(logins.peek("bob")).0, Reason::Busy);
    clock.advance(ms(1));
    assert_eq!(refusal(logins.peek("bob")), (Reason::Blocked, Some(secs(570))));
}

#[test]
fn correct_logins_never_count_and_take_back_only_themselves() {
    let (logins, clock) = lockout(|rule| rule);
    assert_eq!([(); 4].map(|()| logins.attempt("ann").unwrap().remaining()), [4, 3, 2, 1]);
    for _ in 0..50 {
        logins.attempt("ann").unwrap().succeed();
        clock.advance(secs(1));
    }
    assert_eq!(fail_until_banned(&logins), (1, 600));
}

#[test]
fn a_success_among_parallel_attempts_lifts_the_ban_that_it_helped_to_start() {
    let (logins, clock) = lockout(|rule| rule);
    let slow = logins.attempt("ann").unwrap();
    clock.advance(secs(1));
    assert_eq!(std::iter::from_fn(|| logins.attempt("ann").ok()).count(), 4);
    slow.succeed();
    assert_eq!(fail_until_banned(&logins), (1, 600));
}

#[test]
fn a_success_that_no_longer_counts_lifts_nothing() {
    let (logins, clock) = lockout(|rule| rule);
    let very_slow = logins.attempt("ann").unwrap();
    clock.advance(secs(60));
    assert_eq!(fail_until_banned(&logins), (5, 600));
    very_slow.succeed();
    assert_eq!(fail_until_banned(&logins), (0, 600));
}

#[test]
fn attempts_during_a_ban_neither_shorten_nor_lengthen_it() {
    let (logins, clock) = lockout(|_| BanRule::new(quota("5/hour"), secs(600)).unwrap());
    fail_until_banned(&logins);
    clock.advance(secs(599));
    assert_eq!(fail_until_banned(&logins), (0, 1));
    clock.advance(secs(1));
    assert_eq!(fail_until_banned(&logins), (5, 600));
}

#[test]
fn bans_grow_on_repeats_up_to_the_longest_and_are_then_forgotten() {
    let (logins, clock) = lockout(|rule| rule.growing(3, secs(3_000)).unwrap());
    for (ban, good_behaviour) in [(600, 0), (1_800, 2_999), (3_000, 3_000), (600, 0)] {
        assert_eq!(fail_until_banned(&logins), (5, ban));
        clock.advance(secs(ban + good_behaviour));
    }
    logins.attempt("ann").unwrap().succeed();
    clock.advance(secs(2_000));
    assert_eq!(fail_until_banned(&logins), (5, 1_800));
    logins.unban("ann");
    assert_eq!(fail_until_banned(&logins), (5, 600));
}

#[test]
fn a_rule_is_checked() {
    let rule = BanRule::new(quota("1000/s"), secs(5)).unwrap();
    let errors = [
        BanRule::new(quota("1001/s"), secs(1)),
        BanRule::new(quota("5/s"), secs(0)),
        rule.growing(0, secs(9)),
        rule.growing(2, secs(4)),
    ];
    assert_eq!(
        errors.map(|rule| rule.unwrap_err().setting()),
        ["failures", "ban", "growth factor", "longest ban"]
    );
    assert_eq!(rule.growing(u32::MAX, secs(5)).unwrap().ban(u32::MAX), secs(5));
}

#[test]
fn a_stricter_rule_bans_a_key_that_is_already_over_it() {
    let rule = |text| BanRule::new(quota(text), secs(600)).unwrap();
    let (limiter, _) = paused(rule("5/min"));
    assert_eq!(limiter.try_acquire_n(3).unwrap().reset_after(), secs(60));
    limiter.reconfigure(rule("3/min"));
    assert_eq!(limiter.peek(0).unwrap().reset_after(), secs(600));
    assert_eq!(refusal(limiter.try_acquire()), (Reason::Blocked, Some(secs(600))));
}

#[test]
fn a_success_leaves_a_ban_that_the_other_failures_still_earn() {
    let rule = |text| BanRule::new(quota(text), secs(600)).unwrap();
    let (limiter, clock) = paused(rule("5/min"));
    clock.advance(secs(9));
    assert_eq!(limiter.try_acquire_n(3).unwrap().reset_after(), secs(60));
    let success = limiter.claim(1).try_reserve().unwrap();
    limiter.reconfigure(rule("3/min"));
    success.cancel();
    assert_eq!(refusal(limiter.try_acquire()), (Reason::Blocked, Some(secs(600))));
}

#[test]
fn a_success_that_no_longer_counts_lifts_no_ban_under_a_looser_rule() {
    let rule = |text| BanRule::new(quota(text), secs(600)).unwrap();
    let (limiter, clock) = paused(rule("2/min"));
    let very_slow = limiter.claim(1).try_reserve().unwrap();
    clock.advance(secs(60));
    limiter.try_acquire_n(2).unwrap();
    limiter.reconfigure(rule("5/min"));
    very_slow.cancel();
    assert_eq!(refusal(limiter.try_acquire()), (Reason::Blocked, Some(secs(600))));
}
