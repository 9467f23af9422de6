use crate::{Charge, Nanos};

/// Numbers a limit's receipts, and knows which of them can still be refunded.
#[derive(Debug, Default)]
pub(crate) struct Ledger {
    issued: u64,
    first_valid: u64,
    open: usize,
}

impl Ledger {
    pub(super) fn open(&mut self, at: Nanos, cost: u64, reset_after: Nanos) -> Charge {
        self.open += 1;
        self.issued += 1;
        Charge { at, cost, reset_after, receipt: self.issued - 1 }
    }

    /// Whether the state is still the one that was charged.
    pub(super) fn close(&mut self, charge: &Charge) -> bool {
        self.open -= 1;
        charge.receipt >= self.first_valid
    }

    /// The state has started afresh, so whatever it holds from now on is not these receipts' own.
    pub(super) fn void_open_receipts(&mut self) {
        self.first_valid = self.issued;
    }

    /// Whether a refund could serve a waiter sooner than the algorithm says.
    pub(crate) fn expects_refunds(&self) -> bool {
        self.open > 0
    }
}
