//! Getting steps to the right server and their verdicts back, on a thread of their own.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Acquire;

use arc_swap::ArcSwap;

use limiter_core::Outage;

use parking_lot::Mutex;

use tokio::runtime::Handle;
use tokio::sync::{Notify, watch};

use crate::{RedisError, RedisOptions};
use std::ops::RangeInclusive;

mod backoff;
mod batch;
mod delivery;
mod dial;
mod discovery;
mod link;
mod probe;
mod queue;
mod scan;
mod send;
mod server_clock;
mod session;
mod sharding;
mod sharding_probe;
mod startup;
mod thread;
#[cfg(feature = "tls")]
mod tls;
mod trial;
mod url;

use link::Link;
use queue::Queue;
use server_clock::ServerClock;
use sharding::AtomicSharding;
pub(crate) use sharding::Sharding;
use thread::IoThread;
use url::{Target, Topology};

pub(crate) struct Connection {
    pub(crate) options: RedisOptions,
    clock: ServerClock,
    target: Target,
    sharding: AtomicSharding,
    /// Whether a Cluster's members take the keys of all their slots in one call.
    pools_slots: AtomicBool,
    /// No job is sent until the servers have passed their trial.
    has_started: AtomicBool,
    last_trial: watch::Sender<Option<Result<(), RedisError>>>,
    /// In the order of their slots. Outside a Cluster there is one.
    routes: ArcSwap<Vec<(SlotRange, Arc<Node>)>>,
    /// By address: the routes' servers, and those that a redirect has named since they changed.
    nodes: Mutex<HashMap<String, Arc<Node>>>,
    /// Tells the discovery that the routes may be wrong.
    recheck_routes: Arc<Notify>,
    /// Whether anything has been sent since the discovery last looked.
    was_used: AtomicBool,
    thread: IoThread,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct SlotRange {
    slots: RangeInclusive<u16>,
    address: String,
}

/// One server.
struct Node {
    link: Link,
    queue: Mutex<Queue>,
}

impl Connection {
    pub(crate) fn runtime(&self) -> &Handle {
        &self.thread.runtime
    }

    /// How the keys are spread. Until the servers have been reached, it is why they have not.
    pub(crate) fn sharding(&self) -> Result<Sharding, Outage> {
        if self.has_started.load(Acquire) {
            return Ok(self.sharding.get());
        }
        let trial = self.last_trial.borrow();
        Err(trial
            .iter()
            .find_map(|it| it.as_ref().err())
            .map_or(Outage::Timeout, RedisError::cause))
    }

    /// The servers that keys are sent to now.
    pub(crate) fn servers(&self) -> Vec<String> {
        let mut servers: Vec<_> =
            self.routes.load().iter().map(|(shard, _)| shard.address.clone()).collect();
        servers.sort();
        servers.dedup();
        servers
    }

    fn is_cluster(&self) -> bool {
        self.target.topology == Topology::Cluster
    }

    fn node(&self, address: &str) -> Arc<Node> {
        let mut nodes = self.nodes.lock();
        let node = nodes.entry(address.to_owned()).or_insert_with(|| {
            let (dialer, recheck_routes) =
                (self.target.servers.clone(), Arc::clone(&self.recheck_routes));
            let link = Link::open(address, dialer, self.options.deadline, recheck_routes);
            Arc::new(Node { link, queue: Mutex::default() })
        });
        Arc::clone(node)
    }

    fn route(&self, shards: Vec<SlotRange>) {
        if self.routes.load().iter().map(|(shard, _)| shard).eq(&shards) {
            return;
        }
        self.nodes.lock().retain(|address, _| shards.iter().any(|shard| shard.address == *address));
        let routes = shards.into_iter().map(|shard| {
            let node = self.node(&shard.address);
            (shard, node)
        });
        self.routes.store(Arc::new(routes.collect()));
    }

    fn has_outage(&self) -> bool {
        self.routes.load().iter().any(|(_, node)| node.link.failure(|_| ()).is_some())
    }
}
