//! A process of its own, because a recorder and a subscriber see every test's calls.

use std::io::{Read, Seek};
use std::sync::Arc;
use std::time::Duration;

use limiter_redis::{Blocking, OnOutage, Redis, RedisLimiter, RedisOptions};
use limiter_testservers::{Server, wait_until};
use limiter_window::FixedWindow;
use metrics_util::debugging::{DebugValue, DebuggingRecorder};

#[test]
fn an_outage_is_counted_and_logged_and_no_key_appears() {
    let (recorder, log) = (DebuggingRecorder::new(), Arc::new(tempfile::tempfile().unwrap()));
    let snapshotter = recorder.snapshotter();
    recorder.install().unwrap();
    let subscriber = tracing_subscriber::fmt().with_max_level(tracing::Level::TRACE);
    subscriber.with_writer(Arc::clone(&log)).init();

    let mut server = Server::start();
    let options = RedisOptions::new().deadline(Duration::from_secs(60));
    let redis = Redis::connect_blocking_with(&server.url(), options).unwrap();
    let window = FixedWindow::new("5/day".parse().unwrap());
    let [api, other] = ["api", "other"]
        .map(|name| RedisLimiter::new(&redis, name, window, OnOutage::Allow).unwrap());
    server.kill();
    for _ in 0..3 {
        api.try_acquire("alice").blocking().unwrap();
    }
    server.restart();
    wait_until("Redis is back", || other.peek("alice", 1).blocking().unwrap().degraded().is_none());

    let counters = snapshotter.snapshot().into_vec().into_iter().filter_map(|row| {
        let (key, _, _, DebugValue::Counter(count @ 1..)) = row else { return None };
        let labels: Vec<_> = key.key().labels().map(|label| label.value()).collect();
        Some(format!("{} {} {count}", key.key().name(), labels.join(" ")))
    });
    let mut counters: Vec<_> = counters.filter(|line| !line.contains("other")).collect();
    counters.sort();
    let expected = [
        "limiter_decisions_total api allowed none 3".into(),
        "limiter_redis_degraded_total api disconnected 3".into(),
        format!("limiter_redis_outages_total {} disconnected 1", server.address()),
        format!("limiter_redis_recoveries_total {} 1", server.address()),
    ];
    assert_eq!(counters, expected);

    let mut events = String::new();
    (&*log).rewind().and_then(|()| (&*log).read_to_string(&mut events)).unwrap();
    let times = |text| events.matches(text).count();
    assert_eq!((times("Redis is unavailable"), times("Redis is back"), times("alice")), (1, 1, 0));
}
