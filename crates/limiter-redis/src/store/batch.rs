//! Carrying batches to a server, and their verdicts back to the callers.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use futures_util::future::join_all;
use limiter_core::Outage;

use super::queue::Entry;
use super::send::{OnDetour, send};
use super::{Node, Store, Verdicts};
use crate::script::{Action, Call, Reply};

/// A task that carries one batch at a time until the queue is empty.
pub(super) struct Courier {
    store: Arc<Store>,
    node: Arc<Node>,
    is_new: bool,
    is_dismissed: AtomicBool,
}

impl Courier {
    pub(super) fn start(store: &Arc<Store>, node: &Arc<Node>) {
        let (store, node) = (Arc::clone(store), Arc::clone(node));
        let runtime = store.runtime.clone();
        runtime.spawn(Self { store, node, is_new: true, is_dismissed: false.into() }.work());
    }

    async fn work(mut self) {
        while !*self.is_dismissed.get_mut() {
            // Tasks that are ready to run may be about to add to the batch.
            tokio::task::yield_now().await;
            let (mut batch, needs_help) = {
                let mut queue = self.node.queue.lock();
                (queue.take(std::mem::take(&mut self.is_new)), queue.call_courier())
            };
            if batch.is_empty() {
                *self.is_dismissed.get_mut() = true;
                return;
            }
            if needs_help {
                Self::start(&self.store, &self.node);
            }
            self.weed(&mut batch);
            // In a Cluster different keys are in different slots, all but always.
            let per_call = if self.store.is_cluster() { 1 } else { usize::MAX };
            let step_aside = || self.step_aside();
            let calls = batch.chunks_mut(per_call);
            join_all(calls.map(|entries| carry(&self.store, &self.node, entries, &step_aside)))
                .await;
        }
    }

    /// Leaves the queue to another courier, so that a call on a detour holds up no others.
    fn step_aside(&self) {
        if !self.is_dismissed.swap(true, Relaxed) {
            let mut queue = self.node.queue.lock();
            queue.dismiss_courier();
            let needs_relief = queue.call_courier();
            drop(queue);
            if needs_relief {
                Self::start(&self.store, &self.node);
            }
        }
    }

    /// Drops the requests that nobody waits for any more, and those that have used up half of their
    /// time: sent now they could well be charged and time out too, and take the batch with them.
    fn weed(&self, batch: &mut Vec<Entry>) {
        let (now, patience) = (Instant::now(), self.store.options.deadline / 2);
        batch.retain_mut(|entry| {
            if now.saturating_duration_since(entry.queued_at) > patience {
                fail(entry, self.node.link.outage().unwrap_or(Outage::Overloaded));
            } else if matches!(entry.job[0].action, Action::Decide(_)) {
                entry.callers.retain(|caller| !caller.is_closed());
            }
            !entry.callers.is_empty()
        });
    }
}

/// One caller's own call, which [`Queue::set_errand`](super::Queue::set_errand) has been told of.
pub(super) fn errand(
    store: &Arc<Store>,
    node: &Arc<Node>,
    entry: Entry,
) -> impl Future<Output = ()> + use<> {
    struct Errand(Arc<Node>);

    impl Drop for Errand {
        fn drop(&mut self) {
            self.0.queue.lock().set_errand(false);
        }
    }

    let (store, errand) = (Arc::clone(store), Errand(Arc::clone(node)));
    async move { carry(&store, &errand.0, &mut [entry], &|| ()).await }
}

async fn carry(store: &Store, node: &Arc<Node>, entries: &mut [Entry], on_detour: OnDetour<'_>) {
    let mut call = Call::default();
    for entry in &*entries {
        for (earlier, step) in entry.job.iter().enumerate() {
            call.push(step, entry.callers.len(), earlier);
        }
    }
    let deadline = entries[0].queued_at + store.options.deadline;
    match send(store, node, &call, deadline, on_detour).await {
        Ok((bytes, _)) => {
            let mut reply = Reply::new(&bytes);
            entries.iter_mut().for_each(|entry| deliver(entry, &mut reply));
        }
        Err(error) => entries.iter_mut().for_each(|entry| fail(entry, error.cause())),
    }
}

impl Drop for Courier {
    /// If the runtime shuts down under it, callers on other threads must not wait for ever.
    fn drop(&mut self) {
        while !*self.is_dismissed.get_mut() {
            let batch = self.node.queue.lock().take(std::mem::take(&mut self.is_new));
            *self.is_dismissed.get_mut() = batch.is_empty();
        }
    }
}

fn fail(entry: &mut Entry, outage: Outage) {
    for caller in entry.callers.drain(..) {
        let _ = caller.send(Err(outage));
    }
}

fn deliver(entry: &mut Entry, reply: &mut Reply<'_>) {
    let (last, earlier) = entry.job.split_last().expect("a job has a step");
    // Only a job of one step has several callers.
    let mut so_far = Ok(Verdicts::new());
    let mut add = |verdict: Result<_, _>, is_last: bool| {
        match (&mut so_far, verdict) {
            (Ok(verdicts), Ok(verdict)) => verdicts.extend(verdict),
            (_, Err(outage)) => so_far = Err(outage),
            (Err(_), Ok(_)) => {}
        }
        is_last.then(|| std::mem::replace(&mut so_far, Ok(Verdicts::new())))
    };
    for step in earlier {
        reply.read(step, 1, |verdict| drop(add(verdict, false)));
    }
    let mut callers = entry.callers.drain(..);
    reply.read(last, callers.len(), |verdict| {
        if let (Some(caller), Some(outcome)) = (callers.next(), add(verdict, true)) {
            let _ = caller.send(outcome);
        }
    });
}
