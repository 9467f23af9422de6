use std::pin::Pin;
use std::task::{Context, Poll, ready};

use actix_web::body::{BodySize, MessageBody};
use bytes::Bytes;
use limiter_http::adapter::BodyWatch;

pin_project_lite::pin_project! {
    /// The body of an admitted request's response. It holds any seat until it has been sent.
    #[derive(Debug)]
    pub struct RateLimitBody<B> {
        #[pin]
        body: B,
        watch: Option<Box<BodyWatch>>,
    }
}

impl<B: MessageBody> RateLimitBody<B> {
    #[inline]
    pub(crate) fn new(body: B, watch: Option<Box<BodyWatch>>) -> Self {
        // The server does not poll an empty body.
        watch.iter().filter(|_| body.size().is_eof()).for_each(|watch| watch.note_complete());
        Self { body, watch }
    }
}

impl<B: MessageBody> MessageBody for RateLimitBody<B> {
    type Error = B::Error;

    fn size(&self) -> BodySize {
        self.body.size()
    }

    fn poll_next(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Bytes, B::Error>>> {
        let this = self.project();
        let chunk = ready!(this.body.poll_next(cx));
        match &chunk {
            Some(Ok(bytes)) => this.watch.iter_mut().for_each(|watch| watch.note_sent(bytes.len())),
            Some(Err(_)) => *this.watch = None,
            None => this.watch.take().into_iter().for_each(|watch| watch.note_complete()),
        }
        Poll::Ready(chunk)
    }

    fn try_into_bytes(self) -> Result<Bytes, Self> {
        match self.watch {
            Some(_) => Err(self),
            None => self.body.try_into_bytes().map_err(|body| Self { body, watch: None }),
        }
    }
}
