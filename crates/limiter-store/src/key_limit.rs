use std::fmt;
use std::time::Duration;

use limiter_core::backend::{LimitStatus, SteadyClock};
use limiter_core::{Admission, Answer, Ask, Decision, Limit, Monitor, Nanos, Quota};

use crate::step::{Action, Goal, Job};
use crate::subject::Subject;
use crate::{Confirmation, LimitUsage, Plan, StoreClaim, StoreError, Usage};

/// One key's limits in a store, from a limiter's `key` or `key_with`. Making, cloning and dropping
/// one sends nothing.
#[derive(Clone)]
pub struct KeyLimit(pub(crate) Subject);

impl KeyLimit {
    /// Takes a permit if it is there now.
    ///
    /// ```
    /// # use limiters::*;
    /// # pollster::block_on(async {
    /// # let store = Store::open("memory", OnOutage::Local).await?;
    /// let alice = store.limiter::<str>("api", "10/day".parse::<Plan>()?)?.key("alice");
    /// assert_eq!(alice.try_acquire().await?.remaining(), 9);
    /// # Ok::<(), Box<dyn std::error::Error>>(()) }).unwrap();
    /// ```
    pub async fn try_acquire(&self) -> Decision {
        self.try_acquire_n(1).await
    }

    /// Takes `n` permits if they are all there now.
    #[inline]
    pub async fn try_acquire_n(&self, n: u64) -> Decision {
        self.take(n, false).await
    }

    #[inline(always)]
    async fn take(&self, n: u64, waits: bool) -> Decision {
        match self.0.take_locally(n, waits) {
            Some(decision) => self.0.limiter.report(&self.0.key, decision),
            // Boxed, so that the future of a local decision stays small.
            None => Box::pin(self.take_from_store(n, waits)).await,
        }
    }

    pub(crate) async fn take_from_store(&self, n: u64, waits: bool) -> Decision {
        let plan = self.0.plan();
        match plan.only_spec().filter(|_| !waits) {
            Some(spec) => self
                .0
                .limiter
                .report(&self.0.key, self.0.decide_one(&plan, spec, Goal::Take, n).await),
            None => Box::pin(self.claim(n).take_from_store(waits)).await,
        }
    }

    /// What [`try_acquire_n`](Self::try_acquire_n) would answer. It writes nothing.
    ///
    /// ```
    /// # use limiters::*;
    /// # pollster::block_on(async {
    /// # let store = Store::open("memory", OnOutage::Local).await?;
    /// let alice = store.limiter::<str>("api", "10/day".parse::<Plan>()?)?.key("alice");
    /// assert_eq!(alice.peek(0).await?.remaining(), 10);
    /// # Ok::<(), Box<dyn std::error::Error>>(()) }).unwrap();
    /// ```
    pub async fn peek(&self, n: u64) -> Decision {
        let plan = self.0.plan();
        if let Some(allowed) = self.0.limiter.peek_leased(&self.0.key, &plan, n) {
            return Ok(allowed);
        }
        match plan.only_spec() {
            Some(spec) => self.0.decide_one(&plan, spec, Goal::Peek, n).await,
            None => Box::pin(self.claim(n).peek()).await,
        }
    }

    /// Waits until it has a permit.
    ///
    /// ```
    /// # use limiters::*;
    /// # pollster::block_on(async {
    /// # let store = Store::open("memory", OnOutage::Local).await?;
    /// let alice = store.limiter::<str>("api", "10/day".parse::<Plan>()?)?.key("alice");
    /// assert_eq!(alice.acquire().await?.remaining(), 9);
    /// # Ok::<(), Box<dyn std::error::Error>>(()) }).unwrap();
    /// ```
    pub async fn acquire(&self) -> Decision {
        self.acquire_n(1).await
    }

    /// Waits until it has `n` permits.
    pub async fn acquire_n(&self, n: u64) -> Decision {
        self.take(n, true).await
    }

    /// A request for `n` permits, to give a timeout, a priority, a receipt or more limits.
    ///
    /// ```
    /// # use limiters::*;
    /// # pollster::block_on(async {
    /// # let store = Store::open("memory", OnOutage::Local).await?;
    /// let alice = store.limiter::<str>("api", "10/day".parse::<Plan>()?)?.key("alice");
    /// assert_eq!(alice.claim(4).priority(1).acquire().await?.remaining(), 6);
    /// # Ok::<(), Box<dyn std::error::Error>>(()) }).unwrap();
    /// ```
    pub fn claim(&self, n: u64) -> StoreClaim {
        StoreClaim::new(self.0.clone(), n)
    }

    /// Each limit's quota, remaining permits and reset time, and any block. It writes nothing.
    ///
    /// ```
    /// # use limiters::*;
    /// # pollster::block_on(async {
    /// # let store = Store::open("memory", OnOutage::Local).await?;
    /// let alice = store.limiter::<str>("api", "10/day".parse::<Plan>()?)?.key("alice");
    /// alice.try_acquire_n(3).await?;
    /// let usage = alice.usage().await?;
    /// assert_eq!((usage.limits[0].remaining, usage.blocked_for), (7, None));
    /// # Ok::<(), Box<dyn std::error::Error>>(()) }).unwrap();
    /// ```
    ///
    /// # Errors
    ///
    /// If the plan cannot be used, or the store does not answer.
    pub async fn usage(&self) -> Result<Usage, StoreError> {
        let (plan, engine) = (self.0.plan(), &self.0.limiter.engine);
        engine.check(&plan)?;
        let verdicts = self.0.look(&plan, 0).await?;
        let limits = plan.quotas().zip(verdicts.iter().flat_map(|verdict| verdict.decision));
        let limits = limits.map(|(quota, now)| LimitUsage {
            quota,
            remaining: now.remaining(),
            reset_after: now.reset_after(),
        });
        let block =
            verdicts.iter().map(|verdict| verdict.block).max().filter(|&block| block > Nanos::ZERO);
        Ok(Usage { limits: limits.collect(), blocked_for: block.map(Duration::from) })
    }

    /// Refuses everything, in every process, for `duration`. A block is never made shorter, and a
    /// token bucket saves nothing up during one.
    ///
    /// It holds under any plan, and leaves the key's usage under the plan that it had.
    ///
    /// ```
    /// # use limiters::*;
    /// # use std::time::Duration;
    /// # pollster::block_on(async {
    /// # let store = Store::open("memory", OnOutage::Local).await?;
    /// let alice = store.limiter::<str>("api", "10/day".parse::<Plan>()?)?.key("alice");
    /// alice.block_for(Duration::from_secs(60)).await?;
    /// assert_eq!(alice.try_acquire().await.unwrap_err().reason(), Reason::Blocked);
    /// # Ok::<(), Box<dyn std::error::Error>>(()) }).unwrap();
    /// ```
    pub fn block_for(&self, duration: Duration) -> Confirmation {
        self.change(Action::Block(duration.into()))
    }

    /// Forgets the usage under any plan, and ends any block. Receipts from before then refund nothing.
    ///
    /// ```
    /// # use limiters::*;
    /// # use std::time::Duration;
    /// # pollster::block_on(async {
    /// # let store = Store::open("memory", OnOutage::Local).await?;
    /// let alice = store.limiter::<str>("api", "10/day".parse::<Plan>()?)?.key("alice");
    /// alice.block_for(Duration::from_secs(60)).await?;
    /// alice.reset().await?;
    /// assert!(alice.try_acquire().await.is_ok());
    /// # Ok::<(), Box<dyn std::error::Error>>(()) }).unwrap();
    /// ```
    pub fn reset(&self) -> Confirmation {
        self.change(Action::Reset)
    }

    fn change(&self, action: Action) -> Confirmation {
        let (limiter, plan) = (&self.0.limiter, self.0.plan());
        if let Err(error) = limiter.engine.check(&plan) {
            return Confirmation::failed(error);
        }
        let own = || plan.specs().iter().filter(|spec| spec.is_charged);
        let every = limiter.takes_any_algorithm.then(Plan::of_every_algorithm);
        let others = every
            .iter()
            .flat_map(Plan::specs)
            .filter(|other| own().all(|spec| spec.settings.kind() != other.settings.kind()));
        let job: Job = own().chain(others).map(|spec| self.0.step(spec, action)).collect();
        // Before, so that a reset forgets what the stock was used for; and after, for an order in between.
        limiter.end_lease(&self.0.key);
        let confirmation = self.0.change_alike(job);
        limiter.end_lease(&self.0.key);
        confirmation
    }

    /// [`Limit::ask`], for this key.
    pub fn into_answer(self, ask: Ask) -> Answer {
        let only_spec = self.0.plan().only_spec().cloned();
        let Some(spec) = only_spec.filter(|_| ask == Ask::new(ask.cost)) else {
            let claim = self.claim(ask.cost).timeout(ask.wait.unwrap_or(Duration::MAX));
            return claim.into_answer(ask.wait.is_some(), ask.is_estimate);
        };
        Answer::pending(async move {
            let decision = self.try_acquire_n(ask.cost).await;
            let status =
                LimitStatus::new(&self.0.limiter.context.monitor, &spec.settings, decision);
            (decision.map(Admission::from), self.0.sharpen([status].into()).await)
        })
    }
}

/// One limit for every key. Its quota is the first of its plan.
impl<Q: ?Sized> Limit<Q> for KeyLimit {
    fn quota(&self) -> Quota {
        self.0.plan().first_quota()
    }

    fn clock(&self) -> SteadyClock {
        self.0.limiter.context.clock.clone()
    }

    fn monitor(&self) -> &Monitor {
        &self.0.limiter.context.monitor
    }

    fn ask(&self, _key: &Q, ask: Ask) -> Answer {
        self.clone().into_answer(ask)
    }
}

impl fmt::Debug for KeyLimit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.0.limiter.context.monitor.name();
        f.debug_struct("KeyLimit").field("name", &name).finish_non_exhaustive()
    }
}
