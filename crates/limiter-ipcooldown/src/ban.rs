use std::time::Duration;

use limiter_core::{
    Algorithm, Allowed, Charge, ConfigError, Decision, Denied, Nanos, Quota, Reason,
};
use smallvec::SmallVec;

pub(crate) mod stored;

const MAX_FAILURES: u64 = 1_000;

/// An attempt that has been checked for this long is taken to have failed.
const LONGEST_CHECK: Nanos = Nanos(30_000_000_000);

/// The retry time while attempts are being checked: about as long as a password takes to hash.
const A_MOMENT: Nanos = Nanos(250_000_000);

/// After so many failures in a period, a ban. This is the rule of a [`Lockout`](crate::Lockout).
///
/// Every attempt is charged as a failure when it starts, and the one that reaches the limit starts
/// the ban. A success is a refund: it takes back that attempt, and any ban that it helped to start.
/// So while one of those attempts is still being checked, others are refused as [`Reason::Busy`],
/// and not told of a ban that may never be.
///
/// ```
/// use limiter_ipcooldown::BanRule;
/// use std::time::Duration;
///
/// let minutes = |n: u64| Duration::from_secs(n * 60);
/// let rule = BanRule::new("5/10min".parse()?, minutes(15))?.growing(2, minutes(45))?;
/// assert_eq!([0, 1, 2].map(|earlier_bans| rule.ban(earlier_bans)), [15, 30, 45].map(minutes));
/// # Ok::<(), limiter_ipcooldown::ConfigError>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BanRule {
    failures: Quota,
    first_ban: Nanos,
    factor: u32,
    longest_ban: Nanos,
}

/// What a [`BanRule`] remembers.
#[derive(Clone, Debug, Default)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct BanState {
    /// When each attempt that still counts began, oldest first.
    attempts: SmallVec<Nanos, 5>,
    /// The attempts that have an open receipt.
    being_checked: SmallVec<OpenAttempt, 1>,
    /// Zero when these attempts have started no ban.
    banned_until: Nanos,
    bans_served: u32,
    bans_forgotten_at: Nanos,
}

/// It is found by its receipt's number alone, so that ending it twice does no harm.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
struct OpenAttempt {
    began: Nanos,
    receipt: u64,
}

impl BanState {
    fn position_of(&self, charge: &Charge) -> Option<usize> {
        self.being_checked.iter().position(|open| open.receipt == charge.receipt)
    }
}

impl BanRule {
    /// Bans a key for `ban` once it has `failures.permits()` failures within `failures.period()`.
    ///
    /// # Errors
    ///
    /// If that is more than 1,000 failures, or `ban` is zero.
    pub fn new(failures: Quota, ban: Duration) -> Result<Self, ConfigError> {
        if failures.permits() > MAX_FAILURES {
            return Err(ConfigError::new(
                "failures",
                failures.permits(),
                format_args!("1 to {MAX_FAILURES}"),
            ));
        }
        if ban.is_zero() {
            return Err(ConfigError::new("ban", ban, "more than zero"));
        }
        Ok(Self { failures, first_ban: ban.into(), factor: 1, longest_ban: ban.into() })
    }

    /// Makes each repeat `factor` times as long, up to `longest`. A key's bans are forgotten once
    /// it has gone `longest` without one.
    ///
    /// ```
    /// # use limiter_ipcooldown::*;
    /// # use std::time::Duration;
    /// let rule = BanRule::new("5/10min".parse()?, Duration::from_secs(60))?.growing(4, Duration::from_secs(600))?;
    /// assert_eq!([0, 1, 2].map(|earlier| rule.ban(earlier).as_secs()), [60, 240, 600]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If `factor` is 0, or `longest` is below the first ban.
    pub fn growing(self, factor: u32, longest: Duration) -> Result<Self, ConfigError> {
        let first = Duration::from(self.first_ban);
        if factor == 0 {
            return Err(ConfigError::new("growth factor", factor, "at least 1"));
        }
        if longest < first {
            return Err(ConfigError::new(
                "longest ban",
                longest,
                format_args!("at least the first, {first:?}"),
            ));
        }
        Ok(Self { factor, longest_ban: longest.into(), ..self })
    }

    /// How long a ban lasts after `earlier_bans` that are not yet forgotten.
    pub fn ban(&self, earlier_bans: u32) -> Duration {
        let growth = u64::from(self.factor).saturating_pow(earlier_bans);
        Nanos(self.first_ban.0.saturating_mul(growth)).min(self.longest_ban).into()
    }

    /// How many times longer each repeat is. It is 1 unless bans are [growing](Self::growing).
    pub fn growth(&self) -> u32 {
        self.factor
    }

    /// The longest that a ban can grow to.
    pub fn longest_ban(&self) -> Duration {
        self.longest_ban.into()
    }

    /// How long a served ban is held against a key.
    fn memory(&self) -> Nanos {
        if self.factor > 1 { self.longest_ban } else { Nanos::ZERO }
    }

    /// Drops what no longer counts at `now`. A served ban wipes the attempts that caused it.
    fn catch_up(&self, state: &mut BanState, now: Nanos) {
        if now < state.banned_until {
            return;
        }
        if state.banned_until != Nanos::ZERO {
            *state = BanState {
                bans_served: state.bans_served.saturating_add(1),
                bans_forgotten_at: state.banned_until + self.memory(),
                ..BanState::default()
            };
        }
        if now >= state.bans_forgotten_at {
            state.bans_served = 0;
        }
        state.attempts.retain(|&at| now < at + self.failures.period_nanos());
        state.being_checked.retain(|open| now < open.began + self.failures.period_nanos());
    }

    fn ban_if_due(&self, state: &mut BanState, now: Nanos) {
        if state.banned_until == Nanos::ZERO
            && state.attempts.len() as u64 >= self.failures.permits()
        {
            state.banned_until = now + self.ban(state.bans_served).into();
        }
    }
}

impl Algorithm for BanRule {
    type State = BanState;

    const GROWS: bool = true;

    fn quota(&self) -> Quota {
        self.failures
    }

    fn fresh(&self) -> BanState {
        BanState::default()
    }

    fn check(&self, state: &BanState, now: Nanos, cost: u64) -> Decision {
        if now < state.banned_until {
            let may_succeed = |open: &OpenAttempt| {
                now < open.began + LONGEST_CHECK && state.attempts.contains(&open.began)
            };
            return Err(match state.banned_until - now {
                ban if state.being_checked.iter().any(may_succeed) => {
                    Denied::new(Reason::Busy, ban.min(A_MOMENT))
                }
                ban => Denied::new(Reason::Blocked, ban),
            });
        }
        let mut after = state.clone();
        self.charge(&mut after, now, cost);
        let remaining = self.failures.permits().saturating_sub(after.attempts.len() as u64);
        Ok(Allowed::new(remaining, self.idle_at(&after) - now))
    }

    fn charge(&self, state: &mut BanState, now: Nanos, cost: u64) {
        self.catch_up(state, now);
        let room = self.failures.permits().saturating_sub(state.attempts.len() as u64);
        state.attempts.extend((0..cost.min(room)).map(|_| now));
        self.ban_if_due(state, now);
    }

    fn idle_at(&self, state: &BanState) -> Nanos {
        if state.banned_until != Nanos::ZERO {
            return state.banned_until + self.memory();
        }
        let attempts_end = state.attempts.last().map(|&at| at + self.failures.period_nanos());
        attempts_end.unwrap_or_default().max(state.bans_forgotten_at)
    }

    fn refund(&self, state: &mut BanState, now: Nanos, charge: &Charge, amount: u64) {
        self.catch_up(state, now);
        let Some(open) = state.position_of(charge) else { return };
        let began = state.being_checked[open].began;
        let first = state.attempts.partition_point(|&at| at < began);
        let own = state.attempts[first..].iter().take_while(|&&at| at == began).count();
        state.attempts.drain(first..first + own.min(amount.try_into().unwrap_or(usize::MAX)));
        if (state.attempts.len() as u64) < self.failures.permits() && own > 0 {
            state.banned_until = Nanos::ZERO;
        }
    }

    fn open_receipt(&self, state: &mut BanState, charge: &Charge) {
        if charge.cost > 0 {
            state.being_checked.push(OpenAttempt { began: charge.at, receipt: charge.receipt });
        }
    }

    fn close_receipt(&self, state: &mut BanState, charge: &Charge) {
        if let Some(own) = state.position_of(charge).filter(|_| charge.cost > 0) {
            state.being_checked.remove(own);
        }
    }

    fn heap_bytes(&self, state: &BanState) -> usize {
        fn spilled<T, const N: usize>(list: &SmallVec<T, N>) -> usize {
            if list.spilled() { list.capacity() * size_of::<T>() } else { 0 }
        }
        spilled(&state.attempts) + spilled(&state.being_checked)
    }

    fn rescale(&self, old: &Self, state: &mut BanState, now: Nanos) {
        old.catch_up(state, now);
        self.ban_if_due(state, now);
    }
}
