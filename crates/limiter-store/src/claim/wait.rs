//! Waiting for a claim. Only the first in a line asks the store, and nothing is charged until it
//! passes.

use std::future::poll_fn;
use std::task::Poll;

use limiter_core::backend::{Signal, SteadyClock};
use limiter_core::{Denied, Nanos, Reason};

use super::attempt::Attempt;
use super::outcome::{Outcomes, PartOutcome};
use super::{Part, StoreClaim};
use crate::lines::{Head, Waiter};
use crate::step::Goal;

/// Nothing tells this process of another's refund or reset, so the first waiter asks this often.
const LONGEST_NAP: Nanos = Nanos(1_000_000_000);

/// Nor of a seat that another has freed, which is worth asking about sooner.
const NAP_FOR_A_SEAT: Nanos = Nanos(50_000_000);

/// A waiter's places, which it gives up when dropped.
struct Places<'a> {
    parts: &'a [Part],
    waiter: Waiter,
    /// It is in the lines of this many parts, from the first.
    held: usize,
}

pub(super) async fn in_line(claim: &StoreClaim, goal: Goal) -> Outcomes<'_> {
    let Some(first) = claim.parts.first() else { return Attempt::new(claim, goal).run().await };
    let clock = &first.subject.limiter.context.clock;
    let arrived = clock.now();
    let deadline = arrived + claim.timeout;
    let jitter = Nanos(fastrand::u64(..=claim.jitter.0));
    let mut places = Places {
        parts: &claim.parts,
        waiter: Waiter::arrive(claim.priority.unwrap_or(0)),
        held: 0,
    };
    let mut has_waited = false;
    let outcomes = loop {
        // With no deadline to compare its wait with, a newcomer has nothing to ask until its turn.
        if deadline == Nanos::NEVER && places.join_behind_others() && places.closed().is_none() {
            has_waited = true;
            nap(&places.waiter.signal, clock, Nanos::NEVER).await;
        }
        if let Some(closed) = places.closed() {
            let denied = Denied::new(Reason::Closed, Nanos::NEVER);
            break Attempt::new(claim, goal).unasked(|index| (index == closed).then_some(denied));
        }
        // The last try is for now: there is no time left to catch up in.
        let as_of = if clock.now() < deadline { places.as_of() } else { Nanos::ZERO };
        let outcomes = Attempt::new(claim, goal).by_waiter(places.waiter.rank, as_of).run().await;
        let Some(denied) = outcomes.refusal() else {
            if as_of > Nanos::ZERO {
                places.note(&outcomes);
            }
            break outcomes;
        };
        let patience = if deadline == Nanos::NEVER { deadline } else { deadline - clock.now() };
        if denied.retry_after().is_none() && denied.reason() != Reason::Busy
            || denied.reason() == Reason::TableFull
        {
            break outcomes;
        }
        if patience == Nanos::ZERO || places.is_hopeless(&outcomes, patience) {
            break outcomes.overrule(denied.with_reason(Reason::TimedOut));
        }
        let obstacle = outcomes.each.iter().position(|outcome| outcome.obstacle().is_some());
        let obstacle = obstacle.expect("one of them refused");
        let was_in_line = places.held > obstacle;
        if let Err(full) = places.hold_up_to(obstacle) {
            let limit = outcomes.each[full].first_limit;
            break outcomes.overrule(denied.with_reason(Reason::QueueFull).with_limit(limit));
        }
        has_waited = true;
        places.note(&outcomes);

        let (outcome, limiter) = (&outcomes.each[obstacle], &claim.parts[obstacle].subject.limiter);
        let time = match outcome.wait_alone {
            // That happened too early to find this waiter in line.
            _ if limiter.context.monitor.is_shadow() || places.closed().is_some() => Nanos::ZERO,
            _ if places.is_behind() => Nanos::NEVER,
            // Those ahead left during the round trip.
            _ if outcome.is_behind => Nanos::ZERO,
            // In memory every change wakes the line, so one more look once in it is enough.
            _ if limiter.engine.is_memory && !was_in_line => Nanos::ZERO,
            Nanos::NEVER if limiter.engine.is_memory => Nanos::NEVER,
            wait if wait <= LONGEST_NAP || limiter.engine.is_memory => wait - outcome.lag + jitter,
            Nanos::NEVER => NAP_FOR_A_SEAT,
            _ => LONGEST_NAP,
        };
        nap(&places.waiter.signal, clock, time.min(patience)).await;
    };
    if has_waited {
        let waited = clock.now() - arrived;
        claim.parts.iter().for_each(|part| part.subject.limiter.context.report_wait(waited));
    }
    outcomes
}

/// Sleeps for `time`, or until `signal` is raised.
async fn nap(signal: &Signal, clock: &SteadyClock, time: Nanos) {
    let (end, mut alarm) = (clock.now() + time, None);
    poll_fn(|cx| {
        if signal.listen(cx.waker()) || clock.now() >= end {
            return Poll::Ready(());
        }
        alarm = clock.alarm(end, cx.waker());
        Poll::Pending
    })
    .await;
}

impl Places<'_> {
    /// The first part whose limiter is closed, and not in shadow mode.
    fn closed(&self) -> Option<usize> {
        self.parts
            .iter()
            .map(|part| &part.subject.limiter)
            .position(|it| it.is_closed() && !it.context.monitor.is_shadow())
    }

    fn is_behind(&self) -> bool {
        self.enforced().take_while(|&(index, _)| index < self.held).any(|(_, part)| {
            part.subject
                .limiter
                .namespace
                .lines
                .ahead_of(&part.subject.key, self.waiter.rank)
                .is_some()
        })
    }

    /// Joins the line of a claim's only limit if others are in it, and it has room.
    fn join_behind_others(&mut self) -> bool {
        let [Part { subject, cost }] = self.parts else { return false };
        self.held == 0
            && subject.limiter.namespace.lines.ahead_of(&subject.key, self.waiter.rank).is_some()
            && subject.never_admits(&subject.plan(), *cost).is_none()
            && self.hold_up_to(0).is_ok()
            && self.is_behind()
    }

    fn enforced(&self) -> impl Iterator<Item = (usize, &Part)> {
        let parts = self.parts.iter().enumerate();
        parts.filter(|(_, part)| part.cost > 0 && !part.subject.limiter.context.monitor.is_shadow())
    }

    /// Waiters ahead may leave, receipts may refund and seats may be freed, so none makes a long wait certain.
    fn is_hopeless(&self, outcomes: &Outcomes<'_>, patience: Nanos) -> bool {
        self.enforced().any(|(index, Part { subject, .. })| {
            let outcome = &outcomes.each[index];
            outcome.wait_alone != Nanos::NEVER
                && outcome.wait_alone - outcome.lag > patience
                && !subject.limiter.namespace.lines.expects_refunds(&subject.key)
        })
    }

    /// Queues at every limit up to `obstacle`, so that their permits stay for this waiter, and at
    /// none after it, so that their other users go on. Fails with a part whose line is full.
    fn hold_up_to(&mut self, obstacle: usize) -> Result<(), usize> {
        self.leave_from(obstacle + 1);
        self.held = obstacle + 1;
        for (index, Part { subject, .. }) in self.enforced().filter(|&(index, _)| index <= obstacle)
        {
            let limiter = &subject.limiter;
            if !limiter.namespace.lines.join(&subject.key, &self.waiter, &limiter.context) {
                return Err(index);
            }
        }
        Ok(())
    }

    fn leave_from(&self, first: usize) {
        for Part { subject, .. } in self.parts.get(first..self.held).unwrap_or_default() {
            subject.limiter.namespace.lines.leave(
                &subject.key,
                &self.waiter,
                &subject.limiter.context,
            );
        }
    }

    /// When the limits are to be asked as of. A waiter that is late, by a timer or by the round
    /// trips of those ahead, is charged as of when it became due, or the rate would fall.
    fn as_of(&self) -> Nanos {
        let noted = self.enforced().map(|(_, Part { subject, .. })| {
            subject.limiter.namespace.lines.as_of(&subject.key, subject.limiter.context.clock.now())
        });
        noted.max().unwrap_or_default()
    }

    /// Tells the lines that this waiter heads what it has learned.
    fn note(&self, outcomes: &Outcomes<'_>) {
        for (index, Part { subject, .. }) in self.enforced() {
            let PartOutcome { at, lag, wait_alone, is_behind: false, .. } = outcomes.each[index]
            else {
                continue;
            };
            // Nobody knows when a seat will be free.
            let wait_alone = if wait_alone == Nanos::NEVER { Nanos::ZERO } else { wait_alone };
            let due = subject.limiter.context.clock.now() + wait_alone - lag;
            let as_of = if at == Nanos::ZERO { at } else { at + wait_alone };
            subject.limiter.namespace.lines.note(&subject.key, Head { due, as_of });
        }
    }
}

impl Drop for Places<'_> {
    fn drop(&mut self) {
        self.leave_from(0);
    }
}
