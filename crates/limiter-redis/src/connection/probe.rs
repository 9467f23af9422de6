//! What is tried before the first decision, so that a missing permission shows then and not under
//! traffic.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use futures_util::future::join_all;
use limiter_bucket::TokenBucket;
use limiter_core::{Quota, nonzero};
use limiter_window::SlidingLog;

use super::trial::Trial;
use super::url::Topology;
use super::{Connection, Node, SlotRange, sharding_probe};
use crate::RedisError;

/// Fails if any server that answers cannot be used, or if none answers. The rest of a Cluster may be
/// of use while one shard is down.
pub(super) async fn try_out(store: &Arc<Connection>) -> Result<(), RedisError> {
    let routes = store.routes.load_full();
    let mut firsts: Vec<_> = routes.iter().collect();
    firsts.sort_by_key(|(shard, _)| (&shard.address, usize::MAX - shard.slots.len()));
    firsts.dedup_by_key(|(shard, _)| &shard.address);
    let results = join_all(firsts.iter().map(|(shard, node)| async move {
        let activity = format!("connecting to Redis at {}", shard.address);
        try_server(store, shard, node).await.map_err(|error| error.during(activity))
    }));
    let results = results.await;
    if store.is_cluster() {
        let up = firsts.iter().zip(&results).filter(|(_, result)| result.is_ok());
        let answers =
            join_all(up.map(|((shard, node), _)| sharding_probe::pools_slots(store, shard, node)))
                .await;
        store.pools_slots.store(answers.iter().all(|answer| matches!(answer, Ok(true))), Relaxed);
    }
    let is_any_up = results.iter().any(Result::is_ok);
    let mut errors = results.into_iter().filter_map(Result::err);
    errors.find(|error| !(is_any_up && error.is_passing())).map_or(Ok(()), Err)
}

async fn try_server(
    store: &Arc<Connection>,
    shard: &SlotRange,
    node: &Arc<Node>,
) -> Result<(), RedisError> {
    node.link.opened().await?;
    if store.target.topology == Topology::Single {
        store.sharding.set(sharding_probe::find_out(store, node).await?);
    }
    let quota = Quota::per_second(nonzero!(2u32));
    Trial::new(store, node, TokenBucket::new(quota))?.use_every_command(shard).await?;
    Trial::new(store, node, SlidingLog::new(quota))?.use_every_command(shard).await
}
