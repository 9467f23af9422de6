use std::fmt;
use std::future::{Ready, ready};
use std::sync::Arc;

use actix_web::body::MessageBody;
use actix_web::dev::{Service, ServiceRequest, ServiceResponse, Transform};
use actix_web::{Error, HttpRequest};
use bytes::Bytes;
use limiter_core::{Denied, IpKey, Limit, Quota};
use limiter_http::adapter::Gate;
use limiter_http::{HeaderStyle, Proxies, Rule};
use limiter_ipcooldown::Prefixes;

use crate::RateLimitService;
use crate::address::MISSING_PEER;
use crate::service::{Chooser, LocalFuture};
use crate::workers::shared_gate;

/// Limits the requests that reach an app, a scope or a resource. Clones share the limits.
///
/// actix-web builds the app again for each worker. [`per_address`](Self::per_address) and
/// [`per_network`](Self::per_network) allow for that: in the workers, one line with the same arguments is one
/// limit. Make any limiter of your own outside the server's closure, and give each worker a clone.
#[derive(Clone)]
#[must_use]
pub struct RateLimit {
    gate: Arc<Gate>,
    chooser: Option<Chooser>,
    /// Other workers find the limit by this, for as long as it lives. `gate` may be a changed copy.
    original: Option<Arc<Gate>>,
}

impl RateLimit {
    /// Gives each client address a token bucket of `quota`, in memory. In headers and metrics, its name is
    /// the quota's text.
    #[track_caller]
    pub fn per_address(quota: Quota) -> Self {
        Self::shared(shared_gate(quota, None, || Gate::new(MISSING_PEER).per_address(quota)))
    }

    /// [`per_address`](Self::per_address) with a name, and with the prefixes that make addresses one client.
    #[track_caller]
    pub fn per_network(name: &str, quota: Quota, prefixes: Prefixes) -> Self {
        let new = || Gate::new(MISSING_PEER).per_network(name, quota, prefixes);
        Self::shared(shared_gate(quota, Some((name, prefixes)), new))
    }

    /// Limits each client address with `limit`: any algorithm or plan, in any store.
    pub fn per_address_with(limit: impl Limit<IpKey> + 'static) -> Self {
        Self::of(Gate::new(MISSING_PEER).per_address_with(limit), None)
    }

    /// Asks `choose` for each request's [`Rule`].
    pub fn new(choose: impl Fn(&HttpRequest) -> Rule + Send + Sync + 'static) -> Self {
        Self::of(Gate::new(MISSING_PEER), Some(Chooser::Now(Arc::new(choose))))
    }

    /// Like [`new`](Self::new), for a rule that takes a look-up. The future may also fail with a [`Denied`].
    /// It must keep no clone of the request once it has ended, since actix-web's router allows none.
    pub fn new_async<F>(choose: impl Fn(HttpRequest) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output: Into<Rule>> + 'static,
    {
        let choose = move |request| -> LocalFuture<Rule> {
            let rule = choose(request);
            Box::pin(async { rule.await.into() })
        };
        Self::of(Gate::new(MISSING_PEER), Some(Chooser::Later(Arc::new(choose))))
    }

    fn of(gate: Gate, chooser: Option<Chooser>) -> Self {
        Self { gate: Arc::new(gate), chooser, original: None }
    }

    fn shared(gate: Arc<Gate>) -> Self {
        Self { original: Some(Arc::clone(&gate)), gate, chooser: None }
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

    /// Lets `edit` change the status, headers and body of each refusal.
    pub fn on_refusal(
        mut self,
        edit: impl Fn(Denied, &mut http::Response<Bytes>) + Send + Sync + 'static,
    ) -> Self {
        Arc::make_mut(&mut self.gate).edit_refusal = Some(Arc::new(edit));
        self
    }
}

impl<S, B> Transform<S, ServiceRequest> for RateLimit
where
    S: Service<ServiceRequest, Response = ServiceResponse<B>, Error = Error> + 'static,
    B: MessageBody,
{
    type Response = <RateLimitService<S> as Service<ServiceRequest>>::Response;
    type Error = Error;
    type Transform = RateLimitService<S>;
    type InitError = ();
    type Future = Ready<Result<RateLimitService<S>, ()>>;

    fn new_transform(&self, inner: S) -> Self::Future {
        let Self { gate, chooser, original } = self.clone();
        ready(Ok(RateLimitService::new(inner, gate, chooser, original)))
    }
}

impl fmt::Debug for RateLimit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("RateLimit").field(&self.gate).finish()
    }
}
