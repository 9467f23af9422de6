//! What the parts of a claim said, and what that makes of the whole.

use limiter_core::backend::{retry_time, worst_refusal};
use limiter_core::{Allowed, Decision, Denied, Nanos, Reason};

use super::Part;
use crate::StoreReceipt;
use crate::receipt::Hold;
use crate::step::Verdict;

/// What one part's plan said.
pub(super) struct PartOutcome {
    /// A refusal counts its limit among those of the whole claim.
    pub(super) decision: Decision,
    /// That of each limit, if the claim is to be explained and a store was asked.
    pub(super) by_limit: Vec<Decision>,
    /// The store's time that it is for, and how far that was behind the store's clock.
    pub(super) at: Nanos,
    pub(super) lag: Nanos,
    /// How long a shared store took to answer a waiter.
    pub(super) round_trip: Nanos,
    /// The retry time if nobody were waiting.
    pub(super) wait_alone: Nanos,
    pub(super) hold: Option<Hold>,
    pub(super) is_behind: bool,
    /// The permits are there, but for another process.
    pub(super) is_out_of_turn: bool,
    pub(super) is_shadow: bool,
    pub(super) first_limit: usize,
}

impl PartOutcome {
    /// Joins the verdicts of a plan's limits, the first of which is number `first_limit`.
    pub(super) fn new(verdicts: &[Verdict], first_limit: usize, is_shadow: bool) -> Self {
        let numbered = verdicts.iter().zip(first_limit..);
        let refusal = worst_refusal(numbered.filter_map(|(it, limit)| {
            it.decision.err().map(|denied| denied.with_limit(limit + denied.limit()))
        }));
        let allowed = || verdicts.iter().flat_map(|it| it.decision).fold(UNLIMITED, Allowed::and);
        let Verdict { at, lag, .. } = verdicts
            [refusal.map_or(0, |denied| (denied.limit() - first_limit).min(verdicts.len() - 1))];
        Self {
            decision: refusal.map_or_else(|| Ok(allowed()), Err),
            by_limit: Vec::new(),
            at,
            lag,
            round_trip: Nanos::ZERO,
            wait_alone: refusal.map_or(Nanos::ZERO, retry_time),
            hold: None,
            is_behind: false,
            is_out_of_turn: false,
            is_shadow,
            first_limit,
        }
    }

    /// Refuses a request that its limits admit, because another has to go first.
    pub(super) fn give_way(&mut self) {
        let alone = self.decision.and(Err(Denied::new(Reason::Queued, Nanos::TICK)));
        self.decision = alone.map_err(|it| it.with_limit(it.limit().max(self.first_limit)));
    }

    pub(super) fn is_degraded(&self) -> bool {
        self.decision
            .map_or_else(|denied| denied.degraded(), |allowed| allowed.degraded())
            .is_some()
    }

    /// The refusal, if it is one that holds the claim back.
    pub(super) fn obstacle(&self) -> Option<Denied> {
        self.decision.err().filter(|_| !self.is_shadow)
    }
}

pub(super) const UNLIMITED: Allowed = Allowed::new(u64::MAX, Nanos::ZERO);
const NOTHING_LEFT: Allowed = Allowed::new(0, Nanos::ZERO);

pub(super) struct Outcomes<'a> {
    pub(super) parts: &'a [Part],
    pub(super) each: Vec<PartOutcome>,
}

/// Takes back whatever was reserved for a claim that is not granted after all.
pub(super) fn undo(outcomes: &mut [PartOutcome]) {
    outcomes.iter_mut().filter_map(|outcome| outcome.hold.take()).for_each(Hold::undo);
}

impl Outcomes<'_> {
    pub(super) fn refusal(&self) -> Option<Denied> {
        worst_refusal(self.each.iter().filter_map(PartOutcome::obstacle))
    }

    pub(super) fn decision(&self) -> Decision {
        self.conclude(|_, decision| decision)
    }

    /// The decision, counted: an admission at every limiter, and a refusal at the one that it names.
    pub(super) fn report(&self) -> Decision {
        let report = |index: usize, decision| {
            let subject = &self.parts[index].subject;
            subject.limiter.report(&subject.key, decision)
        };
        self.conclude(report).or_else(|denied| report(self.part_of(denied), Err(denied)))
    }

    pub(super) fn into_receipt(self) -> Result<StoreReceipt, Denied> {
        let allowed = self.report()?;
        Ok(StoreReceipt::new(self.each.into_iter().map(|outcome| outcome.hold).collect(), allowed))
    }

    /// Refuses these parts, because a waiter ahead of this one was refused.
    pub(super) fn keep_behind(&mut self, parts: &[usize]) {
        for &index in parts {
            self.each[index].is_behind = true;
            self.each[index].give_way();
        }
    }

    /// Makes `denied` the claim's only refusal.
    pub(super) fn overrule(mut self, denied: Denied) -> Self {
        let refuser = self.part_of(denied);
        for (index, outcome) in self.each.iter_mut().enumerate() {
            (outcome.is_shadow, outcome.decision) = (index != refuser, Err(denied));
        }
        self
    }

    fn part_of(&self, denied: Denied) -> usize {
        self.each.partition_point(|outcome| outcome.first_limit <= denied.limit()) - 1
    }

    fn conclude(&self, admit: impl Fn(usize, Decision) -> Decision) -> Decision {
        self.refusal().map_or(Ok(()), Err)?;
        let each = self
            .each
            .iter()
            .enumerate()
            .map(|(index, it)| admit(index, it.decision).unwrap_or(NOTHING_LEFT));
        Ok(each.fold(UNLIMITED, Allowed::and))
    }
}
