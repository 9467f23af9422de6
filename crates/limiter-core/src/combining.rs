//! What every store does with an algorithm's decision: under a block, behind waiters, among others.

use crate::step::Request;
use crate::{Algorithm, Allowed, Decision, Denied, Nanos, Reason};

/// Decides a request without charging it. `state` is as of the end of the key's block, which is
/// `block` after `now`. A request that `is_paced` is refused rather than admitted with a delay.
pub fn decide<A: Algorithm>(
    algorithm: &A,
    state: &A::State,
    now: Nanos,
    block: Nanos,
    cost: u64,
    is_paced: bool,
) -> Decision {
    let request = if is_paced { Request::take_or_queue(cost) } else { Request::take(cost) };
    under_block(request.check(algorithm, state, now + block), cost, block)
}

/// The decision now, given the decision for when a block ends.
pub(crate) fn under_block(after_block: Decision, cost: u64, block: Nanos) -> Decision {
    match after_block {
        decision if block == Nanos::ZERO => decision,
        Ok(allowed) if cost == 0 => Ok(Allowed::new(0, block + allowed.reset_after)),
        Ok(_) => Err(Denied::new(Reason::Blocked, block)),
        Err(denied) if denied.reason == Reason::TooLarge => Err(denied),
        Err(denied) => Err(Denied::new(Reason::Blocked, block + denied.wait)),
    }
}

/// The decision of a request that has waiters ahead of it, given its decision without them. The
/// first of them expects its permits in `head_wait`.
pub fn behind_waiters(alone: Decision, cost: u64, head_wait: Nanos) -> Decision {
    let head_wait = head_wait.max(Nanos::TICK);
    match alone {
        Ok(allowed) if cost == 0 => Ok(Allowed { remaining: 0, ..allowed }),
        Ok(allowed) => {
            Err(Denied { degraded: allowed.degraded, ..Denied::new(Reason::Queued, head_wait) })
        }
        Err(denied) => Err(Denied { wait: denied.wait.max(head_wait), ..denied }),
    }
}

/// The refusal to give for several: one that no waiting can cure, or else the one with the longest
/// retry time. The earlier limit wins a tie.
pub fn worst_refusal(refusals: impl IntoIterator<Item = Denied>) -> Option<Denied> {
    refusals.into_iter().max_by_key(|denied| {
        let is_final = denied.wait == Nanos::NEVER && denied.reason != Reason::Busy;
        (denied.reason == Reason::TooLarge, is_final, denied.wait, usize::MAX - denied.limit())
    })
}

/// The retry time, or [`Nanos::NEVER`].
#[inline]
pub fn retry_time(denied: Denied) -> Nanos {
    denied.wait
}
