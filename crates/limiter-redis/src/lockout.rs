use limiter_core::{ConfigError, Decision, Denied, Options};
use limiter_ipcooldown::BanRule;
use limiter_store::StoreLockout;

use crate::{Confirmation, OnOutage, Redis, RedisKey, RedisLoginAttempt};

/// A [`StoreLockout`] in Redis, for any type of key: bans a key after too many failed logins.
///
/// ```
/// use limiter_ipcooldown::BanRule;
/// use limiter_redis::{OnOutage, Redis, RedisLockout};
/// use std::time::Duration;
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let server = limiter_testservers::Server::start();
/// # let redis = Redis::connect(&server.url()).await?;
/// let rule = BanRule::new("1/min".parse()?, Duration::from_secs(900))?;
/// let logins = RedisLockout::new(&redis, "login", rule, OnOutage::Local)?;
/// logins.attempt("alice").await?.succeed().await?;
/// drop(logins.attempt("alice").await?); // a wrong password
/// assert!(logins.attempt("alice").await.is_err());
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct RedisLockout(StoreLockout<str>);

impl RedisLockout {
    /// The lockout called `name`.
    ///
    /// # Errors
    ///
    /// If `name` is empty or above 128 bytes, or a time is not whole microseconds up to 10 years.
    pub fn new(
        redis: &Redis,
        name: &str,
        rule: BanRule,
        on_outage: OnOutage,
    ) -> Result<Self, ConfigError> {
        Self::with_options(redis, name, rule, on_outage, redis.engine().options())
    }

    /// [`new`](Self::new) with options, as for [`RedisLimiter`](crate::RedisLimiter::with_options).
    pub fn with_options(
        redis: &Redis,
        name: &str,
        rule: BanRule,
        on_outage: OnOutage,
        options: Options,
    ) -> Result<Self, ConfigError> {
        StoreLockout::new(redis.engine(), name, rule, on_outage, options).map(Self)
    }

    /// Starts an attempt, unless `key` is banned. Call it before checking the password.
    pub async fn attempt<Q: RedisKey + ?Sized>(
        &self,
        key: &Q,
    ) -> Result<RedisLoginAttempt, Denied> {
        self.0.for_keys().attempt(key).await
    }

    /// What [`attempt`](Self::attempt) would answer, without counting one.
    pub async fn peek<Q: RedisKey + ?Sized>(&self, key: &Q) -> Decision {
        self.0.for_keys().peek(key).await
    }

    /// Ends `key`'s ban, and forgets its failures and earlier bans.
    pub fn unban<Q: RedisKey + ?Sized>(&self, key: &Q) -> Confirmation {
        self.0.for_keys().unban(key)
    }
}
