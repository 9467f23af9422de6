//! Fairness among the processes that wait for one key. `limiter-redis` has the same in Lua.
//!
//! Left alone, permits go to whoever asks first after they come: the nearest process, and the smallest
//! cost. So while any process waits, the store counts the permits that each has had. One that is too
//! far ahead of another that still waits is refused, and the permits pile up for that other.

use limiter_core::Nanos;

/// Further processes are not counted, and compete freely.
const MOST_PROCESSES: usize = 128;
/// A process that waits again within this time keeps its count.
const MEMORY: Nanos = Nanos(5_000_000_000);

/// A step on the turns of a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Turn {
    /// Whose it is. Like `plan`, it is below 2^52.
    pub process: u64,
    /// Only those that wait under one plan take turns: a stricter one must not hold up the rest.
    pub plan: u64,
    /// How many permits a process may be ahead of another that waits.
    pub allowance: u64,
    /// What it does.
    pub kind: TurnKind,
}

/// What a [`Turn`] does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TurnKind {
    /// Unless the job has been vetoed, counts a request, or vetoes the job if it is out of turn.
    Take {
        /// The request's cost.
        cost: u64,
        /// Whether the process has no waiter after this one.
        is_last: bool,
    },
    /// The process waits for this long from now, up to a few seconds. It has no verdict.
    Wait(Nanos),
}

#[derive(Clone, Debug, Default)]
#[cfg_attr(feature = "bytes", derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct Turns(Vec<Share>);

#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "bytes", derive(serde::Serialize, serde::Deserialize))]
struct Share {
    process: u64,
    plan: u64,
    served: u64,
    waits_until: Nanos,
}

impl Turns {
    /// Whether the process may go on.
    pub(crate) fn take(&mut self, turn: Turn, now: Nanos) -> bool {
        let Turn { process, plan, allowance, kind } = turn;
        self.0.retain(|share| share.waits_until + MEMORY > now);
        let own = self.0.iter().position(|it| (it.process, it.plan) == (process, plan));
        if own.is_none() && self.0.len() >= MOST_PROCESSES {
            return true;
        }
        let others = self.0.iter().filter(|it| it.process != process && it.plan == plan);
        let most = others.clone().map(|it| it.served).max();
        let least = others.filter(|it| it.waits_until > now).map(|it| it.served).min();
        let new = Share { process, plan, served: least.or(most).unwrap_or(0), waits_until: now };
        let mut share = own.map_or(new, |own| self.0[own]);
        let is_waiting = share.waits_until > now;
        match kind {
            TurnKind::Wait(time) => {
                // Time spent away earns no more than the allowance.
                let floor = if is_waiting { 0 } else { new.served.saturating_sub(allowance) };
                (share.served, share.waits_until) = (share.served.max(floor), now + time);
            }
            _ if least.is_some_and(|it| share.served > it.saturating_add(allowance)) => {
                return false;
            }
            _ if least.is_none() && !is_waiting => return true,
            TurnKind::Take { cost, is_last } => {
                share.served = share.served.saturating_add(cost);
                share.waits_until = if is_last { now } else { share.waits_until.max(now) };
            }
        }
        match own {
            Some(own) => self.0[own] = share,
            None => self.0.push(share),
        }
        true
    }

    pub(crate) fn forget_at(&self) -> Nanos {
        self.0.iter().map(|share| share.waits_until + MEMORY).max().unwrap_or_default()
    }
}
