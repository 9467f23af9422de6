use std::time::Duration;

use limiter_core::{ConfigError, Options};
use limiter_ipcooldown::BanRule;
use limiter_store::{
    Confirmation, CooldownRule, Engine, OnOutage, Plan, StoreCooldown, StoreError, StoreInFlight,
    StoreKey, StoreLockout, check_lease_time,
};

use crate::{PolicyLimiter, StoreOptions};

/// Where an application's limits are kept: in memory, in a file, or in Redis. Clones are cheap, and everything
/// that is made from one shares its connection.
///
/// ```
/// use limiters::*;
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let store = Store::open("memory", OnOutage::Local).await?; // or "sqlite:limits.db", or "redis://127.0.0.1"
/// let api: PolicyLimiter<str> = store.limiter("api", "10/s, 300/min".parse::<Plan>()?)?;
/// assert_eq!(api.try_acquire("alice").await?.remaining(), 9);
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct Store {
    pub(crate) engine: Engine,
    pub(crate) on_outage: OnOutage,
    pub(crate) lease: Option<Duration>,
}

impl Store {
    /// Opens `memory`, a file like `sqlite:limits.db` (feature `sqlite`), or a Redis URL (feature `redis`).
    /// `on_outage` says who decides when the store does not; memory has no outages.
    ///
    /// ```
    /// # use limiters::*;
    /// # pollster::block_on(async {
    /// let store = Store::open("memory", OnOutage::Local).await?;
    /// assert!(store.ready().await.is_ok());
    /// assert!(Store::open("limits.db", OnOutage::Local).await.is_err()); // it lacks `sqlite:`
    /// # Ok::<(), Box<dyn std::error::Error>>(()) }).unwrap();
    /// ```
    ///
    /// # Errors
    ///
    /// If `url` is none of those, or the store is of no use to this program, as with a wrong password or a
    /// damaged file. One that is down is no error: `on_outage` decides until it is back.
    /// [`ready`](Self::ready) tells you of that.
    pub async fn open(url: &str, on_outage: OnOutage) -> Result<Self, StoreError> {
        Self::open_with(url, on_outage, StoreOptions::new()).await
    }

    /// [`open`](Self::open) with a prefix, a deadline, certificates or a clock of your choice.
    pub async fn open_with(
        url: &str,
        on_outage: OnOutage,
        options: StoreOptions,
    ) -> Result<Self, StoreError> {
        let lease = options.lease.map(check_lease_time).transpose()?;
        let engine = match Location::of(url)? {
            Location::Memory => Engine::in_memory(options.limiter_options()),
            #[cfg(feature = "sqlite")]
            Location::Sqlite => limiter_sqlite::open(url, options.for_sqlite()).await?,
            #[cfg(feature = "redis")]
            Location::Redis => {
                limiter_redis::Redis::connect_with(url, options.for_redis()).await?.engine().clone()
            }
        };
        Ok(Self { engine, on_outage, lease })
    }

    /// The store that `engine` runs: that of a `Redis` with options of its own, or of your own backend.
    pub fn over(engine: Engine, on_outage: OnOutage) -> Self {
        Self { engine, on_outage, lease: None }
    }

    /// For a program that would rather not start without the store.
    ///
    /// # Errors
    ///
    /// If the store cannot be reached within 2 s, or cannot be used.
    pub async fn ready(&self) -> Result<(), StoreError> {
        self.engine.ready().await
    }

    /// The limiter called `name`, which gives each key `plan`. Nothing is sent to the store.
    ///
    /// Every process that uses the name shares the limits.
    ///
    /// ```
    /// # use limiters::*;
    /// # pollster::block_on(async {
    /// # let store = Store::open("memory", OnOutage::Local).await?;
    /// let api = store.limiter::<u64>("api", SlidingLog::new("10/min".parse()?))?;
    /// assert_eq!(api.try_acquire(&7).await?.remaining(), 9);
    /// # Ok::<(), Box<dyn std::error::Error>>(()) }).unwrap();
    /// ```
    ///
    /// # Errors
    ///
    /// If `name` is empty or above 128 bytes, the store cannot run `plan`, or another limiter on this
    /// store has the name and a different plan.
    pub fn limiter<Q: StoreKey + ?Sized>(
        &self,
        name: &str,
        plan: impl Into<Plan>,
    ) -> Result<PolicyLimiter<Q>, ConfigError> {
        self.limiter_with(name, plan, self.engine.options())
    }

    /// [`limiter`](Self::limiter) with shadow mode, ceilings or other options. Start from
    /// [`options`](Self::options) to keep the store's clock.
    ///
    /// ```
    /// # use limiters::*;
    /// # pollster::block_on(async {
    /// # let store = Store::open("memory", OnOutage::Local).await?;
    /// let api = store.limiter_with::<str>("api", Plan::zero(), store.options().shadow(true))?;
    /// assert_eq!(api.try_acquire("alice").await?.shadowed(), Some(Reason::ZeroQuota));
    /// # Ok::<(), Box<dyn std::error::Error>>(()) }).unwrap();
    /// ```
    pub fn limiter_with<Q: StoreKey + ?Sized>(
        &self,
        name: &str,
        plan: impl Into<Plan>,
        options: Options,
    ) -> Result<PolicyLimiter<Q>, ConfigError> {
        let limiter = self.engine.limiter(name, plan.into(), self.on_outage, options.clone())?;
        limiter.set_lease(self.lease)?;
        Ok(PolicyLimiter::new(limiter, name, options))
    }

    /// The default options of this store's limiters.
    pub fn options(&self) -> Options {
        self.engine.options()
    }

    /// At most `most` requests at a time for each key, from 1 to 10,000.
    ///
    /// ```
    /// # use limiters::*;
    /// # pollster::block_on(async {
    /// # let store = Store::open("memory", OnOutage::Local).await?;
    /// let exports = store.in_flight::<str>("exports", 1)?;
    /// let _running = exports.try_acquire("alice").await?;
    /// assert_eq!(exports.try_acquire("alice").await.unwrap_err().reason(), Reason::Busy);
    /// # Ok::<(), Box<dyn std::error::Error>>(()) }).unwrap();
    /// ```
    pub fn in_flight<Q: StoreKey + ?Sized>(
        &self,
        name: &str,
        most: u64,
    ) -> Result<StoreInFlight<Q>, ConfigError> {
        StoreInFlight::new(&self.engine, name, most, self.on_outage, self.options())
    }

    /// Bans a key after too many failed logins.
    ///
    /// ```
    /// # use limiters::*;
    /// # use std::time::Duration;
    /// # pollster::block_on(async {
    /// # let store = Store::open("memory", OnOutage::Local).await?;
    /// let logins = store.lockout::<str>("login", BanRule::new("5/10min".parse()?, Duration::from_secs(900))?)?;
    /// assert_eq!(logins.attempt("alice").await?.remaining(), 4);
    /// # Ok::<(), Box<dyn std::error::Error>>(()) }).unwrap();
    /// ```
    pub fn lockout<Q: StoreKey + ?Sized>(
        &self,
        name: &str,
        rule: impl Into<BanRule>,
    ) -> Result<StoreLockout<Q>, ConfigError> {
        StoreLockout::new(&self.engine, name, rule.into(), self.on_outage, self.options())
    }

    /// One visit per address per period.
    ///
    /// ```
    /// # use limiters::*;
    /// # use std::time::Duration;
    /// # pollster::block_on(async {
    /// # let store = Store::open("memory", OnOutage::Local).await?;
    /// let signups = store.cooldown("signup", CooldownRule::new(Duration::from_secs(180))?)?;
    /// signups.try_visit("192.0.2.1".parse()?).await?;
    /// assert!(signups.try_visit("192.0.2.1".parse()?).await.is_err());
    /// # Ok::<(), Box<dyn std::error::Error>>(()) }).unwrap();
    /// ```
    pub fn cooldown(&self, name: &str, rule: CooldownRule) -> Result<StoreCooldown, ConfigError> {
        StoreCooldown::new(&self.engine, name, rule, self.on_outage, self.options())
    }

    /// Confirms that every settlement, block, reset and release so far has reached the store, and so has
    /// whatever was admitted during an outage. Leases go back first. It also fails if any change has been
    /// lost since the last flush.
    ///
    /// ```
    /// # use limiters::*;
    /// # use std::time::Duration;
    /// # pollster::block_on(async {
    /// # let store = Store::open("memory", OnOutage::Local).await?;
    /// let api = store.limiter::<str>("api", "10/day".parse::<Plan>()?)?;
    /// drop(api.key("mallory").block_for(Duration::from_secs(60)));
    /// store.flush().await?;
    /// assert_eq!(api.try_acquire("mallory").await.unwrap_err().reason(), Reason::Blocked);
    /// # Ok::<(), Box<dyn std::error::Error>>(()) }).unwrap();
    /// ```
    pub fn flush(&self) -> Confirmation {
        self.engine.flush()
    }

    /// For shutdown: fails every waiter, present and future, with
    /// [`Reason::Closed`](crate::Reason::Closed). Calls that do not wait go on working.
    ///
    /// ```
    /// # use limiters::*;
    /// # pollster::block_on(async {
    /// # let store = Store::open("memory", OnOutage::Local).await?;
    /// let api = store.limiter::<str>("api", "10/day".parse::<Plan>()?)?;
    /// store.close();
    /// assert_eq!(api.acquire("alice").await.unwrap_err().reason(), Reason::Closed);
    /// # Ok::<(), Box<dyn std::error::Error>>(()) }).unwrap();
    /// ```
    pub fn close(&self) {
        self.engine.close();
    }
}

/// Which store a URL names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Location {
    Memory,
    #[cfg(feature = "sqlite")]
    Sqlite,
    #[cfg(feature = "redis")]
    Redis,
}

impl Location {
    pub(crate) fn of(url: &str) -> Result<Self, ConfigError> {
        let is_file =
            url.trim().split_once(':').is_some_and(|(it, _)| it.eq_ignore_ascii_case("sqlite"));
        let expected = match url.trim() {
            #[cfg(feature = "sqlite")]
            _ if is_file => return Ok(Self::Sqlite),
            _ if is_file => r#""memory", or a build with the `sqlite` feature"#,
            name if name.eq_ignore_ascii_case("memory") => return Ok(Self::Memory),
            #[cfg(feature = "redis")]
            url if url.contains("://") => return Ok(Self::Redis),
            url if url.contains("://") => r#""memory", or a build with the `redis` feature"#,
            _ => r#""memory", or a URL like "sqlite:limits.db" or "redis://127.0.0.1""#,
        };
        // It may hold a password.
        Err(ConfigError::new("store", format_args!("(not shown)"), expected))
    }
}
