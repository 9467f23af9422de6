use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use http::{Response, StatusCode};
use limiter_core::{Algorithm, Answer, Ask, Denied, Limit, Limiter};
use tower_layer::Layer;
use tower_service::Service;

use crate::retry_after::retry_after;

/// Paces a client's outgoing requests, and obeys the `Retry-After` of a 429 or 503.
///
/// That response goes to the caller and is not retried; it is the later requests that wait.
///
/// ```
/// use limiter_bucket::{Limiter, ManualClock, TokenBucket};
/// use limiter_tower::PaceLayer;
/// use tower::{Layer, ServiceExt, service_fn};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let upstream = service_fn(async |()| http::Response::builder().status(429).header("retry-after", 30).body(()));
/// let clock = ManualClock::new();
/// let limiter = Limiter::with_clock(TokenBucket::new("10/s".parse()?), clock.clone());
/// let client = PaceLayer::new(limiter).layer(upstream);
/// client.clone().oneshot(()).await?;
/// client.oneshot(()).await?;
/// assert_eq!(clock.now().as_secs(), 30);
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct PaceLayer<A: Algorithm> {
    limiter: Limiter<A>,
    longest_block: Duration,
}

impl<A: Algorithm> PaceLayer<A> {
    /// Makes each request wait for one of `limiter`'s permits.
    pub fn new(limiter: Limiter<A>) -> Self {
        Self { limiter, longest_block: Duration::from_secs(24 * 3600) }
    }

    /// Obeys no `Retry-After` for longer than this. The default is a day.
    pub fn longest_block(self, longest_block: Duration) -> Self {
        Self { longest_block, ..self }
    }
}

impl<S, A: Algorithm> Layer<S> for PaceLayer<A> {
    type Service = Pace<S, A>;

    fn layer(&self, inner: S) -> Pace<S, A> {
        Pace { inner, layer: self.clone() }
    }
}

/// A client behind a [`PaceLayer`].
#[derive(Clone, Debug)]
pub struct Pace<S, A: Algorithm> {
    inner: S,
    layer: PaceLayer<A>,
}

impl<S, R, B, A> Service<R> for Pace<S, A>
where
    S: Service<R, Response = Response<B>> + Clone,
    A: Algorithm,
{
    type Response = S::Response;
    type Error = PaceError<S::Error>;
    type Future = PaceFuture<S, R, A>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        self.inner.poll_ready(cx).map_err(PaceError::Service)
    }

    fn call(&mut self, request: R) -> Self::Future {
        let mut ask = Ask::new(1);
        ask.wait = Some(Duration::MAX);
        let (permit, clone) = (self.layer.limiter.ask(&(), ask), self.clone());
        PaceFuture {
            pace: std::mem::replace(self, clone),
            unsent: Some((permit, request)),
            response: None,
        }
    }
}

pin_project_lite::pin_project! {
    /// The response of a [`Pace`] service.
    pub struct PaceFuture<S, R, A: Algorithm> where S: Service<R> {
        pace: Pace<S, A>,
        unsent: Option<(Answer, R)>,
        #[pin]
        response: Option<S::Future>,
    }
}

impl<S: Service<R, Response = Response<B>>, R, B, A: Algorithm> Future for PaceFuture<S, R, A> {
    type Output = Result<Response<B>, PaceError<S::Error>>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut this = self.project();
        if let Some((permit, _)) = this.unsent {
            ready!(Pin::new(permit).poll(cx)).map_err(PaceError::Denied)?;
            this.response.set(this.unsent.take().map(|(_, request)| this.pace.inner.call(request)));
        }
        let sent = this.response.as_pin_mut().expect("the request has been sent");
        let response = ready!(sent.poll(cx)).map_err(PaceError::Service)?;
        if matches!(
            response.status(),
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE
        ) && let Some(pause) = retry_after(response.headers())
        {
            let PaceLayer { limiter, longest_block } = &this.pace.layer;
            limiter.block_for(pause.min(*longest_block));
        }
        Poll::Ready(Ok(response))
    }
}

impl<S: Service<R>, R, A: Algorithm> fmt::Debug for PaceFuture<S, R, A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PaceFuture").finish_non_exhaustive()
    }
}

/// Why a paced request has no response.
#[derive(Debug)]
pub enum PaceError<E> {
    /// It was not sent, because the limiter's queue is full.
    Denied(Denied),
    /// The inner service failed.
    Service(E),
}

impl<E: fmt::Display> fmt::Display for PaceError<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Denied(denied) => denied.fmt(f),
            Self::Service(error) => error.fmt(f),
        }
    }
}

impl<E: std::error::Error> std::error::Error for PaceError<E> {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        match self {
            Self::Denied(_) => None,
            Self::Service(error) => error.source(),
        }
    }
}
