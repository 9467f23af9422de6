//! Carrying batches to a server. A call is repeated only on a reply which says that it did not run.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use limiter_core::Outage;
use redis::aio::MultiplexedConnection;
use redis::{Cmd, ErrorKind, RedisResult, ServerErrorKind, Value};
use tokio::time::{sleep, timeout_at};

use super::queue::Entry;
use super::url::address;
use super::{Node, Store, Verdicts};
use crate::RedisError;
use crate::script::{Action, Call, Reply};

const REDIRECT_PAUSE: Duration = Duration::from_millis(10);

/// A task that carries one batch at a time until the queue is empty.
pub(super) struct Courier {
    store: Arc<Store>,
    node: Arc<Node>,
    is_new: bool,
    is_dismissed: bool,
}

/// The steps' replies, and the first error that the server gave one of them.
pub(super) type Returned = (Vec<u8>, Option<RedisError>);

impl Courier {
    pub(super) fn start(store: &Arc<Store>, node: &Arc<Node>) {
        let (store, node) = (Arc::clone(store), Arc::clone(node));
        let runtime = store.runtime.clone();
        runtime.spawn(Self { store, node, is_new: true, is_dismissed: false }.work());
    }

    async fn work(mut self) {
        loop {
            // Tasks that are ready to run may be about to add to the batch.
            tokio::task::yield_now().await;
            let (mut batch, needs_help) = {
                let mut queue = self.node.queue.lock();
                (queue.take(std::mem::take(&mut self.is_new)), queue.call_courier())
            };
            if batch.is_empty() {
                self.is_dismissed = true;
                return;
            }
            if needs_help {
                Self::start(&self.store, &self.node);
            }
            self.weed(&mut batch);
            if self.store.is_cluster() {
                // Different keys are in different slots, all but always.
                join_all(batch.chunks_mut(1).map(|entry| carry(&self.store, &self.node, entry)))
                    .await;
            } else if !batch.is_empty() {
                carry(&self.store, &self.node, &mut batch).await;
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
    async move { carry(&store, &errand.0, &mut [entry]).await }
}

async fn carry(store: &Store, node: &Arc<Node>, entries: &mut [Entry]) {
    let mut call = Call::default();
    for entry in &*entries {
        for (earlier, step) in entry.job.iter().enumerate() {
            call.push(step, entry.callers.len(), earlier);
        }
    }
    match send(store, node, &call, entries[0].queued_at + store.options.deadline).await {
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
        while !self.is_dismissed {
            let batch = self.node.queue.lock().take(std::mem::take(&mut self.is_new));
            self.is_dismissed = batch.is_empty();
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

/// Runs `call` once, on `home` or wherever that redirects it.
pub(super) async fn send(
    store: &Store,
    home: &Arc<Node>,
    call: &Call<'_>,
    deadline: Instant,
) -> Result<Returned, RedisError> {
    use ServerErrorKind::{Ask, Moved, NoScript, TryAgain};
    let (mut node, mut is_asking, mut sends_source) = (Arc::clone(home), false, false);
    let mut repeats = 0;
    loop {
        let command = match sends_source {
            true => call.with_source(store.moment()),
            false => call.by_hash(store.moment()),
        };
        let refusal = match exchange(&node, command, is_asking, deadline).await? {
            Ok(returned) => return Ok(returned),
            Err(refusal) => refusal,
        };
        match refusal.kind() {
            ErrorKind::Server(NoScript) => sends_source = true,
            ErrorKind::Server(kind @ (Moved | Ask)) if store.is_cluster() => {
                let target = refusal.redirect_node().and_then(|(to, _)| to.rsplit_once(':'));
                if let Some((host, Ok(port))) = target.map(|(host, port)| (host, port.parse())) {
                    node = store.node(&address(host, port, node.link.address()));
                }
                is_asking = kind == Ask;
                if kind == Moved {
                    store.doubt.notify_one();
                }
            }
            // The keys of a claim are on both sides of a migration.
            ErrorKind::Server(TryAgain) => (node, is_asking) = (Arc::clone(home), false),
            _ => {
                let error = RedisError::of_client(refusal);
                node.link.complain(&error);
                store.doubt.notify_one();
                return Err(error);
            }
        }
        repeats += 1;
        if repeats > 2 {
            if Instant::now() + REDIRECT_PAUSE + store.options.deadline / 4 >= deadline {
                return Err(RedisError::of_client(refusal));
            }
            sleep(REDIRECT_PAUSE).await;
        }
    }
}

/// The outer error leaves the outcome unknown. The inner one is the server's answer.
async fn exchange(
    node: &Node,
    command: Cmd,
    is_asking: bool,
    deadline: Instant,
) -> Result<RedisResult<Returned>, RedisError> {
    let mut used = None;
    let answer = timeout_at(deadline.into(), async {
        let connection = used.insert(node.link.connection().await?);
        let mut connection = MultiplexedConnection::clone(connection);
        let answer = if is_asking {
            let mut pair = redis::pipe();
            pair.cmd("ASKING").add_command(command);
            let answers =
                redis::aio::ConnectionLike::req_packed_commands(&mut connection, &pair, 1, 1);
            answers.await.map(|mut answers| answers.pop().unwrap_or(Value::Nil))
        } else {
            connection.send_packed_command(&command).await
        };
        answer.map_err(RedisError::of_client)
    });
    let answer = answer.await.unwrap_or_else(|_| Err(RedisError::of_outage(Outage::Timeout)));
    let answer = answer.map(|value| value.extract_error().map(split));
    match (&answer, &used) {
        (Err(error), Some(connection)) => node.link.fail(connection, error),
        // A new connection may lead to the new primary.
        (Ok(Ok((_, Some(error)))), Some(connection)) if error.to_string().contains("READONLY") => {
            node.link.fail(connection, error);
        }
        (Ok(Ok((_, Some(error)))), _) => node.link.complain(error),
        _ => {}
    }
    answer
}

fn split(value: Value) -> Returned {
    match value {
        Value::BulkString(replies) => (replies, None),
        other => match redis::from_redis_value::<(Vec<u8>, String)>(other) {
            Ok((replies, error)) => (replies, Some(RedisError::new(Outage::Rejected, error))),
            Err(error) => (Vec::new(), Some(RedisError::new(Outage::Rejected, error))),
        },
    }
}
