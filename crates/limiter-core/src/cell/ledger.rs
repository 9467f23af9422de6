use crate::{Change, Charge, Nanos};

/// A limit at one moment: what a receipt remembers of its admission.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Mark {
    at: Nanos,
    reset_after: Nanos,
    totals: Totals,
}

#[derive(Clone, Copy, Debug, Default)]
struct Totals {
    refunded: u128,
    resets: u64,
    changes: u64,
}

/// What has happened to a limit that a refund must allow for.
#[derive(Debug, Default)]
pub(crate) struct Ledger {
    totals: Totals,
    last_change: Mark,
    open_receipts: usize,
}

impl Ledger {
    pub(crate) fn open(&mut self, at: Nanos, reset_after: Nanos) -> Mark {
        self.open_receipts += 1;
        Mark { at, reset_after, totals: self.totals }
    }

    /// The admission to refund. `None` if a reset has forgiven it: what is there now is not its own.
    pub(super) fn close(&mut self, mark: Mark, cost: u64) -> Option<Charge> {
        self.open_receipts -= 1;
        let count = self.totals.changes - mark.totals.changes;
        let change = (count > 0).then(|| {
            let Mark { at, reset_after, totals } = self.last_change;
            Change { count, at, reset_after, refunded_since: self.refunded_since(totals) }
        });
        let Mark { at, reset_after, totals } = mark;
        let charge =
            Charge { at, cost, reset_after, refunded_since: self.refunded_since(totals), change };
        (totals.resets == self.totals.resets).then_some(charge)
    }

    /// Whether a refund could serve a waiter sooner than the algorithm says.
    pub(crate) fn expects_refunds(&self) -> bool {
        self.open_receipts > 0
    }

    pub(super) fn record_refund(&mut self, permits: u64) {
        self.totals.refunded += u128::from(permits);
    }

    pub(super) fn record_reset(&mut self) {
        self.totals.resets += 1;
    }

    pub(super) fn record_change(&mut self, at: Nanos, reset_after: Nanos) {
        self.totals.changes += 1;
        self.last_change = Mark { at, reset_after, totals: self.totals };
    }

    fn refunded_since(&self, then: Totals) -> u64 {
        (self.totals.refunded - then.refunded).try_into().unwrap_or(u64::MAX)
    }
}
