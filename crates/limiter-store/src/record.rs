//! The step, for every store that runs Rust. `limiter-redis` has the same in Lua.

use std::sync::Arc;

use limiter_core::backend::{MAX_LATENESS, TableState, retry_time};
use limiter_core::{Algorithm, Nanos};
use smallvec::SmallVec;

use crate::settings::{AlgorithmKind, Lane, LimitSpec};
use crate::step::{Action, Goal, Start, Step, Verdict, Verdicts};
use crate::turns::{TurnKind, Turns};

#[cfg(feature = "bytes")]
mod bytes;
mod follow;
pub(crate) mod plain;
mod stored;

use stored::Stored;

/// All that a store keeps for one key under one name.
#[derive(Clone, Debug, Default)]
pub struct Record {
    limits: SmallVec<Stored, 1>,
    /// Only in a store that processes share.
    turns: Option<Box<Turns>>,
}

impl Record {
    /// Takes the steps of one job, all on this key, when the store's clock reads `clock`.
    pub fn apply(&mut self, job: &[Step], clock: Nanos) -> Verdicts {
        let mut is_vetoed = false;
        job.iter().filter_map(|step| self.apply_step(step, clock, &mut is_vetoed)).collect()
    }

    /// Takes one step of a job that is on several keys. `is_vetoed` is false at the job's start, and is
    /// passed from each step to the next.
    pub fn apply_step(
        &mut self,
        step: &Step,
        clock: Nanos,
        is_vetoed: &mut bool,
    ) -> Option<Verdict> {
        self.step(&step.spec, step.start, step.action, clock, is_vetoed)
    }

    /// When the record can be dropped.
    pub fn expires_at(&self) -> Nanos {
        let turns = self.turns.as_ref().map_or(Nanos::ZERO, |turns| turns.forget_at());
        self.limits.iter().map(Stored::expires_at).fold(turns, Nanos::max)
    }

    pub(crate) fn step(
        &mut self,
        spec: &Arc<LimitSpec>,
        start: Start,
        action: Action,
        clock: Nanos,
        is_vetoed: &mut bool,
    ) -> Option<Verdict> {
        use AlgorithmKind::{LeakyBucket, TokenBucket};
        let kind = spec.settings.kind();
        match action {
            Action::Reset => self.limits.retain(|stored| stored.spec.settings.kind() != kind),
            Action::Turn(turn) => {
                let is_idle = *is_vetoed && matches!(turn.kind, TurnKind::Take { .. });
                let is_in_turn = is_idle || self.turns.get_or_insert_default().take(turn, clock);
                *is_vetoed |= !is_in_turn;
                return turn.verdict(is_in_turn);
            }
            Action::Decide(demand) if demand.as_of > Nanos::ZERO => {
                // That a limit is gone shows only that it has been idle since a moment ago.
                let distance = self.find(spec).0.map_or(Nanos::ZERO, |_| demand.distance);
                let mut as_of = demand.as_of.clamp(clock - MAX_LATENESS - distance, clock);
                loop {
                    let mut vetoes = *is_vetoed;
                    let verdict = self.step_at(spec, start, action, as_of, &mut vetoes)?;
                    as_of = match (verdict.decision, kind) {
                        (Err(denied), TokenBucket | LeakyBucket) if verdict.at < clock => {
                            clock.min(verdict.at + retry_time(denied))
                        }
                        (Err(_), _) if verdict.at < clock => clock,
                        _ => {
                            *is_vetoed = vetoes;
                            return Some(Verdict { lag: clock - verdict.at, ..verdict });
                        }
                    };
                }
            }
            _ => return self.step_at(spec, start, action, clock, is_vetoed),
        }
        None
    }

    /// Takes a step on a limit at `as_of`, or at the limit's own time if that is later.
    #[inline]
    fn step_at(
        &mut self,
        spec: &Arc<LimitSpec>,
        start: Start,
        action: Action,
        as_of: Nanos,
        is_vetoed: &mut bool,
    ) -> Option<Verdict> {
        // A waiter can be charged a little in the past.
        self.limits.retain(|stored| stored.expires_at() + MAX_LATENESS > as_of);
        let only_looks = matches!(action, Action::Decide(demand) if demand.goal <= Goal::Check);
        let (index, shared_block, has_others) = self.find(spec);
        let mut loose = match index.map(|index| &self.limits[index]) {
            None => Some(Stored::unused(spec, start)),
            Some(stored) if only_looks && !stored.is_under(spec) => Some(stored.clone()),
            Some(_) => None,
        };
        let stored =
            loose.as_mut().unwrap_or_else(|| &mut self.limits[index.expect("it was found")]);
        let now = as_of.max(stored.time);
        let blocked_until = stored.blocked_until.max(shared_block);
        // Whoever blocks a key need not know its plan, so a block leaves the settings as they are.
        let keeps_settings = index.is_some() && matches!(action, Action::Block(_));
        let was_moved = !keeps_settings && stored.move_to(spec, now.max(blocked_until));
        let (verdict, was_written) = stored.take(action, (now, blocked_until), is_vetoed);
        if (was_moved || was_written) && !only_looks {
            if !keeps_settings {
                if stored.spec.place.plan != spec.place.plan {
                    stored.spec = Arc::clone(spec);
                }
                let is_alone = spec.lane == Lane::Only && !has_others;
                stored.period = (!is_alone).then(|| spec.settings.quota().period_nanos());
            }
            (stored.time, stored.blocked_until) = (now, stored.blocked_until.max(blocked_until));
            stored.forget_at =
                stored.spec.settings.forget_at(&stored.state).max(stored.blocked_until);
            self.limits.extend(loose);
        }
        verdict
    }

    /// The limit that `spec` applies to, the longest block on any of its algorithm, and whether that
    /// algorithm has any others.
    #[inline]
    fn find(&self, spec: &LimitSpec) -> (Option<usize>, Nanos, bool) {
        let (kind, period) = (spec.settings.kind(), spec.settings.quota().period_nanos());
        let (mut own, mut alone, mut block, mut count) = (None, None, Nanos::ZERO, 0);
        for (index, stored) in
            self.limits.iter().enumerate().filter(|(_, it)| it.spec.settings.kind() == kind)
        {
            (count, block) = (count + 1, block.max(stored.blocked_until));
            match (stored.period, &spec.lane) {
                (None, Lane::OneOf(spans)) if !spans.contains(&stored.spec.settings.span()) => {}
                (None, _) => alone = Some(index),
                (Some(stored_period), _) => {
                    own = own.or((stored_period == period).then_some(index));
                }
            }
        }
        let index = own.or(alone);
        (index, block, count > usize::from(index.is_some()))
    }
}

impl TableState for Record {
    #[inline]
    fn forget_at(&self) -> Nanos {
        self.expires_at()
    }

    /// A plan that came with a call may be kept by this key alone, so each limit counts its settings.
    #[inline]
    fn heap_bytes(&self) -> usize {
        let list =
            if self.limits.spilled() { self.limits.capacity() * size_of::<Stored>() } else { 0 };
        list + self
            .limits
            .iter()
            .map(|it| size_of::<LimitSpec>() + it.spec.settings.heap_bytes(&it.state))
            .sum::<usize>()
    }

    fn compact(&mut self) {
        self.limits.iter_mut().for_each(|stored| stored.spec.settings.compact(&mut stored.state));
    }
}
