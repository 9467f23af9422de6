use core::fmt::Debug;

use crate::{Decision, Nanos, Quota};

/// A rate-limiting rule: a pure step over settings (`self`), state, time and cost.
///
/// An algorithm never reads a clock, locks or sleeps. Storage, keys, waiting, receipts and HTTP are
/// written once around these methods, so an implementation gets all of them.
///
/// For one state, `now` never goes back from one write to the next. Costs up to `u64::MAX` must
/// not panic or wrap; [`Nanos`] saturates for that reason.
pub trait Algorithm: Clone + Debug + PartialEq + Send + Sync + 'static {
    /// What one limit, or one key, remembers.
    type State: Clone + Send + Sync + 'static;

    /// Whether [`pack`](Self::pack) and [`unpack`](Self::unpack) are implemented. A state in one
    /// word is updated without a lock, and takes 8 bytes in a table.
    const PACKS: bool = false;

    /// The quota that this enforces.
    fn quota(&self) -> Quota;

    /// The largest cost that can ever pass.
    fn max_cost(&self) -> u64 {
        self.quota().permits()
    }

    /// The state with the whole quota available.
    fn fresh(&self) -> Self::State;

    /// The state of an unused key, in a limiter that was made at `created`.
    fn starting(&self, _created: Nanos) -> Self::State {
        self.fresh()
    }

    /// Decides a request of at most [`max_cost`](Self::max_cost), changing nothing.
    ///
    /// An admission describes the limit as it will be after the charge. A refusal gives the exact
    /// time until the same request passes.
    fn check(&self, state: &Self::State, now: Nanos, cost: u64) -> Decision;

    /// Records a cost above 0, whether it fits or not: a settlement may run into debt.
    fn charge(&self, state: &mut Self::State, now: Nanos, cost: u64);

    /// The instant from which `state` decides as a fresh one does, and so can be dropped.
    fn idle_at(&self, state: &Self::State) -> Nanos;

    /// Takes `amount` back from `charge`, as far as that charge still counts.
    fn refund(&self, state: &mut Self::State, now: Nanos, charge: &Charge, amount: u64);

    /// Converts a state that is not idle from the settings `old` to these, keeping its usage.
    fn rescale(&self, old: &Self, state: &mut Self::State, now: Nanos);

    /// Told that nothing will be admitted between `from` and `until`. An algorithm that saves
    /// permits up stops doing so here, so that no flood follows the block.
    fn hold(&self, _state: &mut Self::State, _from: Nanos, _until: Nanos) {}

    /// Fits `state` into one word by counting time from `base`, or returns `None` if it does not
    /// fit. The word is only read at `base` or later, so earlier times may be raised to `base`.
    fn pack(&self, _state: &Self::State, _base: Nanos) -> Option<u64> {
        None
    }

    /// Undoes [`pack`](Self::pack).
    fn unpack(&self, _word: u64, _base: Nanos) -> Self::State {
        self.fresh()
    }
}

/// An earlier admission, as [`Algorithm::refund`] needs to know it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Charge {
    /// When it was charged.
    pub at: Nanos,
    /// What it was charged.
    pub cost: u64,
    /// Its [`Allowed::reset_after`](crate::Allowed::reset_after).
    pub reset_after: Nanos,
    /// The permits refunded to this limit since then.
    pub refunded_since: u64,
    /// The latest change of settings since then, if there was one.
    pub change: Option<Change>,
}

impl Charge {
    /// Whether the settings have changed twice or more. A period in between may have ended the
    /// admission early, so a count that looks like its own can be someone else's.
    pub fn may_have_lapsed(&self) -> bool {
        self.change.is_some_and(|change| change.count > 1)
    }
}

/// A limit just after its settings changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Change {
    /// How many changes there have been since the admission, this one included.
    pub count: u64,
    /// When that was.
    pub at: Nanos,
    /// How long, under the new settings, the usage that it kept would take to expire.
    pub reset_after: Nanos,
    /// The permits refunded to this limit since then.
    pub refunded_since: u64,
}
