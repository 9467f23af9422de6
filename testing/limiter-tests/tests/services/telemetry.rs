use std::sync::{Arc, Mutex};
use std::time::Duration;

use limiter_testkit::Task;
use limiters::*;
use metrics_util::debugging::{DebugValue, DebuggingRecorder};

use crate::support::*;

/// Two admitted, one of them after a wait; one refused; one shadowed; a peek; and a sweep.
fn traffic() {
    let clock = ManualClock::new();
    let table = Keyed::<String, _>::with_options(
        bucket("1/2s"),
        Options::with_clock(clock.clone()).name("api"),
    );
    assert!(
        table.try_acquire("secret").is_ok()
            && table.try_acquire("secret").is_err()
            && table.peek("secret", 1).is_err()
    );
    table.acquire("secret").unwrap();
    table.monitor().set_shadow(true);
    table.try_acquire("secret").unwrap();
    clock.advance(Duration::from_secs(9));
}

fn metrics_of(traffic: fn()) -> Vec<String> {
    let recorder = DebuggingRecorder::new();
    metrics::with_local_recorder(&recorder, traffic);
    let rows =
        recorder.snapshotter().snapshot().into_vec().into_iter().map(|(key, _, help, value)| {
            assert!(help.is_some(), "{key:?} has no help text");
            let labels: Vec<_> = key.key().labels().map(|label| label.value().to_owned()).collect();
            let value = match value {
                DebugValue::Counter(count) => count.to_string(),
                DebugValue::Gauge(level) => level.to_string(),
                DebugValue::Histogram(samples) => format!("{samples:?}"),
            };
            format!("{} {} {value}", key.key().name(), labels.join(" "))
        });
    let mut rows: Vec<_> = rows.collect();
    rows.sort();
    rows
}

#[test]
fn a_claims_refusal_counts_at_the_limit_that_it_names() {
    let rows = metrics_of(|| {
        let clock = ManualClock::paused();
        let named = |name, quota| {
            Limiter::with_options(bucket(quota), Options::with_clock(clock.clone()).name(name))
        };
        let claim = named("roomy", "9/s")
            .claim(1)
            .and(named("tight", "1/s").claim(1))
            .timeout(Duration::from_secs(1));
        clock.advance(Duration::from_secs(7));
        claim.try_acquire().unwrap();
        let mut waiters = [(); 2]
            .map(|()| claim.clone())
            .map(|claim| Task::start(async move { claim.acquire_async().await }));
        clock.advance(Duration::from_secs(1));
        Task::run_all(&mut waiters);
    });
    let expected = [
        "limiter_decisions_total roomy allowed none 2",
        "limiter_decisions_total tight allowed none 2",
        "limiter_decisions_total tight denied timed_out 1",
        "limiter_wait_seconds roomy [1.0, 1.0]",
        "limiter_wait_seconds tight [1.0, 1.0]",
    ];
    assert_eq!(rows.iter().filter(|row| !row.ends_with(" 0")).collect::<Vec<_>>(), expected);
}

#[test]
fn metrics_count_decisions_waits_and_keys_and_name_no_key() {
    let rows = metrics_of(traffic);
    let expected = [
        "limiter_decisions_total api allowed none 2",
        "limiter_decisions_total api denied limited 1",
        "limiter_decisions_total api shadowed limited 1",
        "limiter_keys api 0",
        "limiter_wait_seconds api [2.0]",
    ];
    assert_eq!(rows, expected);
}

#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<u8>>>);

impl std::io::Write for Log {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

#[test]
fn events_tell_the_same_story() {
    let log = Log::default();
    let writer = log.clone();
    let subscriber = tracing_subscriber::fmt()
        .with_max_level(tracing::Level::TRACE)
        .without_time()
        .with_target(false);
    // With only one subscriber, tracing lets another test's thread switch an event off for good.
    let _second = tracing::Dispatch::new(tracing_subscriber::fmt().finish());
    tracing::subscriber::with_default(
        subscriber.with_writer(move || writer.clone()).finish(),
        traffic,
    );
    let expected = [
        r#"TRACE resized limiter="api" keys=1"#,
        r#"TRACE allowed limiter="api" remaining=0"#,
        r#"DEBUG denied limiter="api" reason=Limited retry_after=Some(2s)"#,
        r#"TRACE allowed limiter="api" remaining=0"#,
        r#"DEBUG waited limiter="api" waited=2s"#,
        r#"DEBUG shadowed limiter="api" reason=Limited"#,
        r#"TRACE resized limiter="api" keys=0"#,
    ];
    assert_eq!(
        str::from_utf8(&log.0.lock().unwrap()).unwrap().lines().collect::<Vec<_>>(),
        expected
    );
}

#[test]
fn tables_of_one_name_add_up_their_keys() {
    let rows = metrics_of(|| {
        let tables = [1_000, 1, 50].map(|keys| {
            let table = Keyed::<u32, _>::with_options(
                bucket("1/s"),
                Options::with_clock(ManualClock::new()).name("api"),
            );
            (0..keys).for_each(|key| assert!(table.try_acquire(&key).is_ok()));
            table
        });
        // The third is dropped, and its keys with it.
        let [first, second, _] = tables;
        std::mem::forget((first, second));
    });
    assert!(rows.contains(&"limiter_keys api 1001".to_owned()), "{rows:?}");
}

/// A subscriber and a recorder that use the table which they hear from.
#[derive(Clone)]
struct Reentrant(Keyed<u32, TokenBucket>, Arc<DebuggingRecorder>);

impl Reentrant {
    fn use_table(&self) {
        (0..50).for_each(|key| _ = self.0.try_acquire(&(1_000 + key)));
        self.0.reconfigure(self.0.algorithm());
    }
}

impl std::io::Write for Reentrant {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.use_table();
        Ok(bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

macro_rules! recorder_methods {
    ($($describe:ident, $register:ident -> $handle:ident;)*) => {$(
        fn $describe(&self, _: metrics::KeyName, _: Option<metrics::Unit>, _: metrics::SharedString) {}

        fn $register(&self, key: &metrics::Key, metadata: &metrics::Metadata<'_>) -> metrics::$handle {
            self.use_table();
            self.1.$register(key, metadata)
        }
    )*};
}

impl metrics::Recorder for Reentrant {
    recorder_methods! {
        describe_counter, register_counter -> Counter;
        describe_gauge, register_gauge -> Gauge;
        describe_histogram, register_histogram -> Histogram;
    }
}

#[test]
fn a_subscriber_and_a_recorder_can_use_the_table() {
    let clock = ManualClock::new();
    let table = Keyed::with_options(bucket("1/s"), Options::with_clock(clock.clone()).max_keys(99));
    let user = Reentrant(table.clone(), Arc::new(DebuggingRecorder::new()));
    let (writer, (finished, has_finished)) = (user.clone(), std::sync::mpsc::channel());
    std::thread::spawn(move || {
        let subscriber = tracing_subscriber::fmt().with_max_level(tracing::Level::TRACE);
        let _second = tracing::Dispatch::new(tracing_subscriber::fmt().finish());
        let _subscribed = tracing::subscriber::set_default(
            subscriber.with_writer(move || writer.clone()).finish(),
        );
        metrics::with_local_recorder(&user, || {
            (0..9).for_each(|key| assert!(table.try_acquire(&key).is_ok()));
            table.reset(&0);
            table.reconfigure(bucket("2/s"));
            clock.advance(Duration::from_secs(9));
        });
        let mut rows = user.1.snapshotter().snapshot().into_vec().into_iter();
        let gauge = rows.find_map(|(.., value)| match value {
            DebugValue::Gauge(keys) => Some(keys.0 as usize),
            _ => None,
        });
        finished.send((gauge, table.len())).unwrap();
    });
    assert_eq!(has_finished.recv_timeout(Duration::from_secs(60)), Ok((Some(50), 50)));
}
