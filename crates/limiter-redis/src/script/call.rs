use std::time::Duration;

use limiter_core::Nanos;
use limiter_store::backend::Action;
use redis::Cmd;

use super::{HASH, SOURCE, Step};

/// A cost above this can never fit, and as debt it is the most that a key keeps.
const MAX_COST: u64 = 2_000_000_000_000_000;
const END_OF_TIME: u64 = 8_000_000_000_000_000;

/// When a call is made.
#[derive(Clone, Copy, Default)]
pub(crate) struct Moment {
    /// On the clock that a step's `start` was read from.
    pub(crate) local: Nanos,
    /// What the server's clock is thought to read.
    pub(crate) server: Nanos,
    /// What the script is to use in place of the server's clock.
    pub(crate) injected: Option<Duration>,
}

/// The keys and arguments of one run of the script.
#[derive(Default)]
pub(crate) struct Call<'a> {
    runs: Vec<Run<'a>>,
    keys: Vec<&'a [u8]>,
}

/// Consecutive keys that take the same step, which the script then reads only once.
struct Run<'a> {
    step: &'a Step,
    keys: u16,
    times: u16,
    first_guard: u16,
}

impl<'a> Call<'a> {
    /// Adds `times` equal steps. `earlier` steps of the same job have been added just before.
    pub(crate) fn push(&mut self, step: &'a Step, times: usize, earlier: usize) {
        let narrow = |count: usize| u16::try_from(count).expect("a batch is small");
        self.keys.push(&step.key.bytes);
        let first_guard = match step.action {
            Action::Decide(demand) if demand.is_guarded => narrow(self.keys.len() - earlier),
            _ => 0,
        };
        let new = Run { step, keys: 1, times: narrow(times), first_guard };
        match self.runs.last_mut() {
            Some(run)
                if (run.times, run.first_guard) == (new.times, first_guard)
                    && run.step.is_like(step) =>
            {
                run.keys += 1;
            }
            _ => self.runs.push(new),
        }
    }

    pub(crate) fn by_hash(&self, moment: Moment) -> Cmd {
        self.command("EVALSHA", &HASH, moment)
    }

    /// For a server that may not have the script. It keeps it from then on.
    pub(crate) fn with_source(&self, moment: Moment) -> Cmd {
        self.command("EVAL", SOURCE, moment)
    }

    fn command(&self, name: &str, script: &str, moment: Moment) -> Cmd {
        let key_bytes: usize = self.keys.iter().map(|key| key.len()).sum();
        let arguments = 4 + self.keys.len() + self.runs.len();
        let mut command = Cmd::with_capacity(arguments, 80 + key_bytes + 128 * self.runs.len());
        command.arg(name).arg(script).arg(self.keys.len());
        for key in &self.keys {
            command.arg(key);
        }

        let mut bytes = Vec::with_capacity(128);
        let injected = moment.injected.map(|time| time.as_micros().min(END_OF_TIME.into()) as u64);
        bytes.push(injected.is_some().into());
        // The nonce, plus a step's index, names a key's life.
        put(&mut bytes, [injected.unwrap_or(0), fastrand::u64(..1 << 52)]);
        command.arg(&bytes);
        for run in &self.runs {
            bytes.clear();
            run.write(&mut bytes, moment);
            command.arg(&bytes);
        }
        command
    }
}

impl Run<'_> {
    fn write(&self, bytes: &mut Vec<u8>, moment: Moment) {
        let Step { rule, start, action, calendar_at, .. } = self.step;
        let (code, is_paced, amount, as_of) = match *action {
            _ if self.step.rehearses => (9, false, 0, 0),
            Action::Decide(demand) => (
                demand.goal as u8,
                demand.is_paced,
                demand.cost.min(MAX_COST),
                demand.as_of.0.div_ceil(1_000),
            ),
            Action::Settle { actual, .. } => (5, false, actual.min(MAX_COST), 0),
            Action::Renew(_) => (6, false, 0, 0),
            Action::Block(time) => (7, false, time.0.div_ceil(1_000).min(END_OF_TIME), 0),
            Action::Reset => (8, false, 0, 0),
        };
        bytes.extend(self.keys.to_le_bytes());
        bytes.extend([code, is_paced.into()]);
        bytes.extend([self.times, self.first_guard].map(u16::to_le_bytes).as_flattened());
        let age = if start.used > 0 { (moment.local - start.at).0 / 1_000 } else { 0 };
        put(bytes, [amount, as_of, start.used.min(rule.max_cost), age]);
        put(bytes, rule.lane);
        bytes.push(rule.head.len() as u8);
        bytes.extend(&rule.head);
        let calendar = rule.calendar(calendar_at.unwrap_or(moment.server));
        bytes.push(calendar.map_or(0, |edges| size_of_val(&edges) as u8));
        calendar.into_iter().for_each(|edges| put(bytes, edges.map(|edge| edge.0 / 1_000)));
        if let Action::Settle { mark, .. } | Action::Renew(mark) = action {
            put(bytes, [mark.at.0 / 1_000, mark.cost, mark.epoch, mark.tag]);
        }
    }
}

fn put<const N: usize>(bytes: &mut Vec<u8>, numbers: [u64; N]) {
    bytes.extend(numbers.map(u64::to_le_bytes).as_flattened());
}
