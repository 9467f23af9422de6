use std::sync::Arc;

use limiter_store::backend::{Action, Demand, Goal, KeyBytes, LimitSpec, Start};

use super::send::send;
use super::{Connection, Node, SlotRange};
use crate::key::KeyName;
use crate::script::{ScriptCall, ScriptSpec, ScriptStep};
use crate::{RedisAlgorithm, RedisError};

const COMMANDS: &str = "eval, evalsha, time, get, psetex, unlink, pexpire, zadd, zcard, zcount, \
    zrange, zrem and zremrangebyrank";

/// Steps on keys that nobody else has.
pub(super) struct Trial<'a> {
    store: &'a Arc<Connection>,
    node: &'a Arc<Node>,
    spec: Arc<ScriptSpec>,
}

impl<'a> Trial<'a> {
    pub(super) fn new(
        store: &'a Arc<Connection>,
        node: &'a Arc<Node>,
        algorithm: impl RedisAlgorithm,
    ) -> Result<Self, RedisError> {
        Ok(Self { store, node, spec: ScriptSpec::new(&LimitSpec::only(algorithm))? })
    }

    pub(super) fn new_key(&self) -> KeyName {
        let key = KeyBytes::of(&fastrand::u64(..));
        KeyName::new(&self.store.options.prefix, self.spec.letter(), "connect", &key)
    }

    pub(super) fn new_key_in(&self, is_wanted: impl Fn(u16) -> bool) -> Option<KeyName> {
        std::iter::repeat_with(|| self.new_key()).take(100_000).find(|key| is_wanted(key.slot()))
    }

    pub(super) fn step(&self, key: &KeyName, action: Action) -> ScriptStep {
        ScriptStep::new(key.clone(), Arc::clone(&self.spec), Start::default(), action)
    }

    /// Takes `steps` as one call.
    pub(super) async fn run(&self, steps: &[ScriptStep]) -> Result<(), RedisError> {
        let mut call = ScriptCall::default();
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
    pub(super) async fn takes_undeclared(&self, steps: &[ScriptStep]) -> Result<bool, RedisError> {
        let mut call = ScriptCall::default();
        call.leave_keys_undeclared();
        call.push(steps, 1);
        Ok(send(self.store, self.node, &call, &|| ()).await?.1.is_none())
    }

    /// Calls every command that the algorithm needs, on a key of `shard`, and leaves nothing.
    pub(super) async fn use_every_command(&self, shard: &SlotRange) -> Result<(), RedisError> {
        let Some(key) = self.new_key_in(|slot| shard.slots.contains(&slot)) else { return Ok(()) };
        let take = self.step(&key, Action::Decide(Demand::new(Goal::Take, 1)));
        let rehearsal = ScriptStep { rehearses: true, ..self.step(&key, Action::Reset) };
        self.run(&[take, rehearsal, self.step(&key, Action::Reset)]).await
    }
}
