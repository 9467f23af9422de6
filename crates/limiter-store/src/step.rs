//! What a store is asked to do, and what it answers.

use std::sync::Arc;

use limiter_core::{Decision, Nanos};
use smallvec::SmallVec;

use crate::namespace::StoredKey;
use crate::settings::Rule;

/// Steps that are taken together.
pub type Job = SmallVec<[Step; 1]>;
/// The verdict of each step that decides.
pub type Verdicts = SmallVec<[Verdict; 1]>;

/// One thing done to one limit of one key.
///
/// The limit is first moved to the step's settings, if it was last written under others. That is
/// kept unless the step only looks.
#[derive(Clone, Debug)]
pub struct Step {
    /// Whose limit.
    pub key: StoredKey,
    /// Its settings.
    pub rule: Arc<Rule>,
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
    /// Keeps a seat for another lease.
    Renew(Mark),
    /// Admits nothing for this long, under any limit of the same algorithm.
    Block(Nanos),
    /// Forgets every limit of the same algorithm.
    Reset,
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
    /// For a waiter: the store's time at which it became due. Zero is now.
    pub as_of: Nanos,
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
        Self { goal, cost, is_paced: false, is_guarded: false, as_of: Nanos::ZERO }
    }
}

/// What a store needs to know of an admission to settle it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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

impl From<Decision> for Verdict {
    /// A decision that was made without looking at any state.
    fn from(decision: Decision) -> Self {
        Self { decision, at: Nanos::ZERO, lag: Nanos::ZERO, block: Nanos::ZERO, mark: None }
    }
}
