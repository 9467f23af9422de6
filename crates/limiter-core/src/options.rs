use alloc::string::String;
use alloc::sync::Arc;

use crate::clock::SteadyClock;
use crate::{Clock, Monitor};

/// Everything about a limiter that is not its algorithm.
///
/// ```
/// use limiter_bucket::TokenBucket;
/// use limiter_core::{Keyed, Options, Reason};
///
/// let options = Options::new().name("api").max_keys(1);
/// let per_user: Keyed<u64, _> = Keyed::with_options(TokenBucket::new("5/min".parse()?), options);
/// per_user.try_acquire(&1)?;
/// assert_eq!(per_user.try_acquire(&2).unwrap_err().reason(), Reason::TableFull);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Options {
    pub(crate) clock: SteadyClock,
    pub(crate) name: Option<Arc<str>>,
    pub(crate) shadow: bool,
    pub(crate) monitor: Option<Monitor>,
    pub(crate) max_waiters: usize,
    pub(crate) max_bytes: usize,
    #[cfg(feature = "std")]
    pub(crate) max_key_len: usize,
    #[cfg(feature = "std")]
    pub(crate) max_keys: usize,
    #[cfg(feature = "std")]
    pub(crate) evicts: bool,
}

impl Options {
    /// The defaults, on real time.
    #[cfg(feature = "std")]
    pub fn new() -> Self {
        Self::on(SteadyClock::system())
    }

    /// The defaults, on the time of `clock`.
    pub fn with_clock(clock: impl Clock) -> Self {
        Self::on(SteadyClock::new(clock))
    }

    fn on(clock: SteadyClock) -> Self {
        Self {
            clock,
            name: None,
            shadow: false,
            monitor: None,
            max_waiters: 100_000,
            max_bytes: (1u64 << 30).try_into().unwrap_or(usize::MAX),
            #[cfg(feature = "std")]
            max_key_len: 4_096,
            #[cfg(feature = "std")]
            max_keys: 16_000_000,
            #[cfg(feature = "std")]
            evicts: false,
        }
    }

    /// Names the limiter in metrics, events and HTTP headers. The default is `default`.
    pub fn name(self, name: impl Into<String>) -> Self {
        Self { name: Some(name.into().into()), monitor: None, ..self }
    }

    /// In shadow mode a limiter counts what it would refuse, refuses nothing and makes nobody wait.
    pub fn shadow(self, shadow: bool) -> Self {
        Self { shadow, monitor: None, ..self }
    }

    /// Shares another limiter's name, counters and shadow switch, until `name` or `shadow` is set.
    pub fn monitor(self, monitor: &Monitor) -> Self {
        Self {
            monitor: Some(monitor.clone()),
            ..self.name(monitor.name()).shadow(monitor.is_shadow())
        }
    }

    /// The name, if one has been set.
    #[must_use]
    pub fn given_name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    /// The most callers that may wait for one limit or key. The default is 100,000.
    pub fn max_waiters(self, max_waiters: usize) -> Self {
        Self { max_waiters, ..self }
    }

    /// The most memory that a limiter or table takes for its keys, states, plans and waiters. The
    /// default is 1 GiB.
    ///
    /// New keys are refused from three quarters of it on. The rest is for the keys that are known.
    pub fn max_bytes(self, max_bytes: usize) -> Self {
        Self { max_bytes, ..self }
    }

    /// The longest key, in bytes, that a table takes. The default is 4,096.
    ///
    /// A key's length is what its `Hash` writes, which for text and bytes is their own.
    #[cfg(feature = "std")]
    pub fn max_key_len(self, max_key_len: usize) -> Self {
        Self { max_key_len, ..self }
    }

    /// The most keys that a table holds. The default is 16 million.
    #[cfg(feature = "std")]
    pub fn max_keys(self, max_keys: usize) -> Self {
        Self { max_keys, ..self }
    }

    /// Lets a full table forget a live key, one that is close to expiry, to admit a new one.
    ///
    /// The forgotten key starts afresh, so whoever can invent keys can reset limits this way.
    #[cfg(feature = "std")]
    pub fn evict_when_full(self) -> Self {
        Self { evicts: true, ..self }
    }
}

#[cfg(feature = "std")]
impl Default for Options {
    fn default() -> Self {
        Self::new()
    }
}

impl SteadyClock {
    /// The clock that `options` name.
    pub fn of(options: &Options) -> Self {
        options.clock.clone()
    }
}
