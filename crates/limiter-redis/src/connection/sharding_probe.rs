//! Finding out, by trying, which keys one call may hold.

use std::sync::Arc;

use futures_util::future::try_join_all;
use limiter_bucket::TokenBucket;
use limiter_core::{Outage, Quota, nonzero};
use limiter_store::backend::{Action, Demand, Goal};

use super::dial::within;
use super::sharding::{Sharding, is_across_slots};
use super::trial::Trial;
use super::{Connection, Node, SlotRange};
use crate::RedisError;

/// Two shards would get all of these alike about once in eight million times.
const TRIAL_KEYS: usize = 24;

/// Charges keys of many slots in one call, and looks for each where it should be.
pub(super) async fn find_out(
    store: &Arc<Connection>,
    node: &Arc<Node>,
) -> Result<Sharding, RedisError> {
    let trial = Trial::new(store, node, TokenBucket::new(Quota::per_minute(nonzero!(1u32))))?;
    let keys: Vec<_> = std::iter::repeat_with(|| trial.new_key()).take(TRIAL_KEYS).collect();
    let on_all = |action| Vec::from_iter(keys.iter().map(|key| trial.step(key, action)));
    match trial.run(&on_all(Action::Decide(Demand::new(Goal::Take, 1)))).await {
        Err(error) if is_across_slots(&error) => {
            let looks = on_all(Action::Decide(Demand::new(Goal::Peek, 1)));
            return match try_join_all(looks.chunks(1).map(|look| trial.run(look))).await {
                Err(error) if error.to_string().to_lowercase().contains("moved") => {
                    Err(RedisError::setting("it is in a Cluster: use a redis+cluster:// URL"))
                }
                result => result.map(|_| Sharding::Hidden),
            };
        }
        result => result?,
    }
    let session = node.link.session().await?;
    let reads: Vec<_> = keys.iter().map(|key| redis::cmd("GET").arg(&*key.bytes).take()).collect();
    let found =
        try_join_all(reads.iter().map(|read| session.query::<Option<Vec<u8>>>(read))).await?;
    trial.run(&on_all(Action::Reset)).await?;
    // A proxy that has one server today may have more tomorrow. A link that broke is tried again.
    let is_proxy = found.contains(&None)
        || needs_a_key(store, node).await? && needs_a_key(store, node).await?;
    Ok(if is_proxy { Sharding::ByFirstKey } else { Sharding::None })
}

/// Whether a script with no key is refused. It has a connection of its own, as the answer may be to
/// hang up.
async fn needs_a_key(store: &Arc<Connection>, node: &Node) -> Result<bool, RedisError> {
    let dialer = &store.target.servers;
    let (session, _) = dialer.connect(node.link.address()).await?;
    _ = within(dialer.timeout, session.send(&redis::cmd("PING"))).await?;
    match within(dialer.timeout, session.send(redis::cmd("EVAL").arg("return 1").arg(0))).await {
        Err(error) if error.cause() == Outage::Timeout => Err(error),
        answer => Ok(!matches!(answer, Ok(Ok(_)))),
    }
}

/// Whether a Cluster's member lets one script reach undeclared keys of several of its slots, puts them where
/// they belong, and refuses any other. Redis and Valkey do; a service that only speaks their protocol may not.
pub(super) async fn pools_slots(
    store: &Arc<Connection>,
    shard: &SlotRange,
    node: &Arc<Node>,
) -> Result<bool, RedisError> {
    let trial = Trial::new(store, node, TokenBucket::new(Quota::per_minute(nonzero!(1u32))))?;
    let routes = store.routes.load_full();
    let is_foreign =
        |slot| routes.iter().any(|(it, _)| it.address != shard.address && it.slots.contains(&slot));
    let own: Vec<_> =
        (0..4).filter_map(|_| trial.new_key_in(|slot| shard.slots.contains(&slot))).collect();
    let (Some(foreign), false) = (trial.new_key_in(is_foreign), own.is_empty()) else {
        return Ok(false);
    };
    let take = |key| trial.step(key, Action::Decide(Demand::new(Goal::Take, 1)));
    let mut pools = !trial.takes_undeclared(&[take(&foreign)]).await?
        && trial.takes_undeclared(&Vec::from_iter(own.iter().map(take))).await?;
    let session = node.link.session().await?;
    for key in &own {
        pools &=
            session.query::<Option<Vec<u8>>>(redis::cmd("GET").arg(&*key.bytes)).await?.is_some();
        trial.run(&[trial.step(key, Action::Reset)]).await?;
    }
    Ok(pools)
}
