use alloc::sync::Arc;

use super::ledger::Ledger;
use super::line::{Line, Signal, Ticket};
use crate::combining::{behind_waiters, under_block};
use crate::step::{Request, Verb, rescale};
use crate::{Algorithm, Allowed, Charge, Decision, Denied, Nanos, Reason};

/// An algorithm with the state that it keeps.
pub(crate) struct LimitState<A: Algorithm> {
    pub(crate) algorithm: A,
    pub(crate) state: A::State,
    /// What `reset` goes back to.
    pub(crate) unused: A::State,
    /// For a key: its settings were given to it, and do not follow its table's.
    pub(crate) has_own_settings: bool,
}

/// [`LimitState`] with the algorithm's type hidden.
pub(crate) trait AnyLimitState {
    fn check(&self, request: Request, at: Nanos) -> Decision;
    fn charge(&mut self, at: Nanos, cost: u64);
    fn open_receipt(&mut self, charge: &Charge);
    fn close_receipt(&mut self, at: Nanos, charge: &Charge, refund: u64);
}

impl<A: Algorithm> AnyLimitState for LimitState<A> {
    #[inline]
    fn check(&self, request: Request, at: Nanos) -> Decision {
        request.check(&self.algorithm, &self.state, at)
    }

    #[inline]
    fn charge(&mut self, at: Nanos, cost: u64) {
        self.algorithm.charge(&mut self.state, at, cost);
    }

    fn open_receipt(&mut self, charge: &Charge) {
        self.algorithm.open_receipt(&mut self.state, charge);
    }

    fn close_receipt(&mut self, at: Nanos, charge: &Charge, refund: u64) {
        if refund > 0 {
            self.algorithm.refund(&mut self.state, at, charge, refund);
        }
        self.algorithm.close_receipt(&mut self.state, charge);
    }
}

/// Everything that one limit knows, while its lock is held.
///
/// A method that returns a signal has changed the first waiter's prospects. The caller wakes that
/// waiter once it has let go of the lock.
pub(crate) struct Contents<M: ?Sized> {
    pub(crate) line: Line,
    pub(crate) ledger: Ledger,
    pub(crate) limit: M,
}

pub(crate) type AnyContents = Contents<dyn AnyLimitState>;

impl<M: AnyLimitState + ?Sized> Contents<M> {
    /// Decides at once, behind any waiters.
    #[inline(always)]
    pub(crate) fn decide(&mut self, request: Request) -> Decision {
        let now = self.line.now();
        let decision = if self.line.is_quiet() {
            self.limit.check(request, now)
        } else {
            self.check_in_line(request)
        };
        if decision.is_ok() && request.charges() {
            self.limit.charge(now, request.cost);
            self.line.forbid_backdating();
        }
        decision
    }

    fn check_in_line(&self, request: Request) -> Decision {
        if request.verb == Verb::TakeOrQueue && self.line.is_catching_up() {
            // Only the queue's path can backdate a charge.
            return Err(Denied::new(Reason::Queued, Nanos::TICK));
        }
        let alone = self.check_alone(request, self.line.now());
        if self.line.has_waiter_before(Ticket::LAST) {
            self.behind_waiters(alone, request.cost)
        } else {
            alone
        }
    }

    /// The decision as of `at`, if nobody were waiting.
    pub(crate) fn check_alone(&self, request: Request, at: Nanos) -> Decision {
        let block = self.line.blocked_until - at;
        under_block(self.limit.check(request, at + block), request.cost, block)
    }

    pub(crate) fn behind_waiters(&self, alone: Decision, cost: u64) -> Decision {
        behind_waiters(alone, cost, self.line.head_due - self.line.now())
    }

    /// Charges a request that passed at `at`, and describes the limit as of now.
    pub(crate) fn grant(
        &mut self,
        at: Nanos,
        cost: u64,
        ticket: Ticket,
        passed: Allowed,
    ) -> Allowed {
        if cost == 0 {
            return passed;
        }
        self.limit.charge(at, cost);
        self.line.record_charge(at, ticket);
        match self.line.now() {
            now if now == at => passed,
            now => self.limit.check(Request::peek(0), now).unwrap_or(passed),
        }
    }

    /// Gives a receipt for `cost` of what has just been granted.
    pub(crate) fn open_receipt(&mut self, at: Nanos, cost: u64, passed: Allowed) -> Charge {
        let charge = self.ledger.open(at, cost, passed.reset_after);
        self.limit.open_receipt(&charge);
        charge
    }

    pub(crate) fn settle(&mut self, charge: &Charge, actual: u64) -> Option<Arc<Signal>> {
        let (is_valid, now) = (self.ledger.close(charge), self.line.write_time());
        if actual > charge.cost {
            self.limit.charge(now, actual - charge.cost);
            self.line.forbid_backdating();
        }
        if is_valid {
            self.limit.close_receipt(now, charge, charge.cost.saturating_sub(actual));
        }
        (is_valid && actual < charge.cost).then(|| self.line.disturb())?
    }
}

impl<A: Algorithm> Contents<LimitState<A>> {
    pub(super) fn new(limit: LimitState<A>, now: Nanos) -> Self {
        let mut line = Line::default();
        line.advance(now);
        line.forbid_backdating();
        Self { line, ledger: Ledger::default(), limit }
    }

    pub(crate) fn block_for(&mut self, duration: Nanos) {
        let (from, until) = (self.line.write_time(), self.line.now() + duration);
        if until > from {
            self.limit.algorithm.hold(&mut self.limit.state, from, until);
            self.line.blocked_until = until;
        }
    }

    pub(crate) fn reset(&mut self) -> Option<Arc<Signal>> {
        self.limit.state = self.limit.unused.clone();
        self.line.blocked_until = Nanos::ZERO;
        self.ledger.void_open_receipts();
        self.line.disturb()
    }

    pub(crate) fn reconfigure(&mut self, algorithm: &A) -> Option<Arc<Signal>> {
        if *algorithm == self.limit.algorithm {
            return None;
        }
        let limit = &mut self.limit;
        if !rescale(algorithm, &limit.algorithm, &mut limit.state, self.line.write_time()) {
            self.ledger.void_open_receipts();
        }
        rescale(algorithm, &limit.algorithm, &mut limit.unused, self.line.now());
        limit.algorithm = algorithm.clone();
        self.line.disturb()
    }

    /// When the block, if any, has ended and the state can be dropped.
    #[cfg(feature = "std")]
    pub(crate) fn forget_at(&self) -> Nanos {
        self.limit.algorithm.forget_at(&self.limit.state).max(self.line.blocked_until)
    }
}
