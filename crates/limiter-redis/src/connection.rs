//! Getting steps to the right server and their verdicts back, on a thread of their own.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Acquire;

use arc_swap::ArcSwap;
use futures_channel::oneshot;
use limiter_core::Outage;
use limiter_store::backend::Verdicts;
use parking_lot::Mutex;
use smallvec::SmallVec;
use tokio::runtime::Handle;
use tokio::sync::{Notify, watch};

use crate::script::Step;
use crate::{RedisError, RedisOptions};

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
mod startup;
mod thread;
#[cfg(feature = "tls")]
mod tls;
mod url;

use discovery::{Discovery, SlotRange};
use link::Link;
use queue::Queue;
use server_clock::ServerClock;
use sharding::AtomicSharding;
pub(crate) use sharding::Sharding;
use thread::IoThread;
use url::{Target, Topology};

/// Steps that one run of the script takes together.
pub(crate) type Steps = SmallVec<[Step; 1]>;

type Outcome = Result<Verdicts, Outage>;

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

/// One server.
struct Node {
    link: Link,
    queue: Mutex<Queue>,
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
        store.runtime().spawn(startup::run(Arc::downgrade(&store), Discovery::new(&store.target)));
        Ok(store)
    }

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

    /// Queues steps whose keys can go in one call. After an error here, nothing has been sent.
    pub(crate) fn call(
        self: &Arc<Self>,
        steps: Steps,
    ) -> Result<oneshot::Receiver<Outcome>, Outage> {
        let routes = self.routes.load();
        let slot = if self.is_cluster() { steps[0].key.slot() } else { 0 };
        let route = routes.get(routes.partition_point(|(range, _)| *range.slots.end() < slot));
        let (_, node) =
            route.filter(|(range, _)| range.slots.contains(&slot)).ok_or(Outage::Disconnected)?;
        node.link.failure(RedisError::cause).map_or(Ok(()), Err)?;

        let ((caller, outcome), mut queue) = (oneshot::channel(), node.queue.lock());
        if queue.callers() >= self.options.max_queued {
            return Err(Outage::Overloaded);
        }
        queue.push(steps, caller);
        let needs_sender = queue.needs_sender();
        drop(queue);
        if needs_sender {
            batch::BatchSender::start(self, node);
        }
        Ok(outcome)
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
