use limiter_core::{ConfigError, Decision, Denied, Options, Outage};
use limiter_ipcooldown::BanRule;

use crate::{Confirmation, OnOutage, Redis, RedisKey, RedisLimiter, RedisReceipt};

/// [`Lockout`](limiter_ipcooldown::Lockout) across a fleet: bans a key after too many failed
/// logins.
///
/// An attempt counts from the moment that it starts, so guesses made in parallel, on any number of
/// machines, cannot outrun the count.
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
pub struct RedisLockout(RedisLimiter<BanRule>);

/// A login that is being checked. Dropping it is a failure.
#[derive(Debug)]
#[must_use = "an attempt is a failure unless `succeed` is called"]
pub struct RedisLoginAttempt(RedisReceipt);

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
        RedisLimiter::new(redis, name, rule, on_outage).map(Self)
    }

    /// [`new`](Self::new) with options, as for [`RedisLimiter::with_options`].
    pub fn with_options(
        redis: &Redis,
        name: &str,
        rule: BanRule,
        on_outage: OnOutage,
        options: Options,
    ) -> Result<Self, ConfigError> {
        RedisLimiter::with_options(redis, name, rule, on_outage, options).map(Self)
    }

    /// Starts an attempt, unless `key` is banned. Call it before checking the password.
    pub async fn attempt<Q: RedisKey + ?Sized>(
        &self,
        key: &Q,
    ) -> Result<RedisLoginAttempt, Denied> {
        let claim = self.0.key(key).claim(1);
        claim.try_reserve().await.map(RedisLoginAttempt)
    }

    /// What [`attempt`](Self::attempt) would answer, without counting one.
    pub async fn peek<Q: RedisKey + ?Sized>(&self, key: &Q) -> Decision {
        self.0.peek(key, 1).await
    }

    /// Ends `key`'s ban, and forgets its failures and earlier bans.
    pub fn unban<Q: RedisKey + ?Sized>(&self, key: &Q) -> Confirmation {
        self.0.reset(key)
    }
}

impl RedisLoginAttempt {
    /// How many more may fail after this one before a ban.
    pub fn remaining(&self) -> u64 {
        self.0.allowed().remaining()
    }

    /// Why Redis did not count this attempt, if it did not.
    pub fn degraded(&self) -> Option<Outage> {
        self.0.allowed().degraded()
    }

    /// Takes this attempt back. Earlier failures still count.
    pub fn succeed(self) -> Confirmation {
        self.0.cancel()
    }
}
