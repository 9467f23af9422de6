//! A stock as the store knows it, and giving back what is left of it.

use std::sync::{Arc, OnceLock};

use limiter_core::{Alarm, Nanos};

use super::terms::Terms;
use crate::Plan;
use crate::blocking::in_background;
use crate::dispatcher::Dispatcher;
use crate::namespace::StoredKey;
use crate::settings::{AlgorithmKind, LimitSpec};
use crate::step::{Action, Job, Mark, Start, Step};

pub(crate) struct Grant {
    pub(super) plan: Plan,
    pub(super) terms: Terms,
    pub(super) permits: u64,
    pub(super) sent_at: Nanos,
    /// Nothing may be spent from then on.
    pub(super) ends_at: Nanos,
    /// In the order of the plan.
    pub(super) limits: Vec<LimitView>,
    pub(super) reserved: Vec<LimitReservation>,
    pub(super) alarms: OnceLock<[Option<Alarm>; 2]>,
}

/// One limit when the grant was made.
#[derive(Clone, Copy, Default)]
pub(super) struct LimitView {
    /// The permits that it had besides the stock.
    pub(super) beyond_stock: u64,
    pub(super) resets_at: Nanos,
}

/// One limit's reservation.
pub(super) struct LimitReservation {
    pub(super) spec: Arc<LimitSpec>,
    pub(super) mark: Mark,
    /// In this process's copy of the key.
    pub(super) local: Option<Mark>,
}

impl Grant {
    pub(super) fn halfway(&self) -> Nanos {
        self.sent_at + Nanos(self.terms.time.0 / 2)
    }

    /// They are called off when the grant is dropped.
    pub(super) fn keep_alarms(&self, alarms: [Option<Alarm>; 2]) {
        _ = self.alarms.set(alarms);
    }
}

/// A grant that nothing more is spent from.
#[must_use]
pub(crate) struct Ended {
    pub(super) grant: Arc<Grant>,
    pub(super) spent: u64,
}

impl Ended {
    pub(super) fn unspent(grant: Arc<Grant>) -> Self {
        Self { grant, spent: 0 }
    }

    pub(super) fn settle(self, dispatcher: &Arc<Dispatcher>, key: StoredKey) {
        let (job, local) = (self.job(&key, |it| Some(it.mark)), self.job(&key, |it| it.local));
        if !job.is_empty() {
            drop(in_background(|| dispatcher.change(key, job, local)));
        }
    }

    fn job(&self, key: &StoredKey, mark_of: impl Fn(&LimitReservation) -> Option<Mark>) -> Job {
        let mut job = Job::new();
        for (spec, mark) in
            self.grant.reserved.iter().filter_map(|it| Some((&it.spec, mark_of(it)?)))
        {
            let step = |action| Step {
                key: key.clone(),
                spec: Arc::clone(spec),
                start: Start::default(),
                action,
            };
            if spec.settings.kind() == AlgorithmKind::TokenBucket {
                // Without its margin, what was spent has to count from now.
                job.extend((self.spent > 0).then(|| step(Action::charge(self.spent))));
                job.push(step(Action::Settle { mark, actual: 0 }));
            } else if self.spent < mark.cost {
                job.push(step(Action::Settle { mark, actual: self.spent }));
            }
        }
        job
    }
}
