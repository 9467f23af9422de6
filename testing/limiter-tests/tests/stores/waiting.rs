//! Priorities and shutdown.

use limiters::*;
use tokio::task::JoinHandle;

use crate::support::*;

in_every_store!(
    higher_priorities_go_first_and_equal_ones_in_order_of_arrival,
    close_fails_present_and_future_waiters_and_nothing_else,
    a_waiter_gets_all_of_its_plan_when_the_slowest_limit_allows,
);

async fn queue(fleet: &Fleet, claim: StoreClaim) -> JoinHandle<Decision> {
    let waiter = tokio::spawn(async move { claim.acquire().await });
    fleet.let_tasks_run().await;
    waiter
}

async fn higher_priorities_go_first_and_equal_ones_in_order_of_arrival(fleet: Fleet) {
    let key = fleet.limiter("api", plan("1/s")).key("ann");
    key.try_acquire().await.unwrap();
    let (mut waiters, mut order) = (Vec::new(), Vec::new());
    for priority in [0, -1, 5, 0, 5] {
        waiters.push(queue(&fleet, key.claim(1).priority(priority)).await);
    }
    for _ in 0..5 {
        fleet.clock.advance(secs(1));
        fleet.let_tasks_run().await;
        let served: Vec<_> =
            (0..5).filter(|it| waiters[*it].is_finished() && !order.contains(it)).collect();
        assert_eq!(served.len(), 1, "after {order:?}");
        order.extend(served);
    }
    assert_eq!(order, [2, 4, 0, 3, 1]);
}

async fn close_fails_present_and_future_waiters_and_nothing_else(fleet: Fleet) {
    let (api, other) =
        (fleet.limiter("api", plan("1/hour")), fleet.limiter("other", plan("1/hour")));
    let mut waiters = Vec::new();
    for limiter in [&api, &api, &other] {
        let _ = limiter.try_acquire("ann").await;
        waiters.push(queue(&fleet, limiter.key("ann").claim(1)).await);
    }
    api.close();
    let last = waiters.pop().unwrap();
    for waiter in waiters {
        assert_eq!(refusal(waiter.await.unwrap()), (Reason::Closed, None));
    }
    assert!(!last.is_finished());
    assert_eq!(refusal(api.acquire("bob").await), (Reason::Closed, None));
    assert_eq!(left(api.try_acquire("bob").await), 0);

    fleet.store.close();
    assert_eq!(refusal(last.await.unwrap()), (Reason::Closed, None));
    assert_eq!(refusal(fleet.limiter("new", plan("1/s")).acquire("ann").await).0, Reason::Closed);
}

async fn a_waiter_gets_all_of_its_plan_when_the_slowest_limit_allows(fleet: Fleet) {
    let key = fleet.limiter("api", plan("2/s, 2/10s")).key("ann");
    key.try_acquire_n(2).await.unwrap();
    assert_eq!(refusal(key.claim(1).timeout(secs(4)).acquire().await).0, Reason::TimedOut);
    let waiter = queue(&fleet, key.claim(1)).await;
    fleet.clock.advance(ms(4_999));
    fleet.let_tasks_run().await;
    assert!(!waiter.is_finished());
    fleet.clock.advance(ms(1));
    assert_eq!(left(waiter.await.unwrap()), 0);
    assert_eq!(remaining(&key).await, [1, 0]);
}
