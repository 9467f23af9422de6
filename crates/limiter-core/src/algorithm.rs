use core::fmt::Debug;

use crate::clock::WallClock;
use crate::{Allowed, Decision, Nanos, Quota};

/// A way to limit a rate: a pure step over settings (`self`), state, time and cost.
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

    /// Whether a [`charge`](Self::charge) can add to [`heap_bytes`](Self::heap_bytes).
    const GROWS: bool = false;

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

    /// How long after the admission `allowed` one more permit is there, if that alone can tell.
    fn next_permit_after(&self, _allowed: &Allowed) -> Option<Nanos> {
        None
    }

    /// The instant from which `state` decides as a fresh one does.
    fn idle_at(&self, state: &Self::State) -> Nanos;

    /// The instant from which `state` can be dropped. It is later than [`idle_at`](Self::idle_at)
    /// if the state keeps usage that would count again under earlier settings.
    fn forget_at(&self, state: &Self::State) -> Nanos {
        self.idle_at(state)
    }

    /// Takes `amount` back from `charge`, as far as that charge still counts.
    fn refund(&self, state: &mut Self::State, now: Nanos, charge: &Charge, amount: u64);

    /// Told that `charge`, which has just been made, has a receipt.
    fn open_receipt(&self, _state: &mut Self::State, _charge: &Charge) {}

    /// Told, after any refund, that the receipt of `charge` has been settled or dropped.
    fn close_receipt(&self, _state: &mut Self::State, _charge: &Charge) {}

    /// Converts a state that cannot yet be [dropped](Self::forget_at) from the settings `old` to
    /// these, keeping its usage.
    fn rescale(&self, old: &Self, state: &mut Self::State, now: Nanos);

    /// Told that nothing will be admitted between `from` and `until`. An algorithm that saves
    /// permits up stops doing so here, so that no flood follows the block.
    fn hold(&self, _state: &mut Self::State, _from: Nanos, _until: Nanos) {}

    /// The bytes that `state` has on the heap. They count towards the
    /// [memory ceiling](crate::Options::max_bytes).
    fn heap_bytes(&self, _state: &Self::State) -> usize {
        0
    }

    /// Told that `state` has just grown past the memory ceiling. An algorithm that can go back to
    /// its former size, by counting some usage for longer, does so here.
    fn compact(&self, _state: &mut Self::State) {}

    /// These settings for a limiter that is on real time, or with `None` for one that is not. Only
    /// an algorithm that follows the time of day needs the wall clock.
    #[must_use]
    fn with_wall_clock(self, _wall_clock: Option<&'static WallClock>) -> Self {
        self
    }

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

/// An admission that has a receipt.
///
/// An algorithm hears no more of it once the limit has been reset, or its settings have changed
/// after all of its usage had expired.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Charge {
    /// When it was charged.
    pub at: Nanos,
    /// What it was charged.
    pub cost: u64,
    /// Its [`Allowed::reset_after`](crate::Allowed::reset_after).
    pub reset_after: Nanos,
    /// The receipt's number. A limit's later receipts have higher ones.
    pub receipt: u64,
}
