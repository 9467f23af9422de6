//! Making attempts, in order and in as few jobs as the stores allow.
//!
//! Where attempts share a job, one that is refused vetoes those after it. So a line of waiters is served
//! in one round trip for as far as the permits go, and nobody is passed.

use std::sync::Arc;

use limiter_core::backend::behind_waiters;
use smallvec::SmallVec;

use super::attempt::{Attempt, Group};
use super::outcome::{Outcomes, undo};
use crate::dispatcher::Dispatcher;
use crate::lines::LineHead;
use crate::step::{Action, Demand, Goal, Job, Step, with_verdicts};

/// A job takes no further attempt once it has this many steps.
const LONG_JOB: usize = 192;

/// An attempt, while it is being made.
struct Running<'a> {
    attempt: Attempt<'a>,
    heads: SmallVec<Option<LineHead>, 2>,
    goal: Goal,
    groups: Vec<Group>,
    outcomes: Outcomes<'a>,
}

/// One job, and whose its steps are.
struct SharedJob<'a> {
    dispatcher: &'a Arc<Dispatcher>,
    job: Job,
    pieces: SmallVec<Piece, 1>,
}

struct Piece {
    attempt: usize,
    group: usize,
    goal: Goal,
    first_step: usize,
}

pub(super) async fn alone(attempt: Attempt<'_>) -> Outcomes<'_> {
    let mut running = [Running::new(attempt)];
    run(&mut running).await;
    let [running] = running;
    running.finish()
}

pub(super) async fn in_order(attempts: Vec<Attempt<'_>>) -> Vec<Outcomes<'_>> {
    let mut running: Vec<_> = attempts.into_iter().map(Running::new).collect();
    run(&mut running).await;
    running.into_iter().map(Running::finish).collect()
}

async fn run(all: &mut [Running<'_>]) {
    // A claim on several jobs looks first. That keeps a change of settings, as a refusal must.
    let is_split = |it: &Running<'_>| it.groups.len() > 1 && it.goal != Goal::Peek;
    ask(all, |it| is_split(it).then_some(Goal::Guard)).await;
    ask(all, |it| Some(it.goal)).await;
    let was_at_once = |it: &&Running<'_>| {
        it.groups.is_empty() || it.outcomes.each.iter().any(|part| part.is_degraded())
    };
    if let Some(part) = all.iter().find(was_at_once).and_then(|it| it.attempt.parts.first()) {
        part.subject.yield_now_and_then(()).await;
    }
}

/// Asks about each attempt that has a goal, and has not been refused.
async fn ask<'a>(all: &mut [Running<'a>], goal_of: impl Fn(&Running<'a>) -> Option<Goal>) {
    let mut calls = SmallVec::<SharedJob<'a>, 1>::new();
    for (number, running) in all.iter().enumerate() {
        if let Some(goal) = goal_of(running).filter(|_| running.outcomes.refusal().is_none()) {
            (0..running.groups.len())
                .for_each(|group| running.add_to(&mut calls, number, group, goal));
        }
    }
    let replies: SmallVec<_, 1> =
        calls.iter().map(|call| call.dispatcher.decide(&call.job)).collect();
    for (SharedJob { job, pieces, .. }, reply) in calls.into_iter().zip(replies) {
        let mut answer = reply.outcome().await;
        let first_vetoed = answer
            .as_ref()
            .ok()
            .filter(|_| pieces.iter().any(|it| it.first_step > 0))
            .and_then(|answered| {
                with_verdicts(&job, &answered.verdicts).position(|(_, _, was_vetoed)| was_vetoed)
            });
        let mut is_any_refused = false;
        for Piece { attempt, group, goal, first_step } in pieces {
            let Running { attempt, groups, outcomes, .. } = &mut all[attempt];
            let group = &groups[group];
            match &mut answer {
                Ok(_) if first_vetoed.is_some_and(|first| first <= first_step) => {
                    outcomes.keep_behind(group)
                }
                Ok(answered) => attempt.read(group, goal, (answered, first_step), outcomes),
                Err(_) if is_any_refused => outcomes.keep_behind(group),
                Err(failure) => {
                    attempt.stand_in(group, goal, *failure, outcomes);
                    is_any_refused = outcomes.refusal().is_some();
                }
            }
        }
    }
}

impl<'a> Running<'a> {
    fn new(attempt: Attempt<'a>) -> Self {
        let (heads, outcomes) = (attempt.heads(), attempt.foregone());
        let groups =
            if outcomes.refusal().is_none() { attempt.groups(&outcomes) } else { Vec::new() };
        let is_behind =
            heads.iter().zip(attempt.parts).any(|(head, part)| head.is_some() && part.cost > 0);
        let goal = match attempt.goal {
            _ if is_behind => Goal::Peek,
            Goal::Take if groups.len() > 1 || attempt.needs_receipt() => Goal::Reserve,
            goal => goal,
        };
        Self { attempt, heads, goal, groups, outcomes }
    }

    /// Puts a group's steps at the end of an earlier attempt's job, or else in a new one.
    fn add_to(
        &self,
        calls: &mut SmallVec<SharedJob<'a>, 1>,
        attempt: usize,
        group: usize,
        goal: Goal,
    ) {
        let job = self.attempt.job(&self.groups[group], goal);
        let dispatcher =
            &self.attempt.parts[self.groups[group][0]].subject.limiter.engine.dispatcher;
        let earlier = calls.iter_mut().rfind(|call| {
            call.pieces.last().is_some_and(|last| last.attempt < attempt)
                && Arc::ptr_eq(call.dispatcher, dispatcher)
                && dispatcher.backend.can_join(&call.job[0].key, &job[0].key)
        });
        let piece = |first_step| Piece { attempt, group, goal, first_step };
        match earlier {
            Some(call) if call.job.len() < LONG_JOB => {
                call.pieces.push(piece(call.job.len()));
                call.job.extend(job);
            }
            Some(full) => {
                let mut checks = larger_requests(&full.job, &job);
                let pieces = [piece(checks.len())].into();
                checks.extend(job);
                calls.push(SharedJob { dispatcher, job: checks, pieces });
            }
            None => calls.push(SharedJob { dispatcher, job, pieces: [piece(0)].into() }),
        }
    }

    fn finish(self) -> Outcomes<'a> {
        let Self { mut outcomes, heads, .. } = self;
        if outcomes.refusal().is_some() {
            undo(&mut outcomes.each);
        }
        for ((outcome, part), head) in outcomes.each.iter_mut().zip(outcomes.parts).zip(heads) {
            if let Some(head) = head {
                let limit =
                    outcome.decision.err().map_or(outcome.first_limit, |denied| denied.limit());
                outcome.decision =
                    behind_waiters(outcome.decision, part.cost, head.due - part.now())
                        .map_err(|it| it.with_limit(limit));
                outcome.is_behind = true;
            }
        }
        outcomes
    }
}

/// A veto does not reach from one job to the next. So for each guard of `next`, this is a check of the
/// largest request on its limit in `earlier`, if that is larger. Had that been refused, so will the check be.
fn larger_requests(earlier: &[Step], next: &[Step]) -> Job {
    let guard = |step: &Step| match step.action {
        Action::Decide(demand) if matches!(demand.goal, Goal::Check | Goal::Guard) => Some(demand),
        _ => None,
    };
    let check = |step: &Step| {
        let (own, on_its_limit) =
            (guard(step)?, |it: &&Step| it.key == step.key && it.spec.is(&step.spec));
        let cost = earlier.iter().filter(on_its_limit).filter_map(guard).map(|it| it.cost).max()?;
        let action = Action::Decide(Demand { goal: Goal::Check, cost, ..own });
        (cost > own.cost).then(|| Step { action, ..step.clone() })
    };
    next.iter().filter_map(check).collect()
}
