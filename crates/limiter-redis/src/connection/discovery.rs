//! Finding out which server has which keys, away from the path of any decision.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use futures_util::future::select_ok;
use limiter_core::Outage;
use redis::{Value, cmd, from_redis_value_ref};
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use super::dial::within;
use super::session::Session;
use super::url::{Target, Topology, address};
use super::{Connection, SlotRange};
use crate::RedisError;

/// A primary that Sentinel has replaced goes on taking writes for seconds, so no error tells of it.
const SENTINEL_INTERVAL: Duration = Duration::from_millis(500);
/// A Cluster's redirects tell of most changes.
const CLUSTER_INTERVAL: Duration = Duration::from_secs(5);
/// Some services bill each command.
const IDLE_CLUSTER_INTERVAL: Duration = Duration::from_secs(3_600);
const SHORTEST_INTERVAL: Duration = Duration::from_millis(100);
/// Asking a few at once keeps a frozen one from holding up the answer.
const ASKED_AT_ONCE: usize = 3;

pub(super) struct Discovery {
    target: Target,
    /// Cluster members that the last answer named. The seeds may all be gone one day.
    members: Vec<String>,
    seed: Option<Seed>,
}

struct Seed {
    address: String,
    session: Session,
}

#[derive(Default)]
struct Layout {
    shards: Vec<SlotRange>,
    members: Vec<String>,
}

impl Layout {
    fn of_one(address: String) -> Self {
        Self { shards: vec![SlotRange { slots: 0..=u16::MAX, address }], members: Vec::new() }
    }
}

impl Discovery {
    pub(super) fn new(target: &Target) -> Self {
        Self { target: target.clone(), members: Vec::new(), seed: None }
    }

    /// Keeps `store`'s routes up to date for as long as it lives.
    pub(super) async fn keep_watch(mut self, store: Weak<Connection>, recheck_routes: Arc<Notify>) {
        let is_cluster = self.target.topology == Topology::Cluster;
        let interval = if is_cluster { CLUSTER_INTERVAL } else { SENTINEL_INTERVAL };
        let mut looked_at = Instant::now();
        while let Some(has_outage) = store.upgrade().map(|store| store.has_outage()) {
            sleep(SHORTEST_INTERVAL).await;
            if has_outage {
                // It may be cut off from the others, and never hear of the failover.
                self.seed = None;
                sleep(SHORTEST_INTERVAL).await;
            } else if timeout(interval - SHORTEST_INTERVAL, recheck_routes.notified())
                .await
                .is_err()
            {
                let is_idle = store.upgrade().is_some_and(|it| !it.was_used.swap(false, Relaxed));
                if is_cluster && is_idle && looked_at.elapsed() < IDLE_CLUSTER_INTERVAL {
                    continue;
                }
            }
            looked_at = Instant::now();
            if let (Ok(shards), Some(store)) = (self.look().await, store.upgrade()) {
                store.route(shards);
            }
        }
    }

    pub(super) async fn look(&mut self) -> Result<Vec<SlotRange>, RedisError> {
        if self.target.topology == Topology::Single {
            return Ok(Layout::of_one(self.target.seeds[0].clone()).shards);
        }
        let known = match self.seed.take() {
            Some(seed) => self.ask(seed, SENTINEL_INTERVAL).await.ok(),
            None => None,
        };
        let (seed, layout) = match known {
            Some(answer) => answer,
            None => self.ask_around().await?,
        };
        (self.seed, self.members) = (Some(seed), layout.members);
        Ok(layout.shards)
    }

    async fn ask_around(&self) -> Result<(Seed, Layout), RedisError> {
        let mut candidates: Vec<_> = self.target.seeds.iter().chain(&self.members).collect();
        candidates.sort();
        candidates.dedup();
        fastrand::shuffle(&mut candidates);
        let mut failure = RedisError::of_outage(Outage::Disconnected);
        for some in candidates.chunks(ASKED_AT_ONCE) {
            match select_ok(some.iter().map(|address| Box::pin(self.meet(address)))).await {
                Ok((answer, _)) => return Ok(answer),
                Err(error) => failure = error,
            }
        }
        Err(failure)
    }

    async fn meet(&self, address: &str) -> Result<(Seed, Layout), RedisError> {
        let dialer = &self.target.seed_dialer;
        let answer = async {
            let (session, _) = dialer.connect(address).await?;
            self.ask(Seed { address: address.into(), session }, dialer.timeout).await
        };
        answer.await.map_err(|error| error.during(format_args!("asking {address} for the primary")))
    }

    async fn ask(&self, seed: Seed, patience: Duration) -> Result<(Seed, Layout), RedisError> {
        let Seed { address: own, session } = &seed;
        let layout = if let Topology::Sentinel { service } = &self.target.topology {
            let question = cmd("SENTINEL").arg("GET-MASTER-ADDR-BY-NAME").arg(service).take();
            let primary: Option<(String, u16)> = within(patience, session.query(&question)).await?;
            let unknown = || RedisError::setting(format_args!("it knows no service {service:?}"));
            let (host, port) = primary.ok_or_else(unknown)?;
            Layout::of_one(address(&host, port, own))
        } else {
            let question = cmd("CLUSTER").arg("SLOTS").take();
            let rows: Vec<Vec<Value>> = within(patience, session.query(&question)).await?;
            cluster_layout(&rows, own)
                .ok_or_else(|| RedisError::new(Outage::Rejected, "it knows of no slots"))?
        };
        Ok((seed, layout))
    }
}

/// Each row is a first slot, a last slot, the primary and then its replicas.
fn cluster_layout(rows: &[Vec<Value>], seed: &str) -> Option<Layout> {
    let number = |value| from_redis_value_ref::<u16>(value).ok();
    let mut layout = Layout::default();
    for row in rows {
        let [first, last, servers @ ..] = row.as_slice() else { return None };
        let primary = layout.members.len();
        for server in servers {
            let [host, port, ..] = server.as_sequence()? else { return None };
            let host: Option<String> = from_redis_value_ref(host).ok()?;
            layout.members.push(address(&host.unwrap_or_default(), number(port)?, seed));
        }
        let address = layout.members.get(primary)?.clone();
        layout.shards.push(SlotRange { slots: number(first)?..=number(last)?, address });
    }
    layout.shards.sort_by_key(|shard| *shard.slots.start());
    (!layout.shards.is_empty()).then_some(layout)
}
