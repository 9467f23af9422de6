use std::collections::HashMap;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::task::Poll;

use limiter_core::backend::SteadyClock;
use limiter_core::{ConfigError, Options};
use parking_lot::Mutex;

use crate::dispatcher::Dispatcher;
use crate::namespace::Namespace;
use crate::{Confirmation, Names, Plan, background, lease};

/// What the clones of one engine, and its limiters, share.
pub(crate) struct EngineState {
    pub(crate) dispatcher: Arc<Dispatcher>,
    pub(crate) is_memory: bool,
    /// Tells this process from the others that wait for a key.
    pub(crate) process: u64,
    pub(crate) is_closed: AtomicBool,
    pub(crate) options: Options,
    /// Kept while the engine lives, since in memory they hold the usage.
    pub(crate) namespaces: Mutex<HashMap<String, Arc<Namespace>>>,
    pub(crate) names: Names,
}

impl EngineState {
    pub(crate) fn flush(&self) -> Confirmation {
        self.end_leases();
        self.dispatcher.flush()
    }

    pub(crate) fn end_leases(&self) {
        let namespaces: Vec<_> = self.namespaces.lock().values().cloned().collect();
        namespaces.iter().for_each(|namespace| lease::end_all(&self.dispatcher, namespace));
    }

    pub(crate) fn check(&self, plan: &Plan) -> Result<(), ConfigError> {
        plan.check()?;
        plan.specs().iter().try_for_each(|spec| self.dispatcher.backend.check(spec))
    }
}

impl Drop for EngineState {
    fn drop(&mut self) {
        if self.dispatcher.is_flushed() {
            return;
        }
        let mut flush = self.dispatcher.flush();
        if !background::is_running() {
            let clock = SteadyClock::of(&Options::new());
            let mut deadline = pin!(clock.sleep(self.dispatcher.backend.deadline()));
            pollster::block_on(poll_fn(|cx| match Pin::new(&mut flush).poll(cx) {
                Poll::Ready(_) => Poll::Ready(()),
                Poll::Pending => deadline.as_mut().poll(cx),
            }));
        }
    }
}
