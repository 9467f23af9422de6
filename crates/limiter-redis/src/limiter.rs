use std::marker::PhantomData;
use std::ops::Deref;

use limiter_core::{Answer, Ask, ConfigError, Limit, Monitor, Options, Quota};
use limiter_store::{Plan, StoreLimiter};

use crate::{OnOutage, Redis, RedisAlgorithm, RedisKey, RedisLimit};

/// One limit for each key, shared by every process that uses the same name. Clones are cheap.
///
/// It is a [`StoreLimiter`] of one algorithm, and has all of its calls.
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
///
/// It takes keys of any type, so it is no [`Limit`] for a key whose bytes are not its plain text. A
/// block on the text would miss that key.
///
/// ```compile_fail,E0080
/// # use limiter_bucket::TokenBucket;
/// # use limiter_core::{Ask, Limit};
/// # use limiter_redis::{RedisKey, RedisLimiter};
/// struct Tagged;
///
/// impl RedisKey for Tagged {
///     const IS_PLAIN: bool = false;
///
///     fn key_bytes(&self) -> impl AsRef<[u8]> {
///         "tag:mallory"
///     }
/// }
///
/// let ask: fn(&RedisLimiter<TokenBucket>) = |limiter| drop(limiter.ask(&Tagged, Ask::new(1)));
/// std::hint::black_box(ask);
/// ```
#[derive(Clone, Debug)]
pub struct RedisLimiter<A> {
    limiter: StoreLimiter,
    algorithm: PhantomData<fn() -> A>,
}

impl<A: RedisAlgorithm> RedisLimiter<A> {
    /// The limit called `name`. Nothing is sent to Redis.
    ///
    /// # Errors
    ///
    /// If `name` is empty, above 128 bytes or in use with other settings, or the algorithm's settings are outside
    /// [what Redis can compute exactly](RedisAlgorithm).
    pub fn new(
        redis: &Redis,
        name: &str,
        algorithm: A,
        on_outage: OnOutage,
    ) -> Result<Self, ConfigError> {
        Self::with_options(redis, name, algorithm, on_outage, redis.engine().options())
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
        options: Options,
    ) -> Result<Self, ConfigError> {
        let limiter = redis.engine().limiter_of_one_algorithm(
            name,
            algorithm.into().into(),
            on_outage,
            options,
        )?;
        Ok(Self { limiter, algorithm: PhantomData })
    }

    /// One key's limit under its own settings, for plans that live in your database.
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
        let plan = Plan::from(algorithm.into());
        self.limiter.check(&plan).map(|()| self.limiter.key_with(key, &plan))
    }

    /// Changes the settings of this limiter and its clones. Each key takes them up at its next
    /// request, and what it has used stays used.
    ///
    /// # Errors
    ///
    /// If the settings are outside [what Redis can compute exactly](RedisAlgorithm).
    pub fn reconfigure(&self, algorithm: A) -> Result<(), ConfigError> {
        self.limiter.reconfigure(algorithm.into().into())
    }

    /// The settings now in force.
    ///
    /// # Panics
    ///
    /// If the [`StoreLimiter`] has been given a plan of another algorithm.
    pub fn algorithm(&self) -> A {
        let first = self.limiter.plan().settings().next();
        first.and_then(|it| it.downcast().cloned()).expect("the plan is of this algorithm")
    }

    /// The name, the counters and the switch for shadow mode.
    pub fn monitor(&self) -> &Monitor {
        self.limiter.monitor()
    }
}

impl<A> Deref for RedisLimiter<A> {
    type Target = StoreLimiter;

    fn deref(&self) -> &StoreLimiter {
        &self.limiter
    }
}

impl<Q: RedisKey + ?Sized, A: RedisAlgorithm> Limit<Q> for RedisLimiter<A> {
    fn quota(&self) -> Quota {
        self.limiter.plan().first_quota()
    }

    fn monitor(&self) -> &Monitor {
        self.limiter.monitor()
    }

    fn clock(&self) -> limiter_core::backend::SteadyClock {
        self.limiter.clock()
    }

    fn ask(&self, key: &Q, ask: Ask) -> Answer {
        const {
            assert!(
                Q::IS_PLAIN,
                "a RedisLimiter takes any type of key, so `key(\"ann\")` would miss this client: \
                 use `Store::limiter::<ClientKey>`"
            );
        }
        self.limiter.key(key).into_answer(ask)
    }
}
