//! The one step that every store takes: check, then charge.

use crate::context::Context;
use crate::{Algorithm, Allowed, Decision, Denied, Nanos, Reason};

/// A request that is answered at once.
///
/// Its path is inlined by force. A decision that crosses a call is written field by field and read
/// back in wider loads, and that stall costs more than all the arithmetic.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Request {
    pub(crate) cost: u64,
    /// The longest [`Allowed::delay`] that the caller accepts.
    pub(crate) max_delay: Nanos,
    pub(crate) verb: Verb,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verb {
    Peek,
    Take,
    /// A refusal is not final: the caller will join the queue.
    TakeOrQueue,
}

impl Request {
    #[inline]
    pub(crate) fn take(cost: u64) -> Self {
        Self { cost, max_delay: Nanos::NEVER, verb: Verb::Take }
    }

    /// For a caller that will queue, rather than be charged for work that cannot start yet.
    #[inline]
    pub(crate) fn take_or_queue(cost: u64) -> Self {
        Self { cost, max_delay: Nanos::ZERO, verb: Verb::TakeOrQueue }
    }

    #[inline]
    pub(crate) fn peek(cost: u64) -> Self {
        Self { verb: Verb::Peek, ..Self::take(cost) }
    }

    #[inline]
    pub(crate) fn charges(self) -> bool {
        self.verb != Verb::Peek && self.cost > 0
    }

    /// Reports `decision` if it is final.
    #[inline(always)]
    pub(crate) fn conclude(self, context: &Context, decision: Decision) -> Decision {
        match (self.verb, decision) {
            (Verb::Peek, _) | (Verb::TakeOrQueue, Err(_)) => decision,
            _ => context.report(decision),
        }
    }

    #[inline(always)]
    pub(crate) fn check<A: Algorithm>(
        self,
        algorithm: &A,
        state: &A::State,
        now: Nanos,
    ) -> Decision {
        if self.cost == 0 {
            // Nothing is asked for, so this passes even in debt.
            let remaining = algorithm.check(state, now, 0).map_or(0, |allowed| allowed.remaining);
            return Ok(Allowed::new(remaining, algorithm.idle_at(state) - now));
        }
        if self.cost > algorithm.max_cost() {
            return Err(Denied::new(Reason::TooLarge, Nanos::NEVER));
        }
        let decision = algorithm.check(state, now, self.cost);
        if self.max_delay == Nanos::NEVER {
            return decision;
        }
        match decision {
            Ok(allowed) if allowed.delay <= self.max_delay => decision,
            Ok(allowed) => Err(Denied::limited(allowed.delay - self.max_delay)),
            Err(denied) if denied.wait == Nanos::NEVER => decision,
            Err(denied) => {
                let once_it_fits = algorithm.check(state, now + denied.wait, self.cost);
                let delay = once_it_fits.map_or(Nanos::ZERO, |allowed| allowed.delay);
                Err(Denied::new(denied.reason, denied.wait + (delay - self.max_delay)))
            }
        }
    }

    #[inline(always)]
    pub(crate) fn apply<A: Algorithm>(
        self,
        algorithm: &A,
        state: &mut A::State,
        now: Nanos,
    ) -> Decision {
        let allowed = self.check(algorithm, state, now)?;
        if self.charges() {
            algorithm.charge(state, now, self.cost);
        }
        Ok(allowed)
    }
}

/// Moves `state` to new settings, and says whether anything was left to move. What has expired under
/// the old ones stays expired.
pub fn rescale<A: Algorithm>(new: &A, old: &A, state: &mut A::State, now: Nanos) -> bool {
    let is_live = old.forget_at(state) > now;
    if is_live {
        new.rescale(old, state, now);
    } else {
        *state = new.fresh();
    }
    is_live
}
