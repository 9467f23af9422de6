use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http::{Request, Response};
use limiter_core::{Admission, Answer};
use tower_service::Service;

use crate::headers::Label;
use crate::rule::Pricer;
use crate::{RateLimit, RateLimitBody};

pin_project_lite::pin_project! {
    /// The response of a [`RateLimit`] service.
    pub struct RateLimitFuture<S, In> where S: Service<Request<In>> {
        #[pin]
        stage: Stage<S, In, S::Future>,
    }
}

// The rare stages keep their data behind a pointer, so that the usual one is cheap to move.
pin_project_lite::pin_project! {
    #[project = Projected]
    enum Stage<S, In, F> {
        Called { #[pin] response: F, stamp: Option<Stamp> },
        Deciding { waiting: Option<Box<(Answer, Held<S, In>)>> },
        Refused { response: Option<Box<Response<Bytes>>> },
    }
}

/// A request that is waiting for its decision.
pub(crate) struct Held<S, In> {
    pub(crate) service: RateLimit<S>,
    pub(crate) request: Request<In>,
    pub(crate) label: Label,
    pub(crate) pricer: Option<Pricer>,
}

/// What is left to do once an admitted request has its response.
pub(crate) struct Stamp {
    admission: Admission,
    label: Label,
    pricer: Option<Pricer>,
}

impl Stamp {
    /// `None` if there is nothing.
    #[inline]
    pub(crate) fn new(admission: Admission, label: Label, pricer: Option<Pricer>) -> Option<Self> {
        (pricer.is_some() || !matches!(label, Label::Silent)).then_some(Self {
            admission,
            label,
            pricer,
        })
    }

    fn apply(self, response: &mut http::response::Parts) {
        let allowed = self.admission.allowed();
        if let Some(price) = self.pricer {
            self.admission.settle(price(response));
        }
        self.label.write(&mut response.headers, allowed.remaining(), allowed.reset_after());
    }
}

impl<S: Service<Request<In>>, In> RateLimitFuture<S, In> {
    #[inline]
    pub(crate) fn called(response: S::Future, stamp: Option<Stamp>) -> Self {
        Self { stage: Stage::Called { response, stamp } }
    }

    pub(crate) fn held(answer: Answer, held: Held<S, In>) -> Self {
        Self { stage: Stage::Deciding { waiting: Some(Box::new((answer, held))) } }
    }

    pub(crate) fn refused(response: Response<Bytes>) -> Self {
        Self { stage: Stage::Refused { response: Some(Box::new(response)) } }
    }

    #[inline(never)]
    fn poll_decision(
        waiting: &mut Option<Box<(Answer, Held<S, In>)>>,
        cx: &mut Context<'_>,
    ) -> Poll<Self> {
        let decision = ready!(Pin::new(&mut waiting.as_mut().expect(FINISHED).0).poll(cx));
        let (_, Held { mut service, request, label, pricer }) = *waiting.take().expect(FINISHED);
        Poll::Ready(service.conclude(request, decision, label, pricer))
    }
}

const FINISHED: &str = "polled after completion";

impl<S, In, Out> Future for RateLimitFuture<S, In>
where
    S: Service<Request<In>, Response = Response<Out>>,
{
    type Output = Result<Response<RateLimitBody<Out>>, S::Error>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        loop {
            match self.as_mut().project().stage.project() {
                Projected::Called { response, stamp } => {
                    if stamp.is_none() {
                        return response
                            .poll(cx)
                            .map_ok(|response| response.map(RateLimitBody::served));
                    }
                    let (mut head, body) = ready!(response.poll(cx))?.into_parts();
                    stamp.take().expect(FINISHED).apply(&mut head);
                    return Poll::Ready(Ok(Response::from_parts(
                        head,
                        RateLimitBody::served(body),
                    )));
                }
                Projected::Deciding { waiting } => {
                    let next = ready!(Self::poll_decision(waiting, cx));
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
