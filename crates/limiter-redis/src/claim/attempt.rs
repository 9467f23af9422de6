//! One try at a claim: check all, then charge all or none.

use std::sync::Arc;

use futures_util::future::join_all;
use limiter_core::{Allowed, Decision, Denied, Nanos, Reason};
use smallvec::SmallVec;

use super::Part;
use crate::lines::Waiter;
use crate::receipt::Hold;
use crate::rule::wait_of;
use crate::script::{Action, Demand, Goal};
use crate::store::Job;
use crate::subject::{TOO_LARGE, at_once};

pub(super) struct Attempt<'a, 'w> {
    parts: &'a [Part],
    goal: Goal,
    waiter: Option<&'w Waiter>,
    /// See [`Demand::as_of`].
    as_of: u64,
    /// Read once, so that a switch in mid-flight cannot charge some parts and refuse another.
    is_shadow: SmallVec<[bool; 8]>,
}

/// What one part's limit said.
pub(super) struct Answer {
    pub(super) decision: Decision,
    /// The server's time that it is for, and how far that was behind the server's clock.
    pub(super) at: u64,
    pub(super) lag: Nanos,
    pub(super) hold: Option<Hold>,
    pub(super) is_behind: bool,
    /// The retry time if nobody were waiting.
    pub(super) wait_alone: Nanos,
    is_shadow: bool,
}

impl Answer {
    /// The refusal, if it is one that holds the claim back.
    pub(super) fn obstacle(&self) -> Option<Denied> {
        self.decision.err().filter(|_| !self.is_shadow)
    }
}

pub(super) struct Answers<'a> {
    parts: &'a [Part],
    pub(super) each: Vec<Answer>,
}

impl<'a, 'w> Attempt<'a, 'w> {
    pub(super) fn new(parts: &'a [Part], goal: Goal) -> Self {
        let monitors = parts.iter().map(|part| &part.subject.limit.context.monitor);
        let is_shadow = monitors.map(|monitor| monitor.is_shadow()).collect();
        Self { parts, goal, waiter: None, as_of: 0, is_shadow }
    }

    /// For a caller that waits, rather than be charged for work that cannot start yet.
    pub(super) fn by_waiter(self, waiter: &'w Waiter, as_of: u64) -> Self {
        Self { waiter: Some(waiter), as_of, ..self }
    }

    pub(super) async fn run(&self) -> Answers<'a> {
        let heads: SmallVec<[_; 8]> = (self.parts.iter().zip(&self.is_shadow))
            .map(|(Part { subject, .. }, is_shadow)| {
                subject.limit.lines.ahead_of(&subject.key, self.waiter).filter(|_| !is_shadow)
            })
            .collect();
        let is_behind =
            heads.iter().zip(self.parts).any(|(head, part)| head.is_some() && part.cost > 0);
        let goal = if is_behind { Goal::Peek } else { self.goal };
        let mut answers = self.ask_all(goal).await;
        for ((answer, part), head) in answers.each.iter_mut().zip(self.parts).zip(heads) {
            if let Some(head) = head {
                answer.is_behind = true;
                answer.decision = part.subject.behind(head, part.cost, answer.decision);
            }
        }
        answers
    }

    async fn ask_all(&self, mut goal: Goal) -> Answers<'a> {
        let is_too_large = |index: usize| {
            !self.is_shadow[index]
                && self.total_cost(index) > self.parts[index].subject.rule().max_cost
        };
        if let Some(culprit) = (0..self.parts.len()).find(|&index| is_too_large(index)) {
            let unasked = Ok(Allowed::new(0, Nanos::ZERO));
            let decision = |index| if index == culprit { Err(TOO_LARGE) } else { unasked };
            let each = (0..self.parts.len()).map(|index| self.answer(index, decision(index), None));
            return at_once(Answers { parts: self.parts, each: each.collect() }).await;
        }

        let groups = self.groups();
        if groups.len() > 1 && goal != Goal::Peek {
            let look = self.ask_groups(&groups, Goal::Peek).await;
            if look.refusal().is_some() {
                return look;
            }
            goal = Goal::Reserve;
        }
        let mut answers = self.ask_groups(&groups, goal).await;
        if answers.refusal().is_some() {
            answers.each.iter_mut().filter_map(|answer| answer.hold.take()).for_each(Hold::undo);
        }
        answers
    }

    /// The parts, in sets that one run of the script can decide.
    fn groups(&self) -> Vec<Vec<usize>> {
        let mut groups: Vec<Vec<usize>> = Vec::new();
        for (index, Part { subject, .. }) in self.parts.iter().enumerate() {
            let store = &subject.limit.store;
            let group = groups.iter_mut().find(|group| {
                let first = &self.parts[group[0]].subject;
                Arc::ptr_eq(store, &first.limit.store) && store.can_join(&first.key, &subject.key)
            });
            match group {
                Some(group) => group.push(index),
                None => groups.push(vec![index]),
            }
        }
        groups
    }

    async fn ask_groups(&self, groups: &[Vec<usize>], goal: Goal) -> Answers<'a> {
        let answers = join_all(groups.iter().map(|group| self.ask(group, goal))).await;
        let mut each: Vec<_> = groups.iter().flatten().zip(answers.into_iter().flatten()).collect();
        each.sort_by_key(|&(index, _)| index);
        Answers { parts: self.parts, each: each.into_iter().map(|(_, answer)| answer).collect() }
    }

    /// Several parts are a guard for each, which gives its decision, and then a charge for each.
    async fn ask(&self, group: &[usize], goal: Goal) -> Vec<Answer> {
        let mut job = Job::new();
        let mut push = |index: usize, demand| {
            let subject = &self.parts[index].subject;
            subject.limit.store.refusals.forget(&subject.key);
            job.push(subject.step(subject.rule(), Action::Decide(demand)));
        };
        let is_guarded = group.len() > 1;
        for &index in group.iter().filter(|_| is_guarded) {
            let goal = if self.is_shadow[index] { Goal::Peek } else { Goal::Guard };
            push(index, Demand { cost: self.total_cost(index), ..self.demand(index, goal) });
        }
        for &index in group.iter().filter(|_| !is_guarded || goal != Goal::Peek) {
            let demand = self.demand(index, goal);
            push(index, Demand { is_guarded, is_paced: demand.is_paced && !is_guarded, ..demand });
        }

        match self.parts[group[0]].subject.limit.store.call(job).outcome().await {
            Ok(mut verdicts) => {
                let charges = verdicts.len() - group.len();
                let answers = group.iter().enumerate().map(|(nth, &index)| {
                    let mark = verdicts[charges + nth].mark.take();
                    let hold = mark.map(|mark| Hold::in_redis(&self.parts[index].subject, mark));
                    let verdict = &verdicts[nth];
                    let answer = self.answer(index, verdict.decision, hold);
                    Answer { at: verdict.at, lag: verdict.lag, ..answer }
                });
                answers.collect()
            }
            Err(outage) => {
                let answers = group.iter().map(|&index| {
                    let subject = &self.parts[index].subject;
                    let (decision, receipt) = subject.fall_back(self.demand(index, goal), outage);
                    let hold = receipt.map(|receipt| Hold::InMemory(receipt, subject.clone()));
                    self.answer(index, decision, hold)
                });
                at_once(answers.collect()).await
            }
        }
    }

    fn demand(&self, index: usize, goal: Goal) -> Demand {
        Demand {
            is_paced: self.waiter.is_some() && !self.is_shadow[index],
            as_of: self.as_of,
            ..Demand::new(goal, self.parts[index].cost)
        }
    }

    /// All that the claim asks of a part's key, which it may name more than once.
    fn total_cost(&self, index: usize) -> u64 {
        let own = &self.parts[index].subject;
        let same = self.parts.iter().filter(|Part { subject, .. }| {
            subject.key == own.key && Arc::ptr_eq(&subject.limit.store, &own.limit.store)
        });
        same.fold(0, |total, part| total.saturating_add(part.cost))
    }

    fn answer(&self, index: usize, decision: Decision, hold: Option<Hold>) -> Answer {
        Answer {
            decision,
            at: 0,
            lag: Nanos::ZERO,
            hold,
            is_behind: false,
            wait_alone: decision.err().map_or(Nanos::ZERO, wait_of),
            is_shadow: self.is_shadow[index],
        }
    }
}

impl Answers<'_> {
    /// The refusal with the longest retry time; the earlier limit wins a tie.
    pub(super) fn refusal(&self) -> Option<Denied> {
        let obstacles = self.each.iter().enumerate().rev();
        let obstacles =
            obstacles.filter_map(|(index, answer)| Some(answer.obstacle()?.with_limit(index)));
        obstacles.max_by_key(|&denied| (denied.reason() == Reason::TooLarge, wait_of(denied)))
    }

    pub(super) fn decision(&self) -> Decision {
        self.conclude(|_, decision| decision.unwrap_or(Allowed::new(0, Nanos::ZERO)))
    }

    /// The decision, counted: an admission at every limit, and a refusal at the one that it names.
    pub(super) fn report(&self) -> Decision {
        let report =
            |index: usize, decision| self.parts[index].subject.limit.context.report(decision);
        self.conclude(|index, decision| {
            report(index, decision).unwrap_or(Allowed::new(0, Nanos::ZERO))
        })
        .or_else(|denied| report(denied.limit(), Err(denied)))
    }

    fn conclude(&self, admit: impl Fn(usize, Decision) -> Allowed) -> Decision {
        self.refusal().map_or(Ok(()), Err)?;
        let each =
            self.each.iter().enumerate().map(|(index, answer)| admit(index, answer.decision));
        Ok(each.reduce(Allowed::and).expect("a claim has a part"))
    }

    /// Makes `denied` the claim's only refusal.
    pub(super) fn overrule(mut self, denied: Denied) -> Self {
        for (index, answer) in self.each.iter_mut().enumerate() {
            answer.is_shadow = index != denied.limit();
            answer.decision = Err(denied);
        }
        self
    }
}
