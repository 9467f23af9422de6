use std::error::Error;
use std::fmt;
use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use http::{Request, Response};
use limiter_core::Denied;
use limiter_http::{Call, PacedBody, Pacer};
use tower_layer::Layer;
use tower_service::Service;

type BoxError = Box<dyn Error + Send + Sync>;

/// Paces a client's outgoing requests, and follows what the upstream's headers say of its limits.
///
/// A 429 goes to the caller and is not retried; it is the later requests that wait. A [`Call`] among a
/// request's extensions gives it a cost and a priority.
///
/// ```
/// use limiter_bucket::{Limiter, ManualClock, TokenBucket};
/// use limiter_tower::PaceLayer;
/// use tower::{Layer, ServiceExt, service_fn};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let upstream = service_fn(async |_| http::Response::builder().status(429).header("retry-after", 30).body(()));
/// let clock = ManualClock::new();
/// let limiter = Limiter::with_clock(TokenBucket::new("10/s".parse()?), clock.clone());
/// let client = PaceLayer::new(limiter).layer(upstream);
/// client.clone().oneshot(http::Request::new(())).await?;
/// client.oneshot(http::Request::new(())).await?;
/// assert_eq!(clock.now().as_secs(), 30);
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct PaceLayer(Pacer);

impl PaceLayer {
    /// Makes each request wait for `limits`: a key in a store, an [`Upstream`](crate::Upstream), a
    /// `Limiter`, or a [`Pacer`] with limits for each host.
    pub fn new(limits: impl Into<Pacer>) -> Self {
        Self(limits.into())
    }

    /// Obeys no pause for longer than this. The default is a day.
    pub fn longest_block(self, longest_block: Duration) -> Self {
        Self(self.0.longest_block(longest_block))
    }
}

impl<S> Layer<S> for PaceLayer {
    type Service = Pace<S>;

    fn layer(&self, inner: S) -> Pace<S> {
        Pace { inner, pacer: self.0.clone() }
    }
}

/// A client behind a [`PaceLayer`].
#[derive(Clone, Debug)]
pub struct Pace<S> {
    inner: S,
    pacer: Pacer,
}

/// The response of a [`Pace`] service.
pub type PaceFuture<B> =
    Pin<Box<dyn Future<Output = Result<Response<PacedBody<B>>, PaceError>> + Send>>;

impl<S, In, Out> Service<Request<In>> for Pace<S>
where
    S: Service<Request<In>, Response = Response<Out>, Error: Into<BoxError>, Future: Send>
        + Clone
        + Send
        + 'static,
    In: Send + 'static,
    Out: Send,
{
    type Response = Response<PacedBody<Out>>;
    type Error = PaceError;
    type Future = PaceFuture<Out>;

    /// The service is made ready only once a request has its permits, so a waiter holds none of it.
    fn poll_ready(&mut self, _cx: &mut Context<'_>) -> Poll<Result<(), PaceError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<In>) -> PaceFuture<Out> {
        let call = request.extensions().get::<Call>().cloned().unwrap_or_default();
        let (admission, mut inner) =
            (self.pacer.admit(request.uri().host().unwrap_or_default(), &call), self.inner.clone());
        let failed = |error: S::Error| PaceError::Service(error.into());
        Box::pin(async move {
            let sent = admission.await.map_err(PaceError::Denied)?;
            poll_fn(|cx| inner.poll_ready(cx)).await.map_err(failed)?;
            let (head, body) = inner.call(request).await.map_err(failed)?.into_parts();
            let seat = sent.follow(head.status, &head.headers).await;
            Ok(Response::from_parts(head, PacedBody::new(body, seat)))
        })
    }
}

/// Why a paced request has no response.
#[derive(Debug)]
pub enum PaceError {
    /// It was not sent: its cost can never fit, its timeout has passed, or the queue is full.
    Denied(Denied),
    /// The inner service failed. Downcast this to its own error.
    Service(BoxError),
}

impl fmt::Display for PaceError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Denied(denied) => denied.fmt(f),
            Self::Service(error) => error.fmt(f),
        }
    }
}

impl Error for PaceError {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        match self {
            Self::Denied(_) => None,
            Self::Service(error) => error.source(),
        }
    }
}
