//! Calendar windows. The client has the calendar, and the server the clock.

use std::time::{Duration, SystemTime};

use limiter_core::{Limiter, Reason};
use limiter_testservers::Server;
use limiter_window::FixedWindow;

use crate::format::record_at;
use crate::support::*;

const DAY: u64 = 86_400;
/// 1 January 2027, 00:00 UTC.
const NEW_YEAR: u64 = 1_798_761_600;

fn monthly() -> FixedWindow {
    FixedWindow::new(quota("1000/month")).aligned()
}

#[tokio::test]
async fn a_month_on_the_real_clock_ends_when_it_does_in_memory() {
    let (server, window) = (Server::start(), monthly().zone("Asia/Tokyo").unwrap());
    let shared = limiter(&connect(&server.url()).await, "api", window);
    let ends = |reset_after| SystemTime::now() + reset_after;
    let in_memory = || ends(Limiter::new(window).try_acquire().unwrap().reset_after());
    let (before, in_redis) =
        (in_memory(), ends(shared.try_acquire("k").await.unwrap().reset_after()));
    let is_near = |other: SystemTime| (other - secs(60)..other + secs(60)).contains(&in_redis);
    assert!(is_near(before) || is_near(in_memory()));
}

#[tokio::test]
async fn the_servers_clock_decides_the_window_however_far_off_the_clients_is() {
    let bench = Bench::start().await;
    let (months, others) =
        (bench.limiter("months", monthly()), bench.limiter("others", counter(9)));
    // The client's time stands still when its clock goes back, and the server's does not.
    bench.clock.set(secs(NEW_YEAR + 900 * DAY));
    others.peek("k", 0).await.unwrap();
    bench.clock.set(secs(NEW_YEAR + 40 * DAY));

    let (claim, before) =
        (others.key("k").claim(1).and(months.key("k").claim(7)), script_calls(&bench.server));
    assert_eq!(claim.try_acquire().await.unwrap().reset_after(), secs(19 * DAY));
    assert_eq!((left(months.peek("k", 0).await), left(others.peek("k", 0).await)), (993, 8));
    assert_eq!(script_calls(&bench.server) - before, 4, "only the first call was sent twice");
}

#[tokio::test]
async fn a_block_can_outlast_many_months() {
    let bench = Bench::start().await;
    bench.clock.set(secs(NEW_YEAR));
    let limit = bench.limiter("api", monthly()).key("k");
    let receipt = limit.claim(1).try_reserve().await.unwrap();
    limit.block_for(secs(400 * DAY)).await.unwrap();
    receipt.settle(11).await.unwrap();
    assert_eq!(refusal(limit.try_acquire().await), (Reason::Blocked, Some(secs(400 * DAY))));
    bench.clock.advance(secs(400 * DAY));
    let allowed = limit.peek(0).await.unwrap();
    assert_eq!((allowed.remaining(), allowed.reset_after()), (990, secs(25 * DAY)));
}

/// Format 1 has been written with months of 30.44 days since the epoch, and weeks from Thursday.
#[tokio::test]
async fn usage_in_a_window_that_the_calendar_did_not_open_is_kept() {
    const MONTH: u64 = 2_630_016;
    let bench = Bench::start().await;
    let after_writing = async |window, period: u64, written: u64, read: u64| {
        let limiter = bench.limiter(&format!("{written}-{read}"), window);
        bench.server.run::<()>("FLUSHALL");
        bench.clock.set(secs(written));
        limiter.try_acquire("k").await.unwrap();
        let [period, closes_at, time] =
            [period, (written / period + 1) * period, written].map(|it| it * 1_000_000);
        let record = record_at(time, b'f', &[1_000, period, 0, 1], [closes_at, 900], &[]);
        bench.server.try_run::<()>(("SET", keys(&bench.server).concat(), record)).unwrap();
        bench.clock.set(secs(read));
        let allowed = limiter.try_acquire("k").await.unwrap();
        (allowed.remaining(), bench.clock.now() + allowed.reset_after())
    };
    let day = |n: u64| NEW_YEAR + (n - 1) * DAY;
    let (february, march) = (Duration::from_secs(day(32)), Duration::from_secs(day(60)));
    assert_eq!(after_writing(monthly(), MONTH, day(20), day(21)).await, (99, february));
    assert_eq!(after_writing(monthly(), MONTH, day(21), day(32)).await, (999, march));
    // Written to on 1 February, it ends when it was to: that is no reason to count it for a month.
    assert_eq!(
        after_writing(monthly(), MONTH, day(32), day(32)).await,
        (99, secs((day(32) / MONTH + 1) * MONTH))
    );
    let weekly = FixedWindow::new(quota("1000/week")).aligned();
    assert_eq!(after_writing(weekly, 7 * DAY, day(36), day(37)).await, (99, secs(day(39))));
}
