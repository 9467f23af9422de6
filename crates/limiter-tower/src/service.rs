use std::fmt;
use std::net::IpAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use http::{Request, Response, request};
use limiter_http::Rule;
use limiter_http::adapter::{Check, Gate, Stacking};
use tower_service::Service;

use crate::address::peer;
use crate::future::FutureOutcome;
use crate::head::Head;
use crate::{ClientAddress, RateLimitBody, RateLimitFuture};

pub(crate) type FutureRule = Pin<Box<dyn Future<Output = Rule> + Send>>;

#[derive(Clone)]
pub(crate) enum Chooser {
    /// The gate has a limit for each address.
    None,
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
    chooser: Chooser,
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
        let Shared { gate, stacking, chooser } = &*self.shared;
        let client = client_of(&mut request, gate);
        let rule = match chooser {
            Chooser::None => None,
            Chooser::Now(choose) => {
                let (head, body) = request.into_parts();
                let rule = choose(&head);
                request = Request::from_parts(head, body);
                Some(rule)
            }
            Chooser::Later(choose) => {
                let (head, body) = request.into_parts();
                let (head, shared) = (Arc::new(head), Arc::clone(&self.shared));
                let rule = choose(Arc::clone(&head));
                return self.hold(
                    body,
                    Box::pin(async move {
                        let rule = Some(rule.await);
                        let check = shared.gate.check(
                            &shared.stacking,
                            &Head::of_parts(&head, client),
                            rule,
                        );
                        (check.outcome().await, Arc::unwrap_or_clone(head))
                    }),
                );
            }
        };
        match gate.check(stacking, &Head::of(&request, client), rule) {
            Check::Done(Ok(pass)) => RateLimitFuture::call(&mut self.inner, request, pass),
            Check::Done(Err(refusal)) => {
                self.release_inner();
                RateLimitFuture::refused(refusal)
            }
            Check::Pending(outcome) => {
                let (head, body) = request.into_parts();
                self.hold(body, Box::pin(async { (outcome.await, head) }))
            }
        }
    }
}

impl<S> RateLimit<S> {
    pub(crate) fn new(inner: S, gate: Arc<Gate>, chooser: Chooser) -> Self {
        Self { inner, shared: Arc::new(Shared { stacking: gate.stacking(), gate, chooser }) }
    }
}

impl<S: Clone> RateLimit<S> {
    /// Gives up whatever the service reserved in becoming ready, which a clone does not have.
    fn release_inner(&mut self) {
        self.inner = self.inner.clone();
    }

    #[inline(never)]
    fn hold<In>(&mut self, body: In, decision: FutureOutcome) -> RateLimitFuture<S, In>
    where
        S: Service<Request<In>>,
    {
        self.release_inner();
        RateLimitFuture::held(self.inner.clone(), body, decision)
    }
}

/// Finds the client's address, and leaves it for handlers if it is not just the peer.
#[inline]
fn client_of<B>(request: &mut Request<B>, gate: &Gate) -> Option<IpAddr> {
    let Some(proxies) = &gate.proxies else {
        return ClientAddress::of(request.extensions()).map(|client| client.0);
    };
    let client = proxies.client(peer(request.extensions()), request.headers())?;
    request.extensions_mut().insert(ClientAddress(client));
    Some(client)
}

impl<S: fmt::Debug> fmt::Debug for RateLimit<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RateLimit").field("inner", &self.inner).finish_non_exhaustive()
    }
}
