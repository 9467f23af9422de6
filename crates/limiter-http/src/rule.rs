use std::fmt;
use std::time::Duration;

use http::response;
use limiter_core::{Ask, Denied, Limit};
use limiter_ipcooldown::Prefixes;
use limiter_store::{Costs, StoreClaim};

use crate::body_end::Price;
use crate::{BodyEnd, ClientKey};

pub(crate) enum Pricer {
    Head(Price<response::Parts>),
    Body(Price<BodyEnd>),
}

/// What to do with one request: which limits, under which key, at what cost.
///
/// A [`Denied`] converts into the rule that refuses with it, and so does a `Result` of the two.
#[must_use]
pub struct Rule {
    pub(crate) target: Target,
    pub(crate) ask: Ask,
    pub(crate) pricer: Option<Pricer>,
}

pub(crate) enum Target {
    Exempt,
    Refused(Denied),
    Address(Box<dyn Limit<ClientKey>>, Prefixes),
    Key(Box<dyn Limit<ClientKey>>, ClientKey),
    Claim(Box<StoreClaim>),
}

impl Rule {
    /// Counts the request under the client's IPv4 address, or the /64 of its IPv6 one.
    pub fn by_address(limit: &(impl Limit<ClientKey> + Clone + 'static)) -> Self {
        Self::by_network(limit, Prefixes::default())
    }

    /// Counts the request under the client's address, as `prefixes` group it.
    pub fn by_network(
        limit: &(impl Limit<ClientKey> + Clone + 'static),
        prefixes: Prefixes,
    ) -> Self {
        Self::new(Target::Address(Box::new(limit.clone()), prefixes))
    }

    /// Counts the request under `key`. Check a credential before using it as a key: otherwise each
    /// one that a client invents is a fresh limit.
    pub fn by_key(
        limit: &(impl Limit<ClientKey> + Clone + 'static),
        key: impl Into<ClientKey>,
    ) -> Self {
        Self::new(Target::Key(Box::new(limit.clone()), key.into()))
    }

    /// Makes `claim`: any plans, limiters and seats of a store, all or nothing. A seat is held until the
    /// response's body has been sent, or is dropped. A claim that has a timeout waits.
    pub fn claim(claim: StoreClaim) -> Self {
        Self::new(Target::Claim(Box::new(claim)))
    }

    /// Lets the request through uncounted.
    pub fn exempt() -> Self {
        Self::new(Target::Exempt)
    }

    fn new(target: Target) -> Self {
        Self { target, ask: Ask::new(1), pricer: None }
    }

    /// Charges `cost` permits, and not one. In a claim, that is the cost of every part but the seats.
    pub fn cost(mut self, cost: u64) -> Self {
        self.ask.cost = cost;
        if let Target::Claim(claim) = self.target {
            self.target = Target::Claim(Box::new(claim.with_cost(cost)));
        }
        self
    }

    /// Holds the request for up to `longest` until its permits are there, before refusing it.
    pub fn wait(mut self, longest: Duration) -> Self {
        self.ask.wait = Some(longest);
        self
    }

    /// Treats the cost as an estimate, and replaces it with what `price` makes of the response. If
    /// the service fails or the client goes away, the estimate stands.
    ///
    /// For a claim, give one cost for all its parts, or a list with one for each.
    pub fn settle<C: Costs>(
        self,
        price: impl FnOnce(&response::Parts) -> C + Send + Sync + 'static,
    ) -> Self {
        self.priced(Pricer::Head(Box::new(|response| price(response).costs().into())))
    }

    /// Like [`settle`](Self::settle), once the response's body has been sent or is dropped. The request
    /// gets a [`CostMeter`](crate::CostMeter) among its extensions, for the handler to count on.
    pub fn settle_after_body<C: Costs>(
        self,
        price: impl FnOnce(&BodyEnd) -> C + Send + Sync + 'static,
    ) -> Self {
        self.priced(Pricer::Body(Box::new(|end| price(end).costs().into())))
    }

    fn priced(mut self, pricer: Pricer) -> Self {
        (self.ask.is_estimate, self.pricer) = (true, Some(pricer));
        self
    }
}

impl From<Denied> for Rule {
    fn from(denied: Denied) -> Self {
        Self::new(Target::Refused(denied))
    }
}

impl From<Result<Self, Denied>> for Rule {
    fn from(result: Result<Self, Denied>) -> Self {
        result.unwrap_or_else(Self::from)
    }
}

impl fmt::Debug for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rule").field("ask", &self.ask).finish_non_exhaustive()
    }
}
