//! A limit as the script sees it. The script only changes the state; the fields of each decision come
//! from the same code as in memory.

use std::sync::Arc;

use limiter_bucket::LeakyBucket;
use limiter_core::backend::{decide, retry_time};
use limiter_core::{Algorithm, Allowed, ConfigError, Decision, Denied, Nanos, Outage};
use limiter_store::backend::{Demand, Goal, Lane, LimitSpec, Settings};
use limiter_window::SlidingLog;

use crate::algorithm::{Scripted, View, from_micros};

/// The format of a record that holds nothing but a plain state.
const PLAIN_FORMAT: u8 = 1;

/// How far the server's clock may be behind what is thought, before it has to ask for a calendar.
const CLOCK_SLACK: Nanos = Nanos(3_600_000_000_000);

/// A key as the script found it, before any charge.
pub(super) struct Reading {
    pub(super) granted: usize,
    pub(super) now: Nanos,
    /// How much longer the key is blocked. The view is as of the end of that.
    pub(super) block: Nanos,
    pub(super) view: View,
}

/// Settings that Redis can run, with the algorithm's type hidden so that one call can mix them.
pub(crate) struct ScriptSpec {
    /// How a record under these settings begins.
    pub(super) head: Box<[u8]>,
    /// In microseconds: the period, and the spans of a [`Lane::OneOf`] or else zeros.
    pub(super) lane: [u64; 3],
    pub(super) max_cost: u64,
    pub(super) view_len: usize,
    pub(super) effort: usize,
    adds_up: bool,
    algorithm: Box<dyn Replay>,
}

impl ScriptSpec {
    pub(crate) fn new(spec: &LimitSpec) -> Result<Arc<Self>, ConfigError> {
        // The server's clock is the only one that counts.
        match spec.settings.with_wall_clock(None) {
            Settings::TokenBucket(it) => Self::of(it, &spec.lane),
            Settings::LeakyBucket(it) => Self::of(it, &spec.lane),
            Settings::FixedWindow(it) => Self::of(it, &spec.lane),
            Settings::SlidingWindow(it) => Self::of(it, &spec.lane),
            Settings::SlidingLog(it) => Self::of(it, &spec.lane),
            Settings::BanRule(it) => Self::of(it, &spec.lane),
            Settings::Seats(it) => Self::of(it, &spec.lane),
        }
    }

    fn of<A: Scripted>(algorithm: A, lane: &Lane) -> Result<Arc<Self>, ConfigError> {
        let settings = algorithm.settings()?.into_iter().flat_map(u64::to_le_bytes);
        let [low, high] = match lane {
            Lane::Only => [0; 2],
            Lane::OneOf(spans) => [spans.start.0 / 1_000, (spans.end.0 / 1_000).clamp(1, 1 << 53)],
        };
        Ok(Arc::new(Self {
            head: [PLAIN_FORMAT, A::LETTER].into_iter().chain(settings).collect(),
            lane: [algorithm.quota().period_nanos().0 / 1_000, low, high],
            max_cost: algorithm.max_cost(),
            view_len: A::VIEW_LEN,
            effort: algorithm.effort() + usize::from(high > 0),
            adds_up: A::ADDS_UP,
            algorithm: Box::new(algorithm),
        }))
    }

    pub(crate) fn letter(&self) -> u8 {
        self.head[1]
    }

    /// Whether `n` requests are admitted just if `n` times the cost is. A leaky bucket admits only one that
    /// accepts no delay.
    pub(super) fn adds_up(&self, is_paced: bool) -> bool {
        self.adds_up && !(is_paced && self.letter() == LeakyBucket::LETTER)
    }

    /// Whether a step on it writes with one command, and so fails whole.
    pub(crate) fn is_one_value(&self) -> bool {
        self.letter() != SlidingLog::LETTER
    }

    pub(super) fn is(&self, other: &Self) -> bool {
        std::ptr::eq(self, other) || (&self.head, self.lane) == (&other.head, other.lane)
    }

    /// If windows follow a calendar: a time over a period before `time`, and the next four edges.
    pub(super) fn calendar(&self, time: Nanos) -> Option<[Nanos; 5]> {
        let mut edges = [time - from_micros(self.lane[0]) - CLOCK_SLACK; 5];
        for index in 1..edges.len() {
            edges[index] = self.algorithm.next_edge(edges[index - 1])?;
        }
        Some(edges)
    }

    /// Passes `each` the decisions of `times` equal requests, of which the script granted the first
    /// `reading.granted`.
    pub(super) fn replay(&self, reading: &Reading, demand: Demand, times: usize, each: Each<'_>) {
        self.algorithm.replay(reading, demand, times, each);
    }
}

type Each<'a> = &'a mut dyn FnMut(Result<Decision, Outage>);

trait Replay: Send + Sync {
    fn next_edge(&self, time: Nanos) -> Option<Nanos>;
    fn replay(&self, reading: &Reading, demand: Demand, times: usize, each: Each<'_>);
}

impl<A: Scripted> Replay for A {
    fn next_edge(&self, time: Nanos) -> Option<Nanos> {
        self.calendar_edge_after(time)
    }

    fn replay(&self, reading: &Reading, demand: Demand, times: usize, each: Each<'_>) {
        let Reading { granted, now, block, view } = *reading;
        let must_charge = demand.goal >= Goal::Take && demand.cost > 0 && !demand.is_guarded;
        let mut state = self.restore(view, now + block);
        for turn in 0..times {
            let decision = decide(self, &state, now, block, demand.cost, demand.is_paced);
            let is_granted = turn < granted;
            if is_granted && decision.is_ok() && turn + 1 < times {
                self.charge(&mut state, now, demand.cost);
            }
            // The two halves disagree only about a record that neither of them wrote.
            let agrees = is_granted == decision.is_ok() || !is_granted && !must_charge;
            each(if agrees { Ok(in_whole_micros(decision)) } else { Err(Outage::BadValue) });
        }
    }
}

/// Rounds up to the server's tick, since nothing can pass between two of them.
fn in_whole_micros(decision: Decision) -> Decision {
    let up = |time: Nanos| time.0.checked_next_multiple_of(1_000).map_or(Nanos::NEVER, Nanos);
    match decision {
        Ok(ok) => Ok(Allowed::new(ok.remaining(), up(ok.reset_after().into()))
            .with_delay(up(ok.delay().into()))),
        Err(denied) => Err(Denied::new(denied.reason(), up(retry_time(denied)))),
    }
}
