//! One try at a claim: check all, then charge all or none.

use std::sync::Arc;

use limiter_core::backend::behind_waiters;
use limiter_core::{Allowed, Denied, Nanos};
use smallvec::SmallVec;

use super::outcome::{Outcomes, PartOutcome, UNLIMITED};
use super::{Part, StoreClaim};
use crate::Plan;
use crate::lines::Rank;
use crate::receipt::Hold;
use crate::settings::AlgorithmKind;
use crate::step::{Action, Demand, Goal, Job, Verdict};

pub(super) struct Attempt<'a> {
    parts: &'a [Part],
    terms: SmallVec<[Terms; 2]>,
    goal: Goal,
    rank: Rank,
    /// For a caller that waits, rather than be charged for work that cannot start yet.
    as_of: Option<Nanos>,
}

/// Read once, so that a change in mid-flight cannot charge some parts and refuse another.
struct Terms {
    plan: Plan,
    is_shadow: bool,
    first_limit: usize,
}

/// A longer claim is split, so that no job keeps a store busy for long.
const MOST_IN_A_JOB: usize = 64;

/// Parts, by position, that one job decides.
type Group = SmallVec<[usize; 4]>;

impl<'a> Attempt<'a> {
    pub(super) fn new(claim: &'a StoreClaim, goal: Goal) -> Self {
        let mut limits = 0;
        let terms = claim.parts.iter().map(|Part { subject, .. }| {
            let (plan, first_limit) = (subject.plan(), limits);
            limits += plan.rules().len();
            Terms { plan, is_shadow: subject.limiter.context.monitor.is_shadow(), first_limit }
        });
        let rank = Rank::arriving(claim.priority.unwrap_or(0));
        Self { parts: &claim.parts, terms: terms.collect(), goal, rank, as_of: None }
    }

    pub(super) fn by_waiter(self, rank: Rank, as_of: Nanos) -> Self {
        Self { rank, as_of: Some(as_of), ..self }
    }

    pub(super) async fn run(&self) -> Outcomes<'a> {
        let heads: SmallVec<[_; 4]> = (self.parts.iter().zip(&self.terms))
            .map(|(Part { subject, .. }, terms)| {
                subject
                    .limiter
                    .namespace
                    .lines
                    .ahead_of(&subject.key, self.rank)
                    .filter(|_| !terms.is_shadow)
            })
            .collect();
        let is_behind =
            heads.iter().zip(self.parts).any(|(head, part)| head.is_some() && part.cost > 0);
        let mut outcomes = self.ask_all(if is_behind { Goal::Peek } else { self.goal }).await;
        for ((outcome, part), head) in outcomes.each.iter_mut().zip(self.parts).zip(heads) {
            if let Some(head) = head {
                let head_wait = head.due - part.subject.limiter.context.clock.now();
                let limit =
                    outcome.decision.err().map_or(outcome.first_limit, |denied| denied.limit());
                outcome.decision = behind_waiters(outcome.decision, part.cost, head_wait)
                    .map_err(|it| it.with_limit(limit));
                outcome.is_behind = true;
            }
        }
        outcomes
    }

    /// The outcomes of a claim that no store was asked about.
    pub(super) fn unasked(&self, refusal: impl Fn(usize) -> Option<Denied>) -> Outcomes<'a> {
        let each = (0..self.parts.len())
            .map(|index| self.outcome(index, &[refusal(index).map_or(Ok(UNLIMITED), Err).into()]));
        Outcomes { parts: self.parts, each: each.collect() }
    }

    async fn ask_all(&self, mut goal: Goal) -> Outcomes<'a> {
        let mut outcomes = self.unasked(|index| {
            self.parts[index].subject.never_admits(&self.terms[index].plan, self.total_cost(index))
        });
        if outcomes.refusal().is_some() {
            return self.parts[0].subject.at_once(outcomes).await;
        }
        let groups = self.groups(&outcomes);
        let has_seats = self
            .terms
            .iter()
            .any(|terms| terms.plan.rules()[0].settings.kind() == AlgorithmKind::Seats);
        if groups.len() > 1 && goal != Goal::Peek {
            // It keeps a change of settings, as the refusal of a request must.
            self.ask_groups(&groups, Goal::Guard, &mut outcomes).await;
            if outcomes.refusal().is_some() {
                return outcomes;
            }
        }
        if goal == Goal::Take && (groups.len() > 1 || has_seats) {
            goal = Goal::Reserve;
        }
        self.ask_groups(&groups, goal, &mut outcomes).await;
        if outcomes.refusal().is_some() {
            outcomes.each.iter_mut().filter_map(|outcome| outcome.hold.take()).for_each(Hold::undo);
        }
        outcomes
    }

    /// The parts that are still to be decided, in sets that one job can decide.
    fn groups(&self, outcomes: &Outcomes<'_>) -> Vec<Group> {
        // A shadow plan's limits veto each other and nobody else, which takes a job of its own.
        let is_apart =
            |index: usize| self.terms[index].is_shadow && self.terms[index].plan.rules().len() > 1;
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
                        && engine.backend.can_join(&first.stored_key(), &key)
                });
            match group {
                Some(group) => group.push(index),
                None => groups.push(Group::from_elem(index, 1)),
            }
        }
        groups
    }

    async fn ask_groups(&self, groups: &[Group], goal: Goal, outcomes: &mut Outcomes<'a>) {
        let send = |group: &Group| {
            self.parts[group[0]].subject.limiter.engine.backend.apply(self.job(group, goal))
        };
        let replies: Vec<_> = groups.iter().map(send).collect();
        for (group, reply) in groups.iter().zip(replies) {
            match reply.outcome().await {
                Ok(verdicts) => self.read(group, goal, &verdicts, false, outcomes),
                Err(outage) => {
                    // Each part is decided by itself, and so must be able to be taken back.
                    let goal = if goal == Goal::Take { Goal::Reserve } else { goal };
                    for &index in group {
                        let limiter = &self.parts[index].subject.limiter;
                        let verdicts = limiter.on_outage.apply(
                            &self.job(&[index], goal),
                            outage,
                            limiter.context.monitor.name(),
                        );
                        self.read(&[index], goal, &verdicts, true, outcomes);
                    }
                    self.parts[group[0]].subject.at_once(()).await;
                }
            }
        }
    }

    fn is_guarded(&self, group: &[usize]) -> bool {
        group.len() > 1 || self.terms[group[0]].plan.only_rule().is_none()
    }

    /// Several limits are a guard for each, which gives its decision, and then a charge for each.
    fn job(&self, group: &[usize], goal: Goal) -> Job {
        let (mut job, is_guarded) = (Job::new(), self.is_guarded(group));
        for &index in group {
            let (subject, Terms { plan, is_shadow, .. }) =
                (&self.parts[index].subject, &self.terms[index]);
            subject.limiter.engine.forget_refusal(&subject.limiter.namespace, &subject.key);
            // A plan with no limits only looks for a block.
            let cost = self.total_cost(index).min(if plan.is_limited() { u64::MAX } else { 1 });
            for rule in plan.rules().iter().filter(|_| is_guarded) {
                let goal = match goal {
                    _ if goal == Goal::Peek || *is_shadow && group.len() > 1 => Goal::Peek,
                    _ if rule.is_charged => Goal::Guard,
                    _ => Goal::Check,
                };
                job.push(
                    subject.step(rule, Action::Decide(Demand { cost, ..self.demand(index, goal) })),
                );
            }
        }
        for &index in group.iter().filter(|_| !is_guarded || goal >= Goal::Take) {
            let demand = self.demand(index, goal);
            let demand = Demand { is_guarded, is_paced: demand.is_paced && !is_guarded, ..demand };
            let rules = self.terms[index].plan.rules().iter().filter(|rule| rule.is_charged);
            job.extend(
                rules.map(|rule| self.parts[index].subject.step(rule, Action::Decide(demand))),
            );
        }
        job
    }

    /// Takes apart the verdicts on what [`job`](Self::job) made.
    fn read(
        &self,
        group: &[usize],
        goal: Goal,
        verdicts: &[Verdict],
        is_local: bool,
        outcomes: &mut Outcomes<'a>,
    ) {
        let limits = group.iter().map(|&index| self.terms[index].plan.rules().len()).sum();
        let (mut decisions, charges) = verdicts.split_at(limits);
        let mut charges = if self.is_guarded(group) { charges } else { verdicts }.iter();
        for &index in group {
            let plan = &self.terms[index].plan;
            let own = decisions
                .split_off(..plan.rules().len())
                .expect("there is a verdict for each step");
            let mut outcome = self.outcome(index, own);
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
            if goal == Goal::Reserve {
                let charged = plan.rules().iter().filter(|rule| rule.is_charged);
                let marks =
                    charged.filter_map(|rule| Some((Arc::clone(rule), charges.next()?.mark?)));
                outcome.hold = Hold::new(&self.parts[index].subject, marks.collect(), is_local);
            }
            outcomes.each[index] = outcome;
        }
    }

    fn outcome(&self, index: usize, verdicts: &[Verdict]) -> PartOutcome {
        PartOutcome::new(verdicts, self.terms[index].first_limit, self.terms[index].is_shadow)
    }

    fn demand(&self, index: usize, goal: Goal) -> Demand {
        Demand {
            is_paced: self.as_of.is_some() && !self.terms[index].is_shadow,
            as_of: self.as_of.unwrap_or_default(),
            ..Demand::new(goal, self.parts[index].cost)
        }
    }

    /// All that the claim asks of a part's key, which it may name more than once.
    fn total_cost(&self, index: usize) -> u64 {
        let (own, plan) = (&self.parts[index].subject, &self.terms[index].plan);
        let same = self.parts.iter().zip(&self.terms).filter(|(part, terms)| {
            part.subject.is_same_key(own)
                && (terms.plan == *plan || terms.plan.shares_an_algorithm_with(plan))
        });
        same.fold(0, |total, (part, _)| total.saturating_add(part.cost))
    }
}
