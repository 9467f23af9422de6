//! What `connect` tries, so that a missing permission shows then and not under traffic.

use std::sync::Arc;
use std::time::Instant;

use futures_util::future::join_all;
use limiter_bucket::TokenBucket;
use limiter_core::{Outage, Quota, nonzero};
use limiter_store::backend::{Action, Demand, Goal, KeyBytes, Rule, Start};
use limiter_window::SlidingLog;

use super::discovery::SlotRange;
use super::send::send;
use super::{Connection, Node};
use crate::key::KeyName;
use crate::script::{Call, ScriptRule, Step};
use crate::{RedisAlgorithm, RedisError};

const COMMANDS: &str = "eval, evalsha, time, get, psetex, unlink, pexpire, zadd, zcard, zcount, \
    zrange, zrem and zremrangebyrank";

/// Fails if any server that answers cannot be used, or if none answers. The rest of a Cluster is of
/// use while one shard is down.
pub(super) async fn try_out(store: &Connection) -> Result<(), RedisError> {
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

async fn try_server(
    store: &Connection,
    shard: &SlotRange,
    node: &Arc<Node>,
) -> Result<(), RedisError> {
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
    store: &Connection,
    shard: &SlotRange,
    algorithm: A,
) -> Result<Vec<Step>, RedisError> {
    let rule = ScriptRule::new(&Rule::only(algorithm))?;
    let new_key = || {
        KeyName::new(&store.options.prefix, A::LETTER, "connect", &KeyBytes::of(&fastrand::u64(..)))
    };
    let Some(key) =
        std::iter::repeat_with(new_key).take(100_000).find(|key| shard.slots.contains(&key.slot()))
    else {
        return Ok(Vec::new());
    };
    let step = |action| Step::new(key.clone(), Arc::clone(&rule), Start::default(), action);
    let rehearsal = Step { rehearses: true, ..step(Action::Reset) };
    Ok(vec![step(Action::Decide(Demand::new(Goal::Take, 1))), rehearsal, step(Action::Reset)])
}
