use std::pin::Pin;
use std::task::{Context, Poll, ready};

use limiter_core::Outage;
use tokio::task::JoinHandle;

use crate::RedisError;

/// A change that is already on its way to Redis. Await it to know that it was made, and that your
/// next call comes after it; or drop it, and it is made all the same.
///
/// After an error the change may or may not have been made. It is not sent again.
#[derive(Debug, Default)]
pub struct Confirmation {
    pending: Vec<JoinHandle<Result<(), Outage>>>,
    failure: Option<Outage>,
}

impl Confirmation {
    pub(crate) fn of(change: JoinHandle<Result<(), Outage>>) -> Self {
        Self { pending: vec![change], failure: None }
    }

    pub(crate) fn and(mut self, other: Self) -> Self {
        self.pending.extend(other.pending);
        self
    }
}

impl Future for Confirmation {
    type Output = Result<(), RedisError>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        while let Some(change) = self.pending.last_mut() {
            let result = ready!(Pin::new(change).poll(cx)).unwrap_or(Err(Outage::Disconnected));
            self.failure = self.failure.or(result.err());
            self.pending.pop();
        }
        Poll::Ready(self.failure.map_or(Ok(()), |outage| Err(RedisError::of_outage(outage))))
    }
}
