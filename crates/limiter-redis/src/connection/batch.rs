//! Carrying batches to a server, and their verdicts back to the callers.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use futures_util::future::join_all;
use limiter_core::Outage;
use limiter_store::backend::Verdicts;
use smallvec::SmallVec;

use super::queue::Entry;
use super::send::{OnRepeat, send};
use super::{Connection, Node};
use crate::script::{Call, Failure, Reply};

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
        let runtime = store.runtime.clone();
        runtime.spawn(Self { store, node, is_new: true, has_stopped: false.into() }.work());
    }

    async fn work(mut self) {
        while !*self.has_stopped.get_mut() {
            // Tasks that are ready to run may be about to add to the batch.
            tokio::task::yield_now().await;
            let (mut batch, needs_help) = {
                let mut queue = self.node.queue.lock();
                (queue.take(std::mem::take(&mut self.is_new)), queue.needs_sender())
            };
            if batch.is_empty() {
                *self.has_stopped.get_mut() = true;
                return;
            }
            if needs_help {
                Self::start(&self.store, &self.node);
            }
            self.drop_unwanted(&mut batch);
            // In a Cluster different keys are in different slots, all but always.
            let per_call = if self.store.is_cluster() { 1 } else { usize::MAX };
            let step_aside = || self.step_aside();
            let calls = batch.chunks_mut(per_call);
            join_all(
                calls.map(|entries| send_batch(&self.store, &self.node, entries, &step_aside)),
            )
            .await;
        }
    }

    /// Leaves the queue to another sender, so that a call on a detour holds up no others.
    fn step_aside(&self) {
        if !self.has_stopped.swap(true, Relaxed) {
            let mut queue = self.node.queue.lock();
            queue.sender_stopped();
            let needs_relief = queue.needs_sender();
            drop(queue);
            if needs_relief {
                Self::start(&self.store, &self.node);
            }
        }
    }

    /// Drops the requests that nobody waits for any more, and those that have used up half of their
    /// time: sent now they could well be charged and time out too, and take the batch with them.
    fn drop_unwanted(&self, batch: &mut Vec<Entry>) {
        let (now, patience) = (Instant::now(), self.store.options.deadline / 2);
        batch.retain_mut(|entry| {
            if now.saturating_duration_since(entry.queued_at) > patience {
                fail(entry, self.node.link.outage().unwrap_or(Outage::Overloaded));
            } else {
                entry.callers.retain(|caller| !caller.is_gone());
            }
            !entry.callers.is_empty()
        });
    }
}

/// One caller's own call, which [`Queue::set_direct_call`](super::Queue::set_direct_call) has been told of.
pub(super) fn direct_call(
    store: &Arc<Connection>,
    node: &Arc<Node>,
    entry: Entry,
) -> impl Future<Output = ()> + use<> {
    struct DirectCall(Arc<Node>);

    impl Drop for DirectCall {
        fn drop(&mut self) {
            self.0.queue.lock().set_direct_call(false);
        }
    }

    let (store, direct_call) = (Arc::clone(store), DirectCall(Arc::clone(node)));
    async move { send_batch(&store, &direct_call.0, &mut [entry], &|| ()).await }
}

/// A step is sent again only if it was not taken, for want of a calendar. A second time is for a
/// block that came in between.
const MOST_ROUNDS: usize = 3;

async fn send_batch(
    store: &Connection,
    node: &Arc<Node>,
    entries: &mut [Entry],
    on_repeat: OnRepeat<'_>,
) {
    let (deadline, mut outage) = (entries[0].queued_at + store.options.deadline, Outage::Rejected);
    for _ in 0..MOST_ROUNDS {
        let mut call = Call::default();
        for entry in entries.iter().filter(|entry| !entry.callers.is_empty()) {
            for (earlier, step) in entry.job.iter().enumerate() {
                call.push(step, entry.callers.len(), earlier);
            }
        }
        let bytes = match send(store, node, &call, deadline, on_repeat).await {
            Ok((bytes, _)) => bytes,
            Err(error) => {
                outage = error.cause();
                break;
            }
        };
        let mut reply = Reply::new(&bytes);
        let unanswered = entries.iter_mut().filter(|entry| !entry.callers.is_empty());
        unanswered.for_each(|entry| deliver(entry, &mut reply));
        if entries.iter().all(|entry| entry.callers.is_empty()) {
            return;
        }
        store.note_server_time(reply.clock());
    }
    entries.iter_mut().for_each(|entry| fail(entry, outage));
}

impl Drop for BatchSender {
    /// If the runtime shuts down under it, callers on other threads must not wait for ever, and
    /// changes must not be lost.
    fn drop(&mut self) {
        let mut unsent = Vec::new();
        while !*self.has_stopped.get_mut() {
            let batch = self.node.queue.lock().take(std::mem::take(&mut self.is_new));
            *self.has_stopped.get_mut() = batch.is_empty();
            unsent.extend(batch);
        }
        self.store.deliver_apart(unsent, None);
    }
}

fn fail(entry: &mut Entry, outage: Outage) {
    for caller in entry.callers.drain(..) {
        caller.answer(Err(outage));
    }
}

/// Answers the entry's callers, unless it has to be sent again.
fn deliver(entry: &mut Entry, reply: &mut Reply<'_>) {
    // Only a job of one step has several callers.
    let (times, mut callers) =
        (entry.callers.len(), std::mem::take(&mut entry.callers).into_iter());
    let (mut so_far, mut wanted) = (Ok(Verdicts::new()), SmallVec::<[_; 1]>::new());
    for (index, step) in entry.job.iter().enumerate() {
        reply.read(step, times, |verdict| {
            match (&mut so_far, verdict) {
                (_, Err(Failure::CalendarWanted(time))) => wanted.push((step.key.clone(), time)),
                (_, Err(Failure::Outage(outage))) => so_far = Err(outage),
                (Ok(verdicts), Ok(verdict)) => verdicts.extend(verdict),
                (Err(_), Ok(_)) => {}
            }
            if index + 1 == entry.job.len() && wanted.is_empty() {
                let outcome = std::mem::replace(&mut so_far, Ok(Verdicts::new()));
                if let Some(caller) = callers.next() {
                    caller.answer(outcome);
                }
            }
        });
    }
    // Each key's first step only looks, and its failure vetoes the rest, so nothing was charged.
    entry.callers = callers.collect();
    for (key, time) in wanted {
        let steps = entry.job.iter_mut().filter(|step| step.key == key);
        steps.for_each(|step| step.calendar_at = Some(time));
    }
}
