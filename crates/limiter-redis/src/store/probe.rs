//! What `connect` tries, so that a missing permission shows then and not under traffic.

use std::sync::Arc;
use std::time::Instant;

use futures_util::future::join_all;
use limiter_bucket::TokenBucket;
use limiter_core::{Outage, Quota, nonzero};
use limiter_window::SlidingLog;

use super::discovery::Shard;
use super::send::send;
use super::{Node, Store};
use crate::key::Namespace;
use crate::rule::Rule;
use crate::script::{Action, Call, Demand, Goal, Start, Step};
use crate::{RedisAlgorithm, RedisError};

const COMMANDS: &str = "eval, evalsha, time, get, psetex, unlink, pexpire, zadd, zcard, zcount, \
    zrange, zrem and zremrangebyrank";

/// Fails if any server that answers cannot be used, or if none answers. The rest of a Cluster is of
/// use while one shard is down.
pub(super) async fn try_out(store: &Store) -> Result<(), RedisError> {
    let routes = store.routes.load_full();
    let mut firsts: Vec<_> = routes.iter().collect();
    firsts.sort_by_key(|(shard, _)| (&shard.address, usize::MAX - shard.slots.len()));
    firsts.dedup_by_key(|(shard, _)| &shard.address);
    let results = join_all(firsts.into_iter().map(|(shard, node)| async move {
        let activity = format!("connecting to Redis at {}", shard.address);
        try_server(store, shard, node).await.map_err(|error| error.during(activity))
    }));
    let results = results.await;
    let is_any_up = results.iter().any(Result::is_ok);
    let is_absent =
        |error: &RedisError| matches!(error.outage(), Some(Outage::Timeout | Outage::Disconnected));
    let mut errors = results.into_iter().filter_map(Result::err);
    errors.find(|error| !(is_any_up && is_absent(error))).map_or(Ok(()), Err)
}

async fn try_server(store: &Store, shard: &Shard, node: &Arc<Node>) -> Result<(), RedisError> {
    node.link.connection().await?;
    let quota = Quota::per_second(nonzero!(2u32));
    let mut steps = exercise(store, shard, TokenBucket::new(quota))?;
    steps.extend(exercise(store, shard, SlidingLog::new(quota))?);
    // Outside a Cluster these go as one call, which a Cluster's member refuses.
    for steps in steps.chunk_by(|one, other| !store.is_cluster() || one.key == other.key) {
        let mut call = Call::default();
        steps.iter().for_each(|step| call.push(step, 1, 0));
        let deadline = Instant::now() + store.options.connect_timeout;
        match send(store, node, &call, deadline, &|| ()).await {
            Ok((_, None)) => {}
            Err(error) if error.to_string().contains("same slot") => {
                return Err(RedisError::setting("it is in a Cluster: use a redis+cluster:// URL"));
            }
            // Redis 7.0 does not say which.
            Ok((_, Some(error))) | Err(error) if error.to_string().contains("can't run") => {
                return Err(error.during(format_args!("a permission is missing among {COMMANDS}")));
            }
            Ok((_, Some(error))) | Err(error) => return Err(error),
        }
    }
    Ok(())
}

/// Steps on a new key of `shard` that call every command that `algorithm` needs, and leave nothing.
fn exercise<A: RedisAlgorithm>(
    store: &Store,
    shard: &Shard,
    algorithm: A,
) -> Result<Vec<Step>, RedisError> {
    let namespace = Namespace::new(&store.options.prefix, A::LETTER, "connect")?;
    let mut keys = std::iter::repeat_with(|| namespace.key(&fastrand::u64(..))).take(100_000);
    let Some(key) = keys.find(|key| shard.slots.contains(&key.slot())) else {
        return Ok(Vec::new());
    };
    let rule = Rule::new(algorithm)?;
    let take = Action::Decide(Demand::new(Goal::Take, 1));
    let actions = [take, Action::Rehearse, Action::Reset];
    let step = |action| Step {
        key: key.clone(),
        rule: Arc::clone(&rule),
        start: Start::default(),
        action,
        calendar_at: None,
    };
    Ok(actions.map(step).into())
}
