//! One try at a claim: lock every limit, check all, then charge all or none.

use alloc::sync::Arc;

use smallvec::SmallVec;

use super::part::Part;
use crate::cell::{AnyCell, AnyContents, MAX_LATENESS, Signal, Ticket};
use crate::combining::worst_refusal;
use crate::context::overlook;
use crate::step::Request;
use crate::{Allowed, Charge, Decision, Denied, Nanos, Reason};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Goal {
    Peek,
    Acquire,
    Reserve,
}

pub(super) struct Admitted<const N: usize> {
    pub(super) allowed: Allowed,
    /// One for each part that has a receipt to settle.
    pub(super) charges: [Option<Charge>; N],
}

/// A waiter's identity in the queues.
pub(super) struct Place {
    pub(super) ticket: Ticket,
    pub(super) signal: Arc<Signal>,
}

impl Place {
    fn last() -> Self {
        Self { ticket: Ticket::draw(), signal: Arc::default() }
    }
}

pub(super) enum Outcome<const N: usize> {
    Granted(Admitted<N>),
    /// Refused for good, and out of every queue.
    Refused(Denied),
    /// In the queue. Unless woken, the next try is worth making at this time on the first part's
    /// clock.
    Queued(Nanos),
}

/// All that a claim asks of one limit, which it may name more than once.
struct Demand<'a> {
    cell: &'a dyn AnyCell,
    /// The first part that names the limit.
    position: usize,
    /// `None` if the parts add up to more than any limit can hold.
    cost: Option<u64>,
    is_shadow: bool,
    /// The instant that `verdict` is for.
    at: Nanos,
    /// The limit's decision if nobody were waiting, with any retry time counted from now.
    verdict: Decision,
}

impl Demand<'_> {
    /// The order in which a waiter takes up places.
    fn rank(&self) -> (bool, usize) {
        (!self.cell.is_key(), self.position)
    }

    fn holds_place(&self) -> bool {
        !self.is_shadow && self.cost != Some(0)
    }

    fn is_behind(&self, contents: &AnyContents, ticket: Ticket) -> bool {
        self.cost != Some(0) && contents.line.has_waiter_before(ticket)
    }

    fn decision(&self, contents: &AnyContents, ticket: Ticket) -> Decision {
        let decision = if self.is_behind(contents, ticket) {
            contents.behind_waiters(self.verdict, self.cost.unwrap_or(u64::MAX))
        } else {
            self.verdict
        };
        match decision {
            Err(denied) if self.is_shadow => Ok(overlook(denied)),
            other => other.map_err(|denied| denied.with_limit(self.position)),
        }
    }
}

pub(super) struct Attempt<'a, const N: usize> {
    parts: &'a [Part; N],
    goal: Goal,
    /// In the order of their addresses, which is the order in which every claim locks.
    demands: SmallVec<Demand<'a>, N>,
    /// Waiters that have become first, to be woken once no lock is held.
    promoted: SmallVec<Arc<Signal>, N>,
}

impl<'a, const N: usize> Attempt<'a, N> {
    pub(super) fn new(parts: &'a [Part; N], goal: Goal) -> Self {
        let mut demands = SmallVec::<Demand<'a>, N>::new();
        for (position, part) in parts.iter().enumerate() {
            let cell = &*part.cell;
            match demands.binary_search_by_key(&address(cell), |demand| address(demand.cell)) {
                Ok(seen) => {
                    demands[seen].cost = demands[seen].cost.and_then(|c| c.checked_add(part.cost))
                }
                Err(index) => {
                    cell.context().clock.refresh();
                    let demand = Demand {
                        cell,
                        position,
                        cost: Some(part.cost),
                        is_shadow: cell.context().monitor.is_shadow(),
                        at: Nanos::ZERO,
                        verdict: Err(Denied::new(Reason::TooLarge, Nanos::NEVER)),
                    };
                    demands.insert(index, demand);
                }
            }
        }
        Self { parts, goal, demands, promoted: SmallVec::new() }
    }

    /// For a caller that does not wait.
    pub(super) fn at_once(mut self) -> Result<Admitted<N>, Denied> {
        let result = self.with_all_locked(|attempt, locked| {
            attempt.judge(locked, Request::take, Nanos::ZERO);
            attempt
                .refusal(locked, Ticket::LAST)
                .map_or_else(|| Ok(attempt.grant(locked, Ticket::LAST)), Err)
        });
        self.report(result.as_ref().err().copied());
        result
    }

    /// For a caller that will wait up to `patience` more. It gets a place if it needs one.
    pub(super) fn in_line(mut self, place: &mut Option<Place>, patience: Nanos) -> Outcome<N> {
        let outcome = self.with_all_locked(|attempt, locked| {
            let ticket = place.as_ref().map_or(Ticket::LAST, |place| place.ticket);
            attempt.judge(locked, Request::take_or_queue, MAX_LATENESS);
            let Some(denied) = attempt.refusal(locked, ticket) else {
                return Outcome::Granted(attempt.grant(locked, ticket));
            };
            if let Some(denied) = attempt.reason_to_give_up(locked, ticket, denied, patience) {
                attempt
                    .promoted
                    .extend(locked.iter_mut().filter_map(|contents| contents.line.give_up(ticket)));
                return Outcome::Refused(denied);
            }
            Outcome::Queued(attempt.take_places(locked, place.get_or_insert_with(Place::last)))
        });
        match outcome {
            Outcome::Granted(_) => self.report(None),
            Outcome::Refused(denied) => self.report(Some(denied)),
            // Shadow mode may have been turned on too early to find this waiter in the queue.
            Outcome::Queued(_) => {
                let is_released =
                    |it: &Demand<'_>| !it.is_shadow && it.cell.context().monitor.is_shadow();
                let released = place.as_ref().filter(|_| self.demands.iter().any(is_released));
                self.promoted.extend(released.map(|place| Arc::clone(&place.signal)));
            }
        }
        Signal::wake(self.promoted);
        outcome
    }

    fn with_all_locked<R>(
        &mut self,
        mut work: impl FnMut(&mut Self, &mut [&mut AnyContents]) -> R,
    ) -> R {
        let mut result = None;
        self.lock_rest(&mut [], &mut |attempt, locked| result = Some(work(attempt, locked)));
        result.expect("the innermost lock runs the work")
    }

    fn lock_rest(
        &mut self,
        held: &mut [&mut AnyContents],
        work: &mut impl FnMut(&mut Self, &mut [&mut AnyContents]),
    ) {
        let Some(&Demand { cell, .. }) = self.demands.get(held.len()) else {
            return work(self, held);
        };
        cell.visit(&mut |contents| {
            let mut locked = SmallVec::<&mut AnyContents, N>::new();
            held.iter_mut().for_each(|earlier| locked.push(earlier));
            locked.push(contents);
            self.lock_rest(&mut locked, work);
        });
    }

    /// Gives each demand its verdict, as of the earliest instant, at most `lag` back, at which they
    /// all pass; or as of now if there is none.
    fn judge(&mut self, locked: &[&mut AnyContents], request: fn(u64) -> Request, mut lag: Nanos) {
        loop {
            let tried = lag;
            for (demand, contents) in self.demands.iter_mut().zip(locked) {
                let Some(cost) = demand.cost else { continue };
                let now = contents.line.now();
                demand.at = contents.line.backdate(tried);
                demand.verdict = contents.check_alone(request(cost), demand.at);
                if let Err(denied) = demand.verdict
                    && demand.at < now
                {
                    lag = lag.min(now - (demand.at + denied.wait.max(Nanos::TICK)));
                }
            }
            if lag == tried {
                return;
            }
        }
    }

    fn refusal(&self, locked: &[&mut AnyContents], ticket: Ticket) -> Option<Denied> {
        let decisions = self
            .demands
            .iter()
            .zip(locked)
            .map(|(demand, contents)| demand.decision(contents, ticket));
        worst_refusal(decisions.filter_map(Result::err))
    }

    fn grant(&mut self, locked: &mut [&mut AnyContents], ticket: Ticket) -> Admitted<N> {
        let mut charges = [None; N];
        for (demand, contents) in self.demands.iter_mut().zip(locked) {
            demand.verdict = demand.decision(contents, ticket);
            if let (Ok(passed @ Allowed { shadowed: None, .. }), Some(cost)) =
                (demand.verdict, demand.cost)
                && self.goal != Goal::Peek
            {
                demand.verdict = Ok(contents.grant(demand.at, cost, ticket, passed));
                for (charge, part) in charges.iter_mut().zip(self.parts) {
                    if self.goal == Goal::Reserve && address(&*part.cell) == address(demand.cell) {
                        *charge = Some(contents.open_receipt(demand.at, part.cost, passed));
                    }
                }
            }
            self.promoted.extend(contents.line.leave(ticket));
        }
        let verdicts = self.demands.iter().filter_map(|demand| demand.verdict.ok());
        Admitted {
            allowed: verdicts.fold(Allowed::new(u64::MAX, Nanos::ZERO), Allowed::and),
            charges,
        }
    }

    fn reason_to_give_up(
        &self,
        locked: &[&mut AnyContents],
        ticket: Ticket,
        denied: Denied,
        patience: Nanos,
    ) -> Option<Denied> {
        if denied.reason == Reason::TooLarge {
            return Some(denied);
        }
        let mut enforced =
            self.demands.iter().zip(locked).filter(|(demand, _)| demand.holds_place());
        // Waiters ahead may leave and receipts may refund, so neither makes a long wait certain.
        let is_hopeless = enforced.clone().any(|(demand, contents)| {
            demand.verdict.is_err_and(|alone| alone.wait > patience)
                && !contents.ledger.expects_refunds()
        });
        if is_hopeless || patience == Nanos::ZERO {
            return Some(denied.with_reason(Reason::TimedOut));
        }
        let obstacle = self.first_obstacle(locked, ticket);
        enforced.find_map(|(demand, contents)| {
            let is_full = !contents.line.has_room(ticket, demand.cell.context());
            (is_full && Some(demand.rank()) <= obstacle)
                .then(|| denied.with_reason(Reason::QueueFull).with_limit(demand.position))
        })
    }

    fn first_obstacle(&self, locked: &[&mut AnyContents], ticket: Ticket) -> Option<(bool, usize)> {
        let refusing = self
            .demands
            .iter()
            .zip(locked)
            .filter(|(demand, contents)| demand.decision(contents, ticket).is_err());
        refusing.map(|(demand, _)| demand.rank()).min()
    }

    /// Queues at every limit up to the first that refuses, so that their permits stay for this
    /// waiter, and at none after it, so that their other users go on. Returns when to try again.
    fn take_places(&mut self, locked: &mut [&mut AnyContents], place: &Place) -> Nanos {
        let obstacle = self.first_obstacle(locked, place.ticket);
        let (mut now, mut sleep) = (Nanos::ZERO, Nanos::NEVER);
        for (demand, contents) in self.demands.iter().zip(locked) {
            if demand.position == 0 {
                now = contents.line.now();
            }
            if !demand.holds_place() || Some(demand.rank()) > obstacle {
                self.promoted.extend(contents.line.give_up(place.ticket));
                continue;
            }
            contents.line.join(place.ticket, &place.signal);
            if let (Err(denied), false) = (demand.verdict, demand.is_behind(contents, place.ticket))
            {
                sleep = denied.wait;
                contents.line.head_due = contents.line.now() + denied.wait;
            }
        }
        now + sleep
    }

    /// An admission counts at every limit, and a refusal at the one that it names.
    fn report(&self, refusal: Option<Denied>) {
        for demand in self.demands.iter().filter(|_| self.goal != Goal::Peek) {
            match refusal {
                None => demand.cell.context().monitor.count(&demand.verdict),
                Some(denied) if denied.limit() == demand.position => {
                    demand.cell.context().monitor.count(&Err(denied))
                }
                Some(_) => {}
            }
        }
    }
}

fn address(cell: &dyn AnyCell) -> *const () {
    core::ptr::from_ref(cell).cast()
}
