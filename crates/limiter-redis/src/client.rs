use std::fmt;
use std::sync::Arc;

use limiter_core::Outage;
use limiter_store::Engine;
use tokio::sync::oneshot;

use crate::backend::RedisBackend;
use crate::connection::{Connection, limiter_options};
use crate::{RedisError, RedisOptions};

/// A connection to Redis or Valkey that repairs itself. Clones are cheap, and any number of
/// limiters can share one.
///
/// | Servers | URL |
/// |---|---|
/// | One | `redis://[[user]:password@]host[:port][/database]`, or `unix:///path` |
/// | Sentinel | `redis+sentinel://[[user]:password@]host[:port],.../service[/database]` |
/// | Cluster | `redis+cluster://[[user]:password@]host[:port],...` |
///
/// `rediss` in place of `redis` turns TLS on. Sentinels that have a login of their own take it as
/// `?sentinel_username=...&sentinel_password=...`.
#[derive(Clone)]
pub struct Redis {
    store: Arc<Connection>,
    engine: Engine,
}

impl Redis {
    /// Connects on the current Tokio runtime, which needs its I/O and time drivers. Outside one, it
    /// is [`connect_blocking`](Self::connect_blocking).
    ///
    /// # Errors
    ///
    /// If the URL is invalid, no server answers, or a trial run of the script fails, as it does
    /// with a wrong password or a missing permission.
    pub async fn connect(url: &str) -> Result<Self, RedisError> {
        Self::connect_with(url, RedisOptions::new()).await
    }

    /// [`connect`](Self::connect) with a prefix, a deadline or other options of your choice.
    pub async fn connect_with(url: &str, options: RedisOptions) -> Result<Self, RedisError> {
        if tokio::runtime::Handle::try_current().is_err() {
            return Self::connect_blocking_with(url, options);
        }
        Connection::connect(url, options, None).await.map(Self::over)
    }

    /// Connects on a thread of its own, for programs without Tokio. Its limiters work under any
    /// executor, or under none through [`Blocking`](crate::Blocking).
    pub fn connect_blocking(url: &str) -> Result<Self, RedisError> {
        Self::connect_blocking_with(url, RedisOptions::new())
    }

    /// [`connect_blocking`](Self::connect_blocking) with options of your choice.
    pub fn connect_blocking_with(url: &str, options: RedisOptions) -> Result<Self, RedisError> {
        let (url, (sender, connected)) = (url.to_owned(), std::sync::mpsc::channel());
        let unstarted = |error| RedisError::new(Outage::Disconnected, error).during("starting up");
        let run = move || match tokio::runtime::Builder::new_current_thread().enable_all().build() {
            Ok(runtime) => runtime.block_on(async {
                let (keeps_running, dropped) = oneshot::channel();
                let _ = sender.send(Connection::connect(&url, options, Some(keeps_running)).await);
                let _ = dropped.await;
            }),
            Err(error) => drop(sender.send(Err(unstarted(error)))),
        };
        std::thread::Builder::new().name("limiter-redis".into()).spawn(run).map_err(unstarted)?;
        let store = connected.recv().map_err(|_| RedisError::of_outage(Outage::Disconnected))?;
        store.map(Self::over)
    }

    /// The engine that runs this connection's limiters.
    pub fn engine(&self) -> &Engine {
        &self.engine
    }

    fn over(store: Arc<Connection>) -> Self {
        let engine = Engine::new(RedisBackend(Arc::clone(&store)), limiter_options(&store.options));
        Self { store, engine }
    }
}

impl fmt::Debug for Redis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Redis")
            .field("servers", &self.store.servers())
            .field("options", &self.store.options)
            .finish()
    }
}
