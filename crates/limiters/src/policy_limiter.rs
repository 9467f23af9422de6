use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use limiter_core::backend::{LimitStatus, SteadyClock};
use limiter_core::{Answer, Ask, ConfigError, Decision, Limit, Monitor, Options, Quota};
use limiter_store::backend::KeyBytes;
use limiter_store::{
    Confirmation, KeyLimit, Page, PageCursor, Plan, RefusedKey, StoreError, StoreKey, StoreLimiter,
};

/// A [`Plan`] for each key, of one type whatever the store and the plan. Clones share it.
///
/// A [`Store`](crate::Store) or a `Policy` makes one. The common calls are here; for everything else,
/// [`key`](Self::key) gives one key's limits. No future does anything until it is polled.
///
/// ```
/// use limiters::*;
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let store = Store::open("memory", OnOutage::Local).await?;
/// let api: PolicyLimiter<str> = store.limiter("api", "10/day".parse::<Plan>()?)?;
/// api.try_acquire_n("alice", 10).await?;
///
/// let pro: Plan = "500/day, 9_000/month".parse()?;
/// assert_eq!(api.key_with("alice", &pro).try_acquire().await?.remaining(), 489);
/// # Ok(()) }
/// ```
pub struct PolicyLimiter<Q: ?Sized>(pub(crate) Arc<Shared>, PhantomData<fn(&Q)>);

#[cfg_attr(not(feature = "serde"), expect(dead_code, reason = "only a policy changes the store"))]
pub(crate) struct Shared {
    pub(crate) current: ArcSwap<StoreLimiter>,
    pub(crate) name: String,
    pub(crate) options: Options,
    /// Whether the options asked for shadow mode, which a policy then does not turn off.
    pub(crate) stays_shadow: bool,
    /// The store that a policy has named, if one has.
    #[cfg(feature = "serde")]
    pub(crate) store: arc_swap::ArcSwapOption<crate::policy::StoreSettings>,
    monitor: Monitor,
}

impl<Q: StoreKey + ?Sized> PolicyLimiter<Q> {
    pub(crate) fn new(limiter: StoreLimiter, name: &str, options: Options) -> Self {
        let monitor = limiter.monitor().clone();
        let shared = Shared {
            current: ArcSwap::from_pointee(limiter),
            name: name.into(),
            options: options.monitor(&monitor),
            stays_shadow: monitor.is_shadow(),
            #[cfg(feature = "serde")]
            store: None.into(),
            monitor,
        };
        Self(Arc::new(shared), PhantomData)
    }

    /// Takes one of `key`'s permits if it is there now.
    ///
    /// ```
    /// # use limiters::*;
    /// # pollster::block_on(async {
    /// # let store = Store::open("memory", OnOutage::Local).await?;
    /// let api = store.limiter::<str>("api", "10/day".parse::<Plan>()?)?;
    /// assert_eq!(api.try_acquire("alice").await?.remaining(), 9);
    /// # Ok::<(), Box<dyn std::error::Error>>(()) }).unwrap();
    /// ```
    #[inline]
    pub fn try_acquire(&self, key: &Q) -> impl Future<Output = Decision> + Send + use<Q> {
        self.try_acquire_n(key, 1)
    }

    /// Takes `n` of `key`'s permits if they are all there now.
    ///
    /// ```
    /// # use limiters::*;
    /// # pollster::block_on(async {
    /// # let store = Store::open("memory", OnOutage::Local).await?;
    /// let api = store.limiter::<str>("api", "10/day".parse::<Plan>()?)?;
    /// assert_eq!(api.try_acquire_n("alice", 8).await?.remaining(), 2);
    /// assert_eq!(api.try_acquire_n("alice", 3).await.unwrap_err().reason(), Reason::Limited);
    /// # Ok::<(), Box<dyn std::error::Error>>(()) }).unwrap();
    /// ```
    #[inline]
    pub fn try_acquire_n(&self, key: &Q, n: u64) -> impl Future<Output = Decision> + Send + use<Q> {
        StoreLimiter::acquire_through::<false>(KeyBytes::of(key), n, self.0.current.load())
    }

    /// What [`try_acquire_n`](Self::try_acquire_n) would answer. It writes nothing.
    ///
    /// ```
    /// # use limiters::*;
    /// # pollster::block_on(async {
    /// # let store = Store::open("memory", OnOutage::Local).await?;
    /// let api = store.limiter::<str>("api", "10/day".parse::<Plan>()?)?;
    /// assert_eq!(api.peek("alice", 4).await?.remaining(), 6);
    /// assert_eq!(api.peek("alice", 0).await?.remaining(), 10);
    /// # Ok::<(), Box<dyn std::error::Error>>(()) }).unwrap();
    /// ```
    pub fn peek(&self, key: &Q, n: u64) -> impl Future<Output = Decision> + Send + use<Q> {
        self.0.current.load().peek(key, n)
    }

    /// Waits until it has one of `key`'s permits. Each key has its own queue in each process.
    ///
    /// ```
    /// # use limiters::*;
    /// # use std::time::Duration;
    /// # pollster::block_on(async {
    /// let clock = ManualClock::new();
    /// let store = Store::open_with("memory", OnOutage::Local, StoreOptions::new().manual_clock(clock.clone())).await?;
    /// let api = store.limiter::<str>("api", "1/min".parse::<Plan>()?)?;
    /// api.acquire("alice").await?;
    /// api.acquire("alice").await?;
    /// assert_eq!(clock.now(), Duration::from_secs(60));
    /// # Ok::<(), Box<dyn std::error::Error>>(()) }).unwrap();
    /// ```
    pub fn acquire(&self, key: &Q) -> impl Future<Output = Decision> + Send + use<Q> {
        self.acquire_n(key, 1)
    }

    /// Waits until it has `n` of `key`'s permits.
    ///
    /// ```
    /// # use limiters::*;
    /// # pollster::block_on(async {
    /// # let store = Store::open("memory", OnOutage::Local).await?;
    /// let api = store.limiter::<str>("api", "10/day".parse::<Plan>()?)?;
    /// assert_eq!(api.acquire_n("alice", 4).await?.remaining(), 6);
    /// # Ok::<(), Box<dyn std::error::Error>>(()) }).unwrap();
    /// ```
    pub fn acquire_n(&self, key: &Q, n: u64) -> impl Future<Output = Decision> + Send + use<Q> {
        StoreLimiter::acquire_through::<true>(KeyBytes::of(key), n, self.0.current.load())
    }

    /// Forgets `key`'s usage and ends any block on it, whatever plans it has had.
    ///
    /// ```
    /// # use limiters::*;
    /// # pollster::block_on(async {
    /// # let store = Store::open("memory", OnOutage::Local).await?;
    /// let api = store.limiter::<str>("api", "10/day".parse::<Plan>()?)?;
    /// api.try_acquire_n("alice", 10).await?;
    /// api.reset("alice").await?;
    /// assert_eq!(api.peek("alice", 0).await?.remaining(), 10);
    /// # Ok::<(), Box<dyn std::error::Error>>(()) }).unwrap();
    /// ```
    pub fn reset(&self, key: &Q) -> Confirmation {
        self.0.current.load().reset(key)
    }

    /// One key's limits, for timeouts, priorities, receipts, blocks, usage and claims.
    ///
    /// ```
    /// # use limiters::*;
    /// # pollster::block_on(async {
    /// # let store = Store::open("memory", OnOutage::Local).await?;
    /// let api = store.limiter::<str>("api", "10/day".parse::<Plan>()?)?;
    /// let alice = api.key("alice");
    /// assert_eq!(alice.try_acquire().await?.remaining(), 9);
    /// # Ok::<(), Box<dyn std::error::Error>>(()) }).unwrap();
    /// ```
    pub fn key(&self, key: &Q) -> KeyLimit {
        self.0.current.load().key(key)
    }

    /// [`key`](Self::key) under a plan of its own, such as one from your database. Every call applies
    /// its plan, so pass it each time.
    ///
    /// ```
    /// # use limiters::*;
    /// # pollster::block_on(async {
    /// # let store = Store::open("memory", OnOutage::Local).await?;
    /// let api = store.limiter::<str>("api", "10/day".parse::<Plan>()?)?;
    /// let pro: Plan = "500/day".parse()?;
    /// assert_eq!(api.key_with("alice", &pro).try_acquire().await?.remaining(), 499);
    /// # Ok::<(), Box<dyn std::error::Error>>(()) }).unwrap();
    /// ```
    pub fn key_with(&self, key: &Q, plan: &Plan) -> KeyLimit {
        self.0.current.load().key_with(key, plan)
    }

    /// Changes the plan for every clone. Each key takes it up at its next request.
    ///
    /// ```
    /// # use limiters::*;
    /// # pollster::block_on(async {
    /// # let store = Store::open("memory", OnOutage::Local).await?;
    /// let api = store.limiter::<str>("api", "10/day".parse::<Plan>()?)?;
    /// api.try_acquire_n("alice", 8).await?;
    /// api.reconfigure("100/day".parse::<Plan>()?)?;
    /// assert_eq!(api.peek("alice", 0).await?.remaining(), 92);
    /// # Ok::<(), Box<dyn std::error::Error>>(()) }).unwrap();
    /// ```
    ///
    /// # Errors
    ///
    /// If the store cannot run `plan`.
    pub fn reconfigure(&self, plan: impl Into<Plan>) -> Result<(), ConfigError> {
        self.0.current.load().reconfigure(plan.into())
    }

    /// Lets this process take permits ahead for its busy keys, and spend them in memory for up to `time`.
    /// `None` turns that off. It replaces the store's own [setting](crate::StoreOptions::lease).
    ///
    /// ```
    /// # use limiters::*;
    /// # use std::time::Duration;
    /// # pollster::block_on(async {
    /// # let store = Store::open("memory", OnOutage::Local).await?;
    /// let api = store.limiter::<str>("api", "10/day".parse::<Plan>()?)?;
    /// api.set_lease(Some(Duration::from_secs(1)))?;
    /// assert_eq!(api.try_acquire("alice").await?.remaining(), 9);
    /// # Ok::<(), Box<dyn std::error::Error>>(()) }).unwrap();
    /// ```
    ///
    /// # Errors
    ///
    /// If `time` is outside 10 ms to a minute.
    pub fn set_lease(&self, time: Option<Duration>) -> Result<(), ConfigError> {
        self.0.current.load().set_lease(time)
    }

    /// The plan now in force.
    pub fn plan(&self) -> Plan {
        self.0.current.load().plan()
    }

    /// The page of live keys that starts at `from`, or the first.
    ///
    /// ```
    /// # use limiters::*;
    /// # pollster::block_on(async {
    /// # let store = Store::open("memory", OnOutage::Local).await?;
    /// let api = store.limiter::<str>("api", "10/day".parse::<Plan>()?)?;
    /// api.try_acquire("alice").await?;
    /// assert_eq!(api.keys(None).await?.keys[0].key, b"alice");
    /// # Ok::<(), Box<dyn std::error::Error>>(()) }).unwrap();
    /// ```
    pub async fn keys(&self, from: Option<PageCursor>) -> Result<Page, StoreError> {
        self.0.current.load_full().keys(from).await
    }

    /// The page of blocked keys that starts at `from`, or the first.
    ///
    /// ```
    /// # use limiters::*;
    /// # use std::time::Duration;
    /// # pollster::block_on(async {
    /// # let store = Store::open("memory", OnOutage::Local).await?;
    /// let api = store.limiter::<str>("api", "10/day".parse::<Plan>()?)?;
    /// api.try_acquire("alice").await?;
    /// api.key("mallory").block_for(Duration::from_secs(60)).await?;
    /// assert!(api.blocked_keys(None).await?.keys.iter().map(|it| &it.key).eq([b"mallory"]));
    /// # Ok::<(), Box<dyn std::error::Error>>(()) }).unwrap();
    /// ```
    pub async fn blocked_keys(&self, from: Option<PageCursor>) -> Result<Page, StoreError> {
        self.0.current.load_full().blocked_keys(from).await
    }

    /// The keys that this process has refused most, up to 32, from the most refused down.
    ///
    /// ```
    /// # use limiters::*;
    /// # pollster::block_on(async {
    /// # let store = Store::open("memory", OnOutage::Local).await?;
    /// let api = store.limiter::<str>("api", "10/day".parse::<Plan>()?)?;
    /// api.try_acquire_n("mallory", 11).await.unwrap_err();
    /// assert_eq!(api.most_refused()[0].key, b"mallory");
    /// # Ok::<(), Box<dyn std::error::Error>>(()) }).unwrap();
    /// ```
    pub fn most_refused(&self) -> Vec<RefusedKey> {
        self.0.current.load().most_refused()
    }

    /// As [`Store::flush`](crate::Store::flush).
    pub fn flush(&self) -> Confirmation {
        self.0.current.load().flush()
    }

    /// As [`Store::close`](crate::Store::close), for this limiter alone.
    pub fn close(&self) {
        self.0.current.load().close();
    }
}

/// Its quota is the first of its plan.
impl<Q: StoreKey + ?Sized> Limit<Q> for PolicyLimiter<Q> {
    fn quota(&self) -> Quota {
        self.plan().first_quota()
    }

    fn clock(&self) -> SteadyClock {
        self.0.current.load().clock()
    }

    fn status(&self, key: &Q, decision: Decision) -> Option<LimitStatus> {
        self.0.current.load().status(key, decision)
    }

    fn monitor(&self) -> &Monitor {
        &self.0.monitor
    }

    fn ask(&self, key: &Q, ask: Ask) -> Answer {
        self.0.current.load().ask(key, ask)
    }
}

impl<Q: ?Sized> Clone for PolicyLimiter<Q> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0), PhantomData)
    }
}

impl<Q: ?Sized> fmt::Debug for PolicyLimiter<Q> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PolicyLimiter")
            .field("name", &self.0.monitor.name())
            .field("plan", &self.0.current.load().plan())
            .finish()
    }
}
