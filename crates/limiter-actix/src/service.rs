use std::fmt;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use actix_web::body::{EitherBody, MessageBody};
use actix_web::dev::{Service, ServiceRequest, ServiceResponse};
use actix_web::{Error, HttpMessage, HttpRequest};
use bytes::Bytes;
use limiter_http::adapter::{Check, ChecksOnThread, Gate, Outcome, Pass, Stacking};
use limiter_http::{Proxies, Rule};

use crate::address::peer;
use crate::head::{Request, Response, response_of};
use crate::{ClientAddress, RateLimitBody};

pub(crate) type LocalFuture<T> = Pin<Box<dyn Future<Output = T>>>;

#[derive(Clone)]
pub(crate) enum Chooser {
    Now(Arc<dyn Fn(&HttpRequest) -> Rule + Send + Sync>),
    Later(Arc<dyn Fn(HttpRequest) -> LocalFuture<Rule> + Send + Sync>),
}

/// A service behind a [`RateLimit`](crate::RateLimit).
pub struct RateLimitService<S>(Rc<Shared<S>>);

struct Shared<S> {
    inner: S,
    gate: Arc<Gate>,
    stacking: Stacking,
    /// `None` if the gate has a limit for each address.
    chooser: Option<Chooser>,
    _original: Option<Arc<Gate>>,
}

impl<S> RateLimitService<S> {
    pub(crate) fn new(
        inner: S,
        gate: Arc<Gate>,
        chooser: Option<Chooser>,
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
        let shared = &self.0;
        if let Some(proxies) = &shared.gate.proxies {
            note_client(request.request(), proxies);
        }
        let check = match &shared.chooser {
            None => shared.gate.check(&shared.stacking, &Request(request.request())),
            Some(Chooser::Now(choose)) => {
                shared.check_rule(request.request(), choose(request.request()))
            }
            Some(Chooser::Later(choose)) => {
                let (checker, head) = (Rc::clone(shared), request.request().clone());
                let rule = choose(head.clone());
                let outcome = async move { checker.check_rule(&head, rule.await).outcome().await };
                return self.hold(request, outcome);
            }
        };
        match check {
            Check::Done(outcome) => RateLimitFuture { stage: shared.proceed(request, outcome) },
            Check::Pending(outcome) => self.hold(request, outcome),
        }
    }
}

impl<S: Service<ServiceRequest> + 'static> RateLimitService<S> {
    #[inline(never)]
    fn hold(
        &self,
        request: ServiceRequest,
        outcome: impl Future<Output = Outcome> + 'static,
    ) -> RateLimitFuture<S::Future> {
        let shared = Rc::clone(&self.0);
        // Routing needs the request to itself, so the future that has a clone of it is dropped first.
        let next = Box::pin(async move {
            let outcome = outcome.await;
            shared.proceed(request, outcome)
        });
        RateLimitFuture { stage: Stage::Held { next } }
    }
}

impl<S: Service<ServiceRequest>> Shared<S> {
    fn check_rule(&self, request: &HttpRequest, rule: Rule) -> Check {
        self.gate.check_rule(&self.stacking, &Request(request), rule)
    }

    #[inline(always)]
    fn proceed(&self, request: ServiceRequest, outcome: Outcome) -> Stage<S::Future> {
        match outcome {
            Ok(pass) => {
                if let Some(meter) = pass.meter() {
                    request.extensions_mut().insert(meter);
                }
                let before = ChecksOnThread::now();
                let response = self.inner.call(request);
                pass.look_for_inner_layer(before);
                Stage::Called { response, pass }
            }
            Err(refusal) => Stage::Refused {
                response: Some(Box::new(request.into_response(response_of(*refusal)))),
            },
        }
    }
}

/// Leaves the client's address in the request, for the gate and for handlers.
fn note_client(request: &HttpRequest, proxies: &Proxies) {
    if let Some(client) = proxies.client(peer(request), &Request(request)) {
        request.extensions_mut().insert(ClientAddress(client));
    }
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
                    let before = ChecksOnThread::now();
                    let response = response.poll(cx);
                    pass.look_for_inner_layer(before);
                    let mut response = ready!(response)?;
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
