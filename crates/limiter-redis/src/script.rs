//! The script, and the steps that it takes. `lua/main.lua` is the other side of this module.

use std::sync::{Arc, LazyLock};

use limiter_core::{Decision, Nanos};

use crate::key::StoredKey;
use crate::rule::Rule;

mod call;
mod reply;

pub(crate) use call::{Call, Moment};
pub(crate) use reply::{Failure, Reading, Reply};

const SOURCE: &str = concat!(
    include_str!("../lua/prelude.lua"),
    include_str!("../lua/layers.lua"),
    include_str!("../lua/deep_refunds.lua"),
    "local function rule_of(letter, head, is_enforced)\n",
    include_str!("../lua/bucket.lua"),
    include_str!("../lua/fixed.lua"),
    include_str!("../lua/sliding.lua"),
    include_str!("../lua/log.lua"),
    include_str!("../lua/ban.lua"),
    "end\n",
    include_str!("../lua/earlier.lua"),
    include_str!("../lua/main.lua"),
);

static HASH: LazyLock<String> = LazyLock::new(|| redis::Script::new(SOURCE).get_hash().to_owned());

/// One thing done to one key.
#[derive(Clone)]
pub(crate) struct Step {
    pub(crate) key: StoredKey,
    pub(crate) rule: Arc<Rule>,
    pub(crate) start: Start,
    pub(crate) action: Action,
    /// The time that the script has asked for a calendar of. Until then, it is sent that of now.
    pub(crate) calendar_at: Option<Nanos>,
}

/// What an unused key has used: the part of a bucket that its starting level leaves empty.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Start {
    pub(crate) used: u64,
    pub(crate) at: Nanos,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Action {
    Decide(Demand),
    Settle {
        mark: Box<Mark>,
        actual: u64,
    },
    Block(Nanos),
    Reset,
    /// Calls the commands that only a long log needs.
    Rehearse,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Demand {
    pub(crate) goal: Goal,
    pub(crate) cost: u64,
    /// Refuses what would be admitted with a delay.
    pub(crate) is_paced: bool,
    /// Charges only if the guards before it in the same job passed.
    pub(crate) is_guarded: bool,
    /// For a waiter: the server's time at which it became due. Zero is now.
    pub(crate) as_of: u64,
}

/// The numbers are the script's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Goal {
    Peek = 0,
    /// A peek that later steps depend on.
    Guard = 1,
    Take = 2,
    Reserve = 3,
}

impl Demand {
    pub(crate) fn new(goal: Goal, cost: u64) -> Self {
        Self { goal, cost, is_paced: false, is_guarded: false, as_of: 0 }
    }

    pub(crate) fn must_charge(self) -> bool {
        matches!(self.goal, Goal::Take | Goal::Reserve) && self.cost > 0 && !self.is_guarded
    }
}

/// What the script needs to know of an admission to settle it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Mark {
    pub(crate) at: u64,
    pub(crate) cost: u64,
    /// The life of the key that was charged.
    pub(crate) epoch: u64,
    /// Whatever else the algorithm finds the admission by.
    pub(crate) tag: u64,
}

/// What came of a step that decides.
#[derive(Debug)]
pub(crate) struct Verdict {
    pub(crate) decision: Decision,
    /// The server's time that the decision is for, in microseconds.
    pub(crate) at: u64,
    /// How far that was behind the server's clock.
    pub(crate) lag: Nanos,
    /// How much longer the key is blocked.
    pub(crate) block: Nanos,
    pub(crate) mark: Option<Box<Mark>>,
}

impl Step {
    /// Whether the script can take this step and `other` as one.
    pub(crate) fn merges_with(&self, other: &Self) -> bool {
        matches!(self.action, Action::Decide(demand)
            if matches!(demand.goal, Goal::Peek | Goal::Take) && !demand.is_guarded)
            && self.rule.adds_up
            && self.key == other.key
            && self.is_like(other)
    }

    fn is_like(&self, other: &Self) -> bool {
        (&self.action, self.start, self.calendar_at)
            == (&other.action, other.start, other.calendar_at)
            && self.rule.is(&other.rule)
    }

    /// Roughly the most server time that this takes, with a bucket's decision as 1.
    pub(crate) fn effort(&self) -> usize {
        match self.action {
            Action::Decide(_) => self.rule.effort,
            // These share no work with the step before, and a refund may rewrite a stretch of a
            // log.
            _ => 2 + self.rule.effort * self.rule.effort.min(8),
        }
    }
}
