//! What the store has missed during an outage, key by key.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use futures_channel::oneshot::Receiver;
use limiter_core::Nanos;
use parking_lot::Mutex;

use crate::namespace::StoredKey;
use crate::settings::{AlgorithmKind, LimitSpec};
use crate::step::{Action, Step};

/// Charges to one limit of one key are one item. Each takes up to about 600 bytes.
const MOST_ITEMS: usize = 200_000;

#[derive(Default)]
pub(crate) struct Backlog {
    by_key: Mutex<HashMap<StoredKey, Missed>>,
    /// Spare a decision the lock when there are none.
    keys: AtomicUsize,
    items: AtomicUsize,
}

/// What the store has missed of one key.
#[derive(Default)]
pub(crate) struct Missed {
    /// Settlements, renewals, blocks and resets, in order, each with the time that it was made.
    pub(crate) changes: Vec<(Step, Nanos)>,
    pub(crate) debts: Vec<Debt>,
    pub(crate) receipts: Vec<OpenReceipt>,
    /// How many times the store has been sent some of this.
    pub(crate) deliveries: u64,
    /// While a thread is sending some of this, one of its limits.
    spec_in_delivery: Option<Arc<LimitSpec>>,
}

/// Permits that were admitted without the store.
pub(crate) struct Debt {
    pub(crate) spec: Arc<LimitSpec>,
    pub(crate) unsent: u64,
    /// Those whose call got no reply, and may have been charged.
    pub(crate) in_doubt: u64,
}

/// A reservation that was made without the store, and may not have been settled yet.
pub(crate) struct OpenReceipt {
    pub(crate) spec: Arc<LimitSpec>,
    pub(crate) estimate: u64,
    pub(crate) is_in_doubt: bool,
    /// If its sender is dropped, the estimate stands.
    pub(crate) actual: Receiver<u64>,
}

impl Backlog {
    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.keys.load(SeqCst) == 0
    }

    #[inline]
    pub(crate) fn has(&self, key: &StoredKey) -> bool {
        !self.is_empty() && self.by_key.lock().contains_key(key)
    }

    pub(crate) fn keys(&self) -> Vec<StoredKey> {
        self.by_key.lock().keys().cloned().collect()
    }

    /// Runs `add` on what `key` has missed. If that makes more items than there is room for, the newest
    /// go, and the answer is `false`.
    pub(crate) fn add(&self, key: &StoredKey, add: impl FnOnce(&mut Missed)) -> bool {
        let mut by_key = self.by_key.lock();
        let missed = by_key.entry(key.clone()).or_default();
        let lengths = (missed.changes.len(), missed.debts.len(), missed.receipts.len());
        let others = self.items.load(SeqCst) - missed.len();
        add(missed);
        let fits = others + missed.len() <= MOST_ITEMS;
        if !fits {
            missed.changes.truncate(lengths.0);
            missed.debts.truncate(lengths.1);
            missed.receipts.truncate(lengths.2);
        }
        self.items.store(others + missed.len(), SeqCst);
        if missed.len() == 0 && missed.spec_in_delivery.is_none() {
            by_key.remove(key);
        }
        self.keys.store(by_key.len(), SeqCst);
        fits
    }

    /// Runs `take` on what `key` has missed. The key stays listed, even with nothing left.
    pub(crate) fn take<R>(
        &self,
        key: &StoredKey,
        take: impl FnOnce(&mut Missed) -> R,
    ) -> Option<R> {
        let mut by_key = self.by_key.lock();
        let missed = by_key.get_mut(key)?;
        let others = self.items.load(SeqCst) - missed.len();
        let taken = take(missed);
        self.items.store(others + missed.len(), SeqCst);
        Some(taken)
    }

    /// What was [due](Missed::take_due) is on its way.
    pub(crate) fn finish_delivery(&self, key: &StoredKey) {
        let mut by_key = self.by_key.lock();
        let Some(missed) = by_key.get_mut(key) else { return };
        (missed.deliveries, missed.spec_in_delivery) = (missed.deliveries + 1, None);
        if missed.len() == 0 {
            by_key.remove(key);
        }
        if by_key.is_empty() {
            by_key.shrink_to_fit();
        }
        self.keys.store(by_key.len(), SeqCst);
    }
}

impl Missed {
    fn len(&self) -> usize {
        self.changes.len() + self.debts.len() + self.receipts.len()
    }

    /// The limits that are owed something, or else any one of the key's.
    pub(crate) fn specs(&self) -> Vec<Arc<LimitSpec>> {
        let mut specs = Vec::<Arc<LimitSpec>>::new();
        for spec in
            self.debts.iter().map(|it| &it.spec).chain(self.receipts.iter().map(|it| &it.spec))
        {
            if !specs.iter().any(|known| known.is(spec)) {
                specs.push(Arc::clone(spec));
            }
        }
        let any =
            self.changes.first().map(|(step, _)| &step.spec).or(self.spec_in_delivery.as_ref());
        specs.extend(any.filter(|_| specs.is_empty()).cloned());
        specs
    }

    /// Takes all that there is, unless another thread is sending some of it.
    pub(crate) fn take_due(&mut self) -> Option<Self> {
        self.spec_in_delivery.is_none().then(|| {
            let rest = Self {
                deliveries: self.deliveries,
                spec_in_delivery: self.specs().pop(),
                ..Self::default()
            };
            self.count_settled_receipts();
            std::mem::replace(self, rest)
        })
    }

    pub(crate) fn owe(&mut self, spec: &Arc<LimitSpec>, unsent: u64, in_doubt: u64) {
        match self.debts.iter_mut().find(|debt| debt.spec.is(spec)) {
            Some(debt) => {
                debt.unsent = debt.unsent.saturating_add(unsent);
                debt.in_doubt = debt.in_doubt.saturating_add(in_doubt);
            }
            None if unsent == 0 && in_doubt == 0 => {}
            None => self.debts.push(Debt { spec: Arc::clone(spec), unsent, in_doubt }),
        }
    }

    pub(crate) fn open(&mut self, receipt: OpenReceipt) {
        if self.receipts.len() == self.receipts.capacity() {
            self.count_settled_receipts();
            self.receipts.reserve(self.receipts.len());
        }
        self.receipts.push(receipt);
    }

    /// Turns the receipts that have been settled into debts.
    fn count_settled_receipts(&mut self) {
        for mut receipt in std::mem::take(&mut self.receipts) {
            let Some(actual) = receipt.actual.try_recv().unwrap_or(Some(receipt.estimate)) else {
                self.receipts.push(receipt);
                continue;
            };
            let in_doubt = if receipt.is_in_doubt { actual.min(receipt.estimate) } else { 0 };
            self.owe(&receipt.spec, actual - in_doubt, in_doubt);
        }
    }

    /// Keeps a change, in place of whatever it makes pointless.
    pub(crate) fn change(&mut self, step: Step, now: Nanos) {
        let kind = step.spec.settings.kind();
        match step.action {
            Action::Reset => {
                self.changes.retain(|(it, _)| it.spec.settings.kind() != kind);
                self.debts.retain(|it| it.spec.settings.kind() != kind);
                self.receipts.retain(|it| it.spec.settings.kind() != kind);
            }
            Action::Renew(mark) | Action::Settle { mark, .. } if kind == AlgorithmKind::Seats => {
                let is_its_renewal =
                    |it: &Step| matches!(it.action, Action::Renew(it) if it.tag == mark.tag);
                if let Some(renewal) = self.changes.iter().rposition(|(it, _)| is_its_renewal(it)) {
                    self.changes.remove(renewal);
                }
            }
            _ => {}
        }
        self.changes.push((step, now));
    }
}
