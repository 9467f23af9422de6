//! Taking batches from a server's queue, and cutting them into calls.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use futures_util::future::join_all;

use parking_lot::MutexGuard;
use tokio::time::timeout;

use super::delivery::send_batch;
use super::queue::Outcome;
use super::queue::{Queue, SHORT_ROUND_TRIP};
use super::{Connection, Node, Sharding};
use crate::RedisError;
use crate::script::ScriptSteps;
use futures_channel::oneshot;
use limiter_core::Outage;

/// A task that carries one batch at a time until the queue is empty.
pub(super) struct BatchSender {
    store: Arc<Connection>,
    node: Arc<Node>,
    is_new: bool,
    has_stopped: AtomicBool,
}

impl BatchSender {
    pub(super) fn start(store: &Arc<Connection>, node: &Arc<Node>) {
        let (store, node) = (Arc::clone(store), Arc::clone(node));
        let runtime = store.runtime().clone();
        runtime.spawn(Self { store, node, is_new: true, has_stopped: false.into() }.work());
    }

    async fn work(mut self) {
        while !*self.has_stopped.get_mut() {
            if !self.is_new {
                // Those who have just been answered may be about to add to the batch.
                tokio::task::yield_now().await;
            }
            let mut batch = {
                let mut queue = self.node.queue.lock();
                let batch = queue.take(std::mem::take(&mut self.is_new));
                self.call_for_help(queue);
                batch
            };
            if batch.is_empty() {
                return;
            }
            self.store.was_used.store(true, Relaxed);
            let callers = batch.iter().map(|entry| entry.callers.len()).sum();
            batch.retain_mut(|entry| {
                entry.callers.retain(|caller| !caller.is_canceled());
                !entry.callers.is_empty()
            });
            let (is_one_server, pools) =
                (self.store.sharding.get() == Sharding::None, self.store.pools_slots.load(Relaxed));
            let step_aside = || self.step_aside();
            // Different keys are in different slots, all but always.
            let calls = batch.chunk_by_mut(|one, next| {
                is_one_server || pools && one.fails_whole() && next.fails_whole()
            });
            let send = |entries| send_batch(&self.store, &self.node, entries, &step_aside);
            let mut answers = join_all(calls.map(send));
            if timeout(SHORT_ROUND_TRIP, &mut answers).await.is_err() {
                self.call_for_help(self.node.queue.lock());
                answers.await;
            }
            self.node.queue.lock().answered(callers);
        }
    }

    /// Leaves the queue to another sender, so that a call on a detour holds up no others.
    fn step_aside(&self) {
        if !self.has_stopped.swap(true, Relaxed) {
            let mut queue = self.node.queue.lock();
            queue.sender_stopped();
            self.call_for_help(queue);
        }
    }

    fn call_for_help(&self, mut queue: MutexGuard<'_, Queue>) {
        let needs_sender = queue.needs_sender();
        drop(queue);
        if needs_sender {
            Self::start(&self.store, &self.node);
        }
    }
}

impl Connection {
    /// Queues steps whose keys can go in one call. After an error here, nothing has been sent.
    pub(crate) fn call(
        self: &Arc<Self>,
        steps: ScriptSteps,
    ) -> Result<oneshot::Receiver<Outcome>, Outage> {
        let routes = self.routes.load();
        let slot = if self.is_cluster() { steps[0].key.slot() } else { 0 };
        let route = routes.get(routes.partition_point(|(range, _)| *range.slots.end() < slot));
        let (_, node) =
            route.filter(|(range, _)| range.slots.contains(&slot)).ok_or(Outage::Disconnected)?;
        node.link.failure(RedisError::cause).map_or(Ok(()), Err)?;

        let ((caller, outcome), mut queue) = (oneshot::channel(), node.queue.lock());
        if queue.callers() >= self.options.max_queued {
            return Err(Outage::Overloaded);
        }
        queue.push(steps, caller);
        let needs_sender = queue.needs_sender();
        drop(queue);
        if needs_sender {
            BatchSender::start(self, node);
        }
        Ok(outcome)
    }
}
