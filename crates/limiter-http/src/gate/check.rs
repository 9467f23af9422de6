//! One request's way from its rule to its decision.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use limiter_core::backend::Statuses;
use limiter_core::{Admission, Answer, Ask, Denied, Limit};

use super::{Gate, Outcome};
use crate::ClientKey;
use crate::head::{Protocol, RequestHead};
use crate::pass::Terms;
use crate::stacking::Stacking;

/// A request that has been put to a [`Gate`].
#[derive(Debug)]
#[must_use]
pub enum Check {
    /// It has been decided.
    Done(Outcome),
    /// It waits for permits, or for a store.
    Pending(Box<PendingCheck>),
}

/// A request on its way to a limit.
pub(super) struct Asking<'a, R> {
    pub(super) gate: &'a Arc<Gate>,
    pub(super) stacking: &'a Stacking,
    pub(super) request: &'a R,
    pub(super) is_stacked: bool,
    pub(super) ask: Ask,
    pub(super) terms: Terms,
}

impl<R: RequestHead> Asking<'_, R> {
    /// With no key, the client's address was wanted and is not known.
    pub(super) fn of<K: Copy + Into<ClientKey>>(
        mut self,
        limit: &dyn Limit<K>,
        key: Option<K>,
    ) -> Check {
        let Some(key) = key else {
            return Check::Done(match limit.monitor().is_shadow() {
                true => Ok(self.gate.uncounted(self.stacking)),
                false => {
                    Err(Box::new(self.request.protocol().internal_error(self.gate.missing_peer)))
                }
            });
        };
        let client_key = self.terms.key.insert(key.into());
        let note = || (self.stacking.note_id(client_key, self.request.path()), limit.clock());
        self.terms.note = self.is_stacked.then(note);
        match limit.ask(&key, self.ask).now() {
            Ok(result) => {
                let decision = result.as_ref().map(Admission::allowed).map_err(|denied| *denied);
                let statuses = self.gate.status(limit, &key, decision);
                self.conclude(result, statuses)
            }
            Err(answer) => self.wait_for(answer),
        }
    }

    pub(super) fn conclude(self, result: Result<Admission, Denied>, statuses: Statuses) -> Check {
        Check::Done(self.gate.conclude(
            self.stacking,
            self.request.protocol(),
            self.terms,
            result,
            statuses,
        ))
    }

    pub(super) fn wait_for(self, answer: Answer) -> Check {
        PendingCheck::start(self.gate, self.stacking, self.request.protocol(), self.terms, answer)
    }
}

/// The future of a [`Check`] that has to wait.
#[must_use]
pub struct PendingCheck {
    answer: Answer,
    gate: Arc<Gate>,
    stacking: Stacking,
    protocol: Protocol,
    terms: Terms,
}

impl PendingCheck {
    pub(super) fn start(
        gate: &Arc<Gate>,
        stacking: &Stacking,
        protocol: Protocol,
        terms: Terms,
        answer: Answer,
    ) -> Check {
        let (gate, stacking) = (Arc::clone(gate), stacking.clone());
        Check::Pending(Box::new(Self { answer, gate, stacking, protocol, terms }))
    }
}

impl Future for PendingCheck {
    type Output = Outcome;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Outcome> {
        let (result, statuses) = ready!(self.answer.poll_explained(cx));
        let terms = std::mem::take(&mut self.terms);
        Poll::Ready(self.gate.conclude(&self.stacking, self.protocol, terms, result, statuses))
    }
}

impl Check {
    /// Waits for the decision.
    pub async fn outcome(self) -> Outcome {
        match self {
            Self::Done(outcome) => outcome,
            Self::Pending(pending) => pending.await,
        }
    }
}

impl fmt::Debug for PendingCheck {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PendingCheck").finish_non_exhaustive()
    }
}
