use std::io::{Read, Seek};
use std::sync::Arc;

use limiter_redis::{OnOutage, RedisLimiter};
use limiter_testservers::Server;
use metrics_util::debugging::{DebugValue, DebuggingRecorder};

use crate::support::*;

#[tokio::test]
async fn an_outage_is_counted_and_logged_and_no_key_appears() {
    // The runtime has one thread, so these see the background tasks too.
    let (recorder, log) = (DebuggingRecorder::new(), Arc::new(tempfile::tempfile().unwrap()));
    let _metrics = metrics::set_default_local_recorder(&recorder);
    let subscriber = tracing_subscriber::fmt().with_max_level(tracing::Level::TRACE);
    let _events =
        tracing::subscriber::set_default(subscriber.with_writer(Arc::clone(&log)).finish());

    let mut server = Server::start();
    let redis = connect(&server.url()).await;
    let limiter = RedisLimiter::new(&redis, "api", counter(5), OnOutage::Allow).unwrap();
    server.kill();
    for _ in 0..3 {
        limiter.try_acquire("alice").await.unwrap();
    }
    server.restart();
    recovered(&crate::support::limiter(&redis, "other", counter(5)), "alice").await;

    let counters = recorder.snapshotter().snapshot().into_vec().into_iter().filter_map(|row| {
        let (key, _, _, DebugValue::Counter(count @ 1..)) = row else { return None };
        let labels: Vec<_> = key.key().labels().map(|label| label.value()).collect();
        Some(format!("{} {} {count}", key.key().name(), labels.join(" ")))
    });
    let mut counters: Vec<_> = counters.filter(|line| !line.contains("other")).collect();
    counters.sort();
    let expected = [
        "limiter_decisions_total api allowed 3".into(),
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
