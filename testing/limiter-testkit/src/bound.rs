use std::time::Duration;

use limiter_core::Quota;

use crate::Kind;
use crate::model::YEAR;

/// How far back a waiter may be charged.
pub(crate) const LATENESS: Duration = Duration::from_millis(10);

/// Permits that were charged at some instant from `earliest` to `latest`, and not refunded.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Admitted {
    pub(crate) earliest: Duration,
    pub(crate) latest: Duration,
    pub(crate) permits: u128,
}

/// Panics if any span of time certainly holds more than `kind` may admit in it.
pub(crate) fn assert_within_bound(kind: Kind, quota: Quota, history: &[Admitted]) {
    let (permits, period) = (u128::from(quota.permits()), quota.period().as_nanos());
    let mut by_end = history.to_vec();
    by_end.sort_by_key(|admitted| admitted.latest);
    for start in history.iter().map(|admitted| admitted.earliest) {
        let mut sum = 0;
        for admitted in by_end.iter().filter(|admitted| admitted.earliest >= start) {
            sum += admitted.permits;
            let span = (admitted.latest - start).as_nanos();
            let most = match kind {
                Kind::TokenBucket | Kind::LeakyBucket => permits + permits * span / period,
                Kind::AlignedWindow if period == YEAR => {
                    permits * (span.div_ceil(YEAR / 1_461 * 1_460) + 1)
                }
                Kind::FixedWindow | Kind::AlignedWindow => permits * (span.div_ceil(period) + 1),
                Kind::SlidingWindow | Kind::SlidingLog => permits * (span / period + 1),
            };
            assert!(sum <= most, "{kind:?} at {quota} admitted {sum} in {span} ns from {start:?}");
        }
    }
}
