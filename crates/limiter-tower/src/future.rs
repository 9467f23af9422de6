use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http::{Request, Response, request};
use limiter_http::adapter::{ChecksOnThread, Outcome, Pass};
use tower_service::Service;

use crate::RateLimitBody;

pub(crate) type FutureOutcome = Pin<Box<dyn Future<Output = (Outcome, request::Parts)> + Send>>;

pin_project_lite::pin_project! {
    /// The response of a [`RateLimit`](crate::RateLimit) service.
    pub struct RateLimitFuture<S, In> where S: Service<Request<In>> {
        #[pin]
        stage: Stage<S, In, S::Future>,
    }
}

// The rare stages keep their data behind a pointer, so that the usual one is cheap to move.
pin_project_lite::pin_project! {
    #[project = Projected]
    enum Stage<S, In, F> {
        Called { #[pin] response: F, pass: Pass },
        Held { held: Box<Held<S, In>> },
        Refused { response: Option<Box<Response<Bytes>>> },
    }
}

/// A request that waits for its decision, and only then for the service to be ready.
struct Held<S, In> {
    service: S,
    body: Option<In>,
    decision: FutureOutcome,
    admitted: Option<(Pass, request::Parts)>,
}

const FINISHED: &str = "polled after completion";

impl<S: Service<Request<In>>, In> RateLimitFuture<S, In> {
    #[inline(always)]
    pub(crate) fn call(service: &mut S, mut request: Request<In>, pass: Pass) -> Self {
        if let Some(meter) = pass.meter() {
            request.extensions_mut().insert(meter);
        }
        let before = ChecksOnThread::now();
        let response = service.call(request);
        pass.look_for_inner_layer(before);
        Self { stage: Stage::Called { response, pass } }
    }

    pub(crate) fn held(service: S, body: In, decision: FutureOutcome) -> Self {
        let held = Box::new(Held { service, body: Some(body), decision, admitted: None });
        Self { stage: Stage::Held { held } }
    }

    pub(crate) fn refused(response: Box<Response<Bytes>>) -> Self {
        Self { stage: Stage::Refused { response: Some(response) } }
    }

    #[inline(never)]
    fn poll_held(held: &mut Held<S, In>, cx: &mut Context<'_>) -> Poll<Result<Self, S::Error>> {
        if held.admitted.is_none() {
            match ready!(held.decision.as_mut().poll(cx)) {
                (Ok(pass), head) => held.admitted = Some((pass, head)),
                (Err(refusal), _) => return Poll::Ready(Ok(Self::refused(refusal))),
            }
        }
        ready!(held.service.poll_ready(cx))?;
        let ((pass, head), body) = held.admitted.take().zip(held.body.take()).expect(FINISHED);
        Poll::Ready(Ok(Self::call(&mut held.service, Request::from_parts(head, body), pass)))
    }
}

impl<S, In, Out> Future for RateLimitFuture<S, In>
where
    S: Service<Request<In>, Response = Response<Out>>,
{
    type Output = Result<Response<RateLimitBody<Out>>, S::Error>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        loop {
            match self.as_mut().project().stage.project() {
                Projected::Called { response, pass } => {
                    let before = ChecksOnThread::now();
                    let response = response.poll(cx);
                    pass.look_for_inner_layer(before);
                    let (mut head, body) = ready!(response)?.into_parts();
                    let body = RateLimitBody::served(body, pass.finish(&mut head));
                    return Poll::Ready(Ok(Response::from_parts(head, body)));
                }
                Projected::Held { held } => {
                    let next = ready!(Self::poll_held(held, cx))?;
                    self.set(next);
                }
                Projected::Refused { response } => {
                    return Poll::Ready(Ok(response
                        .take()
                        .expect(FINISHED)
                        .map(RateLimitBody::refused)));
                }
            }
        }
    }
}

impl<S: Service<Request<In>>, In> fmt::Debug for RateLimitFuture<S, In> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RateLimitFuture").finish_non_exhaustive()
    }
}
