use std::fmt;

use std::sync::Arc;

use std::sync::atomic::Ordering::SeqCst;

use limiter_core::backend::HasWaiters;
use limiter_core::{ConfigError, Options};
use parking_lot::Mutex;

use crate::backend::Backend;
use crate::dispatcher::Dispatcher;
use crate::engine_state::EngineState;
use crate::limiter_state::LimiterState;
use crate::memory::Memory;
use crate::namespace::Namespace;
use crate::{Confirmation, Names, OnOutage, Plan, StoreError, StoreLimiter};

/// Runs limiters over one [`Backend`]. Clones are cheap, and share it.
///
/// Dropping the last handle, of the engine or of anything made from it, delivers the changes that
/// are still on their way. That blocks for up to the store's deadline.
#[derive(Clone)]
pub struct Engine(pub(crate) Arc<EngineState>);

impl Engine {
    /// An engine over `backend`. `options` have its clock, and are its limiters' defaults.
    pub fn new(backend: impl Backend, options: Options) -> Self {
        Self::over(Box::new(backend), false, options)
    }

    /// An engine over this process's memory.
    pub fn in_memory(options: Options) -> Self {
        Self::over(Box::new(Memory), true, options)
    }

    fn over(backend: Box<dyn Backend>, is_memory: bool, options: Options) -> Self {
        Self(Arc::new(EngineState {
            dispatcher: Dispatcher::new(backend, &options),
            is_memory,
            process: fastrand::u64(..1 << 52),
            is_closed: false.into(),
            options,
            namespaces: Mutex::default(),
            names: Names::default(),
        }))
    }

    /// The options that it was made with.
    pub fn options(&self) -> Options {
        self.0.options.clone()
    }

    /// The limiter called `name`. Nothing is sent to the store.
    ///
    /// A name in `options` replaces `name` in metrics and headers, but not in the store. Their
    /// ceilings are those of the name's table in memory, and their clock times that table and waits.
    ///
    /// # Errors
    ///
    /// If `name` is empty or above 128 bytes, the store cannot run `plan`, or another limiter has
    /// this name and a different plan.
    pub fn limiter(
        &self,
        name: &str,
        plan: Plan,
        on_outage: OnOutage,
        options: Options,
    ) -> Result<StoreLimiter, ConfigError> {
        self.add_limiter(name, plan, on_outage, options, true)
    }

    /// A [`limiter`](Self::limiter) whose keys never have a plan of another algorithm, so that its
    /// blocks and resets need not reach those.
    pub fn limiter_of_one_algorithm(
        &self,
        name: &str,
        plan: Plan,
        on_outage: OnOutage,
        options: Options,
    ) -> Result<StoreLimiter, ConfigError> {
        self.add_limiter(name, plan, on_outage, options, false)
    }

    fn add_limiter(
        &self,
        name: &str,
        plan: Plan,
        on_outage: OnOutage,
        options: Options,
        takes_any_algorithm: bool,
    ) -> Result<StoreLimiter, ConfigError> {
        let label = options.given_name().unwrap_or(name).to_owned();
        let options = if options.given_name().is_some() { options } else { options.name(name) };
        let table_options =
            if self.0.is_memory { options.clone() } else { options.clone().name(label + "/local") };
        let new = Arc::new(Namespace::new(name, table_options)?);
        self.0.check(&plan)?;
        let namespace = Arc::clone(self.0.namespaces.lock().entry(name.into()).or_insert(new));
        namespace.is_followed.fetch_or(on_outage == OnOutage::Local && !self.0.is_memory, SeqCst);
        let limiter = StoreLimiter(LimiterState::new(
            Arc::clone(&self.0),
            namespace,
            plan,
            on_outage,
            &options,
            takes_any_algorithm,
        ));
        self.0.names.add(&limiter, false)?;
        Ok(limiter)
    }

    /// Fails if the store cannot be used at present.
    pub async fn ready(&self) -> Result<(), StoreError> {
        self.0.dispatcher.backend.ready().await
    }

    /// Confirms every settlement, block, reset and release so far, and whatever was admitted during an
    /// outage. Leases go back first. It fails if the store does not have all that, or if a change has been lost since the last
    /// flush.
    pub fn flush(&self) -> Confirmation {
        self.0.flush()
    }

    /// [Closes](StoreLimiter::close) every limiter, present and future.
    pub fn close(&self) {
        self.0.is_closed.store(true, SeqCst);
        self.0.end_leases();
        self.0.names.limiters().iter().for_each(|limiter| limiter.wake_first_waiters());
    }
}

impl fmt::Debug for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Engine").field("limiters", &self.0.names).finish_non_exhaustive()
    }
}
