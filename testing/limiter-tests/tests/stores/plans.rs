//! Promise 10, and the verbs of `PolicyLimiter`.

use limiters::*;

use crate::support::*;

in_every_store!(
    callers_at_one_moment_get_exactly_what_the_tightest_limit_has,
    a_plan_charges_all_its_limits_or_none_and_names_the_one_that_refused,
    limits_of_one_period_keep_their_usage_when_the_plan_changes,
    eight_limits_of_any_algorithms_are_one_decision,
    unlimited_admits_everything_and_zero_says_why_it_refuses,
    a_peek_under_the_default_plan_leaves_a_keys_own_usage,
    a_future_that_is_never_polled_charges_nothing,
    a_claim_of_any_length_spans_limiters,
    a_receipt_settles_every_limit_of_the_plan,
    a_block_holds_everywhere_until_it_ends_or_the_key_is_reset,
    a_block_holds_under_a_keys_own_plan_and_leaves_its_usage,
    racing_claims_never_pass_a_limit_and_charge_only_what_they_admit,
    one_name_cannot_have_two_plans,
);

async fn a_plan_charges_all_its_limits_or_none_and_names_the_one_that_refused(fleet: Fleet) {
    let key = fleet.limiter("api", plan("4/s, 6/min")).key("ann");
    assert_eq!(left(key.try_acquire_n(4).await), 0);
    let denied = key.try_acquire_n(2).await.unwrap_err();
    assert_eq!((denied.limit(), denied.retry_after()), (0, Some(ms(500))));
    let denied = key.try_acquire_n(3).await.unwrap_err();
    assert_eq!((denied.limit(), denied.retry_after()), (1, Some(secs(10))));
    assert_eq!(remaining(&key).await, [0, 2]);
    fleet.clock.advance(secs(1));
    assert_eq!(refusal(key.try_acquire_n(3).await), (Reason::Limited, Some(secs(9))));
    assert_eq!(refusal(key.try_acquire_n(5).await), (Reason::TooLarge, None));
    assert_eq!(remaining(&key).await, [4, 2]);
}

async fn limits_of_one_period_keep_their_usage_when_the_plan_changes(fleet: Fleet) {
    let algorithms: [fn(Quota) -> Plan; 5] = [
        |it| TokenBucket::new(it).into(),
        |it| LeakyBucket::new(it).into(),
        |it| FixedWindow::new(it).into(),
        |it| SlidingWindow::new(it).into(),
        |it| SlidingLog::new(it).into(),
    ];
    for (index, new) in algorithms.into_iter().enumerate() {
        let of = |text| plan(text).quotas().map(new).reduce(Plan::and).unwrap();
        let api = fleet.limiter(&index.to_string(), of("10/s, 100/min, 1000/day"));
        api.try_acquire_n("ann", 7).await.unwrap();
        let pro = api.key_with("ann", &of("5000/day, 500/min"));
        assert_eq!(left(pro.try_acquire().await), 492, "{index}");
        assert_eq!(remaining(&pro).await, [4_992, 492], "{index}");
        api.reconfigure(of("50/day")).unwrap();
        assert_eq!(left(api.try_acquire("ann").await), 41, "{index}");
    }
}

async fn eight_limits_of_any_algorithms_are_one_decision(fleet: Fleet) {
    let eight = plan("10/s, 20/min")
        .and(LeakyBucket::new(quota("30/min")))
        .and(FixedWindow::new(quota("40/hour")))
        .and(FixedWindow::new(quota("50/month")).aligned())
        .and(SlidingWindow::new(quota("60/hour")))
        .and(SlidingLog::new(quota("70/hour")))
        .and(SlidingLog::new(quota("80/day")));
    let key = fleet.limiter("api", eight.clone()).key("ann");
    assert_eq!(left(key.try_acquire_n(6).await), 4);
    assert_eq!(key.try_acquire_n(6).await.unwrap_err().limit(), 0);
    assert_eq!(remaining(&key).await, [4, 14, 24, 34, 44, 54, 64, 74]);

    let nine = eight.and(quota("90/week"));
    let error = fleet.store.limiter::<str>("more", nine.clone()).unwrap_err().to_string();
    assert!(error.contains("at most 8"), "{error}");
    let with_the_call = fleet.limiter("other", plan("1/s")).key_with("ann", &nine);
    assert_eq!(refusal(with_the_call.try_acquire().await), (Reason::InvalidPlan, None));
}

async fn unlimited_admits_everything_and_zero_says_why_it_refuses(fleet: Fleet) {
    let api = fleet.limiter("api", plan("2/hour"));
    api.try_acquire("ann").await.unwrap();
    let unlimited = api.key_with("ann", &plan("unlimited"));
    assert_eq!(left(unlimited.try_acquire_n(u64::MAX).await), u64::MAX);
    let zero = api.key_with("ann", &plan("0/day"));
    assert_eq!(refusal(zero.acquire().await), (Reason::ZeroQuota, None));
    assert_eq!(left(api.try_acquire("ann").await), 0);

    unlimited.block_for(secs(5)).await.unwrap();
    assert_eq!(refusal(unlimited.try_acquire().await), (Reason::Blocked, Some(secs(5))));
}

async fn a_peek_under_the_default_plan_leaves_a_keys_own_usage(fleet: Fleet) {
    let api = fleet.limiter("api", FixedWindow::new(quota("100/day")));
    let own = api.key_with("ann", &FixedWindow::new(quota("10000/30days")).into());
    own.try_acquire_n(9_000).await.unwrap();
    fleet.clock.advance(secs(3 * 86_400));
    let _ = api.peek("ann", 1).await;
    api.key("ann").usage().await.unwrap();
    api.keys(None).await.unwrap();
    fleet.clock.advance(secs(2 * 86_400));
    assert_eq!(remaining(&own).await, [1_000]);
}

async fn a_future_that_is_never_polled_charges_nothing(fleet: Fleet) {
    let api = fleet.limiter("api", plan("5/hour"));
    drop((api.try_acquire("ann"), api.acquire_n("ann", 2)));
    assert_eq!(left(api.try_acquire("ann").await), 4);
}

async fn a_claim_of_any_length_spans_limiters(fleet: Fleet) {
    let (users, teams) =
        (fleet.limiter("users", plan("5/min")), fleet.limiter("teams", plan("9/s, 2/min")));
    let names: Vec<_> = (0..150).map(|user| user.to_string()).collect();
    let everyone = || names.iter().map(|name| users.key(name).claim(1)).collect::<StoreClaim>();
    assert_eq!(left(everyone().and(teams.key("acme").claim(2)).try_acquire().await), 0);
    let denied = everyone().and(teams.key("acme").claim(1)).try_acquire().await.unwrap_err();
    assert_eq!((denied.limit(), denied.retry_after()), (151, Some(secs(30))));
    assert_eq!(left(everyone().peek().await), 3);
}

async fn a_receipt_settles_every_limit_of_the_plan(fleet: Fleet) {
    let key = fleet
        .limiter("api", plan("100/min, 1000/day").and(SlidingLog::new(quota("500/hour"))))
        .key("ann");
    let receipt = key.claim(80).try_reserve().await.unwrap();
    assert_eq!(remaining(&key).await, [20, 920, 420]);
    drop(receipt.settle(30));
    fleet.store.flush().await.unwrap();
    assert_eq!(remaining(&key).await, [70, 970, 470]);
    key.claim(5).try_reserve().await.unwrap().cancel().await.unwrap();
    assert_eq!(remaining(&key).await, [70, 970, 470]);
}

async fn a_block_holds_everywhere_until_it_ends_or_the_key_is_reset(fleet: Fleet) {
    let api = fleet.limiter("api", plan("10/s, 100/day"));
    let other = fleet.elsewhere().await.limiter::<str>("api", api.plan()).unwrap();
    api.try_acquire_n("ann", 3).await.unwrap();
    api.key("ann").block_for(secs(9)).await.unwrap();
    assert_eq!(refusal(other.try_acquire("ann").await), (Reason::Blocked, Some(secs(9))));
    assert_eq!(other.key("ann").usage().await.unwrap().blocked_for, Some(secs(9)));
    fleet.clock.advance(secs(9));
    // A bucket earns nothing while it is blocked.
    assert_eq!(remaining(&other.key("ann")).await, [7, 97]);
    api.key("ann").block_for(secs(9)).await.unwrap();
    other.reset("ann").await.unwrap();
    assert_eq!(remaining(&api.key("ann")).await, [10, 100]);
}

async fn a_block_holds_under_a_keys_own_plan_and_leaves_its_usage(fleet: Fleet) {
    let month = quota("10000/month");
    let own_plans = [
        FixedWindow::new(month).zone("Asia/Tokyo").unwrap().into(),
        SlidingWindow::new(month).into(),
        SlidingLog::new(month).into(),
        plan("10000/1000days")
            .and(FixedWindow::new(month))
            .and(FixedWindow::new(quota("20000/year"))),
    ];
    let fast = quota("5/s");
    let windows = Plan::from(FixedWindow::new(fast)).and(FixedWindow::new(quota("9/min")));
    let defaults = [plan("5/s, 9/min"), windows.and(SlidingLog::new(fast)), plan("unlimited")];
    for (name, default) in ["a", "b", "c"].into_iter().zip(defaults) {
        let api = fleet.limiter(name, default);
        for (user, own_plan) in ["ann", "bob", "cy", "di"].into_iter().zip(&own_plans) {
            let own = api.key_with(user, own_plan);
            own.try_acquire_n(9_000).await.unwrap();
            api.key(user).block_for(secs(900)).await.unwrap();
            assert_eq!(refusal(own.try_acquire().await), (Reason::Blocked, Some(secs(900))));
            fleet.clock.advance(secs(3_600));
            assert_eq!(left(own.try_acquire().await), 999, "{name} {user}");
            api.key(user).reset().await.unwrap();
            assert_eq!(left(own.try_acquire().await), 9_999);
        }
    }
}

async fn racing_claims_never_pass_a_limit_and_charge_only_what_they_admit(fleet: Fleet) {
    let users = fleet.limiter("users", plan("900/hour, 1000/day"));
    let team = fleet.limiter("teams", SlidingLog::new(quota("700/hour"))).key("acme");
    let racers = ["a", "b", "c", "d"].map(|user| {
        let claim = users.key(user).claim(1).and(team.claim(1));
        tokio::task::spawn_blocking(move || {
            (user, (0..300).filter(|_| claim.try_acquire().blocking().is_ok()).count() as u64)
        })
    });
    let mut total = 0;
    for racer in racers {
        let (user, admitted) = racer.await.unwrap();
        assert_eq!(remaining(&users.key(user)).await, [900 - admitted, 1_000 - admitted]);
        total += admitted;
    }
    assert_eq!((total, remaining(&team).await), (700, vec![0]));
}

async fn one_name_cannot_have_two_plans(fleet: Fleet) {
    let first = fleet.limiter("api", plan("3/min"));
    let error = fleet.store.limiter::<str>("api", plan("30/day")).unwrap_err().to_string();
    assert!(error.contains("api") && error.contains("3/min"), "{error}");
    first.try_acquire("ann").await.unwrap();
    assert_eq!(left(fleet.limiter("api", plan("3/min")).try_acquire("ann").await), 1);
}

async fn callers_at_one_moment_get_exactly_what_the_tightest_limit_has(fleet: Fleet) {
    let limits = plan("50/s, 30/min")
        .and(SlidingLog::new(quota("40/hour")))
        .and(SlidingWindow::new(quota("45/day")));
    let api = fleet.limiter("api", limits);
    let decisions =
        futures::future::join_all((0..60).map(|call| api.try_acquire_n(["a", "b"][call / 30], 4)))
            .await;
    for each in decisions.chunks(30) {
        assert_eq!(
            each[..7].iter().map(|&it| left(it)).collect::<Vec<_>>(),
            [26, 22, 18, 14, 10, 6, 2]
        );
        assert!(
            each[7..]
                .iter()
                .all(|it| it.is_err_and(|it| (it.limit(), it.retry_after()) == (1, Some(secs(4)))))
        );
    }
    assert_eq!(remaining(&api.key("a")).await, [22, 2, 12, 17]);
}
