//! Redis, as the engine sees it.

use std::sync::Arc;
use std::time::Duration;

use limiter_core::{ConfigError, Outage};
use limiter_store::Confirmation;
use limiter_store::backend::{
    Backend, Delivery, Job, Namespace, Reply, Rule, ScanCursor, Scanned, StoredKey, Verdicts,
};

use crate::connection::{Connection, Steps};
use crate::key::{KeyName, KeyPattern, tag_of};
use crate::script::{ScriptRule, Step};

pub(crate) struct RedisBackend(pub(crate) Arc<Connection>);

fn script_rule(rule: &Rule) -> Result<Arc<ScriptRule>, ConfigError> {
    Result::clone(&rule.prepared(ScriptRule::new))
}

impl RedisBackend {
    /// Fails only for a rule that `check` would have refused.
    fn steps(&self, job: Job) -> Result<Steps, Outage> {
        let each = job.into_iter().map(|step| {
            let rule = script_rule(&step.rule).map_err(|_| Outage::Rejected)?;
            let key = KeyName::new(
                &self.0.options.prefix,
                rule.letter(),
                step.key.name(),
                step.key.bytes(),
            );
            Ok(Step::new(key, rule, step.start, step.action))
        });
        each.collect()
    }
}

impl Backend for RedisBackend {
    fn apply(&self, job: Job) -> Reply<Verdicts> {
        match self.steps(job).and_then(|steps| self.0.call(steps)) {
            Ok(call) => Reply::Pending(Box::pin(call.outcome())),
            Err(outage) => Reply::Ready(Err(outage)),
        }
    }

    fn submit(&self, job: Job, delivery: Delivery) {
        match self.steps(job) {
            Ok(steps) => self.0.submit(steps, delivery),
            Err(outage) => delivery.finish(Err(outage)),
        }
    }

    fn scan(&self, table: &Namespace, from: ScanCursor) -> Reply<Scanned> {
        let pattern = KeyPattern::new(&self.0.options.prefix, table.name());
        let scan = self.0.runtime.spawn(Arc::clone(&self.0).scan(pattern, from));
        Reply::Pending(Box::pin(async { scan.await.unwrap_or(Err(Outage::Disconnected)) }))
    }

    fn can_join(&self, one: &StoredKey, other: &StoredKey) -> bool {
        !self.0.is_cluster() || tag_of(one.bytes()) == tag_of(other.bytes())
    }

    fn check(&self, rule: &Rule) -> Result<(), ConfigError> {
        script_rule(rule).map(drop)
    }

    fn remembers_refusals(&self) -> Duration {
        self.0.options.remember_refusals
    }

    fn drain(&self, outstanding: Confirmation) {
        self.0.drain(outstanding);
    }
}
