use std::io;
use std::ops::Range;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::credit::Credit;
use crate::{Algorithm, Limiter};

/// The most that is read ahead of payment.
const READ_AHEAD: usize = 64 * 1024;

pin_project_lite::pin_project! {
    /// A Tokio reader or writer that takes one permit a byte. See [`Limiter::throttle_async`].
    #[derive(Debug)]
    pub struct AsyncThrottled<T, A: Algorithm> {
        #[pin]
        inner: T,
        // Bytes wait here between arriving and being paid for, so an idle socket takes no permits.
        arrived: Vec<u8>,
        unread: Range<usize>,
        // One each, because the two halves may be polled by different tasks.
        reading: Credit<A>,
        writing: Credit<A>,
    }
}

impl<A: Algorithm> Limiter<A> {
    /// Limits the bandwidth of a Tokio reader or writer, both directions together. A buffer larger
    /// than the burst is split.
    ///
    /// A read or write that is waiting holds its place in the queue, even after its own future is
    /// dropped, so keep using the value or drop it.
    pub fn throttle_async<T>(&self, inner: T) -> AsyncThrottled<T, A> {
        AsyncThrottled {
            inner,
            arrived: Vec::new(),
            unread: 0..0,
            reading: Credit::new(self),
            writing: Credit::new(self),
        }
    }
}

impl<T, A: Algorithm> AsyncThrottled<T, A> {
    /// The reader or writer inside.
    pub fn get_ref(&self) -> &T {
        &self.inner
    }

    /// Takes the reader or writer back, with any bytes that were read from it and not yet passed on.
    pub fn into_parts(self) -> (T, Vec<u8>) {
        (self.inner, self.arrived[self.unread].to_vec())
    }
}

impl<T: AsyncRead, A: Algorithm> AsyncRead for AsyncThrottled<T, A> {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let this = self.project();
        if Range::is_empty(this.unread) {
            let room = this.reading.affordable(buffer.remaining().min(READ_AHEAD));
            this.arrived.resize(room.max(this.arrived.len()), 0);
            let mut landing = ReadBuf::new(&mut this.arrived[..room]);
            ready!(this.inner.poll_read(cx, &mut landing))?;
            *this.unread = 0..landing.filled().len();
        }
        let paid = ready!(this.reading.poll_credit(cx, this.unread.len().min(buffer.remaining())));
        buffer.put_slice(&this.arrived[this.unread.start..][..paid]);
        this.reading.spend(paid);
        this.unread.start += paid;
        Poll::Ready(Ok(()))
    }
}

impl<T: AsyncWrite, A: Algorithm> AsyncWrite for AsyncThrottled<T, A> {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let this = self.project();
        let paid = ready!(this.writing.poll_credit(cx, bytes.len()));
        let written = ready!(this.inner.poll_write(cx, &bytes[..paid]))?;
        this.writing.spend(written);
        Poll::Ready(Ok(written))
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.project().inner.poll_flush(cx)
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.project().inner.poll_shutdown(cx)
    }
}
