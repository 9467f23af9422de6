use std::fmt;
use std::net::IpAddr;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use actix_web::body::{EitherBody, MessageBody};
use actix_web::dev::{Service, ServiceRequest, ServiceResponse};
use actix_web::{Error, HttpMessage, HttpRequest};
use bytes::Bytes;
use limiter_http::Rule;
use limiter_http::adapter::{Check, Gate, Outcome, Pass, Stacking};

use crate::address::peer;
use crate::head::{Request, Response, response_of};
use crate::{ClientAddress, RateLimitBody};

pub(crate) type LocalFuture<T> = Pin<Box<dyn Future<Output = T>>>;

#[derive(Clone)]
pub(crate) enum Chooser {
    /// The gate has a limit for each address.
    None,
    Now(Arc<dyn Fn(&HttpRequest) -> Rule + Send + Sync>),
    Later(Arc<dyn Fn(HttpRequest) -> LocalFuture<Rule> + Send + Sync>),
}

/// A service behind a [`RateLimit`](crate::RateLimit).
pub struct RateLimitService<S>(Rc<Shared<S>>);

struct Shared<S> {
    inner: S,
    gate: Arc<Gate>,
    stacking: Stacking,
    chooser: Chooser,
    _original: Option<Arc<Gate>>,
}

impl<S> RateLimitService<S> {
    pub(crate) fn new(
        inner: S,
        gate: Arc<Gate>,
        chooser: Chooser,
        _original: Option<Arc<Gate>>,
    ) -> Self {
        Self(Rc::new(Shared { inner, stacking: gate.stacking(), gate, chooser, _original }))
    }
}

impl<S, B> Service<ServiceRequest> for RateLimitService<S>
where
    S: Service<ServiceRequest, Response = ServiceResponse<B>, Error = Error> + 'static,
    B: MessageBody,
{
    type Response = ServiceResponse<EitherBody<RateLimitBody<B>, Bytes>>;
    type Error = Error;
    type Future = RateLimitFuture<S::Future>;

    fn poll_ready(&self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        self.0.inner.poll_ready(cx)
    }

    #[inline]
    fn call(&self, request: ServiceRequest) -> Self::Future {
        let (shared, client) = (&self.0, client_of(request.request(), &self.0.gate));
        let outcome: LocalFuture<Outcome> = match &shared.chooser {
            Chooser::Later(choose) => {
                let (shared, head) = (Rc::clone(shared), request.request().clone());
                let rule = choose(head.clone());
                Box::pin(
                    async move { shared.check(&head, client, Some(rule.await)).outcome().await },
                )
            }
            chooser => {
                let rule = if let Chooser::Now(choose) = chooser {
                    Some(choose(request.request()))
                } else {
                    None
                };
                match shared.check(request.request(), client, rule) {
                    Check::Done(outcome) => {
                        return RateLimitFuture { stage: shared.proceed(request, outcome) };
                    }
                    Check::Pending(outcome) => Box::pin(outcome),
                }
            }
        };
        let shared = Rc::clone(shared);
        // Routing needs the request to itself, so the future that has a clone of it is dropped first.
        let next = Box::pin(async move {
            let outcome = outcome.await;
            shared.proceed(request, outcome)
        });
        RateLimitFuture { stage: Stage::Held { next } }
    }
}

impl<S: Service<ServiceRequest>> Shared<S> {
    #[inline]
    fn check(&self, request: &HttpRequest, client: Option<IpAddr>, rule: Option<Rule>) -> Check {
        self.gate.check(&self.stacking, &Request { request, client }, rule)
    }

    #[inline]
    fn proceed(&self, request: ServiceRequest, outcome: Outcome) -> Stage<S::Future> {
        match outcome {
            Ok(pass) => {
                if let Some(meter) = pass.meter() {
                    request.extensions_mut().insert(meter);
                }
                Stage::Called { response: pass.watch(|| self.inner.call(request)), pass }
            }
            Err(refusal) => Stage::Refused {
                response: Some(Box::new(request.into_response(response_of(*refusal)))),
            },
        }
    }
}

/// Finds the client's address, and leaves it for handlers if it is not just the peer.
#[inline]
fn client_of(request: &HttpRequest, gate: &Gate) -> Option<IpAddr> {
    let Some(proxies) = &gate.proxies else {
        return ClientAddress::of(request).map(|client| client.0);
    };
    let client = proxies.client(peer(request), &Request { request, client: None })?;
    request.extensions_mut().insert(ClientAddress(client));
    Some(client)
}

pin_project_lite::pin_project! {
    /// The response of a [`RateLimitService`].
    pub struct RateLimitFuture<F> {
        #[pin]
        stage: Stage<F>,
    }
}

pin_project_lite::pin_project! {
    #[project = Projected]
    enum Stage<F> {
        Called { #[pin] response: F, pass: Pass },
        Held { next: LocalFuture<Stage<F>> },
        Refused { response: Option<Box<ServiceResponse<Bytes>>> },
    }
}

impl<F: Future<Output = Result<ServiceResponse<B>, Error>>, B: MessageBody> Future
    for RateLimitFuture<F>
{
    type Output = Result<ServiceResponse<EitherBody<RateLimitBody<B>, Bytes>>, Error>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut stage = self.project().stage;
        loop {
            match stage.as_mut().project() {
                Projected::Called { response, pass } => {
                    let mut response = ready!(pass.watch(|| response.poll(cx)))?;
                    let watch = pass.finish(&mut Response(response.response_mut()));
                    let body = |_: &mut _, body| EitherBody::Left {
                        body: RateLimitBody::new(body, watch),
                    };
                    return Poll::Ready(Ok(response.map_body(body)));
                }
                Projected::Held { next } => {
                    let next = ready!(next.as_mut().poll(cx));
                    stage.set(next);
                }
                Projected::Refused { response } => {
                    let response = response.take().expect("polled after completion");
                    return Poll::Ready(
                        Ok(response.map_body(|_, body| EitherBody::Right { body })),
                    );
                }
            }
        }
    }
}

impl<S> fmt::Debug for RateLimitService<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("RateLimitService").field(&self.0.gate).finish()
    }
}

impl<F> fmt::Debug for RateLimitFuture<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RateLimitFuture").finish_non_exhaustive()
    }
}
