//! The script, and the steps that it takes. `lua/steps.lua` is the other side of this module.

use std::sync::{Arc, LazyLock};

use limiter_core::Nanos;
use limiter_store::backend::{Action, Goal, Start};

use crate::key::KeyName;

mod call;
pub(crate) mod joint;
mod reply;
mod rule;

pub(crate) use call::{Call, Moment, ScriptClock};
pub(crate) use reply::{Failure, Reply};
pub(crate) use rule::ScriptRule;

const SOURCE: &str = concat!(
    include_str!("../lua/prelude.lua"),
    include_str!("../lua/layers.lua"),
    include_str!("../lua/deep_refunds.lua"),
    include_str!("../lua/log_entries.lua"),
    "local function rule_of(letter, head, is_enforced)\n",
    include_str!("../lua/bucket.lua"),
    include_str!("../lua/fixed.lua"),
    include_str!("../lua/sliding.lua"),
    include_str!("../lua/log.lua"),
    include_str!("../lua/ban.lua"),
    include_str!("../lua/seats.lua"),
    "end\n",
    include_str!("../lua/lanes.lua"),
    include_str!("../lua/earlier.lua"),
    include_str!("../lua/turns.lua"),
    include_str!("../lua/steps.lua"),
    include_str!("../lua/main.lua"),
);

static HASH: LazyLock<String> = LazyLock::new(|| redis::Script::new(SOURCE).get_hash().to_owned());

/// One thing done to one key.
#[derive(Clone)]
pub(crate) struct Step {
    pub(crate) key: KeyName,
    pub(crate) rule: Arc<ScriptRule>,
    pub(crate) start: Start,
    pub(crate) action: Action,
    /// The time that the script has asked for a calendar of. Until then, it is sent that of now.
    pub(crate) calendar_at: Option<Nanos>,
    /// In place of the action, calls the commands that only a long log needs.
    pub(crate) rehearses: bool,
    /// How many steps its job has if that is [joint], and otherwise 1.
    pub(crate) width: u8,
}

impl Step {
    pub(crate) fn new(key: KeyName, rule: Arc<ScriptRule>, start: Start, action: Action) -> Self {
        Self { key, rule, start, action, calendar_at: None, rehearses: false, width: 1 }
    }

    /// Whether the script can take this step and `other` as one.
    pub(crate) fn merges_with(&self, other: &Self) -> bool {
        let Action::Decide(demand) = self.action else { return false };
        matches!(demand.goal, Goal::Peek | Goal::Take)
            && demand.is_guarded == (self.width > 1)
            && self.rule.adds_up(demand.is_paced)
            && self.key == other.key
            && self.is_like(other)
    }

    fn is_like(&self, other: &Self) -> bool {
        (&self.action, self.start, self.calendar_at)
            == (&other.action, other.start, other.calendar_at)
            && (self.rehearses, self.width) == (other.rehearses, other.width)
            // A block takes up the settings that its own key has.
            && !matches!(self.action, Action::Block(_) | Action::Turn(_))
            && self.rule.is(&other.rule)
    }

    /// Roughly the most server time that this takes, with a bucket's decision as 1.
    pub(crate) fn effort(&self) -> usize {
        match self.action {
            Action::Decide(_) => self.rule.effort,
            Action::Turn(_) => 2,
            // These share no work with the step before, and a refund may rewrite a stretch of a
            // log.
            _ => 2 + self.rule.effort * self.rule.effort.min(8),
        }
    }
}
