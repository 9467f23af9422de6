//! What is tried before the first decision, so that a missing permission shows then and not under
//! traffic.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use futures_util::future::join_all;
use limiter_bucket::TokenBucket;
use limiter_core::{Quota, nonzero};
use limiter_store::backend::{Action, Demand, Goal, KeyBytes, Rule, Start};
use limiter_window::SlidingLog;

use super::discovery::SlotRange;
use super::send::send;
use super::url::Topology;
use super::{Connection, Node, sharding};
use crate::key::KeyName;
use crate::script::{Call, ScriptRule, Step};
use crate::{RedisAlgorithm, RedisError};

const COMMANDS: &str = "eval, evalsha, time, get, psetex, unlink, pexpire, zadd, zcard, zcount, \
    zrange, zrem and zremrangebyrank";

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
            join_all(up.map(|((shard, node), _)| sharding::pools_slots(store, shard, node))).await;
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
        store.sharding.set(sharding::find_out(store, node).await?);
    }
    let quota = Quota::per_second(nonzero!(2u32));
    Trial::new(store, node, TokenBucket::new(quota))?.use_every_command(shard).await?;
    Trial::new(store, node, SlidingLog::new(quota))?.use_every_command(shard).await
}

/// Steps on keys that nobody else has.
pub(super) struct Trial<'a> {
    store: &'a Arc<Connection>,
    node: &'a Arc<Node>,
    rule: Arc<ScriptRule>,
}

impl<'a> Trial<'a> {
    pub(super) fn new(
        store: &'a Arc<Connection>,
        node: &'a Arc<Node>,
        algorithm: impl RedisAlgorithm,
    ) -> Result<Self, RedisError> {
        Ok(Self { store, node, rule: ScriptRule::new(&Rule::only(algorithm))? })
    }

    pub(super) fn new_key(&self) -> KeyName {
        let key = KeyBytes::of(&fastrand::u64(..));
        KeyName::new(&self.store.options.prefix, self.rule.letter(), "connect", &key)
    }

    pub(super) fn new_key_in(&self, is_wanted: impl Fn(u16) -> bool) -> Option<KeyName> {
        std::iter::repeat_with(|| self.new_key()).take(100_000).find(|key| is_wanted(key.slot()))
    }

    pub(super) fn step(&self, key: &KeyName, action: Action) -> Step {
        Step::new(key.clone(), Arc::clone(&self.rule), Start::default(), action)
    }

    /// Takes `steps` as one call.
    pub(super) async fn run(&self, steps: &[Step]) -> Result<(), RedisError> {
        let mut call = Call::default();
        call.push(steps, 1);
        match send(self.store, self.node, &call, &|| ()).await {
            Ok((_, None)) => Ok(()),
            // Redis 7.0 does not say which.
            Ok((_, Some(error))) | Err(error) if error.to_string().contains("can't run") => {
                Err(error.during(format_args!("a permission is missing among {COMMANDS}")))
            }
            Ok((_, Some(error))) | Err(error) => Err(error),
        }
    }

    /// Whether the server takes all of `steps` as one call that declares no keys.
    pub(super) async fn takes_undeclared(&self, steps: &[Step]) -> Result<bool, RedisError> {
        let mut call = Call::default();
        call.leave_keys_undeclared();
        call.push(steps, 1);
        Ok(send(self.store, self.node, &call, &|| ()).await?.1.is_none())
    }

    /// Calls every command that the algorithm needs, on a key of `shard`, and leaves nothing.
    async fn use_every_command(&self, shard: &SlotRange) -> Result<(), RedisError> {
        let Some(key) = self.new_key_in(|slot| shard.slots.contains(&slot)) else { return Ok(()) };
        let take = self.step(&key, Action::Decide(Demand::new(Goal::Take, 1)));
        let rehearsal = Step { rehearses: true, ..self.step(&key, Action::Reset) };
        self.run(&[take, rehearsal, self.step(&key, Action::Reset)]).await
    }
}
