//! A waiter's places in the lines of its claim's parts.

use std::sync::Arc;

use limiter_core::Nanos;
use limiter_core::backend::MAX_LATENESS;

use super::Part;
use super::attempt::Waiting;
use super::mailbox::Mailbox;
use super::outcome::{Outcomes, PartOutcome};
use crate::lines::Waiter;
use crate::turns::TurnKind;

/// For this long after a refusal has ended, a key's next waiter takes turns from its first try.
const CONTENTION: Nanos = Nanos(1_000_000_000);
/// How late a process may be for its turn before the others go on without it.
const PATIENCE_OF_OTHERS: Nanos = Nanos(100_000_000);

/// It gives them up when dropped.
pub(super) struct Places<'a> {
    pub(super) parts: &'a [Part],
    pub(super) waiter: Arc<Waiter>,
    /// It is in the lines of this many parts, from the first.
    pub(super) held: usize,
}

impl Places<'_> {
    /// The first part whose limiter is closed, and not in shadow mode.
    pub(super) fn closed(&self) -> Option<usize> {
        let mut limiters = self.parts.iter().map(|part| &part.subject.limiter);
        limiters.position(|it| it.is_closed() && !it.context.monitor.is_shadow())
    }

    pub(super) fn is_behind(&self) -> bool {
        let mut held = self.enforced().take_while(|&(index, _)| index < self.held);
        held.any(|(_, part)| self.is_behind_at(part))
    }

    fn is_behind_at(&self, part: &Part) -> bool {
        part.lines().ahead_of(&part.subject.key, self.waiter.rank).is_some()
    }

    /// The part that it waits at, if nobody is ahead of it anywhere and shadow mode has no say.
    pub(super) fn heads_line_of(&self) -> Option<&Part> {
        let is_first = self.parts.iter().all(|part| part.is_enforced() && !self.is_behind_at(part));
        self.parts[..self.held].last().filter(|_| is_first)
    }

    /// Joins the line of a claim's only limit if others are in it, and it has room.
    pub(super) fn join_behind_others(&mut self) -> bool {
        let [part @ Part { subject, cost }] = self.parts else { return false };
        self.held == 0
            && self.is_behind_at(part)
            && subject.never_admits(&subject.plan(), *cost).is_none()
            && self.hold_up_to(0).is_ok()
            && self.is_behind()
    }

    fn enforced(&self) -> impl Iterator<Item = (usize, &Part)> {
        self.parts.iter().enumerate().filter(|(_, part)| part.is_enforced())
    }

    /// Waiters ahead may leave, receipts may refund and seats may be freed, so none makes a long wait certain.
    pub(super) fn is_hopeless(&self, outcomes: &Outcomes<'_>, patience: Nanos) -> bool {
        self.enforced().any(|(index, part)| {
            let outcome = &outcomes.each[index];
            outcome.wait_alone != Nanos::NEVER
                && outcome.wait_alone - outcome.lag > patience
                && !part.lines().expects_refunds(&part.subject.key)
        })
    }

    /// Queues at every limit up to `obstacle`, so that their permits stay for this waiter, and at
    /// none after it, so that their other users go on. Fails with a part whose line is full.
    pub(super) fn hold_up_to(&mut self, obstacle: usize) -> Result<(), usize> {
        self.leave_from(obstacle + 1);
        self.held = obstacle + 1;
        for (index, part) in self.enforced().filter(|&(index, _)| index <= obstacle) {
            if !part.lines().join(&part.subject.key, &self.waiter, &part.subject.limiter.context) {
                return Err(index);
            }
        }
        Ok(())
    }

    fn leave_from(&self, first: usize) {
        for part in self.parts.get(first..self.held).unwrap_or_default() {
            let key = &part.subject.key;
            part.lines().leave(key, &self.waiter, &part.subject.limiter.context);
            if self.waiter.mailbox.is_some()
                && let (false, head) = part.lines().head(key)
                && head.known_until > part.now()
            {
                tell_others(part, Nanos::ZERO, Nanos::ZERO);
            }
        }
    }

    /// How the limits are to be asked. A waiter that is late, by a timer or by a round trip, is charged
    /// as of when it became due, or the rate would fall.
    pub(super) fn waiting(&self) -> Waiting {
        let mut waiting = Waiting::default();
        for (_, part) in self.enforced() {
            let ((is_in_use, head), now) = (part.lines().head(&part.subject.key), part.now());
            if is_in_use || now <= head.catches_up_until() {
                waiting.as_of = waiting.as_of.max(head.as_of);
            }
            waiting.round_trip = waiting.round_trip.max(head.round_trip);
            waiting.takes_turns |=
                self.waiter.mailbox.is_some() && (is_in_use || now < head.contended_until);
        }
        waiting
    }

    /// Tells the lines that this waiter heads what it has learned.
    pub(super) fn note(&self, outcomes: &Outcomes<'_>) {
        let is_granted = outcomes.refusal().is_none();
        for (index, part) in self.enforced() {
            let PartOutcome { at, lag, wait_alone, round_trip, is_behind: false, .. } =
                outcomes.each[index]
            else {
                continue;
            };
            // Nobody knows when a seat will be free.
            let (wait, now) =
                (if wait_alone == Nanos::NEVER { Nanos::ZERO } else { wait_alone }, part.now());
            part.lines().note(&part.subject.key, |head| {
                if is_granted {
                    return head.served(at, now - lag, now);
                }
                (head.as_of, head.due) =
                    (if at == Nanos::ZERO { at } else { at + wait }, now + wait - lag);
                (head.round_trip, head.contended_until) = (round_trip, head.due + CONTENTION);
            });
        }
    }

    /// Makes sure that a shared store knows that this process waits at `part` for `time` more.
    pub(super) fn stay_known(&self, part: &Part, time: Nanos) {
        let head = part.lines().head(&part.subject.key).1;
        if head.known_until < part.now() + time + head.round_trip + MAX_LATENESS {
            tell_others(part, time + head.round_trip + PATIENCE_OF_OTHERS, head.round_trip);
        }
    }
}

fn tell_others(part: &Part, time: Nanos, round_trip: Nanos) {
    let (subject, until) = (&part.subject, part.now() + time);
    part.lines().note(&subject.key, |head| head.known_until = until);
    let step = subject.turn(&subject.plan(), TurnKind::Wait(time), round_trip);
    subject.limiter.engine.dispatcher.hint(step);
}

impl Drop for Places<'_> {
    fn drop(&mut self) {
        if !self.waiter.mailbox.as_ref().is_some_and(Mailbox::close) {
            self.leave_from(0);
        }
    }
}
