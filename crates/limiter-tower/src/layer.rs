use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use http::{Response, request};
use limiter_core::{Denied, IpKey, Limit, Quota};
use limiter_http::adapter::Gate;
use limiter_http::{HeaderStyle, Proxies, Rule};
use limiter_ipcooldown::Prefixes;
use tower_layer::Layer;

use crate::RateLimit;
use crate::address::MISSING_PEER;
use crate::service::{Chooser, FutureRule};

/// Limits the requests that reach a service. Clones, and every service made from it, share the
/// limits.
///
/// | Refusal | HTTP | gRPC |
/// |---|---|---|
/// | Over the limit | 429, with `Retry-After` | `RESOURCE_EXHAUSTED` |
/// | The table is full, or the store is down | 503, with `Retry-After` | `UNAVAILABLE` |
/// | On a deny list | 403 | `PERMISSION_DENIED` |
/// | The client's address is needed and unknown | 500, naming the fix | `INTERNAL` |
#[derive(Clone)]
#[must_use]
pub struct RateLimitLayer {
    gate: Arc<Gate>,
    chooser: Option<Chooser>,
}

impl RateLimitLayer {
    /// Gives each client address a token bucket of `quota`, in memory. In headers and metrics, its name is
    /// the quota's text.
    pub fn per_address(quota: Quota) -> Self {
        Self::of(Gate::new(MISSING_PEER).per_address(quota), None)
    }

    /// [`per_address`](Self::per_address) with a name, and with the prefixes that make addresses one client.
    pub fn per_network(name: &str, quota: Quota, prefixes: Prefixes) -> Self {
        Self::of(Gate::new(MISSING_PEER).per_network(name, quota, prefixes), None)
    }

    /// Limits each client address with `limit`: any algorithm or plan, in any store.
    pub fn per_address_with(limit: impl Limit<IpKey> + 'static) -> Self {
        Self::of(Gate::new(MISSING_PEER).per_address_with(limit), None)
    }

    /// Asks `choose` for each request's [`Rule`].
    ///
    /// ```
    /// use limiter_bucket::{Keyed, TokenBucket};
    /// use limiter_tower::{ClientKey, RateLimitLayer, Rule};
    ///
    /// #[derive(Clone)]
    /// struct Account(u64); // put there by an authentication layer
    ///
    /// let anonymous = Keyed::<ClientKey, _>::new(TokenBucket::new("5/min".parse()?));
    /// let members = Keyed::<ClientKey, _>::new(TokenBucket::new("600/min".parse()?));
    /// let layer = RateLimitLayer::new(move |request| match request.extensions.get() {
    ///     _ if request.uri.path() == "/health" => Rule::exempt(),
    ///     Some(&Account(id)) => Rule::by_key(&members, id),
    ///     None => Rule::by_address(&anonymous),
    /// });
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn new(choose: impl Fn(&request::Parts) -> Rule + Send + Sync + 'static) -> Self {
        Self::of(Gate::new(MISSING_PEER), Some(Chooser::Now(Arc::new(choose))))
    }

    /// Like [`new`](Self::new), for a rule that takes a look-up. The future may also fail with a [`Denied`].
    pub fn new_async<F>(choose: impl Fn(Arc<request::Parts>) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output: Into<Rule>> + Send + 'static,
    {
        let choose = move |request| -> FutureRule {
            let rule = choose(request);
            Box::pin(async { rule.await.into() })
        };
        Self::of(Gate::new(MISSING_PEER), Some(Chooser::Later(Arc::new(choose))))
    }

    fn of(gate: Gate, chooser: Option<Chooser>) -> Self {
        Self { gate: Arc::new(gate), chooser }
    }

    /// Looks for the client's address behind `proxies`. Without this it is the socket's peer, and no
    /// header is believed.
    pub fn behind(mut self, proxies: Proxies) -> Self {
        Arc::make_mut(&mut self.gate).proxies = Some(proxies);
        self
    }

    /// Chooses the headers that tell a client of its limit.
    pub fn headers(mut self, style: HeaderStyle) -> Self {
        Arc::make_mut(&mut self.gate).style = style;
        self
    }

    /// Lets `edit` change the status, headers and body of each refusal. A gRPC one gets no body.
    pub fn on_refusal(
        mut self,
        edit: impl Fn(Denied, &mut Response<Bytes>) + Send + Sync + 'static,
    ) -> Self {
        Arc::make_mut(&mut self.gate).edit_refusal = Some(Arc::new(edit));
        self
    }
}

impl<S> Layer<S> for RateLimitLayer {
    type Service = RateLimit<S>;

    fn layer(&self, inner: S) -> RateLimit<S> {
        RateLimit::new(inner, Arc::clone(&self.gate), self.chooser.clone())
    }
}

impl fmt::Debug for RateLimitLayer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("RateLimitLayer").field(&self.gate).finish()
    }
}
