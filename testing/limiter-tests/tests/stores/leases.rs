//! Promise 14: leases never overshoot.

use std::time::Duration;

use limiter_core::Ask;
use limiter_testservers::{Cut, Proxy, Server};
use limiters::*;

use crate::support::*;

in_shared_stores!(
    a_busy_key_is_decided_from_stock_and_the_rest_goes_back,
    cold_keys_small_limits_and_leaky_buckets_have_no_stock,
    a_key_that_goes_quiet_gives_its_stock_back,
    one_process_gets_exactly_its_quota,
    a_fleet_stays_within_the_bound_and_uses_its_quota,
    a_process_that_dies_loses_only_its_stock,
    a_log_counts_stock_from_the_end_of_the_lease,
    a_lease_ends_with_its_window,
    a_block_holds_at_once_here_and_within_the_lease_elsewhere,
    a_reset_forgets_what_the_stock_was_used_for,
    a_large_request_is_not_refused_for_want_of_own_stock,
    stock_is_for_one_plan,
    waiting_claims_peeks_and_middleware_use_the_stock,
    dropping_or_closing_gives_the_stock_back,
    a_policy_turns_leases_on_and_off,
);

const LEASE: Duration = secs(1);

/// Eight calls make a key busy, and its first stock is four times what they took.
const WARM_UP: u64 = 8;
const FIRST_STOCK: u64 = 32;

/// One process, with leases on.
struct Process {
    store: Store,
    api: PolicyLimiter<str>,
}

impl Process {
    async fn start(url: &str, clock: &ManualClock, plan: impl Into<Plan>) -> Self {
        Self::with(url, clock, plan, OnOutage::Deny).await
    }

    async fn with(
        url: &str,
        clock: &ManualClock,
        plan: impl Into<Plan>,
        on_outage: OnOutage,
    ) -> Self {
        let options = StoreOptions::new()
            .deadline(limiter_testservers::deadline())
            .manual_clock(clock.clone());
        let store = Store::open_with(url, on_outage, options.lease(LEASE)).await.unwrap();
        Self { api: store.limiter("api", plan).unwrap(), store }
    }

    /// The store answers in order, so these round trips outlast an order and what it gives back.
    async fn catch_up(&self) {
        let probe: PolicyLimiter<str> = self.store.limiter("probe", quota("1/s")).unwrap();
        for _ in 0..2 {
            probe.peek("probe", 0).await.unwrap();
        }
    }

    async fn take(&self, calls: u64) {
        for _ in 0..calls {
            self.api.try_acquire("k").await.unwrap();
        }
        self.catch_up().await;
    }

    /// What the store has left of each limit.
    async fn in_store(&self) -> Vec<u64> {
        self.catch_up().await;
        remaining(&self.api.key("k")).await
    }
}

fn daily(permits: u64) -> FixedWindow {
    FixedWindow::new(Quota::new(permits, secs(86_400)).unwrap())
}

fn every_algorithm(quota: Quota) -> [Plan; 4] {
    [
        TokenBucket::new(quota).into(),
        FixedWindow::new(quota).aligned().into(),
        SlidingWindow::new(quota).into(),
        SlidingLog::new(quota).into(),
    ]
}

/// The decision, which must need no waiting.
fn at_once(decision: impl Future<Output = Decision>) -> Decision {
    futures::FutureExt::now_or_never(decision).expect("it waits for the store")
}

async fn a_busy_key_is_decided_from_stock_and_the_rest_goes_back(fleet: Fleet) {
    // A bucket is also charged what refills during the lease: 10 permits a second.
    for (plan, margin) in every_algorithm(quota("36_000/hour")).into_iter().zip([10, 0, 0, 0]) {
        let process = Process::start(&fleet.url, &fleet.clock, plan).await;
        process.take(WARM_UP).await;
        assert_eq!(process.in_store().await, [36_000 - WARM_UP - FIRST_STOCK - margin]);

        // What remains is as of the order, which went just ahead of the eighth call.
        for taken in WARM_UP..WARM_UP + 10 {
            assert_eq!(left(at_once(process.api.try_acquire("k"))), 36_000 - taken);
        }
        process.store.flush().await.unwrap();
        assert_eq!(process.in_store().await, [36_000 - WARM_UP - 10]);
    }
}

async fn cold_keys_small_limits_and_leaky_buckets_have_no_stock(fleet: Fleet) {
    let cold = Process::start(&fleet.url, &fleet.clock, daily(10_000)).await;
    for _ in 0..3 {
        cold.take(WARM_UP - 1).await;
        fleet.clock.advance(LEASE);
    }
    assert_eq!(cold.in_store().await, [10_000 - 21]);

    let small = Process::start(&fleet.url, &fleet.clock, SlidingLog::new(quota("511/day"))).await;
    small.take(40).await;
    assert_eq!(small.in_store().await, [471]);

    let leaky =
        Process::start(&fleet.url, &fleet.clock, LeakyBucket::new(quota("10_000/day"))).await;
    leaky.take(40).await;
    assert_eq!(leaky.in_store().await, [9_960]);
}

async fn a_key_that_goes_quiet_gives_its_stock_back(fleet: Fleet) {
    let process = Process::start(&fleet.url, &fleet.clock, daily(10_000)).await;
    process.take(WARM_UP).await;
    process.take(5).await;

    // Five calls are worth another stock, of four times as many.
    fleet.clock.advance(LEASE / 2);
    assert_eq!(process.in_store().await, [10_000 - 13 - 20]);
    process.take(3).await;
    fleet.clock.advance(LEASE / 2);
    assert_eq!(process.in_store().await, [10_000 - 13 - 20]);
    fleet.clock.advance(LEASE / 2);
    assert_eq!(process.in_store().await, [10_000 - 16]);
}

async fn one_process_gets_exactly_its_quota(fleet: Fleet) {
    let several = plan("4_000/hour, 3_000/day")
        .and(SlidingLog::new(quota("9_000/day")))
        .and(SlidingLog::new(quota("8_000/hour")));
    let plans = every_algorithm(quota("3_000/day")).into_iter().chain([several]);
    for (plan, key) in plans.zip(0u8..) {
        for on_outage in [OnOutage::Deny, OnOutage::Local] {
            let process = Process::with(&fleet.url, &fleet.clock, plan.clone(), on_outage).await;
            let (key, mut admitted) = (format!("{key} {on_outage:?}"), 0);
            while process.api.try_acquire(&key).await.is_ok() {
                admitted += 1;
            }
            assert_eq!(admitted, 3_000, "{plan:?}");
        }
    }
}

async fn a_fleet_stays_within_the_bound_and_uses_its_quota(fleet: Fleet) {
    const PERMITS: usize = 2_048;
    const MILLIS: usize = 2_500;
    for (algorithm, plan) in every_algorithm(quota("2048/s")).into_iter().enumerate() {
        let (clock, mut random) = (ManualClock::paused(), fastrand::Rng::with_seed(14));
        let start = async || Process::start(&fleet.url, &clock, plan.clone()).await;
        let processes = [start().await, start().await];
        let exact: PolicyLimiter<str> =
            open("memory", &clock).await.limiter("api", plan.clone()).unwrap();
        let (mut so_far, mut by_exact, mut from_stock) = (vec![0], 0, 0);
        for _ in 0..MILLIS {
            let (process, mut admitted) = (&processes[random.usize(..2)], so_far[so_far.len() - 1]);
            for _ in 0..random.usize(..9) {
                let mut decision = std::pin::pin!(process.api.try_acquire("k"));
                let early = futures::FutureExt::now_or_never(&mut decision);
                from_stock += usize::from(early.is_some_and(|it| it.is_ok()));
                admitted += usize::from(
                    match early {
                        Some(it) => it,
                        None => decision.await,
                    }
                    .is_ok(),
                );
                by_exact += usize::from(exact.try_acquire("k").await.is_ok());
            }
            so_far.push(admitted);
            clock.advance(ms(1));
            process.catch_up().await;
        }
        for (first, last) in
            (0..MILLIS).flat_map(|first| (first..MILLIS).map(move |last| (first, last)))
        {
            let most = match algorithm {
                0 => PERMITS + PERMITS * (last - first) / 1_000,
                1 => PERMITS * (last / 1_000 - first / 1_000 + 1),
                _ => PERMITS * ((last - first) / 1_000 + 1),
            };
            assert!(
                so_far[last + 1] - so_far[first] <= most,
                "{plan:?}, from {first} to {last} ms"
            );
        }
        assert!(
            so_far[MILLIS] * 100 >= by_exact * 98,
            "{plan:?}: {} of {by_exact}",
            so_far[MILLIS]
        );
        assert!(from_stock > 500, "{plan:?}: only {from_stock} came from stock");
    }
}

/// Its clock stops, and so do its timers.
async fn a_process_that_dies_loses_only_its_stock(fleet: Fleet) {
    let dead = Process::start(&fleet.url, &ManualClock::paused(), daily(2_048)).await;
    dead.take(WARM_UP).await;
    dead.take(3).await;
    fleet.clock.advance(secs(60));
    let alive = Process::start(&fleet.url, &fleet.clock, daily(2_048)).await;
    alive.take(2_048 - WARM_UP - FIRST_STOCK).await;
    assert_eq!(refusal(alive.api.try_acquire("k").await).0, Reason::Limited);
}

async fn a_log_counts_stock_from_the_end_of_the_lease(fleet: Fleet) {
    let log = SlidingLog::new(quota("10_000/hour"));
    let dead = Process::start(&fleet.url, &ManualClock::paused(), log).await;
    dead.take(WARM_UP).await;

    // An admission joins the lease's entry, and can be refunded from it.
    let other = fleet.limiter("api", log);
    let receipt = other.key("k").claim(100).try_reserve().await.unwrap();
    assert_eq!(receipt.allowed().reset_after(), secs(3_600) + LEASE);
    receipt.settle(1).await.unwrap();

    fleet.clock.advance(secs(3_600) + LEASE - ms(1));
    assert_eq!(remaining(&other.key("k")).await, [10_000 - FIRST_STOCK - 2]);
    assert_eq!(refusal(other.try_acquire_n("k", 10_000).await), (Reason::Limited, Some(ms(1))));
    fleet.clock.advance(ms(1));
    assert_eq!(left(other.try_acquire_n("k", 10_000).await), 0);
}

async fn a_lease_ends_with_its_window(fleet: Fleet) {
    let window = FixedWindow::new(quota("10_000/min")).aligned().margin(secs(5)).unwrap();
    let process = Process::start(&fleet.url, &fleet.clock, window).await;
    fleet.clock.advance(ms(54_900));
    process.take(WARM_UP).await;
    fleet.clock.advance(ms(99));
    assert!(at_once(process.api.try_acquire("k")).is_ok());
    fleet.clock.advance(ms(1));
    assert_eq!(refusal(process.api.try_acquire("k").await), (Reason::Limited, Some(secs(5))));
}

async fn a_block_holds_at_once_here_and_within_the_lease_elsewhere(fleet: Fleet) {
    let start = async || Process::start(&fleet.url, &fleet.clock, daily(100_000)).await;
    let (here, busy, quiet) = (start().await, start().await, start().await);
    for process in [&here, &busy, &quiet] {
        process.take(WARM_UP).await;
    }
    here.api.key("k").block_for(secs(60)).await.unwrap();
    assert_eq!(refusal(here.api.try_acquire("k").await), (Reason::Blocked, Some(secs(60))));

    busy.take(4).await;
    fleet.clock.advance(LEASE / 2);
    busy.catch_up().await;
    assert_eq!(refusal(busy.api.try_acquire("k").await).0, Reason::Blocked);
    quiet.take(1).await;
    fleet.clock.advance(LEASE / 2);
    assert_eq!(refusal(quiet.api.try_acquire("k").await), (Reason::Blocked, Some(secs(59))));
}

async fn a_reset_forgets_what_the_stock_was_used_for(fleet: Fleet) {
    let process = Process::start(&fleet.url, &fleet.clock, quota("10_000/day")).await;
    process.take(WARM_UP).await;
    process.take(5).await;
    process.api.reset("k").await.unwrap();
    fleet.clock.advance(LEASE);
    assert_eq!(process.in_store().await, [10_000]);
}

async fn a_large_request_is_not_refused_for_want_of_own_stock(fleet: Fleet) {
    let process = Process::start(&fleet.url, &fleet.clock, quota("10_000/day")).await;
    process.take(WARM_UP).await;
    assert_eq!(left(process.api.try_acquire_n("k", 10_000 - WARM_UP).await), 0);
}

async fn stock_is_for_one_plan(fleet: Fleet) {
    let process = Process::start(&fleet.url, &fleet.clock, daily(10_000)).await;
    process.take(WARM_UP).await;
    assert!(at_once(process.api.key_with("k", &daily(10_000).into()).try_acquire()).is_ok());
    assert_eq!(left(process.api.key_with("k", &daily(10).into()).try_acquire().await), 0);

    process.api.reset("k").await.unwrap();
    process.take(WARM_UP).await;
    process.api.reconfigure(daily(WARM_UP)).unwrap();
    assert_eq!(refusal(process.api.try_acquire("k").await).0, Reason::Limited);
}

async fn waiting_claims_peeks_and_middleware_use_the_stock(fleet: Fleet) {
    let process =
        Process::start(&fleet.url, &fleet.clock, plan("9_000/hour").and(daily(5_000))).await;
    process.take(WARM_UP).await;
    let (api, key) = (&process.api, process.api.key("k"));
    assert_eq!(left(at_once(api.peek("k", 2))), 4_991);
    assert_eq!(left(at_once(api.acquire_n("k", 2))), 4_991);
    assert_eq!(left(at_once(key.claim(1).timeout(secs(1)).acquire())), 4_990);

    let mut answer = api.ask("k", Ask::new(1));
    let explained = std::future::poll_fn(|cx| answer.poll_explained(cx));
    let (_, statuses) = futures::FutureExt::now_or_never(explained).unwrap();
    assert_eq!(statuses.iter().map(|it| it.remaining).collect::<Vec<_>>(), [8_989, 4_989]);

    // A receipt is the store's own, so that it can be settled there.
    key.claim(100).try_reserve().await.unwrap().settle(8).await.unwrap();
    process.store.flush().await.unwrap();
    assert_eq!(process.in_store().await, [8_980, 4_980]);
}

async fn dropping_or_closing_gives_the_stock_back(fleet: Fleet) {
    let start = async || Process::start(&fleet.url, &fleet.clock, daily(10_000)).await;
    let (closed, dropped) = (start().await, start().await);
    closed.take(WARM_UP).await;
    dropped.take(WARM_UP).await;
    drop(dropped);
    closed.store.close();
    assert_eq!(refusal(closed.api.acquire("k").await).0, Reason::Closed);
    eventually("both stocks are back", async || closed.in_store().await == [10_000 - 2 * WARM_UP])
        .await;
}

async fn a_policy_turns_leases_on_and_off(fleet: Fleet) {
    let policy = |lease: &str| {
        let text = format!(
            "algorithm = 'fixed_window'\nquota = '10_000/day'\nstore = '{}'\non_outage = 'deny'\ndeadline = '1min'\nlease = '{lease}'",
            fleet.url
        );
        toml::from_str::<Policy>(&text)
    };
    let api: PolicyLimiter<str> = policy("1 min").unwrap().build("api").await.unwrap();
    for _ in 0..WARM_UP {
        api.try_acquire("k").await.unwrap();
    }
    assert_eq!(remaining(&api.key("k")).await, [10_000 - WARM_UP - FIRST_STOCK]);
    api.apply(&policy("").unwrap()).await.unwrap();
    assert_eq!(remaining(&api.key("k")).await, [10_000 - WARM_UP]);
    for bad in ["9ms", "61s", "soon"] {
        assert!(policy(bad).unwrap_err().to_string().contains("lease"));
    }
}

#[tokio::test]
async fn memory_needs_no_leases_and_takes_the_same_settings() {
    let process = Process::start("memory", &ManualClock::paused(), daily(10_000)).await;
    process.take(100).await;
    assert_eq!(process.in_store().await, [9_900]);
    assert!(process.api.set_lease(Some(ms(9))).is_err());
}

#[tokio::test]
async fn stock_lasts_into_an_outage_and_local_goes_on_from_what_was_spent() {
    let (server, clock) = (Server::start(), ManualClock::paused());
    let proxy = Proxy::start(&server);
    let process = Process::with(&proxy.url(), &clock, daily(2_048), OnOutage::Local).await;
    process.take(WARM_UP).await;
    proxy.cut(Cut::Reset);
    eventually("the cut is noticed", async || process.store.ready().await.is_err()).await;
    assert_eq!(outage(process.api.try_acquire("k").await), None);

    let mut admitted = WARM_UP + 1;
    while process.api.try_acquire("k").await.is_ok() {
        admitted += 1;
    }
    assert_eq!(admitted, 2_048);
    proxy.restore();
    eventually("the store has it all", async || process.store.flush().await.is_ok()).await;
    assert_eq!(process.in_store().await, [0]);
}
