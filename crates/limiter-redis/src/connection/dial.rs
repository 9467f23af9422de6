use std::time::Duration;

use limiter_core::Outage;
use redis::aio::MultiplexedConnection;
use redis::io::tcp::TcpSettings;
use redis::{AsyncConnectionConfig, Client, IntoConnectionInfo, RedisResult};

use crate::{RedisError, RedisOptions};

/// How to connect and sign in, to any address. It holds a password, so it has no `Debug`.
#[derive(Clone)]
pub(super) struct Dialer {
    before_address: String,
    /// `None` for a Unix socket, whose URL is complete.
    after_address: Option<String>,
    options: RedisOptions,
}

impl Dialer {
    pub(super) fn new(scheme: &str, login: &str, database: &str, options: &RedisOptions) -> Self {
        Self {
            before_address: format!("{scheme}://{login}@"),
            after_address: Some(format!("/{database}")),
            options: options.clone(),
        }
    }

    pub(super) fn of_socket(url: &str, options: &RedisOptions) -> Self {
        Self { before_address: url.into(), after_address: None, options: options.clone() }
    }

    pub(super) fn is_socket(&self) -> bool {
        self.after_address.is_none()
    }

    pub(super) fn timeout(&self) -> Duration {
        self.options.connect_timeout
    }

    pub(super) fn client(&self, address: &str) -> Result<Client, RedisError> {
        let url = match &self.after_address {
            Some(after) => format!("{}{address}{after}", self.before_address),
            None => self.before_address.clone(),
        };
        let info = url.as_str().into_connection_info().map_err(RedisError::setting)?;
        let info = info.set_tcp_settings(TcpSettings::default().set_nodelay(true));
        #[cfg(feature = "tls")]
        if url.starts_with("rediss") {
            // rustls panics if it has to choose among providers. One that is installed stays.
            #[allow(deprecated, reason = "the alternative is a C build of minutes for every user")]
            let _ = rustls::crypto::ring::default_provider().install_default();
            let certificates = self.options.certificates.clone();
            return Client::build_with_tls(info, certificates).map_err(RedisError::setting);
        }
        Client::open(info).map_err(RedisError::setting)
    }

    /// A connection that never reconnects, so never sends anything twice.
    pub(super) async fn connect(&self, address: &str) -> Result<MultiplexedConnection, RedisError> {
        let client = self.client(address)?;
        let config =
            AsyncConnectionConfig::new().set_connection_timeout(None).set_response_timeout(None);
        let connecting = client.get_multiplexed_async_connection_with_config(&config);
        // A server that does not know a command repeats its arguments.
        let password = client.get_connection_info().redis_settings().password();
        within(self.timeout(), connecting).await.map_err(|error| error.without(password))
    }
}

pub(super) async fn within<T>(
    time: Duration,
    call: impl Future<Output = RedisResult<T>>,
) -> Result<T, RedisError> {
    match tokio::time::timeout(time, call).await {
        Ok(result) => result.map_err(RedisError::of_client),
        Err(_) => Err(RedisError::of_outage(Outage::Timeout)),
    }
}
