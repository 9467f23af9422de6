//! A lock that another program holds, and a record that cannot be read. `full_disk.rs` has the rest.

use limiters::*;

use crate::support::*;

/// On the default deadline.
async fn open(file: &File, on_outage: OnOutage) -> Store {
    let options = StoreOptions::new().manual_clock(file.clock.clone());
    Store::open_with(&file.url(), on_outage, options).await.unwrap()
}

async fn recovered(store: &Store) {
    eventually("the store has had everything", async || {
        store.ready().await.is_ok() && store.flush().await.is_ok()
    })
    .await;
}

#[tokio::test]
async fn a_held_lock_goes_to_on_outage_and_the_file_hears_of_it_all_afterwards() {
    for (on_outage, during, after) in
        [(OnOutage::Local, 7, 0), (OnOutage::Allow, 20, 7), (OnOutage::Deny, 0, 7)]
    {
        let file = File::new();
        let (store, lock) = (open(&file, on_outage).await, file.sql());
        let api = store.limiter::<str>("api", plan("10/day")).unwrap();
        let receipt = api.key("ann").claim(5).try_reserve().await.unwrap();

        lock.execute_batch("BEGIN IMMEDIATE").unwrap();
        assert_eq!(receipt.settle(3).await.unwrap_err().outage(), Some(Outage::Timeout));
        let decisions: Vec<_> = (0..20).map(|_| api.try_acquire("ann").blocking()).collect();
        assert!(decisions.iter().all(|&it| outage(it) == Some(Outage::Timeout)));
        assert_eq!(decisions.iter().flatten().count(), during);
        let error = store.ready().await.unwrap_err().to_string();
        assert!(error.contains("limits.db") && error.contains("lock"), "{error}");

        lock.execute_batch("COMMIT").unwrap();
        recovered(&store).await;
        assert_eq!(left(file.run(plan("10/day")).peek("ann", 0).await), after, "{on_outage:?}");
    }
}

#[tokio::test]
async fn correct_logins_during_an_outage_earn_no_ban_and_wrong_ones_count() {
    let file = File::new();
    let (store, lock) = (open(&file, OnOutage::Local).await, file.sql());
    let logins =
        store.lockout::<str>("login", BanRule::new(quota("3/hour"), secs(900)).unwrap()).unwrap();
    let begun_before = logins.attempt("ann").await.unwrap();
    lock.execute_batch("BEGIN IMMEDIATE").unwrap();
    _ = begun_before.succeed().await;
    for _ in 0..5 {
        _ = logins.attempt("ann").await.unwrap().succeed().await;
    }
    drop(logins.attempt("ann").await.unwrap());
    lock.execute_batch("COMMIT").unwrap();
    recovered(&store).await;
    assert_eq!(left(logins.peek("ann").await), 1);
}

#[tokio::test]
async fn a_store_opens_under_a_lock_and_joins_when_it_ends() {
    let file = File::new();
    file.run(plan("10/day")).try_acquire("ann").await.unwrap();
    let lock = file.sql();
    lock.execute_batch("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE").unwrap();
    let store = open(&file, OnOutage::Deny).await;
    let api = store.limiter::<str>("api", plan("10/day")).unwrap();
    assert_eq!(outage(api.try_acquire("ann").await), Some(Outage::Timeout));
    drop(lock);
    recovered(&store).await;
    assert_eq!(left(api.try_acquire("ann").await), 8);
}

#[tokio::test]
async fn a_damaged_record_affects_no_other_key_and_a_reset_removes_it() {
    let file = File::new();
    let api = file.run(plan("10/day"));
    each_key(&api, 0..2).await;
    let record = |sql: &rusqlite::Connection| {
        sql.query_row("SELECT record FROM records WHERE id = 1", (), |row| row.get::<_, Vec<u8>>(0))
            .unwrap()
    };
    let (sql, mut damaged) = (file.sql(), record(&file.sql()));
    damaged[1] ^= 1;
    sql.execute("UPDATE records SET record = ? WHERE id = 1", [&damaged]).unwrap();
    let outages: Vec<_> = each_key(&api, 0..2).await.into_iter().map(outage).collect();
    assert_eq!((outages, record(&sql)), (vec![Some(Outage::BadValue), None], damaged));

    let both = api.key("1").claim(1).and(api.key("0").claim(1));
    assert_eq!(outage(both.try_acquire().await), Some(Outage::BadValue));
    api.reset("0").await.unwrap();
    assert_eq!(each_key(&api, 0..2).await.into_iter().map(left).collect::<Vec<_>>(), [9, 7]);
}
