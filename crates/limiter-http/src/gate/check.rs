//! One request's way from its rule to its decision.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use limiter_core::backend::Statuses;
use limiter_core::{Admission, Answer, Ask, Denied, IpKey, Limit};
use limiter_ipcooldown::Prefixes;

use super::{AddressLimit, Gate, Outcome};
use crate::ClientKey;
use crate::head::{Protocol, RequestHead};
use crate::pass::Pass;
use crate::pass::RequestFacts;
use crate::rule::{Rule, Target};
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
pub(super) struct Asking<'a> {
    pub(super) gate: &'a Arc<Gate>,
    pub(super) stacking: &'a Stacking,
    pub(super) request: &'a dyn RequestHead,
    pub(super) is_stacked: bool,
    pub(super) ask: Ask,
    pub(super) facts: RequestFacts,
}

impl Asking<'_> {
    /// With no key, the client's address was wanted and is not known.
    fn of<K: Copy + Into<ClientKey>>(mut self, limit: &dyn Limit<K>, key: Option<K>) -> Check {
        let Some(key) = key else {
            return Check::Done(match limit.monitor().is_shadow() {
                true => Ok(Pass::without_duties(self.stacking)),
                false => {
                    Err(Box::new(self.request.protocol().internal_error(self.gate.missing_peer)))
                }
            });
        };
        let client_key = self.facts.key.insert(key.into());
        let note = || (self.stacking.note_id(client_key, self.request.path()), limit.clock());
        self.facts.note = self.is_stacked.then(note);
        let answer = limit.ask(&key, self.ask).now();
        self.answered(limit, &key, answer)
    }

    #[inline(never)]
    pub(super) fn answered<K>(
        self,
        limit: &dyn Limit<K>,
        key: &K,
        answer: Result<Result<Admission, Denied>, Answer>,
    ) -> Check {
        match answer {
            Ok(result) => {
                let decision = result.as_ref().map(Admission::allowed).map_err(|denied| *denied);
                let statuses = self.gate.status(limit, key, decision);
                self.conclude(result, statuses)
            }
            Err(answer) => self.wait_for(answer),
        }
    }

    fn conclude(self, result: Result<Admission, Denied>, statuses: Statuses) -> Check {
        Check::Done(self.gate.conclude(
            self.stacking,
            self.request.protocol(),
            self.facts,
            result,
            statuses,
        ))
    }

    fn wait_for(self, answer: Answer) -> Check {
        let Self { gate, stacking, request, facts, .. } = self;
        let (gate, stacking, protocol) = (Arc::clone(gate), stacking.clone(), request.protocol());
        Check::Pending(Box::new(PendingCheck { answer, gate, stacking, protocol, facts }))
    }
}

/// The future of a [`Check`] that has to wait.
#[must_use]
pub struct PendingCheck {
    answer: Answer,
    gate: Arc<Gate>,
    stacking: Stacking,
    protocol: Protocol,
    facts: RequestFacts,
}

impl Future for PendingCheck {
    type Output = Outcome;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Outcome> {
        let (result, statuses) = ready!(self.answer.poll_explained(cx));
        let facts = std::mem::take(&mut self.facts);
        Poll::Ready(self.gate.conclude(&self.stacking, self.protocol, facts, result, statuses))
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

impl Gate {
    /// Decides `request` by this gate's limit for each address.
    #[inline(always)]
    pub fn check(self: &Arc<Self>, stacking: &Stacking, request: &impl RequestHead) -> Check {
        if let Some(AddressLimit::Plain(limit)) = &self.per_address
            && !stacking.needs_receipt()
            && let Some(client) = request.client()
        {
            Stacking::announce_check();
            return limit.check(self, stacking, request, client.into());
        }
        self.check_in_full(stacking, request, None)
    }

    /// Decides `request` by `rule`.
    pub fn check_rule(
        self: &Arc<Self>,
        stacking: &Stacking,
        request: &dyn RequestHead,
        rule: Rule,
    ) -> Check {
        self.check_in_full(stacking, request, Some(rule))
    }

    fn check_in_full(
        self: &Arc<Self>,
        stacking: &Stacking,
        request: &dyn RequestHead,
        rule: Option<Rule>,
    ) -> Check {
        Stacking::announce_check();
        let (target, mut ask, pricer) =
            rule.map_or((None, Ask::new(1), None), |it| (Some(it.target), it.ask, it.pricer));
        let is_stacked = stacking.needs_receipt();
        ask.is_estimate |= is_stacked;
        let facts = RequestFacts {
            cost: ask.cost,
            pricer,
            has_receipt: ask.is_estimate,
            ..RequestFacts::default()
        };
        let asking = Asking { gate: self, stacking, request, is_stacked, ask, facts };
        let group = |prefixes: Prefixes| {
            request.client().map(|client| ClientKey::from(prefixes.group(client)))
        };
        match (target, &self.per_address) {
            (Some(Target::Key(limit, key)), _) => asking.of(&*limit, Some(key)),
            (Some(Target::Address(limit, prefixes)), _) => asking.of(&*limit, group(prefixes)),
            (None, Some(AddressLimit::Grouped(limit, prefixes))) => {
                asking.of(&**limit, group(*prefixes))
            }
            (None, Some(AddressLimit::Plain(limit))) => {
                asking.of::<IpKey>(&**limit, request.client().map(IpKey::from))
            }
            (Some(Target::Claim(claim)), _) => {
                let has_seats = claim.has_seats();
                let claim = ask.wait.into_iter().fold(*claim, |claim, wait| claim.timeout(wait));
                let answer = claim.into_answer(ask.wait.is_some(), ask.is_estimate || has_seats);
                let facts = RequestFacts { has_seats, ..asking.facts };
                Asking { facts, ..asking }.wait_for(answer)
            }
            (Some(Target::Refused(denied)), _) => asking.conclude(Err(denied), Statuses::new()),
            (Some(Target::Exempt), _) | (None, None) => {
                Check::Done(Ok(Pass::without_duties(stacking)))
            }
        }
    }
}
