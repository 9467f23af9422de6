use std::fmt;
use std::sync::Arc;

use limiter_core::backend::Settle;
use limiter_core::{Allowed, ConfigError};
use smallvec::SmallVec;

use crate::dispatcher::LocalReceipt;
use crate::renewal::Renewal;
use crate::settings::{AlgorithmKind, LimitSpec};
use crate::step::{Action, Job, Mark};
use crate::subject::Subject;
use crate::{Confirmation, memory};

/// Permits that were charged as an estimate, and any seats that were taken with them. Settle it or
/// cancel it, once; dropping it keeps the charge. Each of those frees the seats.
///
/// A refund goes to the admission that it came from, as far as that still counts. Settling above
/// the estimate is never refused: later requests repay the debt.
pub struct StoreReceipt {
    /// `None` for a part that was let through uncharged.
    holds: Vec<Option<Hold>>,
    allowed: Allowed,
}

/// The true cost of each part of a claim: a number for one, or a list.
pub trait Costs {
    /// The costs, in the order of the claim.
    fn costs(&self) -> &[u64];
}

impl Costs for u64 {
    fn costs(&self) -> &[u64] {
        std::slice::from_ref(self)
    }
}

impl<const N: usize> Costs for [u64; N] {
    fn costs(&self) -> &[u64] {
        self
    }
}

impl Costs for &[u64] {
    fn costs(&self) -> &[u64] {
        self
    }
}

impl Costs for Vec<u64> {
    fn costs(&self) -> &[u64] {
        self
    }
}

impl StoreReceipt {
    pub(crate) fn new(holds: Vec<Option<Hold>>, allowed: Allowed) -> Self {
        Self { holds, allowed }
    }

    /// The admission of the estimate.
    pub fn allowed(&self) -> Allowed {
        self.allowed
    }

    /// Replaces each estimate with its true cost, in the order of the claim. A seat's is ignored.
    ///
    /// If there is not one cost for each part, the estimates stand and the confirmation fails.
    ///
    /// ```
    /// # use limiters::*;
    /// # pollster::block_on(async {
    /// # let store = Store::open("memory", OnOutage::Local).await?;
    /// let alice = store.limiter::<str>("api", "10/day".parse::<Plan>()?)?.key("alice");
    /// alice.claim(2).try_reserve().await?.settle(9).await?;
    /// assert_eq!(alice.peek(0).await?.remaining(), 1);
    /// # Ok::<(), Box<dyn std::error::Error>>(()) }).unwrap();
    /// ```
    pub fn settle(self, actual: impl Costs) -> Confirmation {
        let (actual, parts) = (actual.costs(), self.holds.len());
        if actual.len() != parts {
            let expected = format_args!("{parts}, one for each part of the claim");
            return Confirmation::failed(ConfigError::new(
                "number of costs",
                actual.len(),
                expected,
            ));
        }
        self.close(|index| actual[index])
    }

    /// A receipt for each part of the claim, in order, to end at different times.
    pub fn into_parts(self) -> impl Iterator<Item = Self> {
        self.holds.into_iter().map(move |hold| Self::new(vec![hold], self.allowed))
    }

    /// Gives everything back, because the work was not done.
    ///
    /// ```
    /// # use limiters::*;
    /// # pollster::block_on(async {
    /// # let store = Store::open("memory", OnOutage::Local).await?;
    /// let alice = store.limiter::<str>("api", "10/day".parse::<Plan>()?)?.key("alice");
    /// alice.claim(8).try_reserve().await?.cancel().await?;
    /// assert_eq!(alice.peek(0).await?.remaining(), 10);
    /// # Ok::<(), Box<dyn std::error::Error>>(()) }).unwrap();
    /// ```
    pub fn cancel(self) -> Confirmation {
        self.close(|_| 0)
    }

    fn close(self, actual: impl Fn(usize) -> u64) -> Confirmation {
        let holds = self.holds.into_iter().enumerate();
        let settled = holds.filter_map(|(index, hold)| Some(hold?.settle(Some(actual(index)))));
        settled.fold(Confirmation::default(), Confirmation::and)
    }
}

impl Settle for StoreReceipt {
    fn settle(self: Box<Self>, actual: &[u64]) {
        drop(match *actual {
            [all] => self.close(|_| all),
            _ => Self::settle(*self, actual),
        });
    }
}

impl fmt::Debug for StoreReceipt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StoreReceipt").field("allowed", &self.allowed).finish_non_exhaustive()
    }
}

/// One limit's part of a reservation.
pub(crate) struct Charged {
    pub(crate) spec: Arc<LimitSpec>,
    /// `None` if it was made without the store.
    pub(crate) mark: Option<Mark>,
    pub(crate) local: Option<LocalReceipt>,
}

/// One part's charges. Its key's line knows of it, so that waiters hope for a refund.
pub(crate) struct Hold {
    subject: Subject,
    /// Empty once it is settled.
    charges: SmallVec<Charged, 1>,
    renewal: Option<Renewal>,
}

impl Hold {
    pub(crate) fn new(subject: &Subject, charges: impl Iterator<Item = Charged>) -> Option<Self> {
        let charges: SmallVec<_, 1> =
            charges.filter(|it| it.mark.is_some() || it.local.is_some()).collect();
        let Charged { spec, mark, .. } = charges.first()?;
        let seat =
            mark.filter(|mark| spec.settings.kind() == AlgorithmKind::Seats && mark.cost > 0);
        let renewal = seat.map(|mark| Renewal::start(subject, spec, mark));
        subject.limiter.namespace.lines.count_receipts(&subject.key, 1);
        Some(Self { subject: subject.clone(), charges, renewal })
    }

    /// Takes back the charge of a claim that was not granted after all. If the refund is lost the
    /// permits stay charged: too few, and not too many.
    pub(crate) fn undo(mut self) {
        match self.settlement(Some(0)) {
            // To wake the first waiter would be to wake this claim again, for ever.
            (job, local) if job.is_empty() => _ = memory::apply(&local),
            (job, local) => drop(self.subject.change(job, local)),
        }
    }

    /// With no cost given, the estimate stands.
    fn settle(&mut self, actual: Option<u64>) -> Confirmation {
        match self.settlement(actual) {
            (job, local) if job.is_empty() && local.is_empty() => Confirmation::default(),
            (job, local) => self.subject.change(job, local),
        }
    }

    /// The steps for the store, and those for this process's copy of the key.
    fn settlement(&mut self, actual: Option<u64>) -> (Job, Job) {
        let is_seat = self.renewal.take().is_some();
        let (actual, plan) = (actual.filter(|_| !is_seat), self.subject.plan());
        let (mut job, mut local_job) = (Job::new(), Job::new());
        for Charged { spec, mark, local } in self.charges.drain(..) {
            let step = |mark: Mark| {
                let actual = actual.unwrap_or(mark.cost);
                let is_news =
                    actual != mark.cost || mark.cost > 0 && spec.settings.tracks_receipts();
                // Under the settings of its admission, it would undo a change that has been made since.
                let spec = plan.successor_of(&spec).unwrap_or(&spec);
                is_news.then(|| self.subject.step(spec, Action::Settle { mark, actual }))
            };
            job.extend(mark.and_then(step));
            let Some(local) = local else { continue };
            local_job.extend(step(local.mark));
            if let Some((sender, actual)) = local.actual.zip(actual) {
                _ = sender.send(actual);
            }
        }
        (job, local_job)
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        drop(self.settle(None));
        self.subject.limiter.namespace.lines.count_receipts(&self.subject.key, -1);
    }
}
