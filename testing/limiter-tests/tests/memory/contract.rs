//! The contract suite, for every algorithm, unkeyed and keyed.

use limiter_testkit::{Kind, Subject, contract_suite};
use limiters::*;

fn unkeyed(algorithm: impl Algorithm) -> Box<dyn Subject> {
    let clock = ManualClock::new();
    Box::new((Limiter::with_clock(algorithm, clock.clone()), clock))
}

fn keyed(algorithm: impl Algorithm) -> Box<dyn Subject> {
    let clock = ManualClock::new();
    Box::new((Keyed::<String, _>::with_clock(algorithm, clock.clone()), clock))
}

macro_rules! in_both_stores {
    ($($name:ident: $kind:ident, $algorithm:expr;)*) => {$(
        mod $name {
            use super::*;
            contract_suite!(one_limit, Kind::$kind, |quota| unkeyed($algorithm(quota)));
            contract_suite!(per_key, Kind::$kind, |quota| keyed($algorithm(quota)));
        }
    )*};
}

fn aligned(quota: Quota) -> FixedWindow {
    FixedWindow::new(quota).aligned()
}

in_both_stores! {
    token_bucket: TokenBucket, TokenBucket::new;
    leaky_bucket: LeakyBucket, LeakyBucket::new;
    fixed_window: FixedWindow, FixedWindow::new;
    aligned_window: AlignedWindow, aligned;
    sliding_window: SlidingWindow, SlidingWindow::new;
    sliding_log: SlidingLog, SlidingLog::new;
}
