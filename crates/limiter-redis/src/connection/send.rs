//! One call to one server. It is repeated only on a reply which says that it did not run.

use std::sync::Arc;
use std::time::{Duration, Instant};

use limiter_core::Outage;
use redis::{Cmd, ErrorKind, RedisResult, ServerErrorKind, Value};
use tokio::time::sleep;

use super::sharding::is_across_slots;
use super::url::address;
use super::{Connection, Node, Sharding};
use crate::RedisError;
use crate::script::{ScriptCall, ScriptClock};

const REDIRECT_PAUSE: Duration = Duration::from_millis(10);

/// The steps' replies, and the first error that the server gave one of them.
pub(super) type Returned = (Vec<u8>, Option<RedisError>);
/// Told each time that a call has to be repeated.
pub(super) type OnRepeat<'a> = &'a (dyn Fn() + Sync);

/// Runs `call` once, on `home` or wherever that redirects it.
pub(super) async fn send(
    store: &Arc<Connection>,
    home: &Arc<Node>,
    call: &ScriptCall<'_>,
    on_repeat: OnRepeat<'_>,
) -> Result<Returned, RedisError> {
    use ServerErrorKind::{Ask, Moved, NoScript, TryAgain};
    let (mut node, mut is_asking, mut sends_source) = (Arc::clone(home), false, false);
    let (mut repeats, mut first_repeat) = (0, None);
    loop {
        let moment = store.clock.moment();
        let command = if sends_source { call.with_source(moment) } else { call.by_hash(moment) };
        if store.clock.needs_reading(moment) {
            let (store, node) = (Arc::clone(store), Arc::clone(&node));
            tokio::spawn(async move { store.clock.read(&node.link).await });
        }
        let refusal = match exchange(&node, command, is_asking).await? {
            Ok((replies, error)) => {
                // Undeclared keys that are refused are sent again, and it is that answer which counts.
                error
                    .iter()
                    .filter(|_| !call.is_undeclared())
                    .for_each(|it| node.link.complain(it));
                return Ok((replies, error));
            }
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
            // The script reads the time before it writes anything.
            _ if moment.clock == ScriptClock::Own
                && refusal.detail().is_some_and(|it| it.contains("not allowed from script")) =>
            {
                Box::pin(store.clock.read(&node.link)).await?;
            }
            _ => {
                let error = RedisError::of_client(refusal);
                if store.sharding.get() == Sharding::None && is_across_slots(&error) {
                    // This is the trial, or else the database has been split since.
                    store.sharding.set(Sharding::Hidden);
                } else {
                    node.link.complain(&error);
                }
                store.recheck_routes.notify_one();
                return Err(error);
            }
        }
        on_repeat();
        repeats += 1;
        if repeats > 2 {
            let repeating_for = first_repeat.get_or_insert_with(Instant::now).elapsed();
            if repeating_for + REDIRECT_PAUSE >= store.options.deadline * 3 / 4 {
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
) -> Result<RedisResult<Returned>, RedisError> {
    let session = node.link.session().await?;
    let answer = match is_asking {
        true => Box::pin(session.send_asking(command)).await,
        false => session.send(&command).await,
    };
    let answer = answer.map_err(|error| node.link.fail(&session, error))?.map(split);
    match &answer {
        // A new connection may lead to the new primary, or sign in with a new token.
        Ok((_, Some(error))) if error.to_string().contains("READONLY") => {
            node.link.fail(&session, error.clone());
        }
        Err(error) if matches!(error.code(), Some("NOAUTH" | "WRONGPASS")) => {
            node.link.fail(&session, RedisError::of_client(error.clone()));
        }

        _ => {}
    }
    Ok(answer)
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
