//! Getting steps to the right server and their verdicts back, inside the deadline.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;

use arc_swap::ArcSwap;
use futures_util::future::BoxFuture;
use limiter_core::backend::SteadyClock;
use limiter_core::{Nanos, Options, Outage};
use parking_lot::Mutex;
use smallvec::SmallVec;
use tokio::runtime::Handle;
use tokio::sync::{Notify, oneshot};

use crate::key::StoredKey;
use crate::refusals::Refusals;
use crate::script::{Moment, Step, Verdict};
use crate::{RedisError, RedisOptions};

mod batch;
mod dial;
mod discovery;
mod link;
mod probe;
mod queue;
mod send;
mod url;

use discovery::{Scout, Shard};
use link::Link;
use queue::{Entry, Queue};
use url::{Target, Topology};

/// Steps that one run of the script takes together.
pub(crate) type Job = SmallVec<[Step; 1]>;
/// The verdict of each step that decides.
pub(crate) type Verdicts = SmallVec<[Verdict; 1]>;
type Outcome = Result<Verdicts, Outage>;

pub(crate) struct Store {
    pub(crate) options: RedisOptions,
    pub(crate) clock: SteadyClock,
    pub(crate) refusals: Refusals,
    pub(crate) runtime: Handle,
    /// The nanoseconds by which the server's clock is ahead of `clock`, once that has mattered.
    server_lead: AtomicI64,
    target: Target,
    /// In the order of their slots. Outside a Cluster there is one.
    routes: ArcSwap<Vec<(Shard, Arc<Node>)>>,
    /// By address: the routes' servers, and those that a redirect has named since they changed.
    nodes: Mutex<HashMap<String, Arc<Node>>>,
    /// Tells the scout that the routes may be wrong.
    doubt: Arc<Notify>,
    /// A runtime that was started for this store stops when this is dropped.
    _keeps_running: Option<oneshot::Sender<()>>,
}

/// One server.
struct Node {
    link: Link,
    queue: Mutex<Queue>,
}

/// A job that is on its way.
pub(crate) struct Ticket {
    receiver: Result<oneshot::Receiver<Outcome>, Outage>,
    /// The call itself, if no courier is making it.
    errand: Option<BoxFuture<'static, ()>>,
}

impl Ticket {
    pub(crate) async fn outcome(self) -> Outcome {
        if let Some(errand) = self.errand {
            errand.await;
        }
        // The sender is dropped unused only if the runtime has shut down.
        self.receiver?.await.unwrap_or(Err(Outage::Disconnected))
    }
}

impl Store {
    pub(crate) async fn connect(
        url: &str,
        options: RedisOptions,
        keeps_running: Option<oneshot::Sender<()>>,
    ) -> Result<Arc<Self>, RedisError> {
        options.validate()?;
        let runtime = Handle::try_current().map_err(|_| {
            RedisError::setting("`connect` needs a Tokio runtime; `connect_blocking` does not")
        })?;
        let target = Target::parse(url, &options)?;
        let mut scout = Scout::new(&target);
        let shards = scout.look().await?;
        let store = Arc::new(Self {
            clock: SteadyClock::of(&limiter_options(&options)),
            refusals: Refusals::new(options.remember_refusals),
            options,
            runtime,
            server_lead: AtomicI64::new(0),
            target,
            routes: ArcSwap::default(),
            nodes: Mutex::default(),
            doubt: Arc::default(),
            _keeps_running: keeps_running,
        });
        store.route(shards);
        probe::try_out(&store).await?;
        if store.target.topology != Topology::Single {
            tokio::spawn(scout.keep_watch(Arc::downgrade(&store), Arc::clone(&store.doubt)));
        }
        Ok(store)
    }

    /// Queues `job`, whose keys [can be decided together](Self::can_join).
    pub(crate) fn submit(self: &Arc<Self>, job: Job) -> Ticket {
        self.dispatch(job, false)
    }

    /// [`submit`](Self::submit) for a caller that awaits the ticket at once. If nothing else is
    /// under way it makes the call itself, since a courier's two hand-overs can cost more than the
    /// script.
    pub(crate) fn call(self: &Arc<Self>, job: Job) -> Ticket {
        self.dispatch(job, true)
    }

    fn dispatch(self: &Arc<Self>, job: Job, may_carry: bool) -> Ticket {
        let refused = |outage| Ticket { receiver: Err(outage), errand: None };
        let routes = self.routes.load();
        let slot = if self.is_cluster() { job[0].key.slot() } else { 0 };
        let route = routes.get(routes.partition_point(|(shard, _)| *shard.slots.end() < slot));
        let Some((_, node)) = route.filter(|(shard, _)| shard.slots.contains(&slot)) else {
            return refused(Outage::Disconnected);
        };
        if let Some(outage) = node.link.outage() {
            return refused(outage);
        }

        let (sender, receiver) = oneshot::channel();
        let mut queue = node.queue.lock();
        if may_carry && queue.is_idle() && self.is_on_own_runtime() {
            queue.set_errand(true);
            drop(queue);
            let errand = batch::errand(self, node, Entry::new(job, sender));
            return Ticket { receiver: Ok(receiver), errand: Some(Box::pin(errand)) };
        }
        if queue.callers() >= self.options.max_queued {
            return refused(Outage::Overloaded);
        }
        queue.push(job, sender);
        let needs_courier = queue.call_courier();
        drop(queue);
        if needs_courier {
            batch::Courier::start(self, node);
        }
        Ticket { receiver: Ok(receiver), errand: None }
    }

    /// The deadline needs a timer, which another executor may not have.
    fn is_on_own_runtime(&self) -> bool {
        Handle::try_current().is_ok_and(|current| current.id() == self.runtime.id())
    }

    /// Whether one run of the script can touch both keys.
    pub(crate) fn can_join(&self, one: &StoredKey, other: &StoredKey) -> bool {
        !self.is_cluster() || one.tag == other.tag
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
            let (dialer, doubt) = (self.target.servers.clone(), Arc::clone(&self.doubt));
            let link = Link::open(address, dialer, self.options.deadline, doubt);
            Arc::new(Node { link, queue: Mutex::default() })
        });
        Arc::clone(node)
    }

    fn route(&self, shards: Vec<Shard>) {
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
