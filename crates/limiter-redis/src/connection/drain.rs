//! Delivering the last changes, when the runtime that would have sent them may never run again.

use std::time::Duration;

use limiter_store::Confirmation;
use tokio::runtime::{Builder, RuntimeFlavor};
use tokio::time::timeout;

use super::Connection;
use super::queue::Entry;

/// The thread that waits may be the very one that the reply needs, so it does not wait long.
const LONGEST_WAIT_FOR_A_REPLY: Duration = Duration::from_millis(250);

impl Connection {
    /// Blocks until what is queued has been delivered, and what is on the wire answered.
    pub(crate) fn drain(&self, outstanding: Confirmation) {
        let nodes: Vec<_> = self.nodes.lock().values().cloned().collect();
        let unsent = nodes.iter().flat_map(|node| node.queue.lock().take_all()).collect();
        let is_only_thread = self.is_on_own_runtime()
            && self.runtime.runtime_flavor() == RuntimeFlavor::CurrentThread;
        self.deliver_apart(unsent, (!is_only_thread).then_some(outstanding));
    }

    /// Sends the changes among `unsent` from a new thread over a new connection, and waits for that.
    pub(super) fn deliver_apart(&self, mut unsent: Vec<Entry>, on_the_wire: Option<Confirmation>) {
        unsent.retain(Entry::is_change);
        if unsent.is_empty() && on_the_wire.is_none() {
            return;
        }
        let (target, options) = (self.target.clone(), self.options.clone());
        let deadline = options.deadline;
        let deliver = async move {
            if !unsent.is_empty()
                && let Ok(connection) = Self::open(target, options, None).await
            {
                // Queued before any is awaited, so that they keep their order.
                let mut answers = Vec::new();
                for Entry { job, callers, .. } in unsent {
                    let (sender, answer) = tokio::sync::oneshot::channel();
                    if let Ok(node) = connection.node_for(&job) {
                        connection.enqueue(&node, job, super::Caller::Waiting(sender));
                    }
                    answers.push((answer, callers));
                }
                for (answer, callers) in answers {
                    if let Ok(outcome) = answer.await {
                        callers.into_iter().for_each(|caller| caller.answer(outcome.clone()));
                    }
                }
            }
            if let Some(replies) = on_the_wire {
                let _ = timeout(LONGEST_WAIT_FOR_A_REPLY, replies).await;
            }
        };
        let run = move || {
            let runtime = Builder::new_current_thread().enable_all().build();
            // With no runtime to be had the changes are dropped, which reports them as failed.
            let _ =
                runtime.map(|runtime| runtime.block_on(async { timeout(deadline, deliver).await }));
        };
        let _ =
            std::thread::Builder::new().name("limiter-redis".into()).spawn(run).map(|it| it.join());
    }
}
