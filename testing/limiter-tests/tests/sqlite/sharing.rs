//! One file across restarts, and between programs that run at once.

use std::thread;

use limiters::*;

use crate::support::*;

#[test]
fn usage_blocks_and_bans_outlive_the_program() {
    let file = File::new();
    let monthly = FixedWindow::new(quota("1000/month")).zone("Asia/Tokyo").unwrap();
    let logins = || {
        file.open()
            .lockout::<str>("login", BanRule::new(quota("2/hour"), secs(900)).unwrap())
            .unwrap()
    };
    assert_eq!(left(file.run(monthly).try_acquire_n("ann", 990).blocking()), 10);
    drop(file.run(monthly).key("bob").block_for(secs(600)));
    (0..2).for_each(|_| drop(logins().attempt("eve").blocking().unwrap()));

    file.clock.advance(secs(100));
    let end_of_month = secs(17 * 86_400 - 9 * 3_600 - 100);
    let api = file.run(monthly);
    assert_eq!(
        refusal(api.try_acquire_n("ann", 11).blocking()),
        (Reason::Limited, Some(end_of_month))
    );
    assert_eq!(refusal(api.try_acquire("bob").blocking()), (Reason::Blocked, Some(secs(500))));
    assert_eq!(refusal(logins().attempt("eve").blocking()), (Reason::Blocked, Some(secs(800))));
}

#[test]
fn programs_that_create_and_use_the_file_at_once_share_it_exactly() {
    let file = File::new();
    let runs = || {
        (0..40).filter(|_| file.run(plan("100/day")).try_acquire("job").blocking().is_ok()).count()
    };
    let admitted =
        thread::scope(|scope| [(); 4].map(|()| scope.spawn(runs)).map(|it| it.join().unwrap()));
    assert_eq!(admitted.iter().sum::<usize>(), 100);
}

#[test]
fn an_admission_is_in_the_file_before_it_is_answered() {
    let file = File::new();
    let api = file.run(plan("9/day"));
    for key in 1..=50 {
        futures::executor::block_on(api.try_acquire(&key.to_string())).unwrap();
        assert_eq!(file.rows(), key);
    }
}

#[test]
fn an_async_caller_is_not_blocked_by_a_lock() {
    let file = File::new();
    let (api, lock) = (file.run(plan("9/day")), file.sql());
    lock.execute_batch("BEGIN IMMEDIATE").unwrap();
    let mut decision = Box::pin(api.try_acquire("ann"));
    assert!(futures::FutureExt::now_or_never(&mut decision).is_none());
    lock.execute_batch("COMMIT").unwrap();
    assert_eq!(left(futures::executor::block_on(decision)), 8);
}

#[test]
fn keys_and_names_are_only_ever_data() {
    let (file, long) = (File::new(), "k".repeat(1 << 20));
    let store = file.open();
    let api = store.limiter::<[u8]>("'); DROP TABLE records; --", plan("1/day")).unwrap();
    let digest = |page: parts::Page| page.keys[0].key.clone();
    api.try_acquire(long.as_bytes()).blocking().unwrap();
    let digest = digest(api.keys(None).blocking().unwrap());
    let keys: [&[u8]; 7] = [b"", b"a", b"A", b"a\0b", b"\xff\xfe", b"' OR 1=1 --", &digest];
    for is_first in [true, false] {
        assert_eq!(keys.map(|key| api.try_acquire(key).blocking().is_ok()), [is_first; 7]);
    }
    assert_eq!((file.rows(), digest.len()), (8, 64));
}

#[test]
fn a_prefix_keeps_applications_apart() {
    let file = File::new();
    for (prefix, remaining) in [("a:", 8), ("b:", 8), ("a:", 7)] {
        let store =
            Store::open_with(&file.url(), OnOutage::Deny, file.options().prefix(prefix)).blocking();
        let api = store.unwrap().limiter::<str>("api", plan("9/day")).unwrap();
        assert_eq!(left(api.try_acquire("ann").blocking()), remaining);
        assert_eq!(api.keys(None).blocking().unwrap().keys.len(), 1);
    }
}

#[test]
fn a_starting_level_applies_to_unused_keys() {
    let file = File::new();
    let api = file.run(TokenBucket::new(quota("10/10s")).starting_level(2).unwrap());
    file.clock.advance(secs(1));
    assert_eq!([(); 3].map(|()| left(api.try_acquire("ann").blocking())), [2, 1, 0]);
}

#[test]
fn reading_and_refusing_write_nothing() {
    let file = File::new();
    let limits = plan("5/s, 9/min").and(SlidingLog::new(quota("3/hour")));
    let (api, other) = (file.run(limits), file.sql());
    api.try_acquire_n("ann", 3).blocking().unwrap();
    let version =
        || other.pragma_query_value(None, "data_version", |row| row.get::<_, i64>(0)).unwrap();
    let before = version();
    file.clock.advance(secs(2));
    for key in [api.key("ann"), api.key("bob"), api.key_with("ann", &plan("7/hour"))] {
        _ = key.peek(1).blocking();
        key.usage().blocking().unwrap();
    }
    api.keys(None).blocking().unwrap();
    assert_eq!(version(), before);

    let log = file.run(SlidingLog::new(quota("3/hour")));
    assert_eq!(refusal(log.try_acquire("ann").blocking()).0, Reason::Limited);
    let before = version();
    assert_eq!(refusal(log.try_acquire("ann").blocking()).0, Reason::Limited);
    assert_eq!(version(), before);
}
