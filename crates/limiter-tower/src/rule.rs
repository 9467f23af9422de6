use std::fmt;
use std::time::Duration;

use http::response;
use limiter_core::{Ask, Denied, Limit};

use crate::ClientKey;

/// Gives the true cost of a request from its response.
pub(crate) type Pricer = Box<dyn FnOnce(&response::Parts) -> u64 + Send + Sync>;

/// What to do with one request: which limit, under which key, at what cost. See
/// [`RateLimitLayer::new`](crate::RateLimitLayer::new).
///
/// A [`Denied`] converts into the rule that refuses with it.
#[must_use]
pub struct Rule {
    pub(crate) target: Target,
    pub(crate) ask: Ask,
    pub(crate) pricer: Option<Pricer>,
}

pub(crate) enum Target {
    Exempt,
    Refused(Denied),
    /// With no key, the client's address is the key.
    Limit(Box<dyn Limit<ClientKey>>, Option<ClientKey>),
}

impl Rule {
    /// Counts the request under the client's address.
    pub fn by_address(limit: &(impl Limit<ClientKey> + Clone + 'static)) -> Self {
        Self::new(Target::Limit(Box::new(limit.clone()), None))
    }

    /// Counts the request under `key`. Check a credential before using it as a key: otherwise each
    /// one that a client invents is a fresh limit.
    pub fn by_key(
        limit: &(impl Limit<ClientKey> + Clone + 'static),
        key: impl Into<ClientKey>,
    ) -> Self {
        Self::new(Target::Limit(Box::new(limit.clone()), Some(key.into())))
    }

    /// Lets the request through uncounted.
    pub fn exempt() -> Self {
        Self::new(Target::Exempt)
    }

    fn new(target: Target) -> Self {
        Self { target, ask: Ask::new(1), pricer: None }
    }

    /// Charges `cost` permits, and not one.
    pub fn cost(mut self, cost: u64) -> Self {
        self.ask.cost = cost;
        self
    }

    /// Holds the request for up to `longest` until its permits are there, before refusing it.
    pub fn wait(mut self, longest: Duration) -> Self {
        self.ask.wait = Some(longest);
        self
    }

    /// Treats the cost as an estimate, and replaces it with what `price` makes of the response. If
    /// the service fails or the client goes away, the estimate stands.
    pub fn settle(
        mut self,
        price: impl FnOnce(&response::Parts) -> u64 + Send + Sync + 'static,
    ) -> Self {
        self.ask.is_estimate = true;
        self.pricer = Some(Box::new(price));
        self
    }
}

impl From<Denied> for Rule {
    fn from(denied: Denied) -> Self {
        Self::new(Target::Refused(denied))
    }
}

impl fmt::Debug for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rule").field("ask", &self.ask).finish_non_exhaustive()
    }
}
