//! Timing several sides in turns.
//!
//! A shared machine's speed changes by up to a factor of two, from one second to the next. Sides that
//! are timed one after the other meet different speeds, and sides that take short turns meet the same.

use std::time::Duration;

use crate::Case;

/// How long a side is timed for, over all its turns.
const ALL_TURNS: Duration = Duration::from_millis(900);

/// Ours and its peers, waiting to be timed.
#[must_use = "nothing is timed until `time` is called"]
pub struct Turns<'a, 'b> {
    case: &'a mut Case<'b>,
    sides: Vec<Side<'a>>,
    turns: u32,
}

struct Side<'a> {
    who: &'a str,
    goal: Option<f64>,
    routine: Box<dyn FnMut(u64) -> Duration + 'a>,
    nanos: Vec<f64>,
}

impl<'b> Case<'b> {
    /// Starts a comparison with our side's routine.
    pub fn in_turns<'a>(&'a mut self, ours: impl FnMut(u64) -> Duration + 'a) -> Turns<'a, 'b> {
        Turns { case: self, sides: Vec::new(), turns: 9 }.peer("ours", None, ours)
    }
}

impl<'a> Turns<'a, '_> {
    /// Adds a peer.
    pub fn peer(
        mut self,
        who: &'a str,
        goal: impl Into<Option<f64>>,
        routine: impl FnMut(u64) -> Duration + 'a,
    ) -> Self {
        let (goal, routine) = (goal.into(), Box::new(routine));
        self.sides.push(Side { who, goal, routine, nanos: Vec::new() });
        self
    }

    /// Makes the turns few and long, for routines that are slow to get going: those with many tasks, and
    /// those with a table that the other side puts out of the cache.
    pub fn long_if(self, is_slow_to_start: bool) -> Self {
        Self { turns: if is_slow_to_start { 3 } else { self.turns }, ..self }
    }

    /// Records the median of each side's turns.
    pub fn time(mut self) {
        let length = ALL_TURNS / self.turns;
        let turns = if self.case.bench.is_quick() { 1 } else { self.turns as usize };

        for _ in 0..turns {
            for side in &mut self.sides {
                side.nanos.push(self.case.measure(length, &mut side.routine));
            }
        }
        for Side { who, goal, mut nanos, .. } in self.sides {
            nanos.sort_by(f64::total_cmp);
            self.case.figure(who, goal, nanos[turns / 2]);
        }
    }
}

impl std::fmt::Debug for Turns<'_, '_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Turns").field(&self.case).finish()
    }
}
