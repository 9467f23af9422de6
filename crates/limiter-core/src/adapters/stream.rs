use core::pin::Pin;
use core::task::{Context, Poll, ready};

use futures_core::Stream;

use super::credit::Credit;
use crate::{Algorithm, Limiter};

pin_project_lite::pin_project! {
    /// A stream that waits for one permit before yielding each item. See [`Limiter::pace_stream`].
    #[derive(Debug)]
    #[must_use = "streams do nothing unless polled"]
    pub struct PacedStream<S, T, A: Algorithm> {
        #[pin]
        stream: S,
        // Fetched before paying, so that an idle or finished stream takes no permit.
        item: Option<T>,
        credit: Credit<A>,
    }
}

impl<A: Algorithm> Limiter<A> {
    /// Waits for one permit before yielding each item of `stream`.
    ///
    /// A stream that is waiting holds its place in the queue, so keep polling it or drop it.
    pub fn pace_stream<S: Stream>(&self, stream: S) -> PacedStream<S, S::Item, A> {
        PacedStream { stream, item: None, credit: Credit::new(self) }
    }
}

impl<S: Stream, A: Algorithm> Stream for PacedStream<S, S::Item, A> {
    type Item = S::Item;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<S::Item>> {
        let this = self.project();
        if this.item.is_none() {
            *this.item = ready!(this.stream.poll_next(cx));
        }
        let paid = ready!(this.credit.poll_credit(cx, this.item.is_some().into()));
        this.credit.spend(paid);
        Poll::Ready(this.item.take())
    }
}
