//! Checks that the tests run small and `cargo xtask stress` runs large. Each panics on a violation.

mod bound;
pub mod floods;
pub mod histories;
pub mod sequences;
mod task;

pub use task::Task;

/// Calls `$check(kind, constructor, arguments...)` for every algorithm.
#[macro_export]
macro_rules! for_each_kind {
    ($check:path $(, $argument:expr)*) => {{
        use limiter_testkit::Kind;
        $check(Kind::TokenBucket, limiters::TokenBucket::new $(, $argument)*);
        $check(Kind::LeakyBucket, limiters::LeakyBucket::new $(, $argument)*);
        $check(Kind::FixedWindow, limiters::FixedWindow::new $(, $argument)*);
        $check(Kind::AlignedWindow, |quota| limiters::FixedWindow::new(quota).aligned() $(, $argument)*);
        $check(Kind::SlidingWindow, limiters::SlidingWindow::new $(, $argument)*);
        $check(Kind::SlidingLog, limiters::SlidingLog::new $(, $argument)*);
    }};
}
