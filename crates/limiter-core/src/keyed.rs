use std::borrow::Borrow;
use std::fmt;

use std::sync::Arc;

use crate::claim::part::Part;
use crate::step::Request;
use crate::{Algorithm, Clock, Decision, Denied, Limiter, Monitor, Options, Receipt};
use crate::{Key, KeyRef};

mod ceiling;
mod cleaner;
mod crowding;
mod probe;
mod shard;
mod state_table;
mod table;

pub use state_table::{ScanCursor, StateTable, TableState};
use table::Table;

/// One limit for each key. Clones are cheap and share the table.
///
/// A key is dropped, and its memory returned, once its state equals a fresh one. The table has a
/// ceiling in [keys](Options::max_keys) and in [bytes](Options::max_bytes), at which it refuses new
/// keys rather than forget live ones.
///
/// The common calls are here. For everything else, [`key`](Self::key) gives one key's [`Limiter`].
///
/// ```
/// use limiter_core::{Keyed, ManualClock};
/// use limiter_window::SlidingLog;
/// use std::time::Duration;
///
/// let clock = ManualClock::new();
/// let log = SlidingLog::new("1/min".parse()?);
/// let per_user: Keyed<String, _> = Keyed::with_clock(log, clock.clone());
/// assert!(per_user.try_acquire("alice").is_ok());
/// assert!(per_user.try_acquire("alice").is_err());
/// assert!(per_user.try_acquire("bob").is_ok());
///
/// clock.advance(Duration::from_secs(60));
/// assert_eq!(per_user.len(), 0);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Keyed<K, A: Algorithm> {
    table: Arc<Table<K, A>>,
}

impl<K: Key, A: Algorithm> Keyed<K, A> {
    /// A table on real time.
    pub fn new(algorithm: A) -> Self {
        Self::with_options(algorithm, Options::new())
    }

    /// A table on the time of `clock`.
    pub fn with_clock(algorithm: A, clock: impl Clock) -> Self {
        Self::with_options(algorithm, Options::with_clock(clock))
    }

    /// A table with a ceiling, a name, a clock or other options of your choice.
    ///
    /// ```
    /// # use limiter_bucket::*;
    /// let users: Keyed<String, _> = Keyed::with_options(TokenBucket::new("1/day".parse()?), Options::new().max_keys(1));
    /// users.try_acquire("alice")?;
    /// assert_eq!(users.try_acquire("bob").unwrap_err().reason(), Reason::TableFull);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn with_options(algorithm: A, options: Options) -> Self {
        Self { table: Table::new(options.clock.adapt(algorithm), &options) }
    }

    /// Takes one of `key`'s permits if it is there now.
    ///
    /// ```
    /// # use limiter_bucket::*;
    /// let clock = ManualClock::new();
    /// let users: Keyed<String, _> = Keyed::with_clock(TokenBucket::new("10/s".parse()?), clock.clone());
    /// assert_eq!(users.try_acquire("alice")?.remaining(), 9);
    /// assert_eq!(users.try_acquire("bob")?.remaining(), 9);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[inline]
    pub fn try_acquire<Q: KeyRef<K> + ?Sized>(&self, key: &Q) -> Decision
    where
        K: Borrow<Q>,
    {
        self.table.decide(key, Request::take(1))
    }

    /// Takes `n` of `key`'s permits if they are all there now.
    ///
    /// ```
    /// # use limiter_bucket::*;
    /// let clock = ManualClock::new();
    /// let users: Keyed<String, _> = Keyed::with_clock(TokenBucket::new("10/s".parse()?), clock.clone());
    /// assert_eq!(users.try_acquire_n("alice", 8)?.remaining(), 2);
    /// assert!(users.try_acquire_n("alice", 3).is_err());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[inline]
    pub fn try_acquire_n<Q: KeyRef<K> + ?Sized>(&self, key: &Q, n: u64) -> Decision
    where
        K: Borrow<Q>,
    {
        self.table.decide(key, Request::take(n))
    }

    /// Decides many `(key, cost)` requests in order, each on its own, and appends the decisions.
    ///
    /// Requests share clock reads, and their memory is fetched together, so on a large table this
    /// is several times faster than one call each.
    ///
    /// ```
    /// # use limiter_bucket::*;
    /// let clock = ManualClock::new();
    /// let users: Keyed<String, _> = Keyed::with_clock(TokenBucket::new("10/s".parse()?), clock.clone());
    /// let mut decisions = Vec::new();
    /// users.try_acquire_batch([("alice", 8), ("alice", 8)], &mut decisions);
    /// assert!(matches!(decisions[..], [Ok(_), Err(_)]));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn try_acquire_batch<'k, Q: KeyRef<K> + ?Sized + 'k>(
        &self,
        requests: impl IntoIterator<Item = (&'k Q, u64)>,
        decisions: &mut Vec<Decision>,
    ) where
        K: Borrow<Q>,
    {
        self.table.decide_batch(requests.into_iter(), decisions);
    }

    /// What [`try_acquire_n`](Self::try_acquire_n) would answer, without charging or adding the key.
    ///
    /// ```
    /// # use limiter_bucket::*;
    /// let clock = ManualClock::new();
    /// let users: Keyed<String, _> = Keyed::with_clock(TokenBucket::new("10/s".parse()?), clock.clone());
    /// assert_eq!(users.peek("alice", 4)?.remaining(), 6);
    /// assert!(users.is_empty());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn peek<Q: KeyRef<K> + ?Sized>(&self, key: &Q, n: u64) -> Decision
    where
        K: Borrow<Q>,
    {
        self.table.decide(key, Request::peek(n))
    }

    /// Blocks the thread until it has one of `key`'s permits. Each key has its own queue.
    ///
    /// ```
    /// # use limiter_bucket::*;
    /// # use std::time::Duration;
    /// let clock = ManualClock::new();
    /// let users: Keyed<String, _> = Keyed::with_clock(TokenBucket::new("10/s".parse()?), clock.clone());
    /// users.try_acquire_n("alice", 10)?;
    /// users.acquire("alice")?;
    /// assert_eq!(clock.now(), Duration::from_millis(100));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[inline]
    pub fn acquire<Q: KeyRef<K> + ?Sized>(&self, key: &Q) -> Decision
    where
        K: Borrow<Q>,
    {
        self.acquire_n(key, 1)
    }

    /// Blocks the thread until it has `n` of `key`'s permits.
    ///
    /// ```
    /// # use limiter_bucket::*;
    /// let clock = ManualClock::new();
    /// let users: Keyed<String, _> = Keyed::with_clock(TokenBucket::new("10/s".parse()?), clock.clone());
    /// assert_eq!(users.acquire_n("alice", 4)?.remaining(), 6);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[inline]
    pub fn acquire_n<Q: KeyRef<K> + ?Sized>(&self, key: &Q, n: u64) -> Decision
    where
        K: Borrow<Q>,
    {
        self.take_before_queueing(key, n).unwrap_or_else(|| self.key(key)?.claim(n).acquire())
    }

    /// Waits, on any runtime, until it has one of `key`'s permits.
    ///
    /// ```
    /// # use limiter_bucket::*;
    /// # use std::time::Duration;
    /// # pollster::block_on(async {
    /// let clock = ManualClock::new();
    /// let users: Keyed<String, _> = Keyed::with_clock(TokenBucket::new("10/s".parse()?), clock.clone());
    /// users.try_acquire_n("alice", 10)?;
    /// users.acquire_async("alice").await?;
    /// assert_eq!(clock.now(), Duration::from_millis(100));
    /// # Ok::<(), Box<dyn std::error::Error>>(()) }).unwrap();
    /// ```
    #[inline]
    pub async fn acquire_async<Q: KeyRef<K> + ?Sized>(&self, key: &Q) -> Decision
    where
        K: Borrow<Q>,
    {
        self.acquire_n_async(key, 1).await
    }

    /// Waits, on any runtime, until it has `n` of `key`'s permits.
    ///
    /// ```
    /// # use limiter_bucket::*;
    /// # pollster::block_on(async {
    /// let clock = ManualClock::new();
    /// let users: Keyed<String, _> = Keyed::with_clock(TokenBucket::new("10/s".parse()?), clock.clone());
    /// assert_eq!(users.acquire_n_async("alice", 4).await?.remaining(), 6);
    /// # Ok::<(), Box<dyn std::error::Error>>(()) }).unwrap();
    /// ```
    #[inline]
    pub async fn acquire_n_async<Q: KeyRef<K> + ?Sized>(&self, key: &Q, n: u64) -> Decision
    where
        K: Borrow<Q>,
    {
        match self.take_before_queueing(key, n) {
            Some(decision) => decision,
            None => Ok(Box::pin(self.key(key)?.claim(n).into_wait(false)).await?.0),
        }
    }

    /// The final decision, unless the request has to queue.
    #[inline(always)]
    pub(crate) fn take_before_queueing<Q: KeyRef<K> + ?Sized>(
        &self,
        key: &Q,
        n: u64,
    ) -> Option<Decision>
    where
        K: Borrow<Q>,
    {
        use crate::Reason::{KeyTooLong, TableFull, TooLarge};
        match self.table.decide(key, Request::take_or_queue(n)) {
            Ok(allowed) => Some(Ok(allowed)),
            Err(denied) if matches!(denied.reason, KeyTooLong | TableFull | TooLarge) => {
                Some(self.table.context.report(Err(denied)))
            }
            Err(_) => None,
        }
    }

    /// One key's limit, for timeouts, receipts, blocks, adapters and claims on several limits.
    ///
    /// The key stays in the table while the handle, or anything made from it, is alive.
    ///
    /// ```
    /// # use limiter_bucket::TokenBucket;
    /// # use limiter_core::{Keyed, Reason};
    /// # use std::time::Duration;
    /// let per_host: Keyed<String, _> = Keyed::new(TokenBucket::new("10/s".parse()?));
    /// per_host.key("example.com")?.block_for(Duration::from_secs(30));
    /// assert_eq!(per_host.try_acquire("example.com").unwrap_err().reason(), Reason::Blocked);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`Reason::TableFull`](crate::Reason::TableFull), if there is no room for the key, or
    /// [`Reason::KeyTooLong`](crate::Reason::KeyTooLong).
    pub fn key<Q: KeyRef<K> + ?Sized>(&self, key: &Q) -> Result<Limiter<A>, Denied>
    where
        K: Borrow<Q>,
    {
        match self.table.cell(key) {
            Ok((cell, _)) => Ok(Limiter { cell }),
            // Shadow mode refuses nothing, so the key gets a limit that the table does not keep.
            Err(denied) => self
                .table
                .context
                .report(Err(denied))
                .map(|_| Limiter { cell: self.table.detached_cell() }),
        }
    }

    /// Takes `n` of `key`'s permits as an estimate, if they are all there now. It is a quicker way to say
    /// `key(key)?.claim(n).try_reserve()`.
    ///
    /// ```
    /// # use limiter_core::Keyed;
    /// # use limiter_window::SlidingLog;
    /// let tokens: Keyed<String, _> = Keyed::new(SlidingLog::new("1000/hour".parse()?));
    /// tokens.try_reserve("alice", 800)?.settle(300);
    /// assert_eq!(tokens.peek("alice", 0)?.remaining(), 700);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[inline]
    pub fn try_reserve<Q: KeyRef<K> + ?Sized>(&self, key: &Q, n: u64) -> Result<Receipt, Denied>
    where
        K: Borrow<Q>,
    {
        let Ok((cell, now)) = self.table.cell(key) else {
            return self.key(key)?.claim(n).try_reserve();
        };
        let (allowed, charge) = cell.reserve_at(|| now, n)?;
        Ok(Receipt::new([Part { cell, cost: n }], [charge], allowed))
    }

    /// [`key`](Self::key) under its own settings, for plans that live in your database.
    ///
    /// Usage carries over when the settings differ from the last call's. They are forgotten along
    /// with the key, so pass them every time.
    ///
    /// ```
    /// # use limiter_bucket::*;
    /// let clock = ManualClock::new();
    /// let users: Keyed<String, _> = Keyed::with_clock(TokenBucket::new("10/s".parse()?), clock.clone());
    /// let pro = TokenBucket::new("500/s".parse()?);
    /// assert_eq!(users.key_with("alice", pro)?.try_acquire()?.remaining(), 499);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn key_with<Q: KeyRef<K> + ?Sized>(
        &self,
        key: &Q,
        algorithm: A,
    ) -> Result<Limiter<A>, Denied>
    where
        K: Borrow<Q>,
    {
        self.key(key).inspect(|limiter| limiter.reconfigure(algorithm))
    }

    /// Forgets `key`'s usage and ends any block on it.
    ///
    /// ```
    /// # use limiter_bucket::*;
    /// let clock = ManualClock::new();
    /// let users: Keyed<String, _> = Keyed::with_clock(TokenBucket::new("10/s".parse()?), clock.clone());
    /// users.try_acquire_n("alice", 10)?;
    /// users.reset("alice");
    /// assert_eq!(users.peek("alice", 0)?.remaining(), 10);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn reset<Q: KeyRef<K> + ?Sized>(&self, key: &Q)
    where
        K: Borrow<Q>,
    {
        self.table.reset(key);
    }

    /// Changes the settings of every key that has none of its own. What has been used stays used.
    ///
    /// ```
    /// # use limiter_bucket::*;
    /// let clock = ManualClock::new();
    /// let users: Keyed<String, _> = Keyed::with_clock(TokenBucket::new("10/s".parse()?), clock.clone());
    /// users.try_acquire_n("alice", 8)?;
    /// users.reconfigure(TokenBucket::new("100/s".parse()?));
    /// assert_eq!(users.peek("alice", 0)?.remaining(), 92);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn reconfigure(&self, algorithm: A) {
        self.table.reconfigure(self.table.context.clock.adapt(algorithm));
    }

    /// The settings now in force.
    pub fn algorithm(&self) -> A {
        self.table.algorithm()
    }

    /// How many keys the table holds. An expired key counts until it is swept.
    pub fn len(&self) -> usize {
        self.table.ceiling.len()
    }

    /// Whether the table holds no keys.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub(crate) fn context(&self) -> &crate::context::Context {
        &self.table.context
    }

    /// The table's name and shadow mode.
    pub fn monitor(&self) -> &Monitor {
        &self.table.context.monitor
    }
}

impl<K, A: Algorithm> Clone for Keyed<K, A> {
    fn clone(&self) -> Self {
        Self { table: Arc::clone(&self.table) }
    }
}

impl<K: Key, A: Algorithm> fmt::Debug for Keyed<K, A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Keyed")
            .field("algorithm", &self.algorithm())
            .field("len", &self.len())
            .finish()
    }
}
