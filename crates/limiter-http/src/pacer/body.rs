use std::pin::Pin;
use std::task::{Context, Poll, ready};

use http_body::{Body, Frame, SizeHint};
use limiter_store::StoreReceipt;

pin_project_lite::pin_project! {
    /// The body of a paced call's response. It holds the call's seat until it has been read, or is dropped.
    #[derive(Debug)]
    pub struct PacedBody<B> {
        #[pin]
        body: B,
        seat: Option<StoreReceipt>,
    }
}

impl<B> PacedBody<B> {
    /// `seat` is what [`SentCall::follow`](crate::SentCall::follow) returned.
    pub fn new(body: B, seat: Option<StoreReceipt>) -> Self {
        Self { body, seat }
    }

    /// The body itself. This frees the seat.
    pub fn into_inner(self) -> B {
        self.body
    }
}

impl<B: Body> Body for PacedBody<B> {
    type Data = B::Data;
    type Error = B::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<B::Data>, B::Error>>> {
        let mut this = self.project();
        let frame = ready!(this.body.as_mut().poll_frame(cx));
        if !matches!(frame, Some(Ok(_))) || this.body.is_end_stream() {
            *this.seat = None;
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
