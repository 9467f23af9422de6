//! The file, and its log, stay bounded.

use limiter_testservers::wait_until;
use limiters::*;

use crate::support::*;

#[test]
fn expired_keys_go_while_the_program_is_idle_and_live_ones_stay() {
    let file = File::new();
    let api = file.run(plan("1/min"));
    each_key(&api, 0..3_000).blocking();
    api.key("ann").block_for(secs(3_600)).blocking().unwrap();
    file.clock.advance(secs(59));
    assert!(each_key(&api, 0..3_000).blocking().iter().all(Result::is_err));
    file.clock.advance(secs(11));
    wait_until("only the blocked key is left", || file.rows() == 1);
}

#[test]
fn a_stream_of_new_keys_takes_the_room_of_the_live_ones() {
    let file = File::new();
    let api = file.run(plan("1/s"));
    for round in 0..40 {
        each_key(&api, round * 500..(round + 1) * 500).blocking();
        assert!(file.rows() <= 1_500, "{} in round {round}", file.rows());
        file.clock.advance(ms(1_100));
    }
}

#[test]
fn programs_that_run_for_a_moment_do_the_sweeping_between_them() {
    let file = File::new();
    each_key(&file.run(plan("1/hour")), 0..1_000).blocking();
    for _ in 0..5 {
        file.clock.advance(secs(3_601));
        file.run(plan("1/hour")).try_acquire("job").blocking().unwrap();
    }
    assert_eq!(file.rows(), 1);
}

#[test]
fn at_its_ceiling_known_keys_keep_their_limits_and_new_ones_go_to_on_outage() {
    let file = File::new();
    let url = file.url() + "?max_mib=1";
    let store = Store::open_with(&url, OnOutage::Allow, file.options()).blocking().unwrap();
    let api = store.limiter::<str>("api", plan("2/hour")).unwrap();
    let last = futures::executor::block_on(each_key(&api, 0..20_000)).pop().unwrap();
    assert_eq!(outage(last), Some(Outage::Rejected));
    assert_eq!(left(api.try_acquire("0").blocking()), 0);
    assert_eq!(refusal(api.try_acquire("0").blocking()), (Reason::Limited, Some(secs(1_800))));
    api.key("mallory").block_for(secs(60)).blocking().unwrap();

    file.clock.advance(secs(3_601));
    wait_until("the keys have gone", || file.rows() == 0);
    assert_eq!(left(api.try_acquire("19999").blocking()), 1);
    drop((api, store));
    assert!(file.path.metadata().unwrap().len() < 1_200 << 10);
}

#[test]
fn long_logs_are_all_served_though_they_take_several_transactions() {
    let file = File::new();
    let api = file.run(SlidingLog::new(quota("100000/day")));
    for _ in 0..3_000 {
        file.clock.advance(secs(1));
        api.try_acquire("0").blocking().unwrap();
    }
    let copy = "WITH RECURSIVE n(i) AS (VALUES (1) UNION SELECT i + 1 FROM n WHERE i < 399)
        INSERT INTO records SELECT NULL, name, CAST(i AS BLOB), 0, expires_at, record FROM n, records";
    file.sql().execute(copy, ()).unwrap();
    let decisions = futures::executor::block_on(each_key(&api, 0..400));
    assert_eq!(decisions.into_iter().map(left).collect::<Vec<_>>(), [96_999; 400]);
}
