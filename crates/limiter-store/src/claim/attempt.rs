//! One try at a claim: the jobs that check all and then charge all or none, and what their verdicts mean.

use std::sync::Arc;

use limiter_core::{Allowed, Denied, Nanos};
use smallvec::SmallVec;

use super::outcome::{Outcomes, PartOutcome, UNLIMITED};
use super::{Part, StoreClaim};
use crate::Plan;
use crate::backend::Unanswered;
use crate::dispatcher::Answered;
use crate::lines::{LineHead, Rank};
use crate::receipt::{Charged, Hold};
use crate::step::{Action, Demand, Goal, Job, Verdict};
use crate::turns::TurnKind;

pub(super) struct Attempt<'a> {
    pub(super) parts: &'a [Part],
    snapshot: SmallVec<PartSnapshot, 2>,
    pub(super) goal: Goal,
    rank: Rank,
    waiting: Option<Waiting>,
    is_explained: bool,
}

/// How a caller that waits is to be decided. It is not charged for work that cannot start yet.
#[derive(Clone, Copy, Default)]
pub(super) struct Waiting {
    pub(super) as_of: Nanos,
    pub(super) round_trip: Nanos,
    /// Whether it minds other processes, and the waiters that it is sent with.
    pub(super) takes_turns: bool,
    /// Whether all those ahead of it are sent with it.
    pub(super) is_following: bool,
}

/// Read once, so that a change in mid-flight cannot charge some parts and refuse another.
#[derive(Clone)]
struct PartSnapshot {
    plan: Plan,
    is_shadow: bool,
    first_limit: usize,
    /// A reservation keeps its number when it is decided again without the store.
    demand: Demand,
}

/// A longer claim is split, so that no job keeps a store busy for long.
const MOST_IN_A_JOB: usize = 64;

/// Parts, by position, that one job decides.
pub(super) type Group = SmallVec<usize, 4>;

impl<'a> Attempt<'a> {
    pub(super) fn new(claim: &'a StoreClaim, goal: Goal) -> Self {
        let mut limits = 0;
        let snapshot = claim.parts.iter().map(|Part { subject, cost }| {
            let (plan, first_limit) = (subject.plan(), limits);
            limits += plan.specs().len();
            let is_shadow = subject.limiter.context.monitor.is_shadow();
            PartSnapshot { plan, is_shadow, first_limit, demand: Demand::new(Goal::Reserve, *cost) }
        });
        let rank = Rank::arriving(claim.priority.unwrap_or(0));
        Self {
            parts: &claim.parts,
            snapshot: snapshot.collect(),
            goal,
            rank,
            waiting: None,
            is_explained: claim.is_explained,
        }
    }

    pub(super) fn by_waiter(self, rank: Rank, waiting: Waiting) -> Self {
        Self { rank, waiting: Some(waiting), ..self }
    }

    /// For each part, the head of the line that it is behind.
    pub(super) fn heads(&self) -> SmallVec<Option<LineHead>, 2> {
        let is_following = self.waiting.is_some_and(|waiting| waiting.is_following);
        let head = |(part, snapshot): (&Part, &PartSnapshot)| {
            (!snapshot.is_shadow && !is_following)
                .then(|| part.lines().ahead_of(&part.subject.key, self.rank))?
        };
        self.parts.iter().zip(&self.snapshot).map(head).collect()
    }

    /// The outcomes of a claim that no store was asked about.
    pub(super) fn unasked(&self, refusal: impl Fn(usize) -> Option<Denied>) -> Outcomes<'a> {
        let each = (0..self.parts.len())
            .map(|index| self.outcome(index, &[refusal(index).map_or(Ok(UNLIMITED), Err).into()]));
        Outcomes { parts: self.parts, each: each.collect() }
    }

    /// The outcomes as far as they are known without asking.
    pub(super) fn foregone(&self) -> Outcomes<'a> {
        self.unasked(|index| {
            self.parts[index]
                .subject
                .never_admits(&self.snapshot[index].plan, self.total_cost(index))
        })
    }

    /// Whether it has a seat or a login, which is ended by its receipt.
    pub(super) fn needs_receipt(&self) -> bool {
        self.snapshot
            .iter()
            .any(|snapshot| snapshot.plan.specs()[0].settings.knows_receipts_by_number())
    }

    /// The parts that are still to be decided, in sets that one job can decide.
    pub(super) fn groups(&self, outcomes: &Outcomes<'_>) -> Vec<Group> {
        // A shadow plan's limits veto each other and nobody else, which takes a job of its own.
        let is_apart = |index: usize| {
            self.snapshot[index].is_shadow && self.snapshot[index].plan.specs().len() > 1
        };
        let mut groups = Vec::<Group>::new();
        for index in (0..self.parts.len()).filter(|&index| outcomes.each[index].decision.is_ok()) {
            let subject = &self.parts[index].subject;
            let (engine, key) = (&subject.limiter.engine, subject.stored_key());
            let group = groups
                .iter_mut()
                .filter(|group| {
                    !is_apart(group[0]) && !is_apart(index) && group.len() < MOST_IN_A_JOB
                })
                .find(|group| {
                    let first = &self.parts[group[0]].subject;
                    Arc::ptr_eq(engine, &first.limiter.engine)
                        && engine.dispatcher.backend.can_join(&first.stored_key(), &key)
                });
            match group {
                Some(group) => group.push(index),
                None => groups.push([index].into()),
            }
        }
        groups
    }

    fn takes_turns(&self) -> bool {
        self.waiting.is_some_and(|waiting| waiting.takes_turns)
    }

    fn is_guarded(&self, group: &[usize]) -> bool {
        group.len() > 1
            || self.snapshot[group[0]].plan.only_spec().is_none()
            || self.takes_turns() && !self.snapshot[group[0]].is_shadow
    }

    fn has_turn(&self, index: usize, goal: Goal) -> bool {
        let (Part { subject, cost }, snapshot) = (&self.parts[index], &self.snapshot[index]);
        let is_shared =
            !subject.limiter.engine.is_memory && !snapshot.is_shadow && snapshot.plan.is_limited();
        self.takes_turns() && goal >= Goal::Take && *cost > 0 && is_shared
    }

    /// Decides the parts of `group` without the store.
    pub(super) fn stand_in(
        &self,
        group: &[usize],
        goal: Goal,
        failure: Unanswered,
        outcomes: &mut Outcomes<'a>,
    ) {
        // Each part is decided by itself, and so must be able to be taken back.
        let goal = if goal == Goal::Take && self.parts.len() > 1 { Goal::Reserve } else { goal };
        let waiting = self.waiting.map(|_| Waiting::default());
        let alone = Self { snapshot: self.snapshot.clone(), waiting, ..*self };
        for &index in group {
            let mut answered =
                self.parts[index].subject.stand_in(&alone.job(&[index], goal), failure);
            alone.read(&[index], goal, (&mut answered, 0), outcomes);
        }
    }

    /// Several limits are a guard for each, which gives its decision, then any turns, and then a charge
    /// for each.
    pub(super) fn job(&self, group: &[usize], goal: Goal) -> Job {
        let (mut job, is_guarded) = (Job::new(), self.is_guarded(group));
        for &index in group {
            let (subject, PartSnapshot { plan, is_shadow, .. }) =
                (&self.parts[index].subject, &self.snapshot[index]);
            subject
                .limiter
                .engine
                .dispatcher
                .forget_refusal(&subject.limiter.namespace, &subject.key);
            // A plan with no limits only looks for a block.
            let cost = self.total_cost(index).min(if plan.is_limited() { u64::MAX } else { 1 });
            for spec in plan.specs().iter().filter(|_| is_guarded) {
                let goal = match goal {
                    _ if goal == Goal::Peek || *is_shadow && group.len() > 1 => Goal::Peek,
                    _ if spec.is_charged => Goal::Guard,
                    _ => Goal::Check,
                };
                job.push(
                    subject.step(spec, Action::Decide(Demand { cost, ..self.demand(index, goal) })),
                );
            }
        }
        for &index in group.iter().filter(|&&index| self.has_turn(index, goal)) {
            let (part, round_trip) = (&self.parts[index], self.demand(index, goal).distance);
            let is_last = part.lines().behind(&part.subject.key, self.rank, 1).is_empty();
            let kind = TurnKind::Take { cost: part.cost, is_last };
            job.push(part.subject.turn(&self.snapshot[index].plan, kind, round_trip));
        }
        for &index in group.iter().filter(|_| !is_guarded || goal >= Goal::Take) {
            let demand = self.demand(index, goal);
            let demand = Demand { is_guarded, is_paced: demand.is_paced && !is_guarded, ..demand };
            let specs = self.snapshot[index].plan.specs().iter().filter(|spec| spec.is_charged);
            job.extend(
                specs.map(|spec| self.parts[index].subject.step(spec, Action::Decide(demand))),
            );
        }
        job
    }

    /// Takes apart the verdicts on what [`job`](Self::job) made, which start at number `first`.
    pub(super) fn read(
        &self,
        group: &[usize],
        goal: Goal,
        (Answered { verdicts, local_receipts }, first): (&mut Answered, usize),
        outcomes: &mut Outcomes<'a>,
    ) {
        let limits = group.iter().map(|&index| self.snapshot[index].plan.specs().len()).sum();
        let turns = group.iter().filter(|&&index| self.has_turn(index, goal)).count();
        let mut charges = if self.is_guarded(group) { first + limits + turns.. } else { first.. };
        let (mut decisions, turns) = verdicts[first..].split_at(limits);
        let mut turns = turns.iter();
        for &index in group {
            let plan = &self.snapshot[index].plan;
            let own = decisions
                .split_off(..plan.specs().len())
                .expect("there is a verdict for each step");
            let mut outcome = self.outcome(index, own);
            if self.is_explained {
                outcome.by_limit = own.iter().map(|verdict| verdict.decision).collect();
            }
            if let (false, Ok(allowed)) = (plan.is_limited(), outcome.decision) {
                let remaining = if plan.never_admits(1).is_some()
                    || allowed.remaining() == 0 && own[0].block > Nanos::ZERO
                {
                    0
                } else {
                    u64::MAX
                };
                let plain = Allowed::new(remaining, own[0].block);
                outcome.decision =
                    Ok(allowed.degraded().map_or(plain, |outage| plain.with_outage(outage)));
            }
            if self.has_turn(index, goal) && turns.next().is_some_and(|turn| turn.decision.is_err())
            {
                outcome.is_out_of_turn = true;
                outcome.give_way();
            }
            if goal == Goal::Reserve {
                let specs = plan.specs().iter().filter(|spec| spec.is_charged);
                let charged = specs.zip(&mut charges).map(|(spec, step)| Charged {
                    spec: Arc::clone(spec),
                    mark: verdicts[step].mark,
                    local: local_receipts.extract_if(.., |it| it.step == step).next(),
                });
                outcome.hold = Hold::new(&self.parts[index].subject, charged);
            }
            outcomes.each[index] = outcome;
        }
    }

    fn outcome(&self, index: usize, verdicts: &[Verdict]) -> PartOutcome {
        PartOutcome::new(verdicts, self.snapshot[index].first_limit, self.snapshot[index].is_shadow)
    }

    fn demand(&self, index: usize, goal: Goal) -> Demand {
        let (PartSnapshot { is_shadow, demand, .. }, waiting) =
            (&self.snapshot[index], self.waiting.unwrap_or_default());
        Demand {
            goal,
            is_paced: self.waiting.is_some() && !is_shadow,
            as_of: waiting.as_of,
            distance: if waiting.takes_turns { waiting.round_trip } else { Nanos::ZERO },
            receipt: if goal == Goal::Reserve { demand.receipt } else { 0 },
            ..*demand
        }
    }

    /// All that the claim asks of a part's key, which it may name more than once.
    fn total_cost(&self, index: usize) -> u64 {
        let (own, plan) = (&self.parts[index].subject, &self.snapshot[index].plan);
        let same = self.parts.iter().zip(&self.snapshot).filter(|(part, snapshot)| {
            part.subject.is_same_key(own)
                && (snapshot.plan == *plan || snapshot.plan.shares_an_algorithm_with(plan))
        });
        same.fold(0, |total, (part, _)| total.saturating_add(part.cost))
    }
}
