use std::fmt;

use limiter_core::backend::Settle;
use limiter_core::{Allowed, Receipt};

use crate::Confirmation;
use crate::script::{Action, Mark};
use crate::subject::Subject;

/// Permits that were charged as an estimate. Settle it or cancel it, once; dropping it keeps the
/// charge.
///
/// A refund goes to the admission that it came from, as far as that still counts. Settling above the
/// estimate is never refused: later requests repay the debt.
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
    mark: Box<Mark>,
}

impl Drop for Open {
    fn drop(&mut self) {
        self.subject.limit.lines.count_receipts(&self.subject.key, -1);
    }
}

impl Hold {
    pub(crate) fn in_redis(subject: &Subject, mark: Box<Mark>) -> Self {
        subject.limit.lines.count_receipts(&subject.key, 1);
        Self::InRedis(Open { subject: subject.clone(), mark })
    }

    fn settle(self, actual: u64) -> Confirmation {
        match self {
            Self::InRedis(open) if actual == open.mark.cost => Confirmation::default(),
            Self::InRedis(open) => {
                open.subject.change(Action::Settle { mark: open.mark.clone(), actual })
            }
            Self::InMemory(receipt, subject) => {
                receipt.settle(actual);
                subject.limit.lines.disturb(&subject.key);
                Confirmation::default()
            }
        }
    }
}

pub(crate) fn settle_all(holds: impl IntoIterator<Item = (Option<Hold>, u64)>) -> Confirmation {
    let settled = holds.into_iter().filter_map(|(hold, actual)| Some(hold?.settle(actual)));
    settled.fold(Confirmation::default(), Confirmation::and)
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
        settle_all(self.holds.into_iter().zip(actual))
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
