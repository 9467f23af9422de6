//! Requests in flight, across a fleet.

use limiters::*;

use crate::support::*;

in_every_store!(
    seats_are_shared_and_come_back_when_their_guards_drop,
    a_guard_keeps_its_seat_for_as_long_as_it_lives,
    a_release_reaches_a_waiter_elsewhere_within_100_ms,
    a_seat_and_a_permit_are_taken_together_or_not_at_all,
    the_number_of_seats_changes_live,
);

async fn seats_are_shared_and_come_back_when_their_guards_drop(fleet: Fleet) {
    let here = fleet.store.in_flight::<str>("exports", 2).unwrap();
    let there = fleet.elsewhere().await.in_flight::<str>("exports", 2).unwrap();
    let (first, _second) =
        (here.try_acquire("ann").await.unwrap(), there.try_acquire("ann").await.unwrap());
    assert_eq!(refusal(there.try_acquire("ann").await), (Reason::Busy, None));
    assert_eq!(there.key("bob").free().await, Ok(2));
    drop(first);
    fleet.store.flush().await.unwrap();
    assert_eq!(there.key("ann").free().await, Ok(1));
    there.try_acquire("ann").await.unwrap().release().await.unwrap();
    assert_eq!(here.key("ann").free().await, Ok(1));
}

async fn a_guard_keeps_its_seat_for_as_long_as_it_lives(fleet: Fleet) {
    let exports = fleet.store.in_flight::<str>("exports", 2).unwrap();
    let guard = exports.try_acquire("ann").await.unwrap();
    for _ in 0..100 {
        fleet.clock.advance(secs(7));
        assert_eq!(exports.key("ann").free().await, Ok(1));
    }
    guard.release().await.unwrap();
    fleet.clock.advance(secs(10));
    assert_eq!(exports.key("ann").free().await, Ok(2));
}

async fn a_release_reaches_a_waiter_elsewhere_within_100_ms(fleet: Fleet) {
    let here = fleet.store.in_flight::<str>("exports", 1).unwrap();
    let there = fleet.elsewhere().await.in_flight::<str>("exports", 1).unwrap();
    let (guard, waiter) =
        (there.try_acquire("ann").await.unwrap(), tokio::spawn(here.acquire("ann", secs(5))));
    fleet.let_tasks_run().await;
    assert!(!waiter.is_finished());
    guard.release().await.unwrap();
    fleet.clock.advance(ms(99));
    eventually("the waiter has the seat", async || waiter.is_finished()).await;
    let _guard = waiter.await.unwrap().unwrap();
    assert_eq!(there.key("ann").free().await, Ok(0));
}

async fn a_seat_and_a_permit_are_taken_together_or_not_at_all(fleet: Fleet) {
    let (hosts, sockets) = (
        fleet.limiter("hosts", plan("2/min")),
        fleet.store.in_flight::<str>("sockets", 1).unwrap(),
    );
    let fetch = hosts.key("a.example").claim(1).and(sockets.key("all").claim(1));
    let held = fetch.try_reserve().await.unwrap();
    let denied = fetch.try_reserve().await.unwrap_err();
    assert_eq!((denied.reason(), denied.limit()), (Reason::Busy, 1));
    drop(held);
    fleet.store.flush().await.unwrap();
    drop(fetch.try_reserve().await.unwrap());
    fleet.store.flush().await.unwrap();
    assert_eq!(refusal(fetch.try_reserve().await), (Reason::Limited, Some(secs(30))));
    assert_eq!(sockets.key("all").free().await, Ok(1));
}

async fn the_number_of_seats_changes_live(fleet: Fleet) {
    let exports = fleet.store.in_flight::<str>("exports", 1).unwrap();
    let _first = exports.try_acquire("ann").await.unwrap();
    exports.reconfigure(3).unwrap();
    let second = exports.try_acquire("ann").await.unwrap();
    assert_eq!(exports.key("ann").free().await, Ok(1));
    exports.reconfigure(1).unwrap();
    second.release().await.unwrap();
    assert_eq!(refusal(exports.try_acquire("ann").await), (Reason::Busy, None));
    assert!(exports.reconfigure(0).is_err());
}

#[tokio::test]
async fn the_seat_of_a_dead_holder_returns_after_30_s() {
    let fleet = Fleet::start(StoreKind::Redis).await;
    // Its clock stands still, so it never renews.
    let dead = open(&fleet.server.as_ref().unwrap().url(), &ManualClock::paused()).await;
    let _guard = dead.in_flight::<str>("exports", 1).unwrap().try_acquire("ann").await.unwrap();
    let seats = fleet.store.in_flight::<str>("exports", 1).unwrap().key("ann");
    fleet.clock.set(ms(29_999));
    assert_eq!(seats.free().await, Ok(0));
    fleet.clock.set(secs(30));
    assert_eq!(seats.free().await, Ok(1));
}
