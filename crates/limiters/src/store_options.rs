use std::fmt;
use std::time::Duration;

use limiter_core::{ManualClock, Options};

/// Everything about a [`Store`](crate::Store) that is not in its URL. A store ignores what it has no
/// use for, so the same options suit any URL.
#[derive(Clone, Default)]
#[must_use]
pub struct StoreOptions {
    prefix: Option<String>,
    deadline: Option<Duration>,
    pub(crate) lease: Option<Duration>,
    root_certificates: Option<Vec<u8>>,
    client_certificate: Option<(Vec<u8>, Vec<u8>)>,
    manual_clock: Option<ManualClock>,
    /// Holds what only Redis has a type for.
    #[cfg(feature = "redis")]
    redis: limiter_redis::RedisOptions,
}

impl StoreOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// What the names of keys begin with. The default is `rl:` in Redis, and nothing in a file.
    pub fn prefix(self, prefix: impl Into<String>) -> Self {
        Self { prefix: Some(prefix.into()), ..self }
    }

    /// How long the store may stay silent before [`OnOutage`](crate::OnOutage) decides. The default is
    /// 250 ms.
    pub fn deadline(self, deadline: Duration) -> Self {
        Self { deadline: Some(deadline), ..self }
    }

    /// Lets the store's limiters take permits ahead for their busy keys, and spend them in memory for up to
    /// `time`, from 10 ms to a minute. The limit still holds across all processes. A block or a reset that
    /// another process makes takes up to `time` to be noticed.
    pub fn lease(self, time: Duration) -> Self {
        Self { lease: Some(time), ..self }
    }

    /// Trusts the authorities in this PEM text in place of the system's.
    pub fn root_certificates(self, pem: impl Into<Vec<u8>>) -> Self {
        Self { root_certificates: Some(pem.into()), ..self }
    }

    /// Presents this certificate and key, both PEM text, to a server that asks for one.
    pub fn client_certificate(self, pem: impl Into<Vec<u8>>, key: impl Into<Vec<u8>>) -> Self {
        Self { client_certificate: Some((pem.into(), key.into())), ..self }
    }

    /// Signs in to Redis with what `supply` gives, as [`RedisOptions`](crate::RedisOptions::credentials) does.
    #[cfg(feature = "redis")]
    pub fn credentials<F>(self, supply: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<
                Output = Result<crate::RedisCredentials, Box<dyn std::error::Error + Send + Sync>>,
            > + Send
            + 'static,
    {
        Self { redis: self.redis.credentials(supply), ..self }
    }

    /// For tests: the store and its limiters run on `clock`.
    pub fn manual_clock(self, clock: ManualClock) -> Self {
        Self { manual_clock: Some(clock), ..self }
    }

    pub(crate) fn limiter_options(&self) -> Options {
        self.manual_clock.clone().map_or_else(Options::new, Options::with_clock)
    }

    #[cfg(feature = "sqlite")]
    pub(crate) fn for_sqlite(self) -> limiter_sqlite::SqliteOptions {
        use limiter_sqlite::SqliteOptions;
        let options = self.prefix.into_iter().fold(SqliteOptions::new(), SqliteOptions::prefix);
        let options = self.deadline.into_iter().fold(options, SqliteOptions::deadline);
        self.manual_clock.into_iter().fold(options, SqliteOptions::manual_clock)
    }

    #[cfg(feature = "redis")]
    pub(crate) fn for_redis(self) -> limiter_redis::RedisOptions {
        use limiter_redis::RedisOptions;
        let options =
            self.prefix.into_iter().fold(self.redis.start_in_outage(), RedisOptions::prefix);
        let options = self.deadline.into_iter().fold(options, RedisOptions::deadline);
        let options =
            self.root_certificates.into_iter().fold(options, RedisOptions::root_certificates);
        let options = self.manual_clock.into_iter().fold(options, RedisOptions::manual_clock);
        self.client_certificate
            .into_iter()
            .fold(options, |it, (pem, key)| it.client_certificate(pem, key))
    }
}

impl fmt::Debug for StoreOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StoreOptions")
            .field("prefix", &self.prefix)
            .field("deadline", &self.deadline)
            .field("lease", &self.lease)
            .field("has_root_certificates", &self.root_certificates.is_some())
            .field("has_client_certificate", &self.client_certificate.is_some())
            .finish_non_exhaustive()
    }
}
