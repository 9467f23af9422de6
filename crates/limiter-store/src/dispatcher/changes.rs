//! Sending settlements, renewals, blocks and resets, and keeping those that do not arrive.

use std::sync::Arc;

use limiter_core::{Nanos, Outage};

use super::Dispatcher;
use crate::backend::Unanswered;
use crate::background::spawn;
use crate::namespace::StoredKey;
use crate::step::{Action, Job, Step};
use crate::{Confirmation, memory};

impl Dispatcher {
    /// Sends steps on `key` that decide nothing, whether or not anybody awaits them. `local` is the
    /// same change to this process's copy of the key.
    pub(crate) fn change(self: &Arc<Self>, key: StoredKey, job: Job, local: Job) -> Confirmation {
        self.forget_refusal(&key.namespace, &key.bytes);
        let (this, made_at) = (Arc::clone(self), self.clock.now());
        self.outstanding.track(async move {
            let answer = async {
                this.catch_up_on(&job).await?;
                this.backend.apply(&job).outcome().await
            };
            let answer = answer.await;
            // Only now, so that the copy takes it in its place among the store's verdicts.
            memory::apply(&local);
            let changes = job.into_iter().map(|step| (step, made_at));
            let result =
                answer.map(drop).map_err(|failure| this.keep_unanswered(&key, changes, failure));
            // A call that was sent meanwhile may have reached the store first.
            this.forget_refusal(&key.namespace, &key.bytes);
            key.namespace.lines.disturb(&key.bytes);
            result
        })
    }

    /// Confirms every change so far, and whatever else the store has missed.
    pub(crate) fn flush(self: &Arc<Self>) -> Confirmation {
        let this = Arc::clone(self);
        Confirmation::of(spawn(async move {
            this.outstanding.answered().await;
            this.catch_up_all().await?;
            this.outstanding.answered().await;
            match this.outstanding.take_loss() {
                None if this.backlog.is_empty() => Ok(()),
                loss => Err(loss.unwrap_or(Outage::Disconnected)),
            }
        }))
    }

    /// Whether the store has had everything.
    pub(crate) fn is_flushed(&self) -> bool {
        self.backlog.is_empty() && self.outstanding.is_empty()
    }

    /// Keeps what can safely be sent again of changes that got no reply, and returns the cause.
    pub(super) fn keep_unanswered(
        self: &Arc<Self>,
        key: &StoredKey,
        changes: impl Iterator<Item = (Step, Nanos)>,
        Unanswered { outage, may_be_applied }: Unanswered,
    ) -> Outage {
        let can_repeat = |step: &Step| match step.action {
            _ if outage == Outage::BadValue => false,
            Action::Settle { .. } => {
                !may_be_applied || step.spec.settings.knows_receipts_by_number()
            }
            _ => true,
        };
        let (kept, lost): (Vec<_>, Vec<_>) = changes.partition(|(step, _)| can_repeat(step));
        self.keep_changes(key, kept.into_iter());
        for (step, _) in lost {
            match step.action {
                Action::Settle { mark, actual } if actual == mark.cost => {}
                Action::Settle { mark, actual }
                    if actual > mark.cost
                        && outage != Outage::BadValue
                        && key.namespace.is_followed() =>
                {
                    self.keep(key, |missed| missed.owe(&step.spec, 0, actual - mark.cost));
                }
                _ => self.outstanding.note_loss(outage),
            }
        }
        outage
    }

    fn keep_changes(
        self: &Arc<Self>,
        key: &StoredKey,
        changes: impl Iterator<Item = (Step, Nanos)>,
    ) {
        if !self.keep(key, |missed| changes.for_each(|(step, at)| missed.change(step, at))) {
            self.outstanding.note_loss(Outage::Overloaded);
        }
    }
}
