use std::sync::Arc;

use limiter_core::Nanos;
use limiter_store::backend::{Action, Goal, Start};
use smallvec::SmallVec;

use super::spec::ScriptSpec;
use crate::key::KeyName;

/// Steps that one run of the script takes together.
pub(crate) type ScriptSteps = SmallVec<ScriptStep, 1>;

/// One thing done to one key.
#[derive(Clone)]
pub(crate) struct ScriptStep {
    pub(crate) key: KeyName,
    pub(crate) spec: Arc<ScriptSpec>,
    pub(crate) start: Start,
    pub(crate) action: Action,
    /// The time that the script has asked for a calendar of. Until then, it is sent that of now.
    pub(crate) calendar_at: Option<Nanos>,
    /// In place of the action, calls the commands that only a long log needs.
    pub(crate) rehearses: bool,
    /// How many steps its job has if that is [joint](super::joint), and otherwise 1.
    pub(crate) width: u8,
}

impl ScriptStep {
    pub(crate) fn new(key: KeyName, spec: Arc<ScriptSpec>, start: Start, action: Action) -> Self {
        Self { key, spec, start, action, calendar_at: None, rehearses: false, width: 1 }
    }

    /// Whether the script can take this step and `other` as one.
    pub(crate) fn merges_with(&self, other: &Self) -> bool {
        let Action::Decide(demand) = self.action else { return false };
        matches!(demand.goal, Goal::Peek | Goal::Take)
            && demand.is_guarded == (self.width > 1)
            && self.spec.adds_up(demand.is_paced)
            && self.key == other.key
            && self.is_like(other)
    }

    pub(super) fn is_like(&self, other: &Self) -> bool {
        (&self.action, self.start, self.calendar_at)
            == (&other.action, other.start, other.calendar_at)
            && (self.rehearses, self.width) == (other.rehearses, other.width)
            // A block takes up the settings that its own key has.
            && !matches!(self.action, Action::Block(_) | Action::Turn(_))
            && self.spec.is(&other.spec)
    }

    /// Roughly the most server time that this takes, with a bucket's decision as 1.
    pub(crate) fn effort(&self) -> usize {
        match self.action {
            Action::Decide(_) => self.spec.effort,
            Action::Turn(_) => 2,
            // These share no work with the step before, and a refund may rewrite a stretch of a
            // log.
            _ => 2 + self.spec.effort * self.spec.effort.min(8),
        }
    }
}
