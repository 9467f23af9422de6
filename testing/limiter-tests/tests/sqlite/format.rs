//! Format 1. `format-1.sql` is a file as `write_everything` left it, and must never change.

use limiters::parts::backend::Record;
use limiters::*;

use crate::support::*;

const FORMAT_1: &str = include_str!("format-1.sql");

fn restored() -> File {
    let file = File::new();
    file.sql().execute_batch(FORMAT_1).unwrap();
    file
}

/// Each key's earlier plan, and its present one.
fn plans() -> [(&'static str, Plan, Plan); 6] {
    let cycle = FixedWindow::new(quota("20/month"))
        .zone("Asia/Tokyo")
        .unwrap()
        .starting_on_day(20)
        .unwrap();
    let week = FixedWindow::new(quota("20/week"))
        .starting_on(Weekday::Sunday)
        .unwrap()
        .margin(secs(1))
        .unwrap();
    let sliding = |text| SlidingWindow::new(quota(text)).slots(3).unwrap().margin(ms(300)).unwrap();
    let log = |text| SlidingLog::new(quota(text)).margin(ms(300)).unwrap();
    [
        ("token", plan("20/hour"), plan("5/hour")),
        (
            "leaky",
            LeakyBucket::new(quota("20/hour")).capacity(30).unwrap().into(),
            LeakyBucket::new(quota("20/day")).into(),
        ),
        ("fixed", cycle.into(), week.into()),
        ("sliding", sliding("20/hour").into(), sliding("20/min").into()),
        ("log", log("20/hour").into(), log("20/min").into()),
        ("several", plan("20/hour"), plan("20/min, 30/hour")),
    ]
}

fn logins(store: &Store) -> StoreLockout<str> {
    let rule = BanRule::new(quota("2/hour"), secs(900)).unwrap().growing(2, secs(3_600)).unwrap();
    store.lockout("login", rule).unwrap()
}

/// Leaves receipts open, a seat taken and a waiter in line, as a program that is killed does.
fn write_everything(file: &File) {
    let store = file.open();
    let api = store.limiter::<str>("api", plan("10/min")).unwrap();
    api.try_acquire("plain").blocking().unwrap();
    for (key, earlier, _) in plans() {
        std::mem::forget(api.key_with(key, &earlier).claim(8).try_reserve().blocking().unwrap());
    }
    file.clock.advance(secs(2));
    for (key, _, present) in plans() {
        _ = api.key_with(key, &present).try_acquire().blocking();
    }
    api.key(&"long".repeat(20)).block_for(secs(60)).blocking().unwrap();
    drop(logins(&store).attempt("eve").blocking().unwrap());
    std::mem::forget(logins(&store).attempt("eve").blocking().unwrap());
    std::mem::forget(
        store.in_flight::<str>("exports", 3).unwrap().try_acquire("ann").blocking().unwrap(),
    );
    api.try_acquire_n("waited for", 10).blocking().unwrap();
    let mut waiter = Box::pin(api.acquire("waited for"));
    for _ in 0..3 {
        assert!(futures::FutureExt::now_or_never(&mut waiter).is_none());
        store.ready().blocking().unwrap();
    }
    std::mem::forget(waiter);
}

/// What is left of each key's limits, under its present plan and then its earlier one.
fn read_everything(file: &File) -> Vec<Vec<u64>> {
    file.clock.set(START + secs(10));
    let store = file.open();
    let api = store.limiter::<str>("api", plan("10/min")).unwrap();
    assert_eq!(
        refusal(api.peek(&"long".repeat(20), 1).blocking()),
        (Reason::Blocked, Some(secs(52)))
    );
    assert_eq!(refusal(logins(&store).peek("eve").blocking()).0, Reason::Busy);
    assert_eq!(store.in_flight::<str>("exports", 3).unwrap().key("ann").free().blocking(), Ok(2));
    file.clock.advance(secs(110));
    assert_eq!(refusal(logins(&store).peek("eve").blocking()), (Reason::Blocked, Some(secs(782))));
    let remaining = |(key, earlier, present): (_, Plan, Plan)| {
        let usages =
            [present, earlier].map(|plan| api.key_with(key, &plan).usage().blocking().unwrap());
        usages.iter().flat_map(|usage| &usage.limits).map(|limit| limit.remaining).collect()
    };
    plans().map(remaining).into()
}

fn column<T: rusqlite::types::FromSql>(file: &File, query: &str) -> Vec<T> {
    let sql = file.sql();
    sql.prepare(query)
        .unwrap()
        .query_map((), |row| row.get(0))
        .unwrap()
        .map(Result::unwrap)
        .collect()
}

#[test]
fn a_stored_file_reads_as_one_that_is_written_today() {
    let today = File::new();
    write_everything(&today);
    let schema = "SELECT sql FROM sqlite_schema WHERE sql NOT NULL ORDER BY name";
    assert_eq!(column::<String>(&today, schema), column::<String>(&restored(), schema));
    let expected =
        [vec![0, 12], vec![11, 21], vec![11, 11], vec![20, 11], vec![20, 11], vec![20, 21, 11]];
    assert_eq!(read_everything(&today), expected);
    assert_eq!(read_everything(&restored()), expected);
}

#[test]
fn every_stored_record_is_written_back_as_the_same_bytes() {
    let records = column::<Vec<u8>>(&restored(), "SELECT record FROM records");
    assert_eq!(records.len(), 11);
    for bytes in records {
        assert_eq!(Record::from_bytes(&bytes, None).unwrap().to_bytes(), bytes);
    }
}

#[test]
fn the_books_example_is_what_is_written() {
    let file = File::new();
    file.run(plan("10/min")).try_acquire("alice").blocking().unwrap();
    let page = include_str!("../../../../docs/src/sqlite-format.md");
    let example = page.split("```text").nth(1).unwrap().split("```").next().unwrap();
    let bytes: String = example.lines().filter_map(|line| line.split(' ').next()).collect();
    assert_eq!(column::<String>(&file, "SELECT lower(hex(record)) FROM records"), [bytes]);
}
