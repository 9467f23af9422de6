use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};
use limiter_http::adapter::BodyWatch;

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
        Service { #[pin] body: B, watch: Option<Box<BodyWatch>> },
        // Empty once it has been sent.
        Refusal { text: Bytes },
    }
}

impl<B> RateLimitBody<B> {
    #[inline]
    pub(crate) fn served(body: B, watch: Option<Box<BodyWatch>>) -> Self {
        Self { source: Source::Service { body, watch } }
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
            Projected::Service { body, watch: None } => body.poll_frame(cx),
            Projected::Service { mut body, watch } => {
                let frame = ready!(body.as_mut().poll_frame(cx));
                if let (Some(watch), Some(Ok(frame))) = (&mut *watch, &frame) {
                    watch.note_sent(frame.data_ref().map_or(0, Bytes::len));
                }
                // A server need not poll a body that says it has ended.
                match &frame {
                    Some(Err(_)) => *watch = None,
                    Some(Ok(frame)) if frame.is_data() && !body.is_end_stream() => {}
                    _ => watch.take().into_iter().for_each(|watch| watch.note_complete()),
                }
                Poll::Ready(frame)
            }
            Projected::Refusal { text } => {
                Poll::Ready((!text.is_empty()).then(|| Ok(Frame::data(std::mem::take(text)))))
            }
        }
    }

    fn is_end_stream(&self) -> bool {
        match &self.source {
            Source::Service { body, watch } => {
                let has_ended = body.is_end_stream();
                watch.iter().filter(|_| has_ended).for_each(|watch| watch.note_complete());
                has_ended
            }
            Source::Refusal { text } => text.is_empty(),
        }
    }

    fn size_hint(&self) -> SizeHint {
        match &self.source {
            Source::Service { body, .. } => body.size_hint(),
            Source::Refusal { text } => SizeHint::with_exact(text.len() as u64),
        }
    }
}
