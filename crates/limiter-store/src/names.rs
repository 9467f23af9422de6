use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Weak};

use limiter_core::ConfigError;
use parking_lot::Mutex;

use crate::StoreLimiter;
use crate::limiter_state::LimiterState;

/// The limiters that this process has in one store, so that two do not share a name by mistake.
#[derive(Default)]
pub struct Names(Mutex<HashMap<String, Vec<Weak<LimiterState>>>>);

impl Names {
    /// Notes `limiter` for as long as it lives. If it `must_be_alone`, no other may have its name.
    ///
    /// # Errors
    ///
    /// If another has its name and a different plan, and would count in the same place.
    pub fn add(&self, limiter: &StoreLimiter, must_be_alone: bool) -> Result<(), ConfigError> {
        let (name, plan) = (limiter.0.namespace.name(), limiter.plan());
        let mut by_name = self.0.lock();
        let namesakes = by_name.entry(name.into()).or_default();
        namesakes.retain(|other| other.strong_count() > 0);
        let others: Vec<_> = namesakes.iter().filter_map(Weak::upgrade).collect();
        let plans = others.iter().map(|other| other.plan());
        let rival = plans
            .into_iter()
            .find(|other| must_be_alone || *other != plan && other.shares_an_algorithm_with(&plan));
        namesakes.extend(rival.is_none().then(|| Arc::downgrade(&limiter.0)));
        // One of them may have been the last handle, whose drop can wait for the store.
        drop(by_name);
        rival.map_or(Ok(()), |rival| {
            Err(ConfigError::new("name", name, format_args!("a name of its own: a limiter of {rival} has this one, and they would share usage")))
        })
    }

    pub(crate) fn limiters(&self) -> Vec<Arc<LimiterState>> {
        self.0.lock().values().flatten().filter_map(Weak::upgrade).collect()
    }
}

impl fmt::Debug for Names {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.lock().keys()).finish()
    }
}
