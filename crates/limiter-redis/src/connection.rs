//! Getting steps to the right server and their verdicts back, inside the deadline.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;

use arc_swap::ArcSwap;
use futures_util::future::BoxFuture;
use limiter_core::backend::SteadyClock;
use limiter_core::{Nanos, Options, Outage};
use limiter_store::backend::{Delivery, Verdicts};
use parking_lot::Mutex;
use smallvec::SmallVec;
use tokio::runtime::Handle;
use tokio::sync::{Notify, oneshot};

use crate::script::{Moment, Step};
use crate::{RedisError, RedisOptions};

mod batch;
mod dial;
mod discovery;
mod drain;
mod link;
mod probe;
mod queue;
mod scan;
mod send;
mod url;

use discovery::{Discovery, SlotRange};
use link::Link;
use queue::{Caller, Entry, Queue};
use url::{Target, Topology};

/// Steps that one run of the script takes together.
pub(crate) type Steps = SmallVec<[Step; 1]>;
type Outcome = Result<Verdicts, Outage>;

pub(crate) struct Connection {
    pub(crate) options: RedisOptions,
    pub(crate) clock: SteadyClock,
    pub(crate) runtime: Handle,
    /// The nanoseconds by which the server's clock is ahead of `clock`, once that has mattered.
    server_lead: AtomicI64,
    target: Target,
    /// In the order of their slots. Outside a Cluster there is one.
    routes: ArcSwap<Vec<(SlotRange, Arc<Node>)>>,
    /// By address: the routes' servers, and those that a redirect has named since they changed.
    nodes: Mutex<HashMap<String, Arc<Node>>>,
    /// Tells the discovery that the routes may be wrong.
    recheck_routes: Arc<Notify>,
    /// A runtime that was started for this store stops when this is dropped.
    _keeps_running: Option<oneshot::Sender<()>>,
}

/// One server.
struct Node {
    link: Link,
    queue: Mutex<Queue>,
}

/// A job that is on its way.
pub(crate) struct PendingCall {
    receiver: oneshot::Receiver<Outcome>,
    /// The call itself, if no sender is making it.
    direct_call: Option<BoxFuture<'static, ()>>,
}

impl PendingCall {
    pub(crate) async fn outcome(self) -> Outcome {
        if let Some(direct_call) = self.direct_call {
            direct_call.await;
        }
        // The sender is dropped unused only if the runtime has shut down.
        self.receiver.await.unwrap_or(Err(Outage::Disconnected))
    }
}

impl Connection {
    pub(crate) async fn connect(
        url: &str,
        options: RedisOptions,
        keeps_running: Option<oneshot::Sender<()>>,
    ) -> Result<Arc<Self>, RedisError> {
        options.validate()?;
        Self::open(Target::parse(url, &options)?, options, keeps_running).await
    }

    async fn open(
        target: Target,
        options: RedisOptions,
        keeps_running: Option<oneshot::Sender<()>>,
    ) -> Result<Arc<Self>, RedisError> {
        let runtime = Handle::current();
        let mut discovery = Discovery::new(&target);
        let shards = discovery.look().await?;
        let store = Arc::new(Self {
            clock: SteadyClock::of(&limiter_options(&options)),
            options,
            runtime,
            server_lead: AtomicI64::new(0),
            target,
            routes: ArcSwap::default(),
            nodes: Mutex::default(),
            recheck_routes: Arc::default(),
            _keeps_running: keeps_running,
        });
        store.route(shards);
        probe::try_out(&store).await?;
        if store.target.topology != Topology::Single {
            tokio::spawn(
                discovery.keep_watch(Arc::downgrade(&store), Arc::clone(&store.recheck_routes)),
            );
        }
        Ok(store)
    }

    /// Queues steps that decide nothing. Their keys are all in one slot.
    pub(crate) fn submit(self: &Arc<Self>, steps: Steps, delivery: Delivery) {
        match self.node_for(&steps) {
            Ok(node) => self.enqueue(&node, steps, Caller::Change(delivery)),
            Err(outage) => delivery.finish(Err(outage)),
        }
    }

    /// For a caller that awaits the outcome at once. If nothing else is under way it makes the call
    /// itself, since the two hand-overs to a sender can cost more than the script.
    pub(crate) fn call(self: &Arc<Self>, steps: Steps) -> Result<PendingCall, Outage> {
        let (node, (sender, receiver)) = (self.node_for(&steps)?, oneshot::channel());
        let mut queue = node.queue.lock();
        if queue.is_idle() && self.is_on_own_runtime() {
            queue.set_direct_call(true);
            drop(queue);
            let call = batch::direct_call(self, &node, Entry::new(steps, Caller::Waiting(sender)));
            return Ok(PendingCall { receiver, direct_call: Some(Box::pin(call)) });
        }
        drop(queue);
        self.enqueue(&node, steps, Caller::Waiting(sender));
        Ok(PendingCall { receiver, direct_call: None })
    }

    fn node_for(&self, steps: &Steps) -> Result<Arc<Node>, Outage> {
        let routes = self.routes.load();
        let slot = if self.is_cluster() { steps[0].key.slot() } else { 0 };
        let route = routes.get(routes.partition_point(|(range, _)| *range.slots.end() < slot));
        let (_, node) =
            route.filter(|(range, _)| range.slots.contains(&slot)).ok_or(Outage::Disconnected)?;
        node.link.outage().map_or_else(|| Ok(Arc::clone(node)), Err)
    }

    fn enqueue(self: &Arc<Self>, node: &Arc<Node>, steps: Steps, caller: Caller) {
        let mut queue = node.queue.lock();
        if queue.callers() >= self.options.max_queued {
            drop(queue);
            return caller.answer(Err(Outage::Overloaded));
        }
        queue.push(steps, caller);
        let needs_sender = queue.needs_sender();
        drop(queue);
        if needs_sender {
            batch::BatchSender::start(self, node);
        }
    }

    /// The deadline needs a timer, which another executor may not have.
    fn is_on_own_runtime(&self) -> bool {
        Handle::try_current().is_ok_and(|current| current.id() == self.runtime.id())
    }

    /// The servers that keys are sent to now.
    pub(crate) fn servers(&self) -> Vec<String> {
        let mut servers: Vec<_> =
            self.routes.load().iter().map(|(shard, _)| shard.address.clone()).collect();
        servers.sort();
        servers.dedup();
        servers
    }

    pub(crate) fn is_cluster(&self) -> bool {
        self.target.topology == Topology::Cluster
    }

    fn moment(&self) -> Moment {
        let injected = self.options.manual_clock.as_ref().map(|clock| clock.now());
        let local = self.clock.now();
        let server = Nanos(local.0.saturating_add_signed(self.server_lead.load(Relaxed)));
        Moment { local, server, injected }
    }

    fn note_server_time(&self, time: Nanos) {
        self.server_lead.store(time.0.wrapping_sub(self.clock.now().0) as i64, Relaxed);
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
        self.routes.load().iter().any(|(_, node)| node.link.outage().is_some())
    }
}

/// The default options of a limiter, on the store's clock.
pub(crate) fn limiter_options(options: &RedisOptions) -> Options {
    options.manual_clock.clone().map_or_else(Options::new, Options::with_clock)
}
