use std::fmt;
use std::marker::PhantomData;

use limiter_core::{ConfigError, Decision, Denied, Monitor, Options, Outage};
use limiter_ipcooldown::BanRule;

use crate::{
    Confirmation, Engine, OnOutage, Page, PageCursor, StoreError, StoreKey, StoreLimiter,
    StoreReceipt,
};

/// [`Lockout`](limiter_ipcooldown::Lockout) in any store: bans a key after too many failed logins.
///
/// An attempt counts from the moment that it starts, so guesses made in parallel, on any number of
/// machines, cannot outrun the count. Clones share it.
pub struct StoreLockout<Q: ?Sized>(StoreLimiter, PhantomData<fn(&Q)>);

/// A login that is being checked. Dropping it is a failure.
#[derive(Debug)]
#[must_use = "an attempt is a failure unless `succeed` is called"]
pub struct StoreLoginAttempt(StoreReceipt);

impl<Q: StoreKey + ?Sized> StoreLockout<Q> {
    /// The lockout called `name`, as [`Engine::limiter`] makes a limiter.
    pub fn new(
        engine: &Engine,
        name: &str,
        rule: BanRule,
        on_outage: OnOutage,
        options: Options,
    ) -> Result<Self, ConfigError> {
        Ok(Self(
            engine.limiter_of_one_algorithm(name, rule.into(), on_outage, options)?,
            PhantomData,
        ))
    }

    /// The same lockout, for another type of key.
    pub fn for_keys<R: ?Sized>(&self) -> StoreLockout<R> {
        StoreLockout(self.0.clone(), PhantomData)
    }

    /// Starts an attempt, unless `key` is banned. Call it before checking the password.
    ///
    /// ```
    /// # use limiters::*;
    /// # use std::time::Duration;
    /// # pollster::block_on(async {
    /// # let store = Store::open("memory", OnOutage::Local).await?;
    /// let logins = store.lockout::<str>("login", BanRule::new("1/hour".parse()?, Duration::from_secs(900))?)?;
    /// drop(logins.attempt("alice").await?); // the password was wrong
    /// assert_eq!(logins.attempt("alice").await.unwrap_err().reason(), Reason::Blocked);
    /// # Ok::<(), Box<dyn std::error::Error>>(()) }).unwrap();
    /// ```
    pub fn attempt(
        &self,
        key: &Q,
    ) -> impl Future<Output = Result<StoreLoginAttempt, Denied>> + Send + use<Q> {
        let claim = self.0.key(key).claim(1);
        async move { claim.try_reserve().await.map(StoreLoginAttempt) }
    }

    /// What [`attempt`](Self::attempt) would answer, without counting one.
    pub fn peek(&self, key: &Q) -> impl Future<Output = Decision> + Send + use<Q> {
        self.0.peek(key, 1)
    }

    /// Ends `key`'s ban, and forgets its failures and earlier bans.
    ///
    /// ```
    /// # use limiters::*;
    /// # use std::time::Duration;
    /// # pollster::block_on(async {
    /// # let store = Store::open("memory", OnOutage::Local).await?;
    /// let logins = store.lockout::<str>("login", BanRule::new("1/hour".parse()?, Duration::from_secs(900))?)?;
    /// drop(logins.attempt("alice").await?);
    /// logins.unban("alice").await?;
    /// assert!(logins.attempt("alice").await.is_ok());
    /// # Ok::<(), Box<dyn std::error::Error>>(()) }).unwrap();
    /// ```
    pub fn unban(&self, key: &Q) -> Confirmation {
        self.0.reset(key)
    }

    /// Changes the rule. Failures and bans are kept.
    pub fn reconfigure(&self, rule: BanRule) -> Result<(), ConfigError> {
        self.0.reconfigure(rule.into())
    }

    /// The page of banned keys that starts at `from`, or the first.
    pub async fn banned_keys(&self, from: Option<PageCursor>) -> Result<Page, StoreError> {
        self.0.blocked_keys(from).await
    }

    /// The lockout's name and shadow mode.
    pub fn monitor(&self) -> &Monitor {
        self.0.monitor()
    }
}

impl StoreLoginAttempt {
    /// How many more may fail after this one before a ban.
    pub fn remaining(&self) -> u64 {
        self.0.allowed().remaining()
    }

    /// Why the store did not count this attempt, if it did not.
    pub fn degraded(&self) -> Option<Outage> {
        self.0.allowed().degraded()
    }

    /// Takes this attempt back. Earlier failures still count.
    ///
    /// ```
    /// # use limiters::*;
    /// # use std::time::Duration;
    /// # pollster::block_on(async {
    /// # let store = Store::open("memory", OnOutage::Local).await?;
    /// let logins = store.lockout::<str>("login", BanRule::new("1/hour".parse()?, Duration::from_secs(900))?)?;
    /// logins.attempt("alice").await?.succeed().await?;
    /// assert!(logins.attempt("alice").await.is_ok());
    /// # Ok::<(), Box<dyn std::error::Error>>(()) }).unwrap();
    /// ```
    pub fn succeed(self) -> Confirmation {
        self.0.cancel()
    }
}

impl<Q: ?Sized> Clone for StoreLockout<Q> {
    fn clone(&self) -> Self {
        Self(self.0.clone(), PhantomData)
    }
}

impl<Q: ?Sized> fmt::Debug for StoreLockout<Q> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("StoreLockout").field(&self.0).finish()
    }
}
