use std::fmt;

use limiter_core::backend::Settle;
use limiter_core::{Allowed, Receipt};

use crate::Confirmation;
use crate::script::{Action, Mark};
use crate::subject::Subject;

/// Permits that were charged as an estimate. Settle it or cancel it, once; dropping it keeps the
/// charge.
///
/// A refund goes to the admission that it came from, as far as that still counts. Settling above
/// the estimate is never refused: later requests repay the debt.
pub struct RedisReceipt<const N: usize = 1> {
    /// `None` for a part that was let through uncharged.
    holds: [Option<Hold>; N],
    allowed: Allowed,
}

/// One part's charge, wherever it was made.
pub(crate) enum Hold {
    InRedis(Open),
    InMemory(Receipt, Subject),
}

/// A mark that its key's line knows of, so that waiters hope for a refund.
pub(crate) struct Open {
    subject: Subject,
    /// `None` once it is settled.
    mark: Option<Box<Mark>>,
}

impl Open {
    fn settle(&mut self, actual: Option<u64>) -> Confirmation {
        let Some(mark) = self.mark.take() else { return Confirmation::default() };
        let actual = actual.unwrap_or(mark.cost);
        if actual == mark.cost && (mark.cost == 0 || !self.subject.rule().tracks_receipts) {
            return Confirmation::default();
        }
        self.subject.change(Action::Settle { mark, actual })
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        drop(self.settle(None));
        self.subject.limit.lines.count_receipts(&self.subject.key, -1);
    }
}

impl Hold {
    pub(crate) fn in_redis(subject: &Subject, mark: Box<Mark>) -> Self {
        subject.limit.lines.count_receipts(&subject.key, 1);
        Self::InRedis(Open { subject: subject.clone(), mark: Some(mark) })
    }

    /// Takes back the charge of a claim that another of its parts refused. If the refund is lost
    /// the permits stay charged: too few, and not too many.
    pub(crate) fn undo(self) {
        match self {
            // To wake the first waiter would be to wake this claim again, for ever.
            Self::InMemory(receipt, _) => receipt.cancel(),
            in_redis => drop(in_redis.settle(0)),
        }
    }

    fn settle(self, actual: u64) -> Confirmation {
        match self {
            Self::InRedis(mut open) => open.settle(Some(actual)),
            Self::InMemory(receipt, subject) => {
                receipt.settle(actual);
                subject.limit.lines.disturb(&subject.key);
                Confirmation::default()
            }
        }
    }
}

impl RedisReceipt {
    /// Replaces the estimate with the true cost.
    pub fn settle(self, actual: u64) -> Confirmation {
        self.close([actual])
    }
}

impl<const N: usize> RedisReceipt<N> {
    pub(crate) fn new(holds: [Option<Hold>; N], allowed: Allowed) -> Self {
        Self { holds, allowed }
    }

    /// The admission of the estimate.
    pub fn allowed(&self) -> Allowed {
        self.allowed
    }

    /// Gives everything back, because the work was not done.
    pub fn cancel(self) -> Confirmation {
        self.close([0; N])
    }

    pub(crate) fn close(self, actual: [u64; N]) -> Confirmation {
        let holds = self.holds.into_iter().zip(actual);
        let settled = holds.filter_map(|(hold, actual)| Some(hold?.settle(actual)));
        settled.fold(Confirmation::default(), Confirmation::and)
    }
}

impl Settle for RedisReceipt {
    fn settle(self: Box<Self>, actual: u64) {
        drop(self.close([actual]));
    }
}

impl<const N: usize> fmt::Debug for RedisReceipt<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RedisReceipt").field("allowed", &self.allowed).finish_non_exhaustive()
    }
}
