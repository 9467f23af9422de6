//! How each algorithm's settings go to the script, and how its state comes back.

use std::time::Duration;

use limiter_bucket::{BucketState, LeakyBucket, TokenBucket};
use limiter_core::backend::{Rate, Ticks};
use limiter_core::{Algorithm, Charge, ConfigError, Nanos, Quota};
use limiter_ipcooldown::{BanRule, BanState, BanSummary};
use limiter_store::backend::{Seats, Settings};
use limiter_window::{FixedWindow, FixedWindowState, SlidingLog, SlidingWindow};
use num_integer::Integer;
use sha2::{Digest, Sha256};

/// With debt of as much again, sums of these stay exact in Lua's doubles.
const MAX_PERMITS: u64 = 1_000_000_000_000_000;
const MAX_SPAN: Duration = Duration::from_secs(10 * 366 * 24 * 3600);

/// An algorithm that Redis can run: [`TokenBucket`], [`LeakyBucket`], [`FixedWindow`],
/// [`SlidingWindow`], [`SlidingLog`] or [`BanRule`].
///
/// Redis counts in microseconds. Periods, margins and bans must be whole ones, up to 10 years, and
/// counts at most 10^15.
pub trait RedisAlgorithm: Algorithm + Scripted + Into<Settings> {}

impl<A: Scripted + Into<Settings>> RedisAlgorithm for A {}

/// What the script says of a state: enough to decide one request as the whole state would.
pub(crate) type View = [u64; 6];

/// The other half of a file in `lua/`. Unnameable outside the crate, which seals the trait above.
pub trait Scripted: Algorithm {
    /// Names the algorithm in the script, in keys and in records.
    const LETTER: u8;
    /// How many numbers of a view the script sends.
    const VIEW_LEN: usize;
    /// Whether `n` requests are admitted just if `n` times the cost is.
    const ADDS_UP: bool = true;

    /// The arguments of the algorithm's Lua function.
    fn settings(&self) -> Result<Vec<u64>, ConfigError>;

    /// The state that `view` describes at `at`.
    fn restore(&self, view: View, at: Nanos) -> Self::State;

    /// When the window that holds `time` closes, if the script needs a calendar to know.
    fn calendar_edge_after(&self, _time: Nanos) -> Option<Nanos> {
        None
    }

    /// Roughly the most server time that one decision takes, with a bucket's as 1.
    fn effort(&self) -> usize {
        1
    }
}

pub(crate) fn from_micros(micros: u64) -> Nanos {
    Nanos(micros.saturating_mul(1_000))
}

fn micros(setting: &'static str, span: Nanos) -> Result<u64, ConfigError> {
    match (Duration::from(span), span.0.div_rem(&1_000)) {
        (span, (micros, 0)) if span <= MAX_SPAN => Ok(micros),
        (span, _) => {
            Err(ConfigError::new(setting, span, "whole microseconds up to 10 years, in Redis"))
        }
    }
}

fn count(setting: &'static str, count: u64) -> Result<u64, ConfigError> {
    match count {
        ..=MAX_PERMITS => Ok(count),
        _ => Err(ConfigError::new(setting, count, "at most 10^15, in Redis")),
    }
}

fn permits_and_period(quota: Quota) -> Result<(u64, u64), ConfigError> {
    Ok((count("permits", quota.permits())?, micros("period", quota.period_nanos())?))
}

fn lowest_terms(count: u64, micros: u64) -> (u64, u64) {
    let common = count.gcd(&micros);
    (count / common, micros / common)
}

/// A state in which each `(time, cost)` was admitted.
fn replay<A: Algorithm>(algorithm: &A, charges: &[(u64, u64)]) -> A::State {
    let mut state = algorithm.fresh();
    for &(at, cost) in charges.iter().filter(|&&(_, cost)| cost > 0) {
        algorithm.charge(&mut state, from_micros(at), cost);
    }
    state
}

/// A sliding limit's usage in two lumps: what has to expire before the request fits, and the rest.
fn two_lumps(view: View) -> [(u64, u64); 2] {
    let [used, newest_at, pivot_at, after_pivot, ..] = view;
    [(pivot_at, used.saturating_sub(after_pivot)), (newest_at, after_pivot)]
}

macro_rules! scripted_bucket {
    ($bucket:ty, $letter:literal, $size:literal) => {
        impl Scripted for $bucket {
            const LETTER: u8 = $letter;
            const VIEW_LEN: usize = 2;

            fn settings(&self) -> Result<Vec<u64>, ConfigError> {
                let (permits, period) = permits_and_period(self.quota())?;
                let size = count($size, self.max_cost())?;
                let rate = Rate::new(self.quota());
                if Duration::from(rate.time(rate.permit_ticks(size))) > 10 * MAX_SPAN {
                    return Err(ConfigError::new(
                        $size,
                        size,
                        "at most 100 years' worth, in Redis",
                    ));
                }
                let (permits, period) = lowest_terms(permits, period);
                Ok(vec![permits, period, size])
            }

            fn restore(&self, [whole, part, ..]: View, at: Nanos) -> BucketState {
                bucket_at(self.quota(), whole, part, at)
            }
        }
    };
}

scripted_bucket!(TokenBucket, b't', "burst");
scripted_bucket!(LeakyBucket, b'l', "capacity");

fn bucket_at(quota: Quota, whole: u64, part: u64, at: Nanos) -> BucketState {
    let rate = Rate::new(quota);
    let mut level = rate.permit_ticks(whole);
    if part > 0 {
        let (_, parts) = lowest_terms(quota.permits(), quota.period_nanos().0 / 1_000);
        level += Ticks::from(part) * (rate.permit_ticks(1) / Ticks::from(parts));
    }
    BucketState::drained_at(rate.time_ticks(at) + level)
}

impl Scripted for FixedWindow {
    const LETTER: u8 = b'f';
    const VIEW_LEN: usize = 2;

    fn settings(&self) -> Result<Vec<u64>, ConfigError> {
        let ((permits, period), edges) = (permits_and_period(self.quota())?, self.stored_edges());
        // The script only has to tell one calendar from another.
        let alignment = edges.own_calendar.map_or(edges.is_aligned.into(), |calendar| {
            let digest = Sha256::digest(calendar);
            2 + digest[..6].iter().fold(0, |number, &byte| number << 8 | u64::from(byte))
        });
        Ok(vec![permits, period, micros("margin", edges.margin)?, alignment])
    }

    fn restore(&self, [closes_at, used, ..]: View, _at: Nanos) -> FixedWindowState {
        FixedWindowState::stored(from_micros(closes_at), used)
    }

    fn calendar_edge_after(&self, time: Nanos) -> Option<Nanos> {
        self.calendar_closing_time(time)
    }
}

impl Scripted for SlidingWindow {
    const LETTER: u8 = b'w';
    const VIEW_LEN: usize = 4;

    fn settings(&self) -> Result<Vec<u64>, ConfigError> {
        let (permits, period) = permits_and_period(self.quota())?;
        let (margin, slots) = (self.margin_time().into(), self.slot_count());
        let span = period + micros("margin", margin)?;
        if slots > span {
            return Err(ConfigError::new("slots", slots, "at most one a microsecond, in Redis"));
        }
        let (pace, span) = lowest_terms(slots, span);
        Ok(vec![pace, span, permits, slots])
    }

    fn restore(&self, view: View, _at: Nanos) -> Self::State {
        replay(self, &two_lumps(view))
    }

    fn effort(&self) -> usize {
        2 + self.slot_count() as usize / 16
    }
}

impl Scripted for SlidingLog {
    const LETTER: u8 = b's';
    const VIEW_LEN: usize = 4;

    fn settings(&self) -> Result<Vec<u64>, ConfigError> {
        let (permits, period) = permits_and_period(self.quota())?;
        Ok(vec![permits, period + micros("margin", self.margin_time().into())?])
    }

    fn restore(&self, view: View, now: Nanos) -> Self::State {
        let mut log = self.fresh();
        for (at, cost) in two_lumps(view).into_iter().filter(|&(_, cost)| cost > 0) {
            self.charge_as_of(&mut log, now, from_micros(at), cost);
        }
        log
    }

    fn effort(&self) -> usize {
        8
    }
}

impl Scripted for BanRule {
    const LETTER: u8 = b'b';
    const VIEW_LEN: usize = 6;
    const ADDS_UP: bool = false;

    fn settings(&self) -> Result<Vec<u64>, ConfigError> {
        let (failures, period) = permits_and_period(self.quota())?;
        let (first, longest, factor) =
            (self.ban(0).into(), self.longest_ban().into(), self.growth());
        let (first, longest) = (micros("ban", first)?, micros("longest ban", longest)?);
        Ok(vec![failures, period, first, longest, factor.into()])
    }

    fn restore(&self, view: View, at: Nanos) -> BanState {
        let [attempts, _, _, served, _, may_succeed] = view;
        let [_, latest_attempt, banned_until, _, bans_forgotten_at, _] = view.map(from_micros);
        let bans_served = served.try_into().unwrap_or(u32::MAX);
        let being_checked = (may_succeed > 0 && banned_until > at).then_some(at);
        BanSummary {
            attempts,
            latest_attempt,
            banned_until,
            bans_served,
            bans_forgotten_at,
            being_checked,
        }
        .into()
    }

    fn effort(&self) -> usize {
        2 + self.quota().permits() as usize / 16
    }
}

impl Scripted for Seats {
    const LETTER: u8 = b'c';
    const VIEW_LEN: usize = 1;
    const ADDS_UP: bool = false;

    fn settings(&self) -> Result<Vec<u64>, ConfigError> {
        permits_and_period(self.quota()).map(|(seats, lease)| vec![seats, lease])
    }

    fn restore(&self, [taken, ..]: View, at: Nanos) -> Self::State {
        let mut held = self.fresh();
        self.open_receipt(
            &mut held,
            &Charge { at, cost: taken, reset_after: Nanos::ZERO, receipt: 0 },
        );
        held
    }

    fn effort(&self) -> usize {
        2 + self.max_cost() as usize / 128
    }
}
