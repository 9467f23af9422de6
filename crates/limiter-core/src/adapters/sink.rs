use core::pin::Pin;
use core::task::{Context, Poll, ready};

use futures_sink::Sink;

use super::credit::Credit;
use crate::{Algorithm, Limiter};

pin_project_lite::pin_project! {
    /// A sink that waits for one permit before taking each item. See [`Limiter::pace_sink`].
    #[derive(Debug)]
    #[must_use = "sinks do nothing unless polled"]
    pub struct PacedSink<S, A: Algorithm> {
        #[pin]
        sink: S,
        credit: Credit<A>,
    }
}

impl<A: Algorithm> Limiter<A> {
    /// Waits for one permit before each item goes into `sink`.
    ///
    /// A sink that is waiting holds its place in the queue, so keep polling it or drop it.
    pub fn pace_sink<S>(&self, sink: S) -> PacedSink<S, A> {
        PacedSink { sink, credit: Credit::new(self) }
    }
}

impl<T, S: Sink<T>, A: Algorithm> Sink<T> for PacedSink<S, A> {
    type Error = S::Error;

    fn poll_ready(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        let this = self.project();
        // The sink first, so that a permit is not taken long before it can be used.
        ready!(this.sink.poll_ready(cx))?;
        this.credit.poll_credit(cx, 1).map(|_| Ok(()))
    }

    fn start_send(self: Pin<&mut Self>, item: T) -> Result<(), S::Error> {
        let this = self.project();
        this.credit.spend(1);
        this.sink.start_send(item)
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.project().sink.poll_flush(cx)
    }

    fn poll_close(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.project().sink.poll_close(cx)
    }
}
