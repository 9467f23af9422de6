use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use arc_swap::ArcSwap;
use limiter_core::backend::Context;
use limiter_core::{Answer, Ask, ConfigError, Decision, Limit, Monitor, Nanos, Options, Quota};

use crate::key::Namespace;
use crate::rule::Rule;
use crate::script::Start;
use crate::store::limiter_options;
use crate::subject::{Shared, Subject};
use crate::{Confirmation, OnOutage, Redis, RedisAlgorithm, RedisKey, RedisLimit};

/// One limit for each key, shared by every process that uses the same name. Clones are cheap.
///
/// The common calls are here. For everything else, [`key`](Self::key) gives one key's
/// [`RedisLimit`].
///
/// ```
/// use limiter_bucket::TokenBucket;
/// use limiter_redis::{OnOutage, Redis, RedisLimiter};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let server = limiter_testservers::Server::start();
/// # let url = server.url();
/// let redis = Redis::connect(&url).await?;
/// let bucket = TokenBucket::new("2/hour".parse()?);
/// let api = RedisLimiter::new(&redis, "api", bucket, OnOutage::Local)?;
/// assert_eq!(api.try_acquire("alice").await?.remaining(), 1);
/// assert!(api.try_acquire_n("alice", 2).await.is_err());
/// # Ok(()) }
/// ```
pub struct RedisLimiter<A> {
    shared: Arc<Shared>,
    algorithm: PhantomData<fn() -> A>,
}

impl<A: RedisAlgorithm> RedisLimiter<A> {
    /// The limit called `name`. Nothing is sent to Redis.
    ///
    /// # Errors
    ///
    /// If `name` is empty or above 128 bytes, or the algorithm's settings are outside
    /// [what Redis can compute exactly](RedisAlgorithm).
    pub fn new(
        redis: &Redis,
        name: &str,
        algorithm: A,
        on_outage: OnOutage,
    ) -> Result<Self, ConfigError> {
        Self::with_options(redis, name, algorithm, on_outage, limiter_options(&redis.store.options))
    }

    /// [`new`](Self::new) with options of your choice.
    ///
    /// Their name, if one is set, replaces `name` in metrics and headers but not in Redis. Their
    /// ceiling is that of [`OnOutage::Local`]'s table. Their clock times waits and that table, and
    /// never a decision in Redis.
    pub fn with_options(
        redis: &Redis,
        name: &str,
        algorithm: A,
        on_outage: OnOutage,
        mut options: Options,
    ) -> Result<Self, ConfigError> {
        let name_of = |options: &Options| Context::new(options).monitor.name().to_owned();
        if name_of(&options) == name_of(&Options::new()) {
            options = options.name(name);
        }
        let local = options.clone().name(name_of(&options) + "/local").shadow(false);
        let store = Arc::clone(&redis.store);
        let shared = Shared {
            namespace: Namespace::new(&store.options.prefix, A::LETTER, name)?,
            rule: ArcSwap::new(Rule::new(algorithm.clone())?),
            context: Context::new(&options),
            lines: Default::default(),
            start: start_of(&algorithm, store.clock.now()),
            fallback: on_outage.fallback(algorithm, local),
            store,
        };
        let shared = Arc::new(shared);
        shared.context.wake_on_shadow(Arc::downgrade(&shared));
        Ok(Self { shared, algorithm: PhantomData })
    }

    /// Takes one of `key`'s permits if it is there now.
    pub fn try_acquire<Q: RedisKey + ?Sized>(
        &self,
        key: &Q,
    ) -> impl Future<Output = Decision> + Send + use<A, Q> {
        self.try_acquire_n(key, 1)
    }

    /// Takes `n` of `key`'s permits if they are all there now.
    pub fn try_acquire_n<Q: RedisKey + ?Sized>(
        &self,
        key: &Q,
        n: u64,
    ) -> impl Future<Output = Decision> + Send + use<A, Q> {
        let limit = self.key(key);
        async move { limit.try_acquire_n(n).await }
    }

    /// What [`try_acquire_n`](Self::try_acquire_n) would answer, without charging or adding the
    /// key.
    pub fn peek<Q: RedisKey + ?Sized>(
        &self,
        key: &Q,
        n: u64,
    ) -> impl Future<Output = Decision> + Send + use<A, Q> {
        let limit = self.key(key);
        async move { limit.peek(n).await }
    }

    /// Waits until it has one of `key`'s permits. Each key has its own queue in each process.
    pub fn acquire<Q: RedisKey + ?Sized>(
        &self,
        key: &Q,
    ) -> impl Future<Output = Decision> + Send + use<A, Q> {
        self.acquire_n(key, 1)
    }

    /// Waits until it has `n` of `key`'s permits.
    pub fn acquire_n<Q: RedisKey + ?Sized>(
        &self,
        key: &Q,
        n: u64,
    ) -> impl Future<Output = Decision> + Send + use<A, Q> {
        let claim = self.key(key).claim(n);
        async move { claim.acquire().await }
    }

    /// Forgets `key`'s usage and ends any block on it.
    pub fn reset<Q: RedisKey + ?Sized>(&self, key: &Q) -> Confirmation {
        self.key(key).reset()
    }

    /// One key's limit, for timeouts, receipts, blocks and claims on several limits.
    pub fn key<Q: RedisKey + ?Sized>(&self, key: &Q) -> RedisLimit {
        RedisLimit(self.subject(key, None))
    }

    /// [`key`](Self::key) under its own settings, for plans that live in your database.
    ///
    /// Usage carries over when the settings differ from the last call's, so pass them every time.
    ///
    /// # Errors
    ///
    /// If the settings are outside [what Redis can compute exactly](RedisAlgorithm).
    pub fn key_with<Q: RedisKey + ?Sized>(
        &self,
        key: &Q,
        algorithm: A,
    ) -> Result<RedisLimit, ConfigError> {
        Ok(RedisLimit(self.subject(key, Some(Rule::new(algorithm)?))))
    }

    /// Changes the settings of this limiter and its clones. Each key takes them up at its next
    /// call, and what it has used stays used.
    ///
    /// # Errors
    ///
    /// If the settings are outside [what Redis can compute exactly](RedisAlgorithm).
    pub fn reconfigure(&self, algorithm: A) -> Result<(), ConfigError> {
        let rule = Rule::new(algorithm)?;
        self.shared.fallback.reconfigure(&rule);
        self.shared.rule.store(rule);
        self.shared.lines.disturb_all();
        Ok(())
    }

    /// The settings now in force.
    pub fn algorithm(&self) -> A {
        self.shared.rule.load().algorithm::<A>().clone()
    }

    /// The limiter's name and shadow mode.
    pub fn monitor(&self) -> &Monitor {
        &self.shared.context.monitor
    }

    fn subject<Q: RedisKey + ?Sized>(&self, key: &Q, own_rule: Option<Arc<Rule>>) -> Subject {
        let (address, key) = (key.key_address(), self.shared.namespace.key(key));
        Subject { limit: Arc::clone(&self.shared), key, address, own_rule }
    }
}

fn start_of<A: RedisAlgorithm>(algorithm: &A, now: Nanos) -> Option<(Start, Nanos)> {
    let state = algorithm.starting(now);
    let refilled_at = Some(algorithm.idle_at(&state)).filter(|&at| at > now)?;
    let level = algorithm.check(&state, now, 0).map_or(0, |allowed| allowed.remaining());
    Some((Start { used: algorithm.max_cost() - level, at: now }, refilled_at))
}

impl<Q: RedisKey + ?Sized, A: RedisAlgorithm> Limit<Q> for RedisLimiter<A> {
    fn quota(&self) -> Quota {
        self.algorithm().quota()
    }

    fn monitor(&self) -> &Monitor {
        self.monitor()
    }

    fn ask(&self, key: &Q, ask: Ask) -> Answer {
        self.key(key).into_answer(ask)
    }
}

impl<A> Clone for RedisLimiter<A> {
    fn clone(&self) -> Self {
        Self { shared: Arc::clone(&self.shared), algorithm: PhantomData }
    }
}

impl<A: RedisAlgorithm> fmt::Debug for RedisLimiter<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RedisLimiter")
            .field("name", &self.monitor().name())
            .field("algorithm", &self.algorithm())
            .finish_non_exhaustive()
    }
}
