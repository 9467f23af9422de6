//! A store of a third party's gets turns and paced waiting from `Record`, with no code of its own.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use futures::FutureExt;
use limiter_testkit::Task;
use limiters::parts::Engine;
use limiters::parts::backend::*;
use limiters::*;

use crate::support::*;

#[derive(Clone)]
struct SharedMap(Arc<Mutex<HashMap<KeyBytes, Record>>>, ManualClock);

impl Backend for SharedMap {
    fn apply(&self, job: &[Step]) -> Reply<Verdicts> {
        let (mut records, key) = (self.0.lock().unwrap(), job[0].key.bytes().clone());
        Reply::Ready(Ok(records.entry(key).or_default().apply(job, self.1.now().into())))
    }

    fn scan(&self, _table: &Namespace, _from: ScanCursor) -> Reply<Scanned> {
        Reply::Ready(Err(Outage::Rejected))
    }
}

/// For each `(waiters, cost)`, a process that keeps so many in line. Returns the permits of each after
/// `steps` of `step_ms`.
fn shares(bucket: TokenBucket, demands: &[(usize, u64)], steps: u32, step_ms: u64) -> Vec<u64> {
    let clock = ManualClock::paused();
    clock.advance(secs(1));
    let (map, permits) =
        (SharedMap(Arc::default(), clock.clone()), Arc::new(Mutex::new(vec![0; demands.len()])));
    let mut tasks = Vec::new();
    for (process, &(waiters, cost)) in demands.iter().enumerate() {
        let store = Store::over(
            Engine::new(map.clone(), Options::with_clock(clock.clone())),
            OnOutage::Deny,
        );
        let key = store.limiter::<str>("api", bucket).unwrap().key("k");
        _ = key.try_acquire_n(bucket.max_cost()).blocking();
        tasks.extend(std::iter::repeat_n((key, Arc::clone(&permits)), waiters).map(
            |(key, permits)| {
                Task::start(async move {
                    while key.acquire_n(cost).await.is_ok() {
                        permits.lock().unwrap()[process] += cost;
                    }
                })
            },
        ));
    }
    for _ in 0..steps {
        clock.advance(ms(step_ms));
        Task::run_all(&mut tasks);
    }
    permits.lock().unwrap().clone()
}

#[test]
fn processes_take_turns_whatever_their_costs() {
    let bucket = TokenBucket::new(quota("10/s")).burst(5).unwrap();
    let shares = shares(bucket, &[(1, 1), (8, 1), (2, 1), (1, 5)], 400, 50);
    assert!(shares.iter().all(|share| (45..=55).contains(share)), "{shares:?}");
    assert!((195..=200).contains(&shares.iter().sum::<u64>()), "{shares:?}");
}

#[test]
fn late_waiters_are_each_charged_as_of_when_they_became_due() {
    let bucket = TokenBucket::new(quota("1000/s")).burst(1).unwrap();
    assert_eq!(shares(bucket, &[(20, 1)], 50, 8), [400]);
    assert_eq!(shares(bucket, &[(20, 1)], 1, 900), [11]);
}

/// Panics in the first call after the flag is raised.
struct Faulty(SharedMap, Arc<AtomicBool>);

impl Backend for Faulty {
    fn apply(&self, job: &[Step]) -> Reply<Verdicts> {
        assert!(!self.1.swap(false, SeqCst), "the backend has a fault");
        self.0.apply(job)
    }

    fn scan(&self, table: &Namespace, from: ScanCursor) -> Reply<Scanned> {
        self.0.scan(table, from)
    }
}

#[test]
fn a_panic_in_the_store_reaches_the_waiter_that_asked_and_strands_no_other() {
    let (clock, is_faulty) = (ManualClock::paused(), Arc::new(AtomicBool::new(false)));
    let backend = Faulty(SharedMap(Arc::default(), clock.clone()), Arc::clone(&is_faulty));
    let store =
        Store::over(Engine::new(backend, Options::with_clock(clock.clone())), OnOutage::Deny);
    let key = store.limiter::<str>("api", quota("1/s")).unwrap().key("k");
    let mut tasks = [(); 5].map(|()| {
        let key = key.clone();
        Task::start(
            AssertUnwindSafe(async move { key.acquire().await.is_ok() })
                .catch_unwind()
                .map(Result::ok),
        )
    });
    let mut after_a_second = |has_fault| {
        is_faulty.store(has_fault, SeqCst);
        clock.advance(secs(1));
        Task::run_all(&mut tasks);
        tasks.each_ref().map(|task| task.output().copied())
    };
    let (admitted, panicked) = (Some(Some(true)), Some(None));
    assert_eq!(after_a_second(false), [admitted, admitted, None, None, None]);
    assert_eq!(after_a_second(true), [admitted, admitted, panicked, admitted, None]);
    assert_eq!(after_a_second(false), [admitted, admitted, panicked, admitted, admitted]);
}
