//! Redis, as the engine sees it.

use std::sync::Arc;
use std::time::Duration;

use limiter_core::{ConfigError, Outage};
use limiter_store::StoreError;
use limiter_store::backend::{
    self, Action, Backend, BoxFuture, LimitSpec, Namespace, Reply, ScanCursor, Scanned, StoredKey,
    Unanswered, Verdicts,
};

use crate::connection::{Connection, Sharding};
use crate::key::{KeyName, KeyPattern, TURNS_LETTER, tag_of};
use crate::script::{ScriptSpec, ScriptStep, ScriptSteps, joint};

pub(crate) struct RedisBackend(pub(crate) Arc<Connection>);

fn script_spec(spec: &LimitSpec) -> Result<Arc<ScriptSpec>, ConfigError> {
    Result::clone(&spec.prepared(ScriptSpec::new))
}

impl RedisBackend {
    /// Fails before the servers have been reached, or for a limit that `check` would have refused.
    fn steps(&self, job: &[backend::Step]) -> Result<ScriptSteps, Outage> {
        let (prefix, sharding) = (&self.0.options.prefix, self.0.sharding()?);
        let convert = |step: &backend::Step| {
            let spec = script_spec(&step.spec).map_err(|_| Outage::Rejected)?;
            let is_turn = matches!(step.action, Action::Turn(_));
            let letter = if is_turn { TURNS_LETTER } else { spec.letter() };
            let key = KeyName::new(prefix, letter, step.key.name(), step.key.bytes());
            let key = if sharding == Sharding::Hidden { key.with_last_tag(prefix) } else { key };
            Ok(ScriptStep::new(key, spec, step.start, step.action))
        };
        let Some(actions) = joint::actions(job) else { return job.iter().map(convert).collect() };
        let width = (job.len() / 2) as u8;
        job.iter()
            .zip(actions)
            .map(|(step, action)| Ok(ScriptStep { action, width, ..convert(step)? }))
            .collect()
    }
}

impl Backend for RedisBackend {
    fn apply(&self, job: &[backend::Step]) -> Reply<Verdicts> {
        match self.steps(job).and_then(|steps| Ok((steps[0].width > 1, self.0.call(steps)?))) {
            Ok((is_joint, call)) => Reply::Pending(Box::pin(async move {
                let verdicts = call
                    .await
                    .unwrap_or(Err(Outage::Disconnected))
                    .map_err(Unanswered::in_doubt)?;
                Ok(if is_joint { joint::verdicts(verdicts) } else { verdicts })
            })),
            Err(outage) => Reply::Ready(Err(outage)),
        }
    }

    fn scan(&self, table: &Namespace, from: ScanCursor) -> Reply<Scanned> {
        let pattern = KeyPattern::new(&self.0.options.prefix, table.name());
        let scan = self.0.runtime().spawn(Arc::clone(&self.0).scan(pattern, from));
        Reply::Pending(Box::pin(async {
            scan.await.unwrap_or(Err(Outage::Disconnected)).map_err(Unanswered::in_doubt)
        }))
    }

    fn can_join(&self, one: &StoredKey, other: &StoredKey) -> bool {
        self.0.sharding() == Ok(Sharding::None) || tag_of(one.bytes()) == tag_of(other.bytes())
    }

    fn check(&self, spec: &LimitSpec) -> Result<(), ConfigError> {
        script_spec(spec).map(drop)
    }

    fn remembers_refusals(&self) -> Duration {
        self.0.options.remember_refusals
    }

    fn deadline(&self) -> Duration {
        self.0.options.deadline
    }

    fn kind(&self) -> &'static str {
        "redis"
    }

    fn ready(&self) -> BoxFuture<Result<(), StoreError>> {
        let ready = self.0.runtime().spawn(Arc::clone(&self.0).ready());
        Box::pin(async {
            Ok(ready.await.map_err(|_| StoreError::Unanswered(Outage::Disconnected))??)
        })
    }
}
