//! One call to one server. It is repeated only on a reply which says that it did not run.

use std::sync::Arc;
use std::time::{Duration, Instant};

use limiter_core::Outage;
use redis::aio::{ConnectionLike, MultiplexedConnection};
use redis::{Cmd, ErrorKind, RedisResult, ServerErrorKind, Value};
use tokio::time::{sleep, timeout_at};

use super::url::address;
use super::{Connection, Node};
use crate::RedisError;
use crate::script::Call;

const REDIRECT_PAUSE: Duration = Duration::from_millis(10);

/// The steps' replies, and the first error that the server gave one of them.
pub(super) type Returned = (Vec<u8>, Option<RedisError>);
/// Told each time that a call has to be repeated.
pub(super) type OnRepeat<'a> = &'a (dyn Fn() + Sync);

/// Runs `call` once, on `home` or wherever that redirects it.
pub(super) async fn send(
    store: &Connection,
    home: &Arc<Node>,
    call: &Call<'_>,
    deadline: Instant,
    on_repeat: OnRepeat<'_>,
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
                    store.recheck_routes.notify_one();
                }
            }
            // The keys of a claim are on both sides of a migration.
            ErrorKind::Server(TryAgain) => (node, is_asking) = (Arc::clone(home), false),
            _ => {
                let error = RedisError::of_client(refusal);
                node.link.complain(&error);
                store.recheck_routes.notify_one();
                return Err(error);
            }
        }
        on_repeat();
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
            let answers = connection.req_packed_commands(&pair, 1, 1);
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
