//! What can be done with a claim.

use limiter_core::{Decision, Denied};

use super::attempt::Attempt;
use super::{Part, StoreClaim, together, wait};
use crate::StoreReceipt;
use crate::step::Goal;
use crate::subject::Subject;

impl StoreClaim {
    /// What [`try_acquire`](Self::try_acquire) would answer, without charging.
    pub async fn peek(&self) -> Decision {
        together::alone(Attempt::new(self, Goal::Peek)).await.decision()
    }

    /// Takes the permits if every limit has them now.
    ///
    /// ```
    /// # use limiters::*;
    /// # pollster::block_on(async {
    /// # let store = Store::open("memory", OnOutage::Local).await?;
    /// let alice = store.limiter::<str>("api", "10/day".parse::<Plan>()?)?.key("alice");
    /// assert_eq!(alice.claim(4).try_acquire().await?.remaining(), 6);
    /// # Ok::<(), Box<dyn std::error::Error>>(()) }).unwrap();
    /// ```
    pub async fn try_acquire(&self) -> Decision {
        self.take(false).await
    }

    async fn take(&self, waits: bool) -> Decision {
        match self.take_locally(waits) {
            Some((subject, decision)) => subject.limiter.report(&subject.key, decision),
            None => self.take_from_store(waits).await,
        }
    }

    /// Only a claim on one key can be decided so.
    pub(super) fn take_locally(&self, waits: bool) -> Option<(&Subject, Decision)> {
        let [Part { subject, cost }] = &self.parts[..] else { return None };
        Some((subject, subject.take_locally(*cost, waits)?))
    }

    pub(crate) async fn take_from_store(&self, waits: bool) -> Decision {
        match waits {
            true => wait::in_line(self, Goal::Take).await.report(),
            false => together::alone(Attempt::new(self, Goal::Take)).await.report(),
        }
    }

    /// [`try_acquire`](Self::try_acquire) for the engine's own use, which metrics do not count.
    pub(crate) async fn take_uncounted(&self) -> Decision {
        together::alone(Attempt::new(self, Goal::Take)).await.decision()
    }

    /// Waits until every limit has given its permits, in order among this process's waiters.
    ///
    /// Dropping the future costs nothing. If that is during the round trip that grants it, the permits go
    /// to the next waiter, and are lost only if there is none that they cover.
    ///
    /// ```
    /// # use limiters::*;
    /// # pollster::block_on(async {
    /// # let store = Store::open("memory", OnOutage::Local).await?;
    /// let alice = store.limiter::<str>("api", "10/day".parse::<Plan>()?)?.key("alice");
    /// assert_eq!(alice.claim(4).acquire().await?.remaining(), 6);
    /// # Ok::<(), Box<dyn std::error::Error>>(()) }).unwrap();
    /// ```
    pub async fn acquire(&self) -> Decision {
        self.take(true).await
    }

    /// Like [`try_acquire`](Self::try_acquire), with a receipt to settle at the true cost.
    ///
    /// ```
    /// # use limiters::*;
    /// # pollster::block_on(async {
    /// # let store = Store::open("memory", OnOutage::Local).await?;
    /// let alice = store.limiter::<str>("api", "10/day".parse::<Plan>()?)?.key("alice");
    /// assert_eq!(alice.claim(8).try_reserve().await?.allowed().remaining(), 2);
    /// # Ok::<(), Box<dyn std::error::Error>>(()) }).unwrap();
    /// ```
    pub async fn try_reserve(&self) -> Result<StoreReceipt, Denied> {
        together::alone(Attempt::new(self, Goal::Reserve)).await.into_receipt()
    }

    /// Like [`acquire`](Self::acquire), with a receipt to settle at the true cost.
    ///
    /// ```
    /// # use limiters::*;
    /// # pollster::block_on(async {
    /// # let store = Store::open("memory", OnOutage::Local).await?;
    /// let alice = store.limiter::<str>("api", "10/day".parse::<Plan>()?)?.key("alice");
    /// alice.claim(8).reserve().await?.settle(3).await?;
    /// assert_eq!(alice.peek(0).await?.remaining(), 7);
    /// # Ok::<(), Box<dyn std::error::Error>>(()) }).unwrap();
    /// ```
    pub async fn reserve(&self) -> Result<StoreReceipt, Denied> {
        wait::in_line(self, Goal::Reserve).await.into_receipt()
    }
}
