//! An algorithm as the store sees it. The script only changes the state; the fields of each
//! decision come from the same code as in memory.

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use limiter_core::{Allowed, ConfigError, Decision, Denied, Nanos, Outage, Quota, Reason};

use crate::RedisAlgorithm;
use crate::algorithm::from_micros;
use crate::script::{Demand, Reading};

/// The format of a record that holds nothing but a plain state.
const PLAIN_FORMAT: u8 = 1;

/// How far the server's clock may be behind what is thought, before it has to ask for a calendar.
const CLOCK_SLACK: Nanos = Nanos(3_600_000_000_000);

/// Settings that Redis can run, with the algorithm's type hidden so that one call can mix them.
pub(crate) struct Rule {
    /// How a record under these settings begins.
    pub(crate) head: Box<[u8]>,
    pub(crate) quota: Quota,
    pub(crate) max_cost: u64,
    pub(crate) view_len: usize,
    pub(crate) effort: usize,
    pub(crate) adds_up: bool,
    pub(crate) tracks_receipts: bool,
    algorithm: Box<dyn Replay>,
}

impl Rule {
    pub(crate) fn new<A: RedisAlgorithm>(algorithm: A) -> Result<Arc<Self>, ConfigError> {
        let settings = algorithm.settings()?.into_iter().flat_map(u64::to_le_bytes);
        Ok(Arc::new(Self {
            head: [PLAIN_FORMAT, A::LETTER].into_iter().chain(settings).collect(),
            quota: algorithm.quota(),
            max_cost: algorithm.max_cost(),
            view_len: A::VIEW_LEN,
            effort: algorithm.effort(),
            adds_up: A::ADDS_UP,
            tracks_receipts: A::TRACKS_RECEIPTS,
            // The server's clock is the only one that counts.
            algorithm: Box::new(algorithm.with_wall_clock(None)),
        }))
    }

    pub(crate) fn algorithm<A: RedisAlgorithm>(&self) -> &A {
        let algorithm: &dyn Any = &*self.algorithm;
        algorithm.downcast_ref().expect("a limiter's rules are all of its own algorithm")
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        std::ptr::eq(self, other) || self.head == other.head
    }

    /// If windows follow a calendar: a time over a period before `time`, and the next four edges.
    pub(crate) fn calendar(&self, time: Nanos) -> Option<[Nanos; 5]> {
        let mut edges = [time - self.quota.period_nanos() - CLOCK_SLACK; 5];
        for index in 1..edges.len() {
            edges[index] = self.algorithm.next_edge(edges[index - 1])?;
        }
        Some(edges)
    }

    /// Passes `each` the decisions of `times` equal requests, of which the script granted the first
    /// `reading.granted`.
    pub(crate) fn replay(
        &self,
        reading: &Reading,
        demand: Demand,
        times: usize,
        each: &mut dyn FnMut(Result<Decision, Outage>),
    ) {
        self.algorithm.replay(reading, demand, times, each);
    }
}

trait Replay: Any + Send + Sync {
    fn next_edge(&self, time: Nanos) -> Option<Nanos>;

    fn replay(
        &self,
        reading: &Reading,
        demand: Demand,
        times: usize,
        each: &mut dyn FnMut(Result<Decision, Outage>),
    );
}

impl<A: RedisAlgorithm> Replay for A {
    fn next_edge(&self, time: Nanos) -> Option<Nanos> {
        self.calendar_edge_after(time)
    }

    fn replay(
        &self,
        reading: &Reading,
        demand: Demand,
        times: usize,
        each: &mut dyn FnMut(Result<Decision, Outage>),
    ) {
        let at = from_micros(reading.at);
        let block = at - from_micros(reading.now);
        let mut state = self.restore(reading.view, at);
        for turn in 0..times {
            let decision = if demand.cost == 0 {
                let remaining = self.check(&state, at, 0).map_or(0, |ok| ok.remaining());
                let reset_after = block + (self.idle_at(&state) - at);
                Ok(Allowed::new(if block == Nanos::ZERO { remaining } else { 0 }, reset_after))
            } else {
                behind_block(block, check(self, &state, at, demand))
            };
            let is_granted = turn < reading.granted;
            if is_granted && decision.is_ok() {
                self.charge(&mut state, at, demand.cost);
            }
            // The two halves disagree only about a record that neither of them wrote.
            let agrees = is_granted == decision.is_ok() || !is_granted && !demand.must_charge();
            each(if agrees { Ok(in_whole_micros(decision)) } else { Err(Outage::BadValue) });
        }
    }
}

fn check<A: RedisAlgorithm>(rule: &A, state: &A::State, at: Nanos, demand: Demand) -> Decision {
    if demand.cost > rule.max_cost() {
        return Err(Denied::new(Reason::TooLarge, Nanos::NEVER));
    }
    let decision = rule.check(state, at, demand.cost);
    if !demand.is_paced {
        return decision;
    }
    let wait = decision.err().map_or(Nanos::ZERO, wait_of);
    let once_it_fits = rule.check(state, at + wait, demand.cost);
    match once_it_fits.map_or(Duration::ZERO, |allowed| allowed.delay()) {
        Duration::ZERO => decision,
        delay => Err(Denied::limited(wait + delay.into())),
    }
}

fn behind_block(block: Nanos, decision: Decision) -> Decision {
    match decision {
        _ if block == Nanos::ZERO => decision,
        Ok(_) => Err(Denied::new(Reason::Blocked, block)),
        Err(denied) if denied.reason() == Reason::TooLarge => decision,
        Err(denied) => Err(Denied::new(Reason::Blocked, block + wait_of(denied))),
    }
}

pub(crate) fn wait_of(denied: Denied) -> Nanos {
    denied.retry_after().map_or(Nanos::NEVER, Nanos::from)
}

/// Rounds up to the server's tick, since nothing can pass between two of them.
fn in_whole_micros(decision: Decision) -> Decision {
    let up = |time: Nanos| time.0.checked_next_multiple_of(1_000).map_or(Nanos::NEVER, Nanos);
    match decision {
        Ok(ok) => Ok(Allowed::new(ok.remaining(), up(ok.reset_after().into()))
            .with_delay(up(ok.delay().into()))),
        Err(denied) => Err(Denied::new(denied.reason(), up(wait_of(denied)))),
    }
}
