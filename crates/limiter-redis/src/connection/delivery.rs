//! Sending jobs as one call, and their verdicts back to the callers.

use std::sync::Arc;

use futures_util::future::join_all;
use limiter_core::Outage;
use limiter_store::backend::{Action, Goal, Verdicts};
use smallvec::SmallVec;

use super::queue::{Entry, Outcome};
use super::send::{OnRepeat, send};
use super::{Connection, Node, Sharding};
use crate::script::{Failure, ScriptCall, ScriptReply, ScriptStep};

/// A step is sent again only if it was not taken, for want of a calendar. A second time is for a
/// block that came in between.
const MOST_ROUNDS: usize = 3;

pub(super) async fn send_batch(
    store: &Arc<Connection>,
    node: &Arc<Node>,
    entries: &mut [Entry],
    on_repeat: OnRepeat<'_>,
) {
    if store.sharding.get() != Sharding::Cluster || entries.len() == 1 {
        return send_declared(store, node, entries, on_repeat).await;
    }
    match send_once(store, node, entries, true, on_repeat).await {
        Err(outage) => entries.iter_mut().for_each(|entry| fail(entry, outage)),
        // A key whose slot is moving has to be declared, for the server to say where it is.
        Ok(()) => {
            let unanswered = entries.chunks_mut(1).filter(|entry| !entry[0].callers.is_empty());
            join_all(unanswered.map(|entry| send_declared(store, node, entry, on_repeat))).await;
        }
    }
}

async fn send_declared(
    store: &Arc<Connection>,
    node: &Arc<Node>,
    entries: &mut [Entry],
    on_repeat: OnRepeat<'_>,
) {
    let mut outage = Outage::Rejected;
    for _ in 0..MOST_ROUNDS {
        if let Err(cause) = send_once(store, node, entries, false, on_repeat).await {
            outage = cause;
            break;
        } else if entries.iter().all(|entry| entry.callers.is_empty()) {
            return;
        }
    }
    entries.iter_mut().for_each(|entry| fail(entry, outage));
}

/// An entry that still has callers afterwards has not been taken.
async fn send_once(
    store: &Arc<Connection>,
    node: &Arc<Node>,
    entries: &mut [Entry],
    is_undeclared: bool,
    on_repeat: OnRepeat<'_>,
) -> Result<(), Outage> {
    let mut call = ScriptCall::default();
    if is_undeclared {
        call.leave_keys_undeclared();
    } else if store.sharding.get() == Sharding::ByFirstKey {
        call.route_by(entries[0].job[0].key.up_to_tag(&store.options.prefix));
    }
    for entry in entries.iter().filter(|entry| !entry.callers.is_empty()) {
        call.push(&entry.job, entry.callers.len());
    }
    let (bytes, _) = send(store, node, &call, on_repeat).await.map_err(|error| error.cause())?;
    let mut reply = ScriptReply::new(&bytes);
    for entry in entries.iter_mut().filter(|entry| !entry.callers.is_empty()) {
        deliver(entry, &mut reply, is_undeclared);
    }
    if entries.iter().any(|entry| !entry.callers.is_empty()) {
        store.clock.note(reply.clock());
    }
    Ok(())
}

/// Answers the entry's callers, unless it has to be sent again.
fn deliver(entry: &mut Entry, reply: &mut ScriptReply<'_>, is_undeclared: bool) {
    let mut outcomes: SmallVec<Outcome, 1> =
        [Ok(entry.earlier_verdicts.take().map_or_else(Verdicts::new, |it| *it))].into();
    let earlier = outcomes[0].as_ref().map_or(0, Verdicts::len);
    outcomes.resize_with(entry.callers.len(), || Ok(Verdicts::new()));
    let (mut wanted, mut may_have_moved) = (Vec::new(), false);
    for (index, step) in entry.job.iter().enumerate() {
        let mut each = outcomes.iter_mut();
        reply.read(step, entry.callers.len(), |verdict| {
            match (each.next().expect("there is a verdict for each caller"), verdict) {
                (_, Err(Failure::CalendarWanted(time))) => {
                    wanted.push((index, step.key.clone(), time))
                }
                (_, Err(Failure::Rejected)) if is_undeclared => may_have_moved = true,
                (outcome, Err(Failure::Rejected)) => *outcome = Err(Outage::Rejected),
                (outcome, Err(Failure::Outage(outage))) => *outcome = Err(outage),
                (Ok(verdicts), Ok(Some(verdict))) => verdicts.push(verdict),
                (_, Ok(_)) => {}
            }
        });
    }
    match wanted.first() {
        None if may_have_moved => {}
        None => entry
            .callers
            .drain(..)
            .zip(outcomes)
            .for_each(|(caller, outcome)| _ = caller.send(outcome)),
        Some(&(failed, ..)) => match outcomes.swap_remove(0) {
            Ok(verdicts) => keep_what_was_charged(entry, verdicts, earlier, failed),
            Err(outage) => fail(entry, outage),
        },
    }
    for (_, key, time) in wanted {
        let steps = entry.job.iter_mut().filter(|step| step.key == key);
        steps.for_each(|step| step.calendar_at = Some(time));
    }
}

/// Takes the steps up to the last charge out of a job that is to be sent again. Nothing is charged
/// after a refusal, or after the step that `failed`. The first `earlier` verdicts are not this job's.
fn keep_what_was_charged(entry: &mut Entry, mut verdicts: Verdicts, earlier: usize, failed: usize) {
    let passed =
        verdicts[earlier..].iter().take(failed).take_while(|it| it.decision.is_ok()).count();
    let is_charge =
        |step: &ScriptStep| matches!(step.action, Action::Decide(it) if it.goal >= Goal::Take);
    let taken = entry.job[..passed].iter().rposition(is_charge).map_or(0, |last| last + 1);
    entry.job.drain(..taken);
    verdicts.truncate(earlier + taken);
    entry.earlier_verdicts = Some(Box::new(verdicts));
}

fn fail(entry: &mut Entry, outage: Outage) {
    entry.callers.drain(..).for_each(|caller| _ = caller.send(Err(outage)));
}
