//! Iterators, streams, sinks and I/O that wait for a [`Limiter`](crate::Limiter).

mod credit;
#[cfg(feature = "std")]
mod io;
#[cfg(feature = "std")]
mod iter;
#[cfg(feature = "futures")]
mod sink;
#[cfg(feature = "futures")]
mod stream;
#[cfg(feature = "tokio")]
mod tokio_io;

#[cfg(feature = "std")]
pub use io::Throttled;
#[cfg(feature = "tokio")]
pub use tokio_io::AsyncThrottled;
#[cfg(feature = "futures")]
pub use {sink::PacedSink, stream::PacedStream};
