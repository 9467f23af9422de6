use limiter_core::{Nanos, Outage};
use limiter_store::backend::{Action, Demand, Goal, Mark, Verdict};

use super::spec::Reading;
use super::step::ScriptStep;
use crate::algorithm::{View, from_micros};

const BAD_VALUE: u16 = u16::MAX;
const REJECTED: u16 = u16::MAX - 1;
const CALENDAR_WANTED: u16 = u16::MAX - 2;
/// No number that the script computes from a sound record reaches this.
const INEXACT: u64 = 1 << 53;

/// Why a step was not taken.
#[derive(Clone, Copy)]
pub(crate) enum Failure {
    Outage(Outage),
    /// The server refused one of the step's commands.
    Rejected,
    /// The step can be sent again, with the calendar of this time.
    CalendarWanted(Nanos),
}

impl From<Outage> for Failure {
    fn from(outage: Outage) -> Self {
        Self::Outage(outage)
    }
}

/// What a run of the script returned, read one step at a time.
pub(crate) struct ScriptReply<'a> {
    clock: u64,
    rest: &'a [u8],
}

impl<'a> ScriptReply<'a> {
    pub(crate) fn new(bytes: &'a [u8]) -> Self {
        let mut reply = Self { clock: 0, rest: bytes };
        // A reply without a time has no steps either, and each of them reports that.
        reply.clock = reply.take().map_or(0, u64::from_le_bytes);
        reply
    }

    /// The server's clock.
    pub(crate) fn clock(&self) -> Nanos {
        from_micros(self.clock)
    }

    /// Passes `each` what came of each of `times` equal steps: `None` if they decide nothing.
    pub(crate) fn read(
        &mut self,
        step: &ScriptStep,
        times: usize,
        mut each: impl FnMut(Result<Option<Verdict>, Failure>),
    ) {
        if let Action::Turn(turn) = step.action {
            return each(self.count().map(|passed| turn.verdict(passed > 0)));
        }
        let (clock, outcome) = (self.clock, self.reading(step));
        let (Ok(Some((reading, ledger))), &Action::Decide(demand)) = (&outcome, &step.action)
        else {
            let failure = outcome.err();
            return (0..times).for_each(|_| each(failure.map_or(Ok(None), Err)));
        };
        let (at, block) = (reading.now, reading.block);
        let (lag, cost, [epoch, tag]) = (from_micros(clock) - at, demand.cost, *ledger);
        step.spec.replay(reading, demand, times, &mut |decision| {
            let verdict = |decision: limiter_core::Decision| {
                let is_held = demand.goal == Goal::Reserve && (reading.granted > 0 || cost == 0);
                let reset_after =
                    decision.map_or(Nanos::ZERO, |allowed| allowed.reset_after().into());
                let mark = is_held.then_some(Mark { at, cost, reset_after, epoch, tag });
                Some(Verdict { decision, at, lag, block, mark })
            };
            each(decision.map(verdict).map_err(Failure::Outage));
        });
    }

    /// The number that every step's reply starts with.
    fn count(&mut self) -> Result<u16, Failure> {
        match u16::from_le_bytes(self.take()?) {
            BAD_VALUE => Err(Outage::BadValue.into()),
            REJECTED => Err(Failure::Rejected),
            CALENDAR_WANTED => {
                Err(Failure::CalendarWanted(from_micros(u64::from_le_bytes(self.take()?))))
            }
            count => Ok(count),
        }
    }

    fn reading(&mut self, step: &ScriptStep) -> Result<Option<(Reading, [u64; 2])>, Failure> {
        let (granted, &Action::Decide(Demand { goal, .. })) = (self.count()?.into(), &step.action)
        else {
            return Ok(None);
        };
        let (mut times, mut view, mut ledger) = ([0; 2], View::default(), [0; 2]);
        let ledger_len = if goal == Goal::Reserve { ledger.len() } else { 0 };
        let mut is_sound = true;
        for number in
            times.iter_mut().chain(&mut view[..step.spec.view_len]).chain(&mut ledger[..ledger_len])
        {
            *number = u64::from_le_bytes(self.take()?);
            is_sound &= *number < INEXACT;
        }
        let [now, at] = times.map(from_micros);
        is_sound
            .then_some(Some((Reading { granted, now, block: at - now, view }, ledger)))
            .ok_or(Outage::BadValue.into())
    }

    fn take<const N: usize>(&mut self) -> Result<[u8; N], Outage> {
        let (taken, rest) = self.rest.split_first_chunk().ok_or(Outage::Rejected)?;
        self.rest = rest;
        Ok(*taken)
    }
}
