//! Telling that a record or a stock is under a plan, without looking at the plan.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

const HAS_ONE_LIMIT: u64 = 1;
const GROWS: u64 = 2;
const STEP: u64 = 4;

/// Stands for one `Plan` and its clones. An equal plan that was built separately has another, and the
/// default is no plan's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct PlanId(pub(crate) u64);

impl PlanId {
    pub(crate) fn new(limits: usize, grows: bool) -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(STEP);
        let flags = (HAS_ONE_LIMIT * u64::from(limits == 1)) | (GROWS * u64::from(grows));
        Self(NEXT.fetch_add(STEP, Relaxed) | flags)
    }

    #[inline]
    pub(crate) fn has_one_limit(self) -> bool {
        self.0 & HAS_ONE_LIMIT != 0
    }

    /// Whether a charge can make a key's state larger.
    #[inline]
    pub(crate) fn grows(self) -> bool {
        self.0 & GROWS != 0
    }
}

/// Which plan a limit belongs to, and where.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct PlaceInPlan {
    pub(crate) plan: PlanId,
    pub(crate) position: usize,
    /// How many the plan has.
    pub(crate) limits: usize,
}
