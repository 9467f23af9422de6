//! Waiting for a claim. Only the first in a line asks Redis, and nothing is charged until it
//! passes.

use std::pin::pin;

use futures_util::future::select;
use limiter_core::{Nanos, Reason};

use super::attempt::{Answer, Answers, Attempt};
use super::{Part, RedisClaim};
use crate::lines::{Head, Waiter};
use crate::script::Goal;

/// Nothing tells this process of another's refund or reset, so the first waiter asks this often.
const LONGEST_NAP: Nanos = Nanos(1_000_000_000);

/// A waiter's places, which it gives up when dropped.
struct Places<'a> {
    parts: &'a [Part],
    waiter: Waiter,
    /// It is in the lines of this many parts, from the first.
    held: usize,
}

pub(super) async fn in_line<const N: usize>(claim: &RedisClaim<N>, goal: Goal) -> Answers<'_> {
    let clock = &claim.parts[0].subject.limit.context.clock;
    let arrived = clock.now();
    let deadline = arrived + claim.timeout;
    let jitter = Nanos(fastrand::u64(..=claim.jitter.0));
    let mut places = Places { parts: &claim.parts, waiter: Waiter::arrive(), held: 0 };
    let mut has_waited = false;
    let answers = loop {
        // With no deadline to compare its wait with, a newcomer has nothing to ask until its turn.
        if deadline == Nanos::NEVER && places.join_behind_others() {
            has_waited = true;
            places.waiter.signal.notified().await;
        }
        // The last try is for now: there is no time left to catch up in.
        let as_of = if clock.now() < deadline { places.as_of() } else { 0 };
        let answers = Attempt::new(&claim.parts, goal).by_waiter(&places.waiter, as_of).run().await;
        let Some(denied) = answers.refusal() else {
            if as_of > 0 {
                places.note(&answers);
            }
            break answers;
        };
        let patience = if deadline == Nanos::NEVER { deadline } else { deadline - clock.now() };
        if denied.retry_after().is_none() || denied.reason() == Reason::TableFull {
            break answers;
        }
        if patience == Nanos::ZERO || places.is_hopeless(&answers, patience) {
            break answers.overrule(denied.with_reason(Reason::TimedOut));
        }
        let obstacle = answers.each.iter().position(|answer| answer.obstacle().is_some());
        let obstacle = obstacle.expect("one of them refused");
        if let Err(full) = places.hold_up_to(obstacle) {
            break answers.overrule(denied.with_reason(Reason::QueueFull).with_limit(full));
        }
        has_waited = true;
        places.note(&answers);

        let answer = &answers.each[obstacle];
        let nap = match answer.wait_alone {
            // It was turned on too early to find this waiter in line.
            _ if claim.parts[obstacle].subject.limit.context.monitor.is_shadow() => Nanos::ZERO,
            _ if places.is_behind() => Nanos::NEVER,
            // Those ahead left during the round trip.
            _ if answer.is_behind => Nanos::ZERO,
            wait if wait <= LONGEST_NAP => wait - answer.lag + jitter,
            _ => LONGEST_NAP,
        };
        let signal = pin!(places.waiter.signal.notified());
        match nap.min(patience) {
            Nanos::NEVER => signal.await,
            nap => _ = select(signal, pin!(clock.sleep(nap.into()))).await,
        }
    };
    if has_waited {
        let waited = clock.now() - arrived;
        claim.parts.iter().for_each(|part| part.subject.limit.context.report_wait(waited));
    }
    answers
}

impl Places<'_> {
    fn is_behind(&self) -> bool {
        self.enforced().take_while(|&(index, _)| index < self.held).any(|(_, part)| {
            part.subject.limit.lines.ahead_of(&part.subject.key, Some(&self.waiter)).is_some()
        })
    }

    /// Joins the line of a claim's only limit if others are in it, and it has room.
    fn join_behind_others(&mut self) -> bool {
        let [Part { subject, cost }] = self.parts else { return false };
        self.held == 0
            && subject.limit.lines.ahead_of(&subject.key, Some(&self.waiter)).is_some()
            && *cost <= subject.rule().max_cost
            && self.hold_up_to(0).is_ok()
            && self.is_behind()
    }

    fn enforced(&self) -> impl Iterator<Item = (usize, &Part)> {
        let parts = self.parts.iter().enumerate();
        parts.filter(|(_, part)| part.cost > 0 && !part.subject.limit.context.monitor.is_shadow())
    }

    /// Waiters ahead may leave and receipts may refund, so neither makes a long wait certain.
    fn is_hopeless(&self, answers: &Answers<'_>, patience: Nanos) -> bool {
        self.enforced().any(|(index, Part { subject, .. })| {
            let answer = &answers.each[index];
            answer.wait_alone - answer.lag > patience
                && !subject.limit.lines.expects_refunds(&subject.key)
        })
    }

    /// Queues at every limit up to `obstacle`, so that their permits stay for this waiter, and at
    /// none after it, so that their other users go on. Fails with a part whose line is full.
    fn hold_up_to(&mut self, obstacle: usize) -> Result<(), usize> {
        self.leave_from(obstacle + 1);
        self.held = obstacle + 1;
        for (index, Part { subject, .. }) in self.enforced().filter(|&(index, _)| index <= obstacle)
        {
            let limit = &subject.limit;
            if !limit.lines.join(&subject.key, &self.waiter, &limit.context) {
                return Err(index);
            }
        }
        Ok(())
    }

    fn leave_from(&self, first: usize) {
        for Part { subject, .. } in self.parts.get(first..self.held).unwrap_or_default() {
            subject.limit.lines.leave(&subject.key, &self.waiter, &subject.limit.context);
        }
    }

    /// When the limits are to be asked as of. A waiter that is late, by a timer or by the round
    /// trips of those ahead, is charged as of when it became due, or the rate would fall.
    fn as_of(&self) -> u64 {
        let noted = self.enforced().map(|(_, Part { subject, .. })| {
            subject.limit.lines.as_of(&subject.key, subject.limit.context.clock.now())
        });
        noted.max().unwrap_or(0)
    }

    /// Tells the lines that this waiter heads what it has learned.
    fn note(&self, answers: &Answers<'_>) {
        for (index, Part { subject, .. }) in self.enforced() {
            let Answer { at, lag, wait_alone, is_behind: false, .. } = answers.each[index] else {
                continue;
            };
            let due = subject.limit.context.clock.now() + wait_alone - lag;
            let as_of = if at == 0 { 0 } else { at + wait_alone.0 / 1_000 };
            subject.limit.lines.note(&subject.key, Head { due, as_of });
        }
    }
}

impl Drop for Places<'_> {
    fn drop(&mut self) {
        self.leave_from(0);
    }
}
