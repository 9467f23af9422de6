//! What a store is asked to do, and what it answers.

use std::sync::Arc;

use limiter_core::backend::retry_time;
use limiter_core::{Allowed, Decision, Denied, Nanos, Reason};
use smallvec::SmallVec;

use crate::namespace::StoredKey;
use crate::settings::LimitSpec;
use crate::turns::{Turn, TurnKind};

/// Steps that are taken together.
pub(crate) type Job = SmallVec<Step, 1>;
/// The verdict of each step that decides.
pub type Verdicts = SmallVec<Verdict, 1>;

/// One thing done to one limit of one key.
///
/// The limit is first moved to the step's settings, if it was last written under others. That is
/// kept unless the step only looks.
#[derive(Clone, Debug)]
pub struct Step {
    /// Whose limit.
    pub key: StoredKey,
    /// Its settings.
    pub spec: Arc<LimitSpec>,
    /// Its usage, if the store does not have it.
    pub start: Start,
    /// What to do.
    pub action: Action,
}

/// What an unused key has used: the part of a bucket that its starting level leaves empty.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Start {
    /// How many permits.
    pub used: u64,
    /// Since when, on the engine's clock.
    pub at: Nanos,
}

/// What a [`Step`] does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// Decides a request.
    Decide(Demand),
    /// Ends a receipt.
    Settle {
        /// Its admission.
        mark: Mark,
        /// The true cost.
        actual: u64,
    },
    /// Keeps a seat for another [`SEAT_LIFETIME`](crate::backend::SEAT_LIFETIME).
    Renew(Mark),
    /// Admits nothing for this long, under any limit of the same algorithm.
    Block(Nanos),
    /// Forgets every limit of the same algorithm.
    Reset,
    /// Keeps the processes that wait for the key level with each other. It touches no limit.
    Turn(Turn),
}

impl Action {
    /// Charges `cost`, whether it fits or not.
    pub(crate) fn charge(cost: u64) -> Self {
        Self::Settle { mark: Mark::default(), actual: cost }
    }
}

/// A request, as one limit sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Demand {
    /// What comes of it.
    pub goal: Goal,
    /// How many permits.
    pub cost: u64,
    /// Refuses what would be admitted with a delay.
    pub is_paced: bool,
    /// Charges only if the checks and guards before it in the same job passed.
    pub is_guarded: bool,
    /// For a waiter: the store's time from which it may be charged. Zero is now. If it did not fit
    /// then, it is tried for when it did, in a bucket, or else for now.
    pub as_of: Nanos,
    /// How much further back than a late timer `as_of` may be: the caller's round trip.
    pub distance: Nanos,
    /// For a reservation: a random number below 2^52. It is the [`Mark::tag`] of seats and of a login,
    /// so that those can be ended even if the reply is lost.
    pub receipt: u64,
    /// For a reservation: how much later its permits may be spent. A sliding log counts them from then.
    pub lasts: Nanos,
}

/// What comes of a [`Demand`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Goal {
    /// Only looks.
    Peek,
    /// Only looks, and later steps depend on it.
    Check,
    /// A check that keeps a change of settings.
    Guard,
    /// Charges.
    Take,
    /// Charges, with a receipt.
    Reserve,
}

impl Demand {
    /// A request that stands alone and does not wait.
    pub fn new(goal: Goal, cost: u64) -> Self {
        let receipt = if goal == Goal::Reserve { fastrand::u64(1..1 << 52) } else { 0 };
        let (as_of, distance, lasts) = Default::default();
        Self { goal, cost, is_paced: false, is_guarded: false, as_of, distance, receipt, lasts }
    }

    /// Whether it was charged, given its verdict and whether a step before it had vetoed.
    pub(crate) fn was_charged(&self, verdict: &Verdict, was_vetoed: bool) -> bool {
        self.goal >= Goal::Take
            && self.cost > 0
            && verdict.decision.is_ok()
            && !(self.is_guarded && was_vetoed)
    }

    /// The mark of this reservation, as far as it is known without the store's reply.
    pub(crate) fn own_mark(&self) -> Mark {
        Mark { cost: self.cost, tag: self.receipt, ..Mark::default() }
    }
}

/// What a store needs to know of an admission to settle it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Mark {
    /// The store's time of it.
    pub at: Nanos,
    /// What was charged.
    pub cost: u64,
    /// Its `reset_after`.
    pub reset_after: Nanos,
    /// Names the life of the limit that was charged, which a reset ends.
    pub epoch: u64,
    /// Whatever else the store finds the admission by.
    pub tag: u64,
}

/// What came of a step that decides.
#[derive(Clone, Copy, Debug)]
pub struct Verdict {
    /// The limit's decision, whatever the steps before it said.
    pub decision: Decision,
    /// The store's time that the decision is for.
    pub at: Nanos,
    /// How far that was behind the store's clock.
    pub lag: Nanos,
    /// How much longer the key is blocked.
    pub block: Nanos,
    /// If the step reserved.
    pub mark: Option<Mark>,
}

impl Verdict {
    /// How much longer the key is blocked or banned.
    pub(crate) fn time_blocked(&self) -> Nanos {
        let ban = self.decision.err().filter(|it| it.reason() == Reason::Blocked);
        ban.filter(|_| self.block == Nanos::ZERO).map_or(self.block, retry_time)
    }
}

/// Each step of a job that only decides, with its verdict and whether a step before it has vetoed.
pub(crate) fn with_verdicts<'a>(
    job: &'a [Step],
    verdicts: &'a [Verdict],
) -> impl Iterator<Item = (&'a Step, &'a Verdict, bool)> {
    job.iter().zip(verdicts).scan(false, |is_vetoed, (step, verdict)| {
        let was_vetoed = *is_vetoed;
        let can_veto = match step.action {
            Action::Decide(demand) => matches!(demand.goal, Goal::Check | Goal::Guard),
            _ => true,
        };
        *is_vetoed |= can_veto && verdict.decision.is_err();
        Some((step, verdict, was_vetoed))
    })
}

impl From<Decision> for Verdict {
    /// A decision that was made without looking at any state.
    fn from(decision: Decision) -> Self {
        Self { decision, at: Nanos::ZERO, lag: Nanos::ZERO, block: Nanos::ZERO, mark: None }
    }
}

impl Turn {
    /// The verdict of this step, if it has one.
    pub fn verdict(&self, is_in_turn: bool) -> Option<Verdict> {
        let decision = match is_in_turn {
            true => Ok(Allowed::new(u64::MAX, Nanos::ZERO)),
            false => Err(Denied::new(Reason::Queued, Nanos::TICK)),
        };
        matches!(self.kind, TurnKind::Take { .. }).then(|| decision.into())
    }
}
