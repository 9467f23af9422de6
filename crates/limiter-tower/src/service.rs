use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use http::{Request, Response, request};
use limiter_http::adapter::{Check, Gate, Stacking};
use limiter_http::{Proxies, Rule};
use tower_service::Service;

use crate::address::peer;
use crate::future::FutureOutcome;
use crate::head::Head;
use crate::{ClientAddress, RateLimitBody, RateLimitFuture};

pub(crate) type FutureRule = Pin<Box<dyn Future<Output = Rule> + Send>>;

#[derive(Clone)]
pub(crate) enum Chooser {
    Now(Arc<dyn Fn(&request::Parts) -> Rule + Send + Sync>),
    Later(Arc<dyn Fn(Arc<request::Parts>) -> FutureRule + Send + Sync>),
}

/// A service behind a [`RateLimitLayer`](crate::RateLimitLayer).
#[derive(Clone)]
pub struct RateLimit<S> {
    inner: S,
    shared: Arc<Shared>,
}

struct Shared {
    gate: Arc<Gate>,
    stacking: Stacking,
    /// `None` if the gate has a limit for each address.
    chooser: Option<Chooser>,
}

impl<S, In, Out> Service<Request<In>> for RateLimit<S>
where
    S: Service<Request<In>, Response = Response<Out>> + Clone,
{
    type Response = Response<RateLimitBody<Out>>;
    type Error = S::Error;
    type Future = RateLimitFuture<S, In>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    #[inline]
    fn call(&mut self, mut request: Request<In>) -> Self::Future {
        let Self { inner, shared } = self;
        if let Some(proxies) = &shared.gate.proxies {
            note_client(&mut request, proxies);
        }
        match &shared.chooser {
            None => proceed(inner, shared.gate.check(&shared.stacking, &Head(&request)), request),
            Some(chooser) => call_by_rule(inner, shared, chooser, request),
        }
    }
}

impl<S> RateLimit<S> {
    pub(crate) fn new(inner: S, gate: Arc<Gate>, chooser: Option<Chooser>) -> Self {
        Self { inner, shared: Arc::new(Shared { stacking: gate.stacking(), gate, chooser }) }
    }
}

#[inline(never)]
fn call_by_rule<S: Service<Request<In>> + Clone, In>(
    inner: &mut S,
    shared: &Arc<Shared>,
    chooser: &Chooser,
    request: Request<In>,
) -> RateLimitFuture<S, In> {
    let (head, body) = request.into_parts();
    match chooser {
        Chooser::Now(choose) => {
            let check = shared.check_rule(&head, choose(&head));
            proceed(inner, check, Request::from_parts(head, body))
        }
        Chooser::Later(choose) => {
            let (head, shared) = (Arc::new(head), Arc::clone(shared));
            let rule = choose(Arc::clone(&head));
            let decision = async move {
                let check = shared.check_rule(&head, rule.await);
                (check.outcome().await, Arc::unwrap_or_clone(head))
            };
            hold(inner, body, Box::pin(decision))
        }
    }
}

impl Shared {
    fn check_rule(&self, head: &request::Parts, rule: Rule) -> Check {
        self.gate.check_rule(&self.stacking, &Head(head), rule)
    }
}

#[inline(always)]
fn proceed<S: Service<Request<In>> + Clone, In>(
    inner: &mut S,
    check: Check,
    request: Request<In>,
) -> RateLimitFuture<S, In> {
    match check {
        Check::Done(Ok(pass)) => RateLimitFuture::call(inner, request, pass),
        Check::Done(Err(refusal)) => {
            release(inner);
            RateLimitFuture::refused(refusal)
        }
        Check::Pending(outcome) => {
            let (head, body) = request.into_parts();
            hold(inner, body, Box::pin(async { (outcome.await, head) }))
        }
    }
}

#[inline(never)]
fn hold<S: Service<Request<In>> + Clone, In>(
    inner: &mut S,
    body: In,
    decision: FutureOutcome,
) -> RateLimitFuture<S, In> {
    release(inner);
    RateLimitFuture::held(inner.clone(), body, decision)
}

/// Gives up whatever the service reserved in becoming ready, which a clone does not have.
fn release(inner: &mut impl Clone) {
    *inner = inner.clone();
}

/// Leaves the client's address in the request, for the gate and for handlers.
fn note_client<B>(request: &mut Request<B>, proxies: &Proxies) {
    if let Some(client) = proxies.client(peer(request.extensions()), request.headers()) {
        request.extensions_mut().insert(ClientAddress(client));
    }
}

impl<S: fmt::Debug> fmt::Debug for RateLimit<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RateLimit").field("inner", &self.inner).finish_non_exhaustive()
    }
}
