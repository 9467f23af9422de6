use std::time::Duration;

use limiters::*;

use crate::support::*;

#[test]
fn waiters_are_served_in_order_and_a_large_one_is_not_starved() {
    for_each_algorithm!(|new| {
        let (limiter, clock) = paused(new("10/10s"));
        limiter.try_acquire_n(10).unwrap();
        let mut tasks = Vec::new();
        for cost in [5, 1, 10, 1, 1] {
            tasks.push(waiter(limiter.claim(cost)));
            clock.advance(secs(1));
        }
        for _ in 0..50 {
            let done = finished(&mut tasks);
            assert_eq!(done, (0..done.len()).collect::<Vec<_>>());
            assert!(
                done.len() == 5 || limiter.try_acquire().is_err(),
                "try_acquire jumped the queue"
            );
            clock.advance(secs(1));
        }
        assert!(tasks.iter().all(|task| task.output().is_some_and(Result::is_ok)));
    });
}

#[test]
fn behind_a_waiter_the_retry_time_is_at_least_that_waiters() {
    let (limiter, clock) = paused(bucket("10/10s"));
    limiter.try_acquire_n(10).unwrap();
    let _large = waiter(limiter.claim(6));
    assert_eq!(refusal(limiter.try_acquire()), (Reason::Limited, Some(secs(6))));
    clock.advance(secs(2));
    assert_eq!(refusal(limiter.try_acquire()), (Reason::Queued, Some(secs(4))));
    assert_eq!(refusal(limiter.try_acquire_n(9)), (Reason::Limited, Some(secs(7))));
    assert_eq!(refusal(limiter.try_acquire_n(11)), (Reason::TooLarge, None));
    assert_eq!(
        (left(&limiter), limiter.acquire_n(0).is_ok(), limiter.claim(0).acquire().is_ok()),
        (0, true, true)
    );
}

#[test]
fn blocking_calls_leave_at_the_rate() {
    let clock = ManualClock::new();
    let one = Limiter::with_clock(LeakyBucket::new(quota("4/s")), clock.clone());
    let times =
        [1, 2, 1].map(|n| one.acquire_n(n).map(|allowed| (clock.now(), allowed.delay())).unwrap());
    assert_eq!(times, [0, 250, 750].map(|at| (ms(at), Duration::ZERO)));

    let table = Keyed::<String, _>::with_clock(log("1/s"), clock.clone());
    let times =
        ["a", "b", "a", "b", "a"].map(|key| table.acquire(key).map(|_| clock.now()).unwrap());
    assert_eq!(times, [750, 750, 1_750, 1_750, 2_750].map(ms));
}

#[test]
fn a_cost_that_can_never_fit_does_not_hang() {
    let (limiter, clock) = paused(log("10/min"));
    limiter.try_acquire_n(5).unwrap();
    assert_eq!(refusal(limiter.acquire_n(100)), (Reason::TooLarge, None));
    assert_eq!(
        refusal(Keyed::<u8, _>::with_clock(log("10/min"), clock).acquire_n(&0, 100)),
        (Reason::TooLarge, None)
    );

    let mut outgrown = waiter(limiter.claim(8));
    limiter.reconfigure(log("7/min"));
    assert_eq!(refusal(outgrown.take().unwrap()), (Reason::TooLarge, None));
}

#[test]
fn a_timeout_that_cannot_be_met_fails_at_once() {
    for_each_algorithm!(|new| {
        let clock = ManualClock::new();
        let limiter = Limiter::with_clock(new("1/s"), clock.clone());
        let wait = limiter.acquire().unwrap().reset_after();
        let hurried = limiter.claim(1).timeout(wait - Duration::from_nanos(1)).acquire();
        assert_eq!(
            (refusal(hurried), clock.now()),
            ((Reason::TimedOut, Some(wait)), Duration::ZERO)
        );
        limiter.claim(1).timeout(wait).acquire().unwrap();
        assert_eq!(clock.now(), wait);
    });
}

#[test]
fn a_leaky_buckets_timeout_includes_its_delay() {
    let (limiter, _) = paused(LeakyBucket::new(quota("10/s")));
    limiter.try_acquire_n(5).unwrap();
    assert_eq!(
        refusal(limiter.claim(1).timeout(ms(499)).acquire()),
        (Reason::TimedOut, Some(ms(500)))
    );
    assert_eq!(left(&limiter), 5);
}

#[test]
fn a_waiter_that_times_out_costs_nothing_and_stalls_nobody() {
    let (limiter, clock) = paused(bucket("1/s"));
    limiter.try_acquire().unwrap();
    let mut tasks =
        [limiter.claim(1), limiter.claim(1).timeout(ms(1_500)), limiter.claim(1)].map(waiter);
    clock.advance(secs(1));
    assert_eq!(finished(&mut tasks), [0, 1]);
    assert_eq!(refusal(tasks[1].take().unwrap()), (Reason::TimedOut, Some(secs(1))));
    clock.advance(secs(1));
    assert!(tasks[2].take().unwrap().is_ok());

    let limiter = Limiter::with_clock(bucket("9/9s").starting_level(1).unwrap(), clock.clone());
    let mut tasks = [limiter.claim(9), limiter.claim(1).timeout(secs(2))].map(waiter);
    clock.advance(secs(2));
    assert_eq!(finished(&mut tasks), [1]);
    assert_eq!(refusal(tasks[1].take().unwrap()), (Reason::TimedOut, Some(secs(6))));
}

#[test]
fn a_full_queue_refuses_and_a_cancelled_waiter_frees_its_place() {
    let clock = ManualClock::paused();
    let limiter =
        Limiter::with_options(bucket("1/s"), Options::with_clock(clock.clone()).max_waiters(1));
    limiter.try_acquire().unwrap();
    let first = waiter(limiter.claim(1));
    assert_eq!(refusal(limiter.acquire()), (Reason::QueueFull, Some(secs(1))));
    drop(first);
    let mut second = waiter(limiter.claim(1).jitter(Duration::ZERO));
    limiter.block_for(secs(2));
    clock.advance(secs(1));
    assert_eq!(second.take(), None);
    clock.advance(secs(1));
    assert!(second.take().unwrap().is_ok());
}

#[test]
fn dropping_the_first_waiter_serves_the_next_as_of_then() {
    let (limiter, clock) = paused(log("10/s"));
    limiter.try_acquire_n(5).unwrap();
    let [large, mut small] = [limiter.claim(10), limiter.claim(1)].map(waiter);
    clock.advance(ms(500));
    drop(large);
    assert_eq!(
        small.take().unwrap().map(|ok| (ok.remaining(), ok.reset_after())),
        Ok((4, secs(1)))
    );
}

#[test]
fn ten_thousand_cancelled_waiters_leave_no_trace() {
    for_each_algorithm!(|new| {
        let ((visited, clock), (untouched, other_clock)) = (paused(new("5/s")), paused(new("5/s")));
        assert_eq!(visited.try_acquire_n(5), untouched.try_acquire_n(5));
        let mut tasks: Vec<_> = (0..10_000).map(|n| waiter(visited.claim(1 + n % 5))).collect();
        fastrand::Rng::with_seed(1).shuffle(&mut tasks);
        drop(tasks);
        for _ in 0..30 {
            assert_eq!(visited.try_acquire(), untouched.try_acquire());
            clock.advance(ms(70));
            other_clock.advance(ms(70));
        }
    });
}

/// The grants to `callers` that each acquire in a loop, when the clock moves only by `step`.
fn grants_in(seconds: u64, algorithm: impl Algorithm, callers: usize, step: Duration) -> usize {
    let (limiter, clock) = paused(algorithm);
    let (sender, grants) = std::sync::mpsc::channel();
    let caller = |(limiter, sender): (Limiter<_>, std::sync::mpsc::Sender<()>)| {
        Task::start(async move {
            while limiter.acquire_async().await.is_ok() && sender.send(()).is_ok() {}
        })
    };
    let mut tasks: Vec<_> = std::iter::repeat_n((limiter, sender), callers).map(caller).collect();
    while clock.now() < secs(seconds) {
        clock.advance(step);
        Task::run_all(&mut tasks);
    }
    grants.try_iter().count()
}

#[test]
fn timers_up_to_ten_milliseconds_late_do_not_lower_the_rate() {
    for (callers, step) in [(1, ms(1)), (1, ms(10)), (8, ms(4)), (8, ms(10)), (100, ms(10))] {
        assert_eq!(grants_in(2, bucket("2000/s").burst(2).unwrap(), callers, step), 4_002);
        assert_eq!(grants_in(2, LeakyBucket::new(quota("2000/s")), callers, step), 4_001);
        assert_eq!(grants_in(2, log("5/25ms"), callers, step), 405);
        assert_eq!(grants_in(2, FixedWindow::new(quota("5/25ms")), callers, step), 405);
    }
}

#[test]
fn a_longer_stall_releases_no_flood() {
    for callers in [1, 1_000] {
        // The burst at the start, the burst after the stall, and ten milliseconds' worth.
        assert_eq!(grants_in(5, bucket("2000/s").burst(2).unwrap(), callers, secs(5)), 2 + 2 + 20);
        assert_eq!(grants_in(5, LeakyBucket::new(quota("2000/s")), callers, secs(5)), 1 + 1 + 20);
    }
}

#[test]
fn a_prompt_caller_is_never_charged_in_the_past() {
    let (limiter, clock) = paused(log("2/s"));
    limiter.try_acquire_n(2).unwrap();
    let mut late = waiter(limiter.claim(1));
    clock.advance(ms(1_002));
    assert_eq!(late.take().unwrap().unwrap().reset_after(), ms(998));
    clock.advance(ms(10));
    assert_eq!(limiter.claim(1).acquire().unwrap().reset_after(), secs(1));
}

#[test]
fn jitter_spreads_waits_within_its_bound() {
    let clock = ManualClock::new();
    let limiter = Limiter::with_clock(log("1/s"), clock.clone());
    let claim = limiter.claim(1).jitter(ms(500));
    claim.acquire().unwrap();
    assert_eq!(clock.now(), Duration::ZERO);
    let waits = (0..100).map(|_| limiter.peek(1).unwrap_err().retry_after().unwrap() + clock.now());
    let extra: Vec<_> =
        waits.map(|due| claim.acquire().map(|_| clock.now() - due).unwrap()).collect();
    assert!(extra.iter().all(|&extra| extra <= ms(500)));
    assert!(
        extra.iter().any(|&extra| extra < ms(150)) && extra.iter().any(|&extra| extra > ms(350))
    );
}

#[test]
fn a_block_is_never_shortened_and_holds_waiters() {
    for_each_algorithm!(|new| {
        let (limiter, clock) = paused(new("1/s"));
        limiter.try_acquire().unwrap();
        let mut queued = waiter(limiter.claim(1));
        limiter.block_for(secs(30));
        limiter.block_for(secs(5));
        clock.advance(secs(29));
        assert_eq!(
            (queued.take(), refusal(limiter.try_acquire())),
            (None, (Reason::Blocked, Some(secs(1))))
        );
        clock.advance(secs(1));
        assert!(queued.take().unwrap().is_ok());
    });
}

#[test]
fn a_block_tells_the_whole_wait() {
    let (limiter, _) = paused(log("2/min"));
    limiter.try_acquire().unwrap();
    limiter.block_for(secs(10));
    assert_eq!(refusal(limiter.try_acquire_n(2)), (Reason::Blocked, Some(secs(60))));
    assert_eq!(refusal(limiter.try_acquire_n(3)), (Reason::TooLarge, None));
    assert_eq!(limiter.peek(0).map(|ok| (ok.remaining(), ok.reset_after())), Ok((0, secs(60))));
    limiter.block_for(Duration::MAX);
    assert_eq!(refusal(limiter.try_acquire()), (Reason::Blocked, None));
}

#[test]
fn a_bucket_saves_nothing_up_during_a_block() {
    for (taken, at_once) in [(100, 1), (97, 3)] {
        let (limiter, clock) = paused(bucket("100/100s"));
        limiter.try_acquire_n(taken).unwrap();
        limiter.block_for(secs(300));
        limiter.block_for(secs(600));
        let mut tasks = [(); 50].map(|()| waiter(limiter.claim(1)));
        clock.advance(secs(600));
        assert_eq!(finished(&mut tasks).len(), at_once);
        clock.advance(secs(1));
        assert_eq!(finished(&mut tasks).len(), at_once + 1);
    }
}

#[test]
fn a_reset_ends_a_block_and_wakes_the_first_waiter() {
    let table = Keyed::<u8, _>::with_clock(bucket("1/hour"), ManualClock::paused());
    table.try_acquire(&1).unwrap();
    table.key(&1).unwrap().block_for(secs(60));
    let mut tasks = [(); 2]
        .map(|()| table.clone())
        .map(|table| Task::start(async move { table.acquire_async(&1).await }));
    assert!(table.acquire(&2).is_ok(), "each key has its own queue");
    table.reset(&1);
    assert_eq!(finished(&mut tasks), [0]);
    table.key(&1).unwrap().reset();
    assert_eq!(finished(&mut tasks), [0, 1]);
}

#[test]
fn in_flight_requests_make_room_when_dropped() {
    let clock = ManualClock::paused();
    let in_flight =
        InFlight::<String>::with_options(2, Options::with_clock(clock.clone()).max_keys(1))
            .unwrap();
    let [first, second] = [(); 2].map(|()| in_flight.try_acquire("a").unwrap());
    clock.advance(secs(86_400));
    assert_eq!(refusal(in_flight.try_acquire("a")), (Reason::Busy, None));
    assert_eq!(in_flight.try_acquire("b").unwrap_err().reason(), Reason::TableFull);
    let wait = |timeout| {
        let in_flight = in_flight.clone();
        Task::start(async move { in_flight.acquire_async("a", timeout).await })
    };
    let (mut hurried, mut patient) = (wait(secs(1)), wait(Duration::MAX));
    clock.advance(secs(1));
    assert_eq!(refusal(hurried.take().unwrap()), (Reason::TimedOut, None));
    drop(first);
    drop((patient.take().unwrap().unwrap(), second));
    assert!(in_flight.acquire("b", Duration::ZERO).is_ok());
}

#[tokio::test(start_paused = true)]
async fn tokios_paused_time_drives_waiters_and_the_cleaner() {
    let table: Keyed<u8, TokenBucket> = Keyed::with_clock(bucket("1/min"), TokioClock::new());
    let start = tokio::time::Instant::now();
    let tasks = [(); 3]
        .map(|()| table.clone())
        .map(|table| tokio::spawn(async move { table.acquire_async(&0).await }));
    assert!(futures::future::try_join_all(tasks).await.unwrap().iter().all(Result::is_ok));
    assert_eq!((start.elapsed(), table.len()), (secs(120), 1));
    let from_a_thread = table.clone();
    assert_eq!(
        refusal(std::thread::spawn(move || from_a_thread.peek(&0, 1)).join().unwrap()).1,
        Some(secs(60))
    );
    tokio::time::sleep(secs(61)).await;
    assert_eq!(table.len(), 0);
}

#[test]
fn real_time_wakes_waiters_without_tokio() {
    struct Wall(std::time::Instant);
    impl Clock for Wall {
        fn now(&self) -> Duration {
            self.0.elapsed()
        }
    }
    let start = std::time::Instant::now();
    for limiter in [Limiter::new(log("1/20ms")), Limiter::with_clock(log("1/20ms"), Wall(start))] {
        limiter.acquire().unwrap();
        futures::executor::block_on(limiter.acquire_async()).unwrap();
    }
    assert!(start.elapsed() >= ms(39));
}

#[test]
fn a_caller_after_a_late_waiter_is_as_late_as_that_waiter_and_only_for_a_while() {
    let (limiter, clock) = paused(log("9/s"));
    limiter.try_acquire_n(9).unwrap();
    let claim = limiter.claim(1);
    let mut late = Task::start(async move { claim.reserve_async().await });
    clock.advance(ms(1_002));
    let receipt = late.take().unwrap().unwrap();
    clock.advance(ms(9));
    drop(receipt);
    assert_eq!(limiter.acquire().unwrap().reset_after(), ms(998));
    clock.advance(ms(1));
    assert_eq!(limiter.acquire().unwrap().reset_after(), secs(1));
}

#[test]
fn a_later_waiter_leaving_does_not_disturb_the_first() {
    let (limiter, clock) = paused(bucket("10/10s"));
    limiter.try_acquire_n(10).unwrap();
    let [_first, second] = [limiter.claim(6), limiter.claim(1)].map(waiter);
    clock.advance(secs(2));
    drop(second);
    assert_eq!(refusal(limiter.try_acquire()), (Reason::Queued, Some(secs(4))));
}

#[tokio::test(start_paused = true)]
async fn a_dropped_waiter_leaves_no_task_in_tokio() {
    let limiter = Limiter::with_clock(bucket("1/hour"), TokioClock::new());
    limiter.try_acquire().unwrap();
    assert!(tokio::time::timeout(secs(1), limiter.acquire_async()).await.is_err());
    tokio::time::sleep(secs(1)).await;
    assert_eq!(tokio::runtime::Handle::current().metrics().num_alive_tasks(), 0);
}
