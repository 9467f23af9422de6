use std::borrow::Borrow;
use std::fmt;

use limiter_core::{Clock, Decision, Denied, Key, KeyRef, Keyed, Options, Receipt};

use crate::BanRule;

/// Bans a key after too many failed logins. Clones share the table.
///
/// An attempt counts from the moment that it starts, so guesses made in parallel cannot outrun the
/// count. A login that finds the count taken up by attempts still being checked is refused as
/// [`Reason::Busy`](limiter_core::Reason::Busy), to be tried again in a moment.
///
/// ```
/// use limiter_ipcooldown::{BanRule, Lockout, Reason};
/// use std::time::Duration;
///
/// let logins: Lockout<String> = Lockout::new(BanRule::new("2/min".parse()?, Duration::from_secs(900))?);
/// for password in ["right", "wrong", "right", "wrong"] {
///     let attempt = logins.attempt("alice")?;
///     if password == "right" {
///         attempt.succeed();
///     }
/// }
/// assert_eq!(logins.attempt("alice").unwrap_err().reason(), Reason::Blocked);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Lockout<K>(Keyed<K, BanRule>);

/// A login that is being checked. Dropping it is a failure.
#[derive(Debug)]
#[must_use = "an attempt is a failure unless `succeed` is called"]
pub struct LoginAttempt(Receipt);

impl<K: Key> Lockout<K> {
    /// A lockout on real time.
    pub fn new(rule: BanRule) -> Self {
        Self(Keyed::new(rule))
    }

    /// A lockout on the time of `clock`.
    pub fn with_clock(rule: BanRule, clock: impl Clock) -> Self {
        Self(Keyed::with_clock(rule, clock))
    }

    /// A lockout with a ceiling, a name, a clock or other options of your choice.
    pub fn with_options(rule: BanRule, options: Options) -> Self {
        Self(Keyed::with_options(rule, options))
    }

    /// Starts an attempt, unless `key` is banned. Call it before checking the password.
    ///
    /// ```
    /// # use limiter_ipcooldown::*;
    /// # use std::time::Duration;
    /// let logins: Lockout<String> = Lockout::new(BanRule::new("1/hour".parse()?, Duration::from_secs(900))?);
    /// drop(logins.attempt("alice")?); // the password was wrong
    /// assert_eq!(logins.attempt("alice").unwrap_err().reason(), Reason::Blocked);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn attempt<Q: KeyRef<K> + ?Sized>(&self, key: &Q) -> Result<LoginAttempt, Denied>
    where
        K: Borrow<Q>,
    {
        self.0.try_reserve(key, 1).map(LoginAttempt)
    }

    /// What [`attempt`](Self::attempt) would answer, without counting one.
    pub fn peek<Q: KeyRef<K> + ?Sized>(&self, key: &Q) -> Decision
    where
        K: Borrow<Q>,
    {
        self.0.peek(key, 1)
    }

    /// Ends `key`'s ban, and forgets its failures and earlier bans.
    ///
    /// ```
    /// # use limiter_ipcooldown::*;
    /// # use std::time::Duration;
    /// let logins: Lockout<String> = Lockout::new(BanRule::new("1/hour".parse()?, Duration::from_secs(900))?);
    /// drop(logins.attempt("alice")?);
    /// logins.unban("alice");
    /// assert!(logins.attempt("alice").is_ok());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn unban<Q: KeyRef<K> + ?Sized>(&self, key: &Q)
    where
        K: Borrow<Q>,
    {
        self.0.reset(key);
    }
}

impl LoginAttempt {
    /// How many more may fail after this one before a ban.
    pub fn remaining(&self) -> u64 {
        self.0.allowed().remaining()
    }

    /// Takes this attempt back. Earlier failures still count.
    ///
    /// ```
    /// # use limiter_ipcooldown::*;
    /// # use std::time::Duration;
    /// let logins: Lockout<String> = Lockout::new(BanRule::new("1/hour".parse()?, Duration::from_secs(900))?);
    /// logins.attempt("alice")?.succeed();
    /// assert!(logins.attempt("alice").is_ok());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn succeed(self) {
        self.0.cancel();
    }
}

impl<K> Clone for Lockout<K> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<K: Key> fmt::Debug for Lockout<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Lockout").field(&self.0).finish()
    }
}
