//! A file that cannot grow. The limit on its size is the whole process's, so this test is alone in it.

use limiter_testkit::shorthand::*;
use limiters::*;
use rustix::process::{Resource, Rlimit, Signal, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};

#[tokio::test]
async fn refusals_stand_and_admissions_are_charged_once_there_is_room() {
    let _ignored = signal(SignalKind::from_raw(Signal::XFSZ.as_raw())).unwrap();
    let folder = tempfile::tempdir().unwrap();
    let url = format!("sqlite:{}/limits.db", folder.path().display());
    let open = async |on_outage| {
        let options = StoreOptions::new()
            .deadline(limiter_testservers::deadline())
            .manual_clock(ManualClock::paused());
        let store = Store::open_with(&url, on_outage, options).await.unwrap();
        store.limiter::<str>("api", quota("10/day")).unwrap()
    };
    let (local, allow) = (open(OnOutage::Local).await, open(OnOutage::Allow).await);
    local.try_acquire_n("ann", 4).await.unwrap();
    local.try_acquire_n("spent", 10).await.unwrap();

    let roomy = getrlimit(Resource::Fsize);
    let log = folder.path().join("limits.db-wal").metadata().unwrap().len();
    setrlimit(Resource::Fsize, Rlimit { current: Some(log), ..roomy }).unwrap();
    let mut decisions = Vec::new();
    for _ in 0..3 {
        decisions.push(local.try_acquire("ann").await);
    }
    let (spent, other) = tokio::join!(allow.try_acquire("spent"), allow.try_acquire("bob"));
    let ready = async { Store::open(&url, OnOutage::Deny).await?.ready().await }.await;
    setrlimit(Resource::Fsize, roomy).unwrap();

    let seen = decisions.into_iter().flatten().map(|it| (it.remaining(), it.degraded()));
    assert_eq!(seen.collect::<Vec<_>>(), [5, 4, 3].map(|left| (left, Some(Outage::Rejected))));
    assert_eq!(
        (spent.is_err(), outage(spent), outage(other)),
        (true, None, Some(Outage::Rejected))
    );
    assert!(ready.unwrap_err().to_string().contains("limits.db: disk I/O error"));
    eventually("the file has had everything", async || local.flush().await.is_ok()).await;
    assert_eq!(left(allow.peek("ann", 0).await), 3);
}
