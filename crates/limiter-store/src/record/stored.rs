use std::sync::Arc;

use limiter_core::backend::{decide, rescale};
use limiter_core::{Algorithm, Charge, Nanos};

use crate::settings::{AlgorithmKind, LimitSpec, State};
use crate::step::{Action, Demand, Goal, Mark, Start, Verdict};

/// One limit of a record.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "bytes", derive(serde::Serialize, serde::Deserialize))]
pub(super) struct Stored {
    /// `None` while it is stored alone. See [`Lane`](crate::settings::Lane).
    pub(super) period: Option<Nanos>,
    /// That of the last writer.
    #[cfg_attr(feature = "bytes", serde(with = "super::bytes::settings"))]
    pub(super) spec: Arc<LimitSpec>,
    /// Under a block, it is as of the block's end.
    pub(super) state: State,
    /// Of the last write. The limit's time never goes back from it.
    pub(super) time: Nanos,
    pub(super) blocked_until: Nanos,
    pub(super) forget_at: Nanos,
    /// Zero until it gives a receipt.
    epoch: u64,
    last_receipt: u64,
}

impl Stored {
    pub(super) fn unused(spec: &Arc<LimitSpec>, start: Start) -> Self {
        let mut state = spec.settings.fresh();
        if start.used > 0 {
            spec.settings.charge(&mut state, start.at, start.used.min(spec.settings.max_cost()));
        }
        let (time, blocked_until, forget_at) = (start.at, Nanos::ZERO, Nanos::ZERO);
        Self {
            period: None,
            spec: Arc::clone(spec),
            state,
            time,
            blocked_until,
            forget_at,
            epoch: 0,
            last_receipt: 0,
        }
    }

    /// An aligned window closes by the wall clock, which may have gone back since the last write.
    #[inline]
    pub(super) fn expires_at(&self) -> Nanos {
        match self.spec.settings.kind() {
            AlgorithmKind::FixedWindow => {
                self.forget_at.max(self.spec.settings.forget_at(&self.state))
            }
            _ => self.forget_at,
        }
    }

    #[inline]
    pub(super) fn is_under(&self, spec: &Arc<LimitSpec>) -> bool {
        Arc::ptr_eq(&self.spec, spec) || self.spec.settings == spec.settings
    }

    /// Whether the settings were others.
    #[inline]
    pub(super) fn move_to(&mut self, spec: &Arc<LimitSpec>, at: Nanos) -> bool {
        if self.is_under(spec) {
            return false;
        }
        if !rescale(&spec.settings, &self.spec.settings, &mut self.state, at) {
            self.epoch = 0;
        }
        self.spec = Arc::clone(spec);
        true
    }

    /// The verdict, if the action decides, and whether anything has changed.
    #[inline]
    pub(super) fn take(
        &mut self,
        action: Action,
        (now, blocked_until): (Nanos, Nanos),
        is_vetoed: &mut bool,
    ) -> (Option<Verdict>, bool) {
        let (settings, at) = (&self.spec.settings, now.max(blocked_until));
        match action {
            Action::Decide(demand) => {
                let decision =
                    decide(settings, &self.state, now, at - now, demand.cost, demand.is_paced);
                *is_vetoed |= decision.is_err() && matches!(demand.goal, Goal::Check | Goal::Guard);
                let passed = decision
                    .ok()
                    .filter(|_| demand.goal >= Goal::Take && !(demand.is_guarded && *is_vetoed));
                let is_charged = passed.is_some() && demand.cost > 0;
                let counts_from = match is_charged {
                    true => {
                        settings.charge_lasting(&mut self.state, now, demand.cost, demand.lasts)
                    }
                    false => now,
                };
                let reserved = passed.filter(|_| demand.goal == Goal::Reserve);
                let mark = reserved.map(|allowed| {
                    self.open_receipt(counts_from, demand, allowed.reset_after().into())
                });
                (
                    Some(Verdict { decision, at: now, lag: Nanos::ZERO, block: at - now, mark }),
                    is_charged,
                )
            }
            Action::Settle { mark, actual } => {
                let is_valid = settings.knows_receipts_by_number()
                    || mark.epoch == self.epoch && mark.epoch != 0;
                if is_valid && actual < mark.cost {
                    settings.refund(&mut self.state, at, &charge_of(mark), mark.cost - actual);
                }
                if is_valid {
                    settings.close_receipt(&mut self.state, &charge_of(mark));
                }
                if actual > mark.cost {
                    settings.charge(&mut self.state, at, actual - mark.cost);
                }
                (None, is_valid || actual > mark.cost)
            }
            Action::Renew(mark) => {
                settings.open_receipt(&mut self.state, &Charge { at: now, ..charge_of(mark) });
                (None, true)
            }
            Action::Block(duration) if now + duration > at => {
                settings.hold(&mut self.state, at, now + duration);
                self.blocked_until = now + duration;
                (None, true)
            }
            Action::Block(_) | Action::Reset | Action::Turn(_) => (None, false),
        }
    }

    fn open_receipt(&mut self, at: Nanos, demand: Demand, reset_after: Nanos) -> Mark {
        let cost = demand.cost;
        if cost == 0 {
            return Mark { at, cost, reset_after, epoch: 0, tag: 0 };
        }
        if self.epoch == 0 {
            self.epoch = fastrand::u64(1..);
        }
        self.last_receipt += 1;
        let tag = if self.spec.settings.knows_receipts_by_number() {
            demand.receipt
        } else {
            self.last_receipt
        };
        let mark = Mark { at, cost, reset_after, epoch: self.epoch, tag };
        self.spec.settings.open_receipt(&mut self.state, &charge_of(mark));
        mark
    }
}

fn charge_of(mark: Mark) -> Charge {
    Charge { at: mark.at, cost: mark.cost, reset_after: mark.reset_after, receipt: mark.tag }
}
