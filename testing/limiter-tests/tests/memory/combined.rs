use limiters::*;

use crate::support::*;

#[test]
fn a_waiting_request_is_charged_once_by_each_limit() {
    let clock = ManualClock::new();
    let (minute, second) = (
        Limiter::with_clock(log("10/min"), clock.clone()),
        Limiter::with_clock(bucket("1/s"), clock.clone()),
    );
    let both = minute.claim(1).and(second.claim(1));
    both.acquire().unwrap();
    both.acquire().unwrap();
    assert_eq!((left(&minute), clock.now()), (8, secs(1)));
}

#[test]
fn a_refusal_charges_nothing_and_names_the_longest_wait() {
    let (roomy, clock) = paused(FixedWindow::new(quota("100/day")));
    let (soon, late) = (
        Limiter::with_clock(bucket("1/s"), clock.clone()),
        Limiter::with_clock(log("5/min"), clock),
    );
    let all = |tokens| roomy.claim(1).and(soon.claim(1)).and(late.claim(tokens));
    let peeked = all(4).peek();
    assert_eq!(peeked.map(|ok| (ok.remaining(), ok.reset_after())), Ok((0, secs(86_400))));
    assert_eq!(all(4).try_acquire(), peeked);
    let refused = |tokens| {
        all(tokens)
            .try_acquire()
            .map_err(|denied| (denied.limit(), denied.retry_after()))
            .unwrap_err()
    };
    assert_eq!([1, 2, 6].map(refused), [(1, Some(secs(1))), (2, Some(secs(60))), (2, None)]);
    assert_eq!((left(&roomy), left(&late)), (99, 1));
}

#[test]
fn the_earlier_limit_is_named_in_a_tie() {
    let (first, clock) = paused(log("1/s"));
    let second = Limiter::with_clock(log("1/s"), clock);
    first.claim(1).and(second.claim(1)).try_acquire().unwrap();
    for (a, b) in [(&first, &second), (&second, &first)] {
        assert_eq!(a.claim(1).and(b.claim(1)).try_acquire().unwrap_err().limit(), 0);
    }
}

#[test]
fn a_limit_named_twice_is_asked_for_the_sum() {
    let table = Keyed::<u8, _>::with_clock(log("10/s"), ManualClock::paused());
    let twice = |a, b| table.key(&0).unwrap().claim(a).and(table.key(&0).unwrap().claim(b));
    assert_eq!(refusal(twice(6, 5).try_acquire()), (Reason::TooLarge, None));
    assert_eq!(refusal(twice(u64::MAX, 2).try_acquire()), (Reason::TooLarge, None));
    twice(6, 4).try_reserve().unwrap().settle([1, 2]);
    assert_eq!(table.peek(&0, 0).unwrap().remaining(), 7);
}

#[test]
fn a_user_over_quota_holds_nobody_else_up() {
    let (global, clock) = paused(bucket("1/s"));
    let users = Keyed::<String, _>::with_clock(log("1/min"), clock.clone());
    let call = |user| global.claim(1).and(users.key(user).unwrap().claim(1));
    global.try_acquire().unwrap();
    let mut tasks = ["alice", "alice", "alice", "bob"].map(|user| waiter(call(user)));
    let done_at = |seconds, tasks: &mut [_]| {
        clock.set(secs(seconds));
        finished(tasks)
    };
    assert_eq!(done_at(1, &mut tasks), [0]);
    assert_eq!(done_at(2, &mut tasks), [0, 3]);
    assert_eq!(done_at(61, &mut tasks), [0, 1, 3]);
    assert!(global.try_acquire().is_err());
    done_at(62, &mut tasks);
    assert!(global.try_acquire().is_ok());
}

#[test]
fn a_large_claim_is_not_starved_by_traffic_on_each_limit() {
    let (first, clock) = paused(bucket("10/10s"));
    let second = Limiter::with_clock(bucket("10/10s"), clock.clone());
    first.claim(10).and(second.claim(10)).try_acquire().unwrap();
    let mut large = waiter(first.claim(10).and(second.claim(10)));
    while large.take().is_none() {
        assert!(first.try_acquire().is_err());
        second.try_acquire().ok();
        clock.advance(secs(1));
        assert!(clock.now() < secs(60));
    }
    assert_eq!(clock.now(), secs(19));
}

#[test]
fn claims_in_opposite_orders_all_finish() {
    let (a, clock) = paused(bucket("1/s"));
    let b = Limiter::with_clock(log("1/2s"), clock.clone());
    let claim = |n: usize| {
        if n.is_multiple_of(2) { a.claim(1).and(b.claim(1)) } else { b.claim(1).and(a.claim(1)) }
    };
    let mut tasks: Vec<_> = (0..20).map(|n| waiter(claim(n))).collect();
    for served in 1..=20 {
        assert_eq!(finished(&mut tasks).len(), served);
        for _ in 0..2 {
            Task::run_all(&mut tasks);
            clock.advance(secs(1));
        }
    }
}

#[test]
fn threads_locking_in_opposite_orders_admit_exactly_the_quota() {
    let (a, clock) = paused(bucket("5000/hour"));
    let b = Limiter::with_clock(log("6000/hour"), clock);
    let admitted = |claim: Claim<2>| (0..4_000).filter(|_| claim.try_acquire().is_ok()).count();
    let total = std::thread::scope(|scope| {
        let other = scope.spawn(|| admitted(b.claim(1).and(a.claim(1))));
        admitted(a.claim(1).and(b.claim(1))) + other.join().unwrap()
    });
    assert_eq!((total, left(&b)), (5_000, 1_000));
}

#[test]
fn a_limit_in_shadow_mode_does_not_stop_a_claim() {
    let (enforced, clock) = paused(log("2/s"));
    let trial = Limiter::with_options(log("1/s"), Options::with_clock(clock).shadow(true));
    let both = trial.claim(1).and(enforced.claim(1));
    assert_eq!([(); 2].map(|()| both.acquire().unwrap().shadowed()), [None, Some(Reason::Limited)]);
    let _waiting = waiter(both.clone());
    assert_eq!((both.try_acquire().unwrap_err().limit(), trial.monitor().shadowed()), (1, 1));
    trial.reset();
    assert_eq!(trial.try_acquire().unwrap().shadowed(), None);
}
