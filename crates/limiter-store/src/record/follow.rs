//! Keeping a record in step with a shared store's, from nothing but that store's verdicts.
//!
//! This process's own requests are charged here as they were there, so with one process the two stay
//! the same. What other processes have used shows as a difference in what remains, and is made up.

use std::sync::Arc;

use limiter_core::backend::{decide, retry_time};
use limiter_core::{Algorithm, Decision, Nanos, Reason};

use super::Record;
use crate::settings::{AlgorithmKind, LimitSpec};
use crate::step::{Action, Demand, Goal, Mark, Start, Verdict};

impl Record {
    /// What is used of `spec`'s limit. All of it is, under a block.
    pub(crate) fn used(&mut self, spec: &Arc<LimitSpec>, now: Nanos) -> u64 {
        let look = self.act(spec, Action::Decide(Demand::new(Goal::Peek, 0)), now);
        spec.settings.max_cost()
            - look.and_then(|it| it.decision.ok()).map_or(0, |it| it.remaining())
    }

    /// Learns from the store's `verdict` on `demand`. Usage that the store does not have is forgotten
    /// only if `may_forget`. Returns this record's own mark for a reservation.
    pub(crate) fn follow(
        &mut self,
        spec: &Arc<LimitSpec>,
        (demand, verdict, was_charged): (Demand, &Verdict, bool),
        now: Nanos,
        may_forget: bool,
    ) -> Option<Mark> {
        let block = verdict.time_blocked();
        if block > Nanos::ZERO {
            self.act(spec, Action::Block(block), now);
        } else if demand.goal > Goal::Check && demand.cost > 0 && spec.is_charged {
            self.match_usage(spec, demand, verdict.decision, now, may_forget);
        }
        if !was_charged {
            return None;
        }
        let own = Demand {
            receipt: demand.receipt,
            lasts: demand.lasts,
            ..Demand::new(Goal::Take, demand.cost)
        };
        let verdict = self.act(spec, Action::Decide(Demand { goal: demand.goal, ..own }), now)?;
        if verdict.decision.is_err() {
            self.act(spec, Action::charge(demand.cost), now);
        }
        verdict.mark
    }

    /// Makes the usage what it was in the store, just before `demand`.
    fn match_usage(
        &mut self,
        spec: &Arc<LimitSpec>,
        demand: Demand,
        decision: Decision,
        now: Nanos,
        may_forget: bool,
    ) {
        let (kind, size) = (spec.settings.kind(), spec.settings.max_cost());
        // Other processes' seats are held under one receipt, which is no reservation's.
        let others = |cost| Mark { cost, ..Mark::default() };
        if kind == AlgorithmKind::Seats {
            self.act(spec, Action::Settle { mark: others(0), actual: 0 }, now);
        }
        let here = self.used(spec, now);
        let there = match decision {
            Ok(allowed) => size.saturating_sub(allowed.remaining().saturating_add(demand.cost)),
            // These say nothing of how much is used.
            Err(denied) if kind == AlgorithmKind::BanRule && denied.reason() == Reason::Busy => {
                return;
            }
            Err(_) if kind == AlgorithmKind::LeakyBucket && demand.is_paced => return,
            Err(_) if size - here < demand.cost => return,
            Err(_) => size,
        };
        if kind == AlgorithmKind::Seats {
            self.act(spec, Action::Renew(others(there.saturating_sub(here))), now);
        } else if here == 0 && there > 0 || here > there + there / 8 && may_forget {
            self.start_again(spec, there, (demand.cost, decision), now);
        } else if here < there {
            self.act(spec, Action::charge(there - here), now);
        }
    }

    /// Replaces the limit with one that has `used` permits, and gives `decision` for `cost`.
    fn start_again(
        &mut self,
        spec: &Arc<LimitSpec>,
        used: u64,
        (cost, decision): (u64, Decision),
        now: Nanos,
    ) {
        use AlgorithmKind::{FixedWindow, LeakyBucket, TokenBucket};
        let (settings, kind) = (&spec.settings, spec.settings.kind());
        if let (Some(index), ..) = self.find(spec) {
            self.limits.remove(index);
        }
        let namesakes = self.limits.iter_mut().filter(|it| it.spec.settings.kind() == kind);
        namesakes.for_each(|stored| stored.blocked_until = Nanos::ZERO);
        if used == 0 {
            return;
        }
        // The other algorithms' usage leaves bit by bit, and the only safe guess is that it is new.
        let mut age = Nanos::ZERO;
        if matches!(kind, TokenBucket | LeakyBucket | FixedWindow) {
            let time = |it: Decision| it.map_or_else(retry_time, |ok| ok.reset_after().into());
            let mut state = settings.fresh();
            settings.charge(&mut state, now, used);
            age = time(decide(settings, &state, now, Nanos::ZERO, cost, false)) - time(decision);
        }
        self.act(spec, Action::charge(used), now - age);
    }

    fn act(&mut self, spec: &Arc<LimitSpec>, action: Action, at: Nanos) -> Option<Verdict> {
        self.step_at(spec, Start::default(), action, at, &mut false)
    }
}
