use std::fmt;
use std::time::Duration;

use limiter_core::{ConfigError, ManualClock};

/// Everything about a connection to Redis that is not in its URL.
#[derive(Clone)]
#[must_use]
pub struct RedisOptions {
    pub(crate) prefix: String,
    pub(crate) deadline: Duration,
    pub(crate) connect_timeout: Duration,
    pub(crate) max_queued: usize,
    pub(crate) remember_refusals: Duration,
    pub(crate) manual_clock: Option<ManualClock>,
    #[cfg(feature = "tls")]
    pub(crate) certificates: redis::TlsCertificates,
}

impl RedisOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self {
            prefix: "rl:".into(),
            deadline: Duration::from_millis(250),
            connect_timeout: Duration::from_secs(2),
            max_queued: 100_000,
            remember_refusals: Duration::from_millis(100),
            manual_clock: None,
            #[cfg(feature = "tls")]
            certificates: redis::TlsCertificates { client_tls: None, root_cert: None },
        }
    }

    /// What every key's name begins with. The default is `rl:`. It may not contain braces.
    pub fn prefix(self, prefix: impl Into<String>) -> Self {
        Self { prefix: prefix.into(), ..self }
    }

    /// How long a decision may take before [`OnOutage`](crate::OnOutage) makes it. The default is
    /// 250 ms.
    pub fn deadline(self, deadline: Duration) -> Self {
        Self { deadline, ..self }
    }

    /// How long one server may take to connect and sign in. The default is 2 s.
    pub fn connect_timeout(self, connect_timeout: Duration) -> Self {
        Self { connect_timeout, ..self }
    }

    /// The most calls that may wait to be sent to one server. The default is 100,000.
    pub fn max_queued(self, max_queued: usize) -> Self {
        Self { max_queued, ..self }
    }

    /// How long a refusal may be repeated without asking Redis, up to the default of 100 ms.
    ///
    /// Another process's reset or refund can go unseen for that long. Zero always asks.
    pub fn remember_refusals(self, remember_refusals: Duration) -> Self {
        Self { remember_refusals, ..self }
    }

    /// For tests: decides on the time of `clock` and not the server's. Keys then live an hour
    /// longer than they need to, in case the clock stands still.
    pub fn manual_clock(self, clock: ManualClock) -> Self {
        Self { manual_clock: Some(clock), ..self }
    }

    /// Trusts the authorities in this PEM text in place of the system's.
    #[cfg(feature = "tls")]
    pub fn root_certificates(mut self, pem: impl Into<Vec<u8>>) -> Self {
        self.certificates.root_cert = Some(pem.into());
        self
    }

    /// Presents this certificate and key, both PEM text, to a server that asks for one.
    #[cfg(feature = "tls")]
    pub fn client_certificate(mut self, pem: impl Into<Vec<u8>>, key: impl Into<Vec<u8>>) -> Self {
        let (client_cert, client_key) = (pem.into(), key.into());
        self.certificates.client_tls = Some(redis::ClientTlsConfig { client_cert, client_key });
        self
    }

    pub(crate) fn validate(&self) -> Result<(), ConfigError> {
        if self.prefix.contains(['{', '}']) {
            let expected = "no braces, which would put every key in one Cluster slot";
            return Err(ConfigError::new("prefix", &self.prefix, expected));
        }
        let usable = Duration::from_millis(1)..=Duration::from_secs(3600);
        for (setting, time) in
            [("deadline", self.deadline), ("connect timeout", self.connect_timeout)]
        {
            if !usable.contains(&time) {
                return Err(ConfigError::new(setting, time, "1 ms to 1 hour"));
            }
        }
        if self.max_queued == 0 {
            return Err(ConfigError::new("max queued", 0, "at least 1"));
        }
        match self.remember_refusals {
            time if time <= Self::new().remember_refusals => Ok(()),
            time => Err(ConfigError::new("time to remember refusals", time, "at most 100 ms")),
        }
    }
}

impl Default for RedisOptions {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for RedisOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RedisOptions")
            .field("prefix", &self.prefix)
            .field("deadline", &self.deadline)
            .field("max_queued", &self.max_queued)
            .finish_non_exhaustive()
    }
}
