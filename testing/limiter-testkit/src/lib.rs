//! What the workspace's tests share: the contract suite, naive models, and the checks that tests run
//! small and `cargo xtask stress` runs large. Each check panics on a violation.

pub mod alternation;
mod bound;
pub mod contract;
pub mod floods;
pub mod histories;
mod model;
pub mod sequences;
pub mod shorthand;
mod subject;
mod task;

pub use model::{Kind, Model};
pub use subject::Subject;
pub use task::Task;

/// Calls `$check(kind, constructor, arguments...)` for every algorithm.
#[macro_export]
macro_rules! for_each_kind {
    ($check:path $(, $argument:expr)*) => {{
        use $crate::Kind;
        $check(Kind::TokenBucket, limiters::TokenBucket::new $(, $argument)*);
        $check(Kind::LeakyBucket, limiters::LeakyBucket::new $(, $argument)*);
        $check(Kind::FixedWindow, limiters::FixedWindow::new $(, $argument)*);
        $check(Kind::AlignedWindow, |quota| limiters::FixedWindow::new(quota).aligned() $(, $argument)*);
        $check(Kind::SlidingWindow, limiters::SlidingWindow::new $(, $argument)*);
        $check(Kind::SlidingLog, limiters::SlidingLog::new $(, $argument)*);
    }};
}
