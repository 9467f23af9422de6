use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};

pin_project_lite::pin_project! {
    /// The body of the inner service's response, or the text of a refusal.
    #[derive(Debug)]
    pub struct RateLimitBody<B> {
        #[pin]
        source: Source<B>,
    }
}

pin_project_lite::pin_project! {
    #[derive(Debug)]
    #[project = Projected]
    enum Source<B> {
        Service { #[pin] body: B },
        // Empty once it has been sent.
        Refusal { text: Bytes },
    }
}

impl<B> RateLimitBody<B> {
    #[inline]
    pub(crate) fn served(body: B) -> Self {
        Self { source: Source::Service { body } }
    }

    pub(crate) fn refused(text: Bytes) -> Self {
        Self { source: Source::Refusal { text } }
    }
}

impl<B> Default for RateLimitBody<B> {
    fn default() -> Self {
        Self::refused(Bytes::new())
    }
}

impl<B: Body<Data = Bytes>> Body for RateLimitBody<B> {
    type Data = Bytes;
    type Error = B::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, B::Error>>> {
        match self.project().source.project() {
            Projected::Service { body } => body.poll_frame(cx),
            Projected::Refusal { text } => {
                Poll::Ready((!text.is_empty()).then(|| Ok(Frame::data(std::mem::take(text)))))
            }
        }
    }

    fn is_end_stream(&self) -> bool {
        match &self.source {
            Source::Service { body } => body.is_end_stream(),
            Source::Refusal { text } => text.is_empty(),
        }
    }

    fn size_hint(&self) -> SizeHint {
        match &self.source {
            Source::Service { body } => body.size_hint(),
            Source::Refusal { text } => SizeHint::with_exact(text.len() as u64),
        }
    }
}
