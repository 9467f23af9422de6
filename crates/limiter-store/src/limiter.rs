use std::fmt;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use limiter_core::backend::{HasWaiters, LimitStatus, SteadyClock};
use limiter_core::{Admission, Answer, Ask, ConfigError, Decision, Monitor};

use crate::key::KeyBytes;
use crate::limiter_state::LimiterState;
use crate::subject::Subject;
use crate::{Confirmation, KeyLimit, Plan, RefusedKey, StoreKey};

/// A plan for each key, in any store and for any type of key. Clones are cheap.
///
/// `PolicyLimiter` and `RedisLimiter` are this, with a type of key or an algorithm fixed.
#[derive(Clone)]
pub struct StoreLimiter(pub(crate) Arc<LimiterState>);

impl StoreLimiter {
    /// Takes one of `key`'s permits if it is there now.
    pub fn try_acquire<Q: StoreKey + ?Sized>(
        &self,
        key: &Q,
    ) -> impl Future<Output = Decision> + Send + use<Q> {
        self.try_acquire_n(key, 1)
    }

    /// Takes `n` of `key`'s permits if they are all there now.
    #[inline]
    pub fn try_acquire_n<Q: StoreKey + ?Sized>(
        &self,
        key: &Q,
        n: u64,
    ) -> impl Future<Output = Decision> + Send + use<Q> {
        let limit = self.key(key);
        async move { limit.try_acquire_n(n).await }
    }

    /// [`try_acquire_n`](Self::try_acquire_n), or [`acquire_n`](Self::acquire_n) if it `WAITS`, on a limiter that
    /// the future keeps by way of `handle`. That can be cheaper than a clone.
    #[inline(always)]
    #[expect(clippy::manual_async_fn, reason = "an `async fn` would copy the key once more")]
    pub fn acquire_through<const WAITS: bool>(
        key: KeyBytes,
        n: u64,
        handle: impl Deref<Target = Arc<Self>> + Send,
    ) -> impl Future<Output = Decision> + Send {
        async move {
            if let Some(decision) = handle.0.take_locally(&key, None, n, WAITS) {
                return handle.0.report(&key, decision);
            }
            let limit = KeyLimit(Subject { limiter: Arc::clone(&handle.0), key, own_plan: None });
            drop(handle);
            Box::pin(async move { limit.take_from_store(n, WAITS).await }).await
        }
    }

    /// [`Limit::ask`](limiter_core::Limit::ask).
    #[inline]
    pub fn ask<Q: StoreKey + ?Sized>(&self, key: &Q, ask: Ask) -> Answer {
        let (limiter, key, plan) = (&self.0, KeyBytes::of(key), self.0.plan_id());
        // The statuses of several limits have to come with the answer.
        if ask == Ask::new(ask.cost)
            && plan.has_one_limit()
            && let Some(decision) = limiter.take_from_known_key(&key, plan, ask.cost, false)
        {
            return Answer::ready(limiter.report(&key, decision).map(Admission::from));
        }
        KeyLimit(Subject { limiter: Arc::clone(limiter), key, own_plan: None }).into_answer(ask)
    }

    /// Describes the limit after a decision that [`ask`](Self::ask) made on the spot.
    pub fn status<Q: StoreKey + ?Sized>(&self, key: &Q, decision: Decision) -> Option<LimitStatus> {
        let status =
            LimitStatus::new(self.monitor(), &self.0.plan.load().only_spec()?.settings, decision);
        // A lease leaves permits, so only memory needs the peek, and that does not wait.
        Some(status.sharpened(|| pollster::block_on(self.peek(key, 1))))
    }

    /// The limiter's time.
    pub fn clock(&self) -> SteadyClock {
        self.0.context.clock.clone()
    }

    /// What [`try_acquire_n`](Self::try_acquire_n) would answer. It writes nothing.
    pub fn peek<Q: StoreKey + ?Sized>(
        &self,
        key: &Q,
        n: u64,
    ) -> impl Future<Output = Decision> + Send + use<Q> {
        let limit = self.key(key);
        async move { limit.peek(n).await }
    }

    /// Waits until it has one of `key`'s permits. Each key has its own queue in each process.
    pub fn acquire<Q: StoreKey + ?Sized>(
        &self,
        key: &Q,
    ) -> impl Future<Output = Decision> + Send + use<Q> {
        self.acquire_n(key, 1)
    }

    /// Waits until it has `n` of `key`'s permits.
    pub fn acquire_n<Q: StoreKey + ?Sized>(
        &self,
        key: &Q,
        n: u64,
    ) -> impl Future<Output = Decision> + Send + use<Q> {
        let limit = self.key(key);
        async move { limit.acquire_n(n).await }
    }

    /// Forgets `key`'s usage and ends any block on it.
    pub fn reset<Q: StoreKey + ?Sized>(&self, key: &Q) -> Confirmation {
        self.key(key).reset()
    }

    /// One key's limits, for timeouts, receipts, blocks, usage and claims.
    #[inline]
    pub fn key<Q: StoreKey + ?Sized>(&self, key: &Q) -> KeyLimit {
        KeyLimit(Subject { limiter: Arc::clone(&self.0), key: KeyBytes::of(key), own_plan: None })
    }

    /// [`key`](Self::key) under a plan of its own. Every call applies its plan, so pass it each time.
    pub fn key_with<Q: StoreKey + ?Sized>(&self, key: &Q, plan: &Plan) -> KeyLimit {
        let own_plan = Some(plan.on_clock(&self.0.context.clock));
        KeyLimit(Subject { own_plan, ..self.key(key).0 })
    }

    /// Fails if the store cannot run `plan`, as [`Plan::check`] does if no store can.
    pub fn check(&self, plan: &Plan) -> Result<(), ConfigError> {
        self.0.engine.check(plan)
    }

    /// Changes the plan of this limiter and its clones. Each key takes it up at its next request, and
    /// what it has used stays used.
    ///
    /// # Errors
    ///
    /// If the store cannot run `plan`.
    pub fn reconfigure(&self, plan: Plan) -> Result<(), ConfigError> {
        self.check(&plan)?;
        self.0.end_leases();
        self.0.set_plan(&plan);
        self.0.wake_first_waiters();
        Ok(())
    }

    /// Lets this process take permits ahead for its busy keys, and spend them in memory for up to `time`.
    /// `None` turns that off. It changes nothing if the store is memory.
    ///
    /// # Errors
    ///
    /// If `time` is outside 10 ms to a minute.
    pub fn set_lease(&self, time: Option<Duration>) -> Result<(), ConfigError> {
        self.0.set_lease_time(time)
    }

    /// The plan now in force.
    pub fn plan(&self) -> Plan {
        self.0.plan()
    }

    /// The limiter's name and shadow mode.
    pub fn monitor(&self) -> &Monitor {
        &self.0.context.monitor
    }

    /// For shutdown: fails every waiter, present and future, with
    /// [`Reason::Closed`](limiter_core::Reason::Closed). Calls that do not wait go on working.
    pub fn close(&self) {
        self.0.is_closed.store(true, SeqCst);
        self.0.end_leases();
        self.0.wake_first_waiters();
    }

    /// Confirms every settlement, block, reset and release so far, on the whole store.
    pub fn flush(&self) -> Confirmation {
        self.0.engine.flush()
    }

    /// The keys that this process has refused most, up to 32, from the most refused down.
    pub fn most_refused(&self) -> Vec<RefusedKey> {
        self.0.most_refused.list()
    }
}

impl fmt::Debug for StoreLimiter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StoreLimiter")
            .field("name", &self.monitor().name())
            .field("plan", &self.plan())
            .finish()
    }
}
