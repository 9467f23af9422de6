//! Reaching the servers for the first time, however long that takes.

use std::sync::atomic::Ordering::Release;
use std::sync::{Arc, Weak};

use limiter_core::Outage;
use tokio::time::{sleep, timeout};

use super::backoff::{Backoff, FIRST_PAUSE};
use super::discovery::Discovery;
use super::server_clock::ServerClock;
use super::sharding::{AtomicSharding, Sharding};
use super::thread::IoThread;
use super::url::Target;
use super::url::Topology;
use super::{Connection, probe};
use crate::RedisError;
use crate::RedisOptions;
use arc_swap::ArcSwap;
use parking_lot::Mutex;
use tokio::sync::watch;

/// Tries until the servers have passed their trial, and then keeps the routes up to date.
async fn run(weak_store: Weak<Connection>, mut discovery: Discovery) {
    let mut backoff = Backoff::new();
    let recheck_routes = loop {
        let Some(store) = weak_store.upgrade() else { return };
        let result = match discovery.look().await {
            Ok(shards) => {
                store.route(shards);
                probe::try_out(&store).await
            }
            Err(error) => Err(error),
        };
        store.has_started.store(result.is_ok(), Release);
        store.last_trial.send_replace(Some(result.clone()));
        match result {
            Ok(()) if store.target.topology == Topology::Single => return,
            Ok(()) => break Arc::clone(&store.recheck_routes),
            Err(_) => drop(store),
        }
        backoff.pause().await;
    };
    discovery.keep_watch(weak_store, recheck_routes).await;
}

impl Connection {
    /// Waits for the first try to end, and says what came of the latest.
    pub(crate) async fn tried(&self) -> Result<(), RedisError> {
        let mut trials = self.last_trial.subscribe();
        let trial = trials.wait_for(Option::is_some).await.ok().and_then(|trial| trial.clone());
        trial.unwrap_or_else(|| Err(RedisError::of_outage(Outage::Disconnected)))
    }

    /// Waits, for up to the connect timeout, until every server is up.
    pub(crate) async fn ready(self: Arc<Self>) -> Result<(), RedisError> {
        let state = async || {
            self.tried().await?;
            let routes = self.routes.load();
            let failure = routes.iter().find_map(|(shard, node)| {
                let activity = format_args!("connecting to Redis at {}", shard.address);
                node.link.failure(|error| error.clone().during(activity))
            });
            failure.map_or(Ok(()), Err)
        };
        let all_up = async {
            while state().await.is_err() {
                sleep(FIRST_PAUSE).await;
            }
        };
        _ = timeout(self.options.connect_timeout, all_up).await;
        state().await
    }
}

impl Connection {
    /// Starts to connect in the background.
    pub(crate) fn start(url: &str, options: RedisOptions) -> Result<Arc<Self>, RedisError> {
        options.validate()?;
        let target = Target::parse(url, &options)?;
        let is_cluster = target.topology == Topology::Cluster;
        let unstarted = |error| RedisError::new(Outage::Disconnected, error).during("starting up");
        let store = Arc::new(Self {
            clock: ServerClock::new(&options),
            options,
            target,
            sharding: AtomicSharding::new(if is_cluster {
                Sharding::Cluster
            } else {
                Sharding::None
            }),
            pools_slots: false.into(),
            has_started: false.into(),
            last_trial: watch::Sender::new(None),
            routes: ArcSwap::default(),
            nodes: Mutex::default(),
            recheck_routes: Arc::default(),
            was_used: false.into(),
            thread: IoThread::start().map_err(unstarted)?,
        });
        store.runtime().spawn(run(Arc::downgrade(&store), Discovery::new(&store.target)));
        Ok(store)
    }
}
