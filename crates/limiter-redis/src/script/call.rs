use limiter_core::Nanos;
use limiter_store::backend::{Action, Goal, Turn, TurnKind};
use redis::Cmd;

use super::source::{HASH, SOURCE};
use super::step::ScriptStep;

/// A cost above this can never fit, and as debt it is the most that a key keeps.
const MAX_COST: u64 = 2_000_000_000_000_000;
const END_OF_TIME: u64 = 8_000_000_000_000_000;

/// When a call is made.
#[derive(Clone, Copy)]
pub(crate) struct Moment {
    /// On the clock that a step's `start` was read from.
    pub(crate) local: Nanos,
    /// What the server's clock is thought to read.
    pub(crate) server: Nanos,
    pub(crate) clock: ScriptClock,
}

/// Where the script gets the time.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ScriptClock {
    /// It asks the server.
    Own,
    /// It is given a test's.
    Manual(Nanos),
    /// It is given `server`, since it may not ask.
    Estimated,
}

/// The keys and arguments of one run of the script.
#[derive(Default)]
pub(crate) struct ScriptCall<'a> {
    runs: Vec<Run<'a>>,
    keys: Vec<&'a [u8]>,
    routing_key: Option<&'a [u8]>,
    is_undeclared: bool,
}

/// Consecutive keys that take the same step, which the script then reads only once.
struct Run<'a> {
    step: &'a ScriptStep,
    keys: u16,
    times: u16,
    first_guard: u16,
}

impl<'a> ScriptCall<'a> {
    /// Adds a job that `times` callers have asked for.
    pub(crate) fn push(&mut self, job: &'a [ScriptStep], times: usize) {
        let narrow = |count: usize| u16::try_from(count).expect("a batch is small");
        let first_key = narrow(self.keys.len() + 1);
        self.keys.extend(job.iter().map(|step| &*step.key.bytes));
        let run_of = |step: &'a ScriptStep| {
            let first_guard = match step.action {
                Action::Decide(demand) if demand.is_guarded && step.width == 1 => first_key,
                Action::Turn(_) => first_key,
                _ => 0,
            };
            Run { step, keys: 1, times: narrow(times), first_guard }
        };
        for steps in job.chunks(job[0].width.into()) {
            let last =
                self.runs.len().checked_sub(steps.len()).map(|start| &mut self.runs[start..]);
            match last
                .filter(|last| last.iter().zip(steps).all(|(run, step)| run.is_like(&run_of(step))))
            {
                Some(last) => last.iter_mut().for_each(|run| run.keys += 1),
                None => self.runs.extend(steps.iter().map(run_of)),
            }
        }
    }

    /// Names the keys only to the script, so that a Cluster's member takes those of all its slots.
    pub(crate) fn leave_keys_undeclared(&mut self) {
        self.is_undeclared = true;
    }

    pub(crate) fn is_undeclared(&self) -> bool {
        self.is_undeclared
    }

    /// Puts `key` first, for a proxy to choose the server by. The script passes over it.
    pub(crate) fn route_by(&mut self, key: &'a [u8]) {
        self.routing_key = Some(key);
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
        let is_routed = self.routing_key.is_some();
        let (declared, undeclared) =
            self.keys.split_at(if self.is_undeclared { 0 } else { self.keys.len() });
        command.arg(name).arg(script).arg(declared.len() + usize::from(is_routed));
        for key in self.routing_key.iter().chain(declared) {
            command.arg(key);
        }

        let mut bytes = Vec::with_capacity(128);
        let (kind, time) = match moment.clock {
            ScriptClock::Own => (0, Nanos::ZERO),
            ScriptClock::Manual(time) => (1, time),
            ScriptClock::Estimated => (2, moment.server),
        };
        bytes.extend([kind, is_routed.into()]);
        // The nonce, plus a step's index, names a key's life.
        put(&mut bytes, [(time.0 / 1_000).min(END_OF_TIME), fastrand::u64(..1 << 52)]);
        bytes.extend((undeclared.len() as u16).to_le_bytes());
        command.arg(&bytes);
        for run in &self.runs {
            bytes.clear();
            run.write(&mut bytes, moment);
            command.arg(&bytes);
        }
        undeclared.iter().for_each(|key| _ = command.arg(key));
        command
    }
}

impl Run<'_> {
    fn is_like(&self, other: &Self) -> bool {
        (self.times, self.first_guard) == (other.times, other.first_guard)
            && self.step.is_like(other.step)
    }

    fn write(&self, bytes: &mut Vec<u8>, moment: Moment) {
        let ScriptStep { spec, start, action, calendar_at, .. } = self.step;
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
            Action::Turn(Turn { kind, .. }) => match kind {
                TurnKind::Take { cost, .. } => (10, false, cost.min(MAX_COST), 0),
                TurnKind::Wait(time) => (11, false, time.0.div_ceil(1_000), 0),
            },
        };
        bytes.extend(self.keys.to_le_bytes());
        bytes.extend([self.step.width, code, is_paced.into()]);
        bytes.extend([self.times, self.first_guard].map(u16::to_le_bytes).as_flattened());
        let age = if start.used > 0 { (moment.local - start.at).0 / 1_000 } else { 0 };
        put(bytes, [amount, as_of, start.used.min(spec.max_cost), age]);
        put(bytes, spec.lane);
        bytes.push(spec.head.len() as u8);
        bytes.extend(&spec.head);
        let calendar = spec.calendar(calendar_at.unwrap_or(moment.server));
        bytes.push(calendar.map_or(0, |edges| size_of_val(&edges) as u8));
        calendar.into_iter().for_each(|edges| put(bytes, edges.map(|edge| edge.0 / 1_000)));
        match *action {
            Action::Settle { mark, .. } | Action::Renew(mark) => {
                put(bytes, [mark.at.0 / 1_000, mark.cost, mark.epoch, mark.tag]);
            }
            Action::Decide(demand) if demand.goal == Goal::Reserve || as_of > 0 => {
                put(
                    bytes,
                    [demand.distance.0 / 1_000, demand.receipt, demand.lasts.0.div_ceil(1_000)],
                );
            }
            Action::Turn(Turn { process, plan, allowance, kind }) => {
                let is_last = matches!(kind, TurnKind::Take { is_last: true, .. });
                put(bytes, [process, plan, allowance.min(MAX_COST), is_last.into()]);
            }
            _ => {}
        }
    }
}

fn put<const N: usize>(bytes: &mut Vec<u8>, numbers: [u64; N]) {
    bytes.extend(numbers.map(u64::to_le_bytes).as_flattened());
}
