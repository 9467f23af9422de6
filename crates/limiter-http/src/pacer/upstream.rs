use std::fmt;
use std::sync::Arc;

use limiter_core::backend::Statuses;
use limiter_core::{Admission, Algorithm, Ask, Denied, Limit, Limiter};
use limiter_store::{KeyLimit, KeySeats, StoreReceipt};

use super::Call;
use super::any_limiter::AnyLimiter;

/// The limits of one upstream, in any store. A call waits until it has all of them.
#[derive(Clone, Debug)]
#[must_use]
pub struct Upstream {
    requests: KeyLimit,
    tokens: Option<KeyLimit>,
    seats: Option<KeySeats>,
}

impl Upstream {
    /// An upstream that limits `requests`.
    pub fn new(requests: KeyLimit) -> Self {
        Self { requests, tokens: None, seats: None }
    }

    /// Adds a limit on an LLM's tokens. Each call's [cost](Call::cost) is charged to it, and one permit to
    /// the limit on requests.
    pub fn tokens(self, tokens: KeyLimit) -> Self {
        Self { tokens: Some(tokens), ..self }
    }

    /// Gives each call a seat, until its response's body has been read or dropped.
    pub fn seats(self, seats: KeySeats) -> Self {
        Self { seats: Some(seats), ..self }
    }

    async fn reserve(&self, call: &Call) -> Result<Granted, Denied> {
        let cost = call.cost.unwrap_or(1);
        let (request_cost, tokens) =
            (if self.tokens.is_some() { 1 } else { cost }, self.tokens.iter());
        let others = tokens.map(|it| it.claim(cost)).chain(self.seats.iter().map(|it| it.claim(1)));
        let claim = others.fold(self.requests.claim(request_cost), |claim, part| claim.and(part));
        let (receipt, statuses) =
            claim.priority(call.priority).timeout(call.timeout).reserve_with_statuses().await?;
        let (mut receipts, mut statuses) = (receipt.into_parts(), statuses.into_iter());
        let mut charged = |limit: &KeyLimit, cost| {
            let receipt = receipts.next().expect("each part has a receipt");
            Charged {
                limiter: Arc::new(limit.clone()),
                cost,
                statuses: statuses.next().unwrap_or_default(),
                admission: Admission::with_receipt(receipt.allowed(), receipt),
            }
        };
        let requests = charged(&self.requests, request_cost);
        let tokens = self.tokens.as_ref().map(|limit| charged(limit, cost));
        Ok(Granted { requests, tokens, seat: receipts.next() })
    }
}

/// What a [`Pacer`](crate::Pacer) can hold calls to. An [`Upstream`], a key in a store, a `Limiter` and
/// the result of `Keyed::key` all convert into it.
#[derive(Clone)]
pub struct PacedLimits(Source);

#[derive(Clone)]
enum Source {
    Store(Box<Upstream>),
    Limiter(Arc<dyn Limit<()>>, Arc<dyn AnyLimiter>),
    Refused(Denied),
}

/// What a call was given.
pub(super) struct Granted {
    pub(super) requests: Charged,
    pub(super) tokens: Option<Charged>,
    pub(super) seat: Option<StoreReceipt>,
}

pub(super) struct Charged {
    pub(super) limiter: Arc<dyn AnyLimiter>,
    pub(super) cost: u64,
    /// Each of its limits, just after the charge.
    pub(super) statuses: Statuses,
    pub(super) admission: Admission,
}

impl PacedLimits {
    pub(super) async fn reserve(&self, call: &Call) -> Result<Granted, Denied> {
        let (limit, limiter) = match &self.0 {
            Source::Store(upstream) => return upstream.reserve(call).await,
            Source::Limiter(limit, limiter) => (limit, Arc::clone(limiter)),
            Source::Refused(denied) => return Err(*denied),
        };
        let mut ask = Ask::new(call.cost.unwrap_or(1));
        (ask.wait, ask.is_estimate) = (Some(call.timeout), call.cost.is_some());
        let admission = limit.ask(&(), ask).await?;
        let status = limit.status(&(), Ok(admission.allowed()));
        let requests =
            Charged { limiter, cost: ask.cost, statuses: status.into_iter().collect(), admission };
        Ok(Granted { requests, tokens: None, seat: None })
    }
}

impl From<Upstream> for PacedLimits {
    fn from(upstream: Upstream) -> Self {
        Self(Source::Store(Box::new(upstream)))
    }
}

impl From<KeyLimit> for PacedLimits {
    fn from(requests: KeyLimit) -> Self {
        Upstream::new(requests).into()
    }
}

impl<A: Algorithm> From<Limiter<A>> for PacedLimits {
    fn from(limiter: Limiter<A>) -> Self {
        let limiter = Arc::new(limiter);
        Self(Source::Limiter(limiter.clone(), limiter))
    }
}

impl<L: Into<Self>> From<Result<L, Denied>> for PacedLimits {
    fn from(result: Result<L, Denied>) -> Self {
        result.map_or_else(|denied| Self(Source::Refused(denied)), L::into)
    }
}

impl fmt::Debug for PacedLimits {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PacedLimits").finish_non_exhaustive()
    }
}
